//! TLS to the server, by the rules of PostgreSQL's `sslmode`.

use std::{path::Path, sync::Arc};

use anyhow::{Context, ensure};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};

use crate::datadir::{config::database::Check, files};

#[derive(Debug)]
struct AnyName(Arc<WebPkiServerVerifier>);

/// Without an `authority`, the public ones are believed.
pub(super) fn client(check: Check, authority: Option<&Path>) -> anyhow::Result<ClientConfig> {
    let mut config = gridward_certs::stranger_client(check != Check::Nothing)?;
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    if let Some(file) = authority.filter(|_| check != Check::Nothing) {
        let roots = roots(file).with_context(|| format!("sslrootcert {}", file.display()))?;
        let provider = config.crypto_provider().clone();
        let full = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build()?;
        let verifier: Arc<dyn ServerCertVerifier> =
            if check == Check::Issuer { Arc::new(AnyName(full)) } else { full };
        config.dangerous().set_certificate_verifier(verifier);
    }
    Ok(config)
}

fn roots(file: &Path) -> anyhow::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(files::read_text(file)?.as_bytes()) {
        roots.add(certificate?)?;
    }
    ensure!(!roots.is_empty(), "it has no BEGIN CERTIFICATE block");
    Ok(roots)
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        // The name is looked at last, once the chain has held.
        match self.0.verify_server_cert(certificate, chain, name, ocsp, now) {
            Err(Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) => Ok(ServerCertVerified::assertion()),
            result => result,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
