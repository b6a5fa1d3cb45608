//! The gateway's own key.

use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256, PublicKeyData, SigningKey};
use ring::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use rustls::pki_types::PrivatePkcs8KeyDer;
use x509_cert::spki::SubjectPublicKeyInfoRef;

use crate::{Certificate, Error, Pin};

/// An ECDSA P-256 key: the curve that .NET, viewers and browsers all accept in a certificate.
pub struct Identity {
    key: KeyPair,
    public_key: Vec<u8>,
}

impl Identity {
    /// A new key.
    pub fn generate() -> Result<Self, Error> {
        KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map(Self::new).map_err(unusable)
    }

    /// Reads what [`Self::to_pem`] wrote.
    pub fn from_pem(pem: &str) -> Result<Self, Error> {
        KeyPair::from_pkcs8_pem_and_sign_algo(pem, &PKCS_ECDSA_P256_SHA256).map(Self::new).map_err(unusable)
    }

    /// The private key, as PKCS #8.
    pub fn to_pem(&self) -> String {
        self.key.serialize_pem()
    }

    /// The public key, as a DER `SubjectPublicKeyInfo`.
    pub fn public_key(&self) -> &[u8] {
        &self.public_key
    }

    /// What partners pin.
    pub fn pin(&self) -> Pin {
        Pin::of(&self.public_key)
    }

    /// Signs `message`, which should open with a label that says what kind of thing it is.
    pub fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        self.key.sign(message).map_err(unusable)
    }

    /// A self-signed certificate for `host`.
    pub fn certificate(&self, host: &str) -> Result<Certificate, Error> {
        let mut params = CertificateParams::new([host.to_owned()]).map_err(unusable)?;
        params.distinguished_name.push(rcgen::DnType::CommonName, host);
        let certificate = params.self_signed(&self.key).map_err(unusable)?;
        Certificate::new(vec![certificate.into()], PrivatePkcs8KeyDer::from(self.key.serialize_der()).into())
    }

    fn new(key: KeyPair) -> Self {
        Self { public_key: key.subject_public_key_info(), key }
    }
}

/// Whether the holder of `public_key` made `signature` with [`Identity::sign`].
pub fn verify(public_key: &[u8], message: &[u8], signature: &[u8]) -> bool {
    SubjectPublicKeyInfoRef::try_from(public_key).is_ok_and(|key| {
        UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, key.subject_public_key.raw_bytes())
            .verify(message, signature)
            .is_ok()
    })
}

fn unusable(error: rcgen::Error) -> Error {
    Error::Key(error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_key_keeps_its_pin() {
        let identity = Identity::generate().unwrap();
        let pin = Identity::from_pem(&identity.to_pem()).unwrap().pin();
        assert_eq!(pin.to_string().parse::<Pin>().unwrap(), identity.pin());
    }

    #[test]
    fn a_signature_holds_for_one_key_and_one_message() {
        let (ours, theirs) = (Identity::generate().unwrap(), Identity::generate().unwrap());
        let signature = ours.sign(b"list").unwrap();
        assert!(verify(ours.public_key(), b"list", &signature));
        assert!(!verify(ours.public_key(), b"lost", &signature));
        assert!(!verify(theirs.public_key(), b"list", &signature));
    }
}
