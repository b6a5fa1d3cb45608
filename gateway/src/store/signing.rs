//! The key that signs the log.

use std::path::PathBuf;

use gridward_certs::{Identity, Pin};
use gridward_trust::audit::{Signature, Verifier};

use super::StoreError;

pub(super) trait Signer: Send + Sync {
    fn sign(&self, message: &[u8]) -> Result<Signature, StoreError>;
}

/// The gateway's identity. It is read at each use, which is seldom, so that a rotation takes effect.
pub(super) struct GatewayKey {
    pub(super) dir: PathBuf,
}

impl Signer for GatewayKey {
    fn sign(&self, message: &[u8]) -> Result<Signature, StoreError> {
        let identity =
            crate::keys::identity(&self.dir).map_err(|error| StoreError::Unsigned(format!("{error:#}")))?;
        Signer::sign(&identity, message)
    }
}

impl Signer for Identity {
    fn sign(&self, message: &[u8]) -> Result<Signature, StoreError> {
        let value = Identity::sign(self, message).map_err(|error| StoreError::Unsigned(error.to_string()))?;
        Ok(Signature { key: self.public_key().to_vec(), value })
    }
}

/// A verifier that believes these keys and no others.
pub(crate) fn verifier(keys: Vec<Pin>) -> Verifier {
    Verifier::new(move |Signature { key, value }, message| {
        keys.contains(&Pin::of(key)) && gridward_certs::verify(key, message, value)
    })
}
