//! The name of a key.

use std::{fmt, str::FromStr};

use ring::digest::{SHA256, digest};
use rustls::{pki_types::CertificateDer, server::ParsedCertificate};

use crate::Error;

/// The SHA-256 of a public key's `SubjectPublicKeyInfo`, written `sha256:<hex>`.
///
/// It names the key and not the certificate, so a certificate can be made afresh at every start.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Pin([u8; 32]);

impl Pin {
    /// The pin of a DER `SubjectPublicKeyInfo`.
    pub fn of(public_key: &[u8]) -> Self {
        let mut pin = [0; 32];
        pin.copy_from_slice(digest(&SHA256, public_key).as_ref());
        Self(pin)
    }

    /// The pin with this digest.
    pub fn from_bytes(digest: [u8; 32]) -> Self {
        Self(digest)
    }

    /// The digest.
    pub fn to_bytes(self) -> [u8; 32] {
        self.0
    }

    /// The pin of a certificate's key, read by the same parser that checks the handshake.
    pub fn of_certificate(certificate: &CertificateDer) -> Result<Self, rustls::Error> {
        Ok(Self::of(&ParsedCertificate::try_from(certificate)?.subject_public_key_info()))
    }
}

impl FromStr for Pin {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut pin = [0; 32];
        hex::decode_to_slice(text.strip_prefix("sha256:").ok_or(Error::Pin)?, &mut pin)
            .map_err(|_| Error::Pin)?;
        Ok(Self(pin))
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "sha256:{}", hex::encode(self.0))
    }
}

impl fmt::Debug for Pin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
