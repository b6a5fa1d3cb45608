//! TLS settings for the two kinds of caller: strangers, and partners known by key.

use std::{sync::Arc, time::SystemTime};

use rustls::{
    ClientConfig, ServerConfig,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::ClientHello,
    sign::{CertifiedKey, SingleCertAndKey},
    version::TLS13,
};

use crate::{Error, Pin};

mod database;
mod parsed;
mod verifier;

use self::{parsed::Parsed, verifier::KeyHolder};

/// The protocol by which a partner announces itself. What follows is HTTP/1.1.
pub const PARTNER_ALPN: &[u8] = b"gridward/1";

/// A certificate chain with its private key.
#[derive(Clone)]
pub struct Certificate(Arc<CertifiedKey>);

impl Certificate {
    /// An operator's own certificate. The two may be the same text.
    pub fn from_pem(chain: &str, key: &str) -> Result<Self, Error> {
        let chain = CertificateDer::pem_slice_iter(chain.as_bytes())
            .collect::<Result<Vec<_>, _>>()
            .map_err(|error| Error::Certificate(format!("the certificate is not PEM: {error}")))?;
        if chain.is_empty() {
            return Err(Error::Certificate("the certificate file has no BEGIN CERTIFICATE block".into()));
        }
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|error| {
            Error::Certificate(format!("the key file has no unencrypted PEM key: {error}"))
        })?;
        Self::new(chain, key)
    }

    /// Whether a server that shows `leaf` shows this certificate.
    pub fn is(&self, leaf: &CertificateDer) -> bool {
        self.0.cert.first() == Some(leaf)
    }

    /// The pin of its key.
    pub fn pin(&self) -> Option<Pin> {
        Pin::of_certificate(self.0.cert.first()?).ok()
    }

    /// When the first certificate of the chain runs out.
    pub fn expires(&self) -> Option<SystemTime> {
        Some(Parsed::new(self.0.cert.first()?).ok()?.expires())
    }

    pub(crate) fn new(
        chain: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
    ) -> Result<Self, Error> {
        match CertifiedKey::from_der(chain, key, &provider()) {
            Ok(key) => Ok(Self(Arc::new(key))),
            Err(rustls::Error::InconsistentKeys(_)) => {
                Err(Error::Certificate("the key does not belong to the certificate".into()))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn resolver(&self) -> Arc<SingleCertAndKey> {
        Arc::new(Arc::clone(&self.0).into())
    }
}

/// The server side of a listener that strangers and partners share.
pub struct ServerTls {
    strangers: Arc<ServerConfig>,
    partners: Arc<ServerConfig>,
}

impl ServerTls {
    /// Partners are shown `identity`; everyone else is shown `public`.
    pub fn new(identity: &Certificate, public: &Certificate) -> Result<Self, Error> {
        let mut strangers = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(public.resolver());
        strangers.alpn_protocols = vec![b"http/1.1".to_vec()];

        // Any key may finish the handshake. Whether it is a partner's is asked on every request,
        // so that a revocation reaches open connections and resumed sessions too.
        let mut partners = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(KeyHolder::any())
            .with_cert_resolver(identity.resolver());
        partners.alpn_protocols = vec![PARTNER_ALPN.to_vec()];
        Ok(Self { strangers: Arc::new(strangers), partners: Arc::new(partners) })
    }

    /// Only a caller that announces itself is asked for a certificate: browsers would prompt.
    pub fn for_hello(&self, hello: &ClientHello) -> Arc<ServerConfig> {
        let announced =
            hello.alpn().is_some_and(|mut offered| offered.any(|protocol| protocol == PARTNER_ALPN));
        Arc::clone(if announced { &self.partners } else { &self.strangers })
    }
}

/// Calls a gateway that must hold one of `pins`, showing it `identity`.
pub fn partner_client(identity: &Certificate, pins: Vec<Pin>) -> Result<ClientConfig, Error> {
    let mut config = ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(KeyHolder::one_of(pins))
        .with_client_cert_resolver(identity.resolver());
    config.alpn_protocols = vec![PARTNER_ALPN.to_vec()];
    Ok(config)
}

/// Calls a stock grid at an `https` address, checking it against the public authorities.
/// Without `verified`, any certificate will do, as it does for a stock simulator.
pub fn stranger_client(verified: bool) -> Result<ClientConfig, Error> {
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let builder = match verified {
        true => builder
            .with_root_certificates(rustls::RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() }),
        false => builder.dangerous().with_custom_certificate_verifier(KeyHolder::any()),
    };
    Ok(builder.with_no_client_auth())
}

/// Calls a PostgreSQL server whose certificate comes from one of `roots`. With `None`, any will do.
pub fn database_client(
    roots: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
) -> Result<ClientConfig, Error> {
    let verifier =
        database::Verifier { roots, checks_name, algorithms: provider().signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds everywhere with cargo alone")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

#[cfg(test)]
mod tests;
