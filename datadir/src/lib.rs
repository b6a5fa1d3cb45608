//! The gateway's directory: its config, keys and policy, and how such files are read and written.
#![expect(missing_docs, reason = "only the gateway uses this crate, and a plain name gets no comment")]

#[cfg(windows)]
pub mod acl;
pub mod certificates;
pub mod config;
pub mod files;
pub mod import_notes;
pub mod import_sources;
pub mod keys;
pub mod policy_file;
pub mod succession;
pub mod terms;
pub mod watch;

/// Where the Windows service logs.
pub const LOG_FOLDER: &str = "logs";
