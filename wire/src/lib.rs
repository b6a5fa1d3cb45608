//! The formats that Hypergrid simulators, services and viewers exchange. No I/O.
//!
//! Every reader takes bytes from strangers, so each bounds its depth and size and returns
//! [`Malformed`] rather than panic.

mod address;
pub mod agent;
pub mod avatar;
pub mod form;
mod grid;
pub mod gzip;
pub mod http;
pub mod ini;
pub mod json;
pub mod llsd;
pub mod lludp;
pub mod ogp;
pub mod region;
pub mod text;
pub mod upload;
pub mod xml;
pub mod xmlrpc;

use std::io::Write;

pub use address::Address;
pub use grid::GridUrl;

/// Input that is not what its format requires. The message names the cause and is safe to print.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(String);

impl Malformed {
    /// Causes quote the input, so they are made printable here, once.
    pub fn new(cause: impl std::fmt::Display) -> Self {
        let mut beginning = [0; 4 * (text::MAX_PRINTED_CHARS + 1)];
        let mut cursor = std::io::Cursor::new(&mut beginning[..]);
        // Fails once it is full, before megabytes of input have been spelled out.
        let _ = write!(cursor, "{cause}");
        let written = cursor.position() as usize;
        Self(text::printable(&String::from_utf8_lossy(beginning.get(..written).unwrap_or_default())))
    }
}
