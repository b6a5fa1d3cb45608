//! Judges a peer by its key alone. Names, dates and issuers mean nothing without an authority.

use std::sync::Arc;

use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, OtherError, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::danger::{ClientCertVerified, ClientCertVerifier},
};

use crate::Pin;

/// Accepts a peer that proves it holds its certificate's key.
#[derive(Debug)]
pub(super) struct KeyHolder {
    pins: Option<Vec<Pin>>,
    algorithms: WebPkiSupportedAlgorithms,
}

/// rustls prints a verifier's error with `Debug`, so that is where the words are.
#[derive(thiserror::Error)]
#[error("it showed the key {0}, which is not the pinned one")]
struct PinMismatch(Pin);

impl std::fmt::Debug for PinMismatch {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

impl KeyHolder {
    pub(super) fn any() -> Arc<Self> {
        Arc::new(Self { pins: None, algorithms: super::provider().signature_verification_algorithms })
    }

    pub(super) fn one_of(pins: Vec<Pin>) -> Arc<Self> {
        Arc::new(Self { pins: Some(pins), algorithms: super::provider().signature_verification_algorithms })
    }

    fn check(&self, certificate: &CertificateDer) -> Result<(), Error> {
        let seen = Pin::of_certificate(certificate)?;
        match self.pins.as_ref().is_none_or(|pins| pins.contains(&seen)) {
            true => Ok(()),
            false => Err(CertificateError::Other(OtherError(Arc::new(PinMismatch(seen)))).into()),
        }
    }
}

/// The two verifier traits ask for the same three methods.
macro_rules! check_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls12_signature(message, certificate, signature, &self.algorithms)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature(message, certificate, signature, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for KeyHolder {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(certificate).map(|()| ServerCertVerified::assertion())
    }

    check_signatures!();
}

impl ClientCertVerifier for KeyHolder {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(certificate).map(|()| ClientCertVerified::assertion())
    }

    check_signatures!();
}
