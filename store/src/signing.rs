//! The key that signs the log.

use std::path::PathBuf;

use gridward_certs::{Identity, Pin};
use gridward_trust::audit::{Signature, Verifier};

use super::StoreError;

pub(super) trait Signer: Send + Sync {
    fn sign(&self, message: &[u8]) -> Result<Signature, StoreError>;

    /// Every key that has signed for this gateway.
    fn pins(&self) -> Result<Vec<Pin>, StoreError>;
}

/// The gateway's identity. It is read at each use, which is seldom, so that a rotation takes effect.
pub(super) struct GatewayKey {
    pub(super) dir: PathBuf,
}

impl Signer for GatewayKey {
    fn sign(&self, message: &[u8]) -> Result<Signature, StoreError> {
        Signer::sign(&gridward_datadir::keys::identity(&self.dir).map_err(unsigned)?, message)
    }

    fn pins(&self) -> Result<Vec<Pin>, StoreError> {
        gridward_datadir::keys::own_pins(&self.dir).map_err(unsigned)
    }
}

impl Signer for Identity {
    fn sign(&self, message: &[u8]) -> Result<Signature, StoreError> {
        Ok(Signature {
            key: self.public_key().to_vec(),
            value: Identity::sign(self, message).map_err(unsigned)?,
        })
    }

    fn pins(&self) -> Result<Vec<Pin>, StoreError> {
        Ok(vec![self.pin()])
    }
}

/// A verifier that believes these keys and no others.
pub fn verifier(keys: Vec<Pin>) -> Verifier {
    Verifier::new(move |Signature { key, value }, message| {
        keys.contains(&Pin::of(key)) && gridward_certs::verify(key, message, value)
    })
}

fn unsigned(error: impl std::fmt::Display) -> StoreError {
    StoreError::Unsigned(format!("{error:#}"))
}
