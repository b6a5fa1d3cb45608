//! The gateway's directory: its config, keys and policy, and how such files are read and written.

#[cfg(windows)]
pub(crate) mod acl;
pub(crate) mod certificates;
pub(crate) mod config;
pub(crate) mod files;
pub(crate) mod import_notes;
pub(crate) mod import_sources;
pub(crate) mod keys;
pub(crate) mod policy_file;
pub(crate) mod succession;
pub(crate) mod terms;
pub(crate) mod watch;

/// Where the Windows service logs.
pub(crate) const LOG_FOLDER: &str = "logs";
