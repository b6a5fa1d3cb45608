//! A gateway's identity: its key, the pins by which partners know each other, and TLS settings.
//!
//! There is no authority. A partner is whoever holds the private half of a pinned key.

mod identity;
pub mod invite;
pub mod origin;
mod pin;
mod tls;

pub use identity::{Identity, verify};
pub use pin::Pin;
pub use tls::{Certificate, PARTNER_ALPN, ServerTls, database_client, partner_client, stranger_client};

/// Why a key, certificate or pin cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The gateway's own key.
    #[error("not a usable ECDSA P-256 key: {0}")]
    Key(String),
    /// A certificate, or the key that should go with it.
    #[error("{0}")]
    Certificate(String),
    /// A pin's text.
    #[error("a key is written as sha256: and 64 hexadecimal digits")]
    Pin,
    /// The TLS library refused the settings.
    #[error(transparent)]
    Tls(#[from] rustls::Error),
}
