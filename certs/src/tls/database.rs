//! Judges a database server's certificate as PostgreSQL's own client does.
//!
//! PostgreSQL's manual has operators make certificates that the web's rules refuse: of version 1, or
//! self-signed as an authority, and with the host in the common name alone.

use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::WebPkiSupportedAlgorithms,
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use x509_parser::{certificate::X509Certificate, time::ASN1Time, x509::X509Version};

#[derive(Debug)]
pub(super) struct Verifier {
    /// `None` believes anyone.
    pub(super) roots: Option<Vec<CertificateDer<'static>>>,
    pub(super) checks_name: bool,
    pub(super) algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let (leaf, modern) = (parse(certificate)?, ParsedCertificate::try_from(certificate));
        let is_in_date = |it: &X509Certificate| {
            ASN1Time::from_timestamp(now.as_secs().cast_signed())
                .is_ok_and(|now| it.validity().is_valid_at(now))
        };
        if leaf.version() == X509Version::V1 || roots.contains(certificate) {
            // Such a certificate has no extensions to check, so only who signed it counts.
            let is_signed_by = |it: &X509Certificate, issuer: &X509Certificate| {
                is_in_date(it)
                    && it.issuer() == issuer.subject()
                    && it.verify_signature(Some(issuer.public_key())).is_ok()
            };
            let is_rooted =
                |it: &X509Certificate| roots.iter().flat_map(parse).any(|root| is_signed_by(it, &root));
            let mut authorities =
                chain.iter().flat_map(parse).filter(|it| it.is_ca() && it.name_constraints() == Ok(None));
            let is_believed = is_in_date(&leaf) && roots.contains(certificate)
                || is_rooted(&leaf)
                || authorities.any(|authority| is_signed_by(&leaf, &authority) && is_rooted(&authority));
            is_believed.then_some(()).ok_or(CertificateError::UnknownIssuer)?;
        } else {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(roots.iter().cloned());
            let modern = modern.as_ref().map_err(Clone::clone)?;
            verify_server_cert_signed_by_trust_anchor(modern, &store, chain, now, self.algorithms.all)?;
        }
        let mut common_names = leaf.subject().iter_common_name().flat_map(|name| name.as_str());
        match leaf.subject_alternative_name() {
            _ if !self.checks_name => {}
            Ok(None) if common_names.any(|common| common.eq_ignore_ascii_case(&name.to_str())) => {}
            Ok(None) => return Err(CertificateError::NotValidForName.into()),
            _ => verify_server_name(&modern?, name)?,
        }
        Ok(ServerCertVerified::assertion())
    }

    /// rustls's own check cannot read a certificate of version 1.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parse(certificate)?.tbs_certificate.subject_pki.subject_public_key.data;
        let named = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let holds = named
            .flat_map(|(_, all)| *all)
            .any(|it| it.verify_signature(&key, message, signed.signature()).is_ok());
        holds.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parse(certificate)?.tbs_certificate.subject_pki.raw.into();
        rustls::crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn parse<'a>(certificate: &'a CertificateDer) -> Result<X509Certificate<'a>, Error> {
    Ok(x509_parser::parse_x509_certificate(certificate).map_err(|_| CertificateError::BadEncoding)?.1)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rustls::pki_types::pem::PemObject;

    use super::*;

    /// OpenSSL 3.0 made these for `localhost` on 31 December 2026, by the steps in PostgreSQL's manual.
    /// The last is signed by the root, and lasts a year.
    const SELF_SIGNED: &str = include_str!("database/self-signed.pem");
    const ROOT: &str = include_str!("database/root.pem");
    const VERSION_1: &str = include_str!("database/version-1.pem");

    fn is_believed(certificate: &str, root: &str, host: &str, year: u64) -> bool {
        let [certificate, root] =
            [certificate, root].map(|pem| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap());
        let algorithms = crate::tls::provider().signature_verification_algorithms;
        let verifier = Verifier { roots: Some(vec![root]), checks_name: true, algorithms };
        let midsummer = UnixTime::since_unix_epoch(Duration::from_hours(24 * (365 * (year - 1970) + 180)));
        verifier.verify_server_cert(&certificate, &[], &host.try_into().unwrap(), &[], midsummer).is_ok()
    }

    #[test]
    fn certificates_made_as_the_manual_says_are_believed() {
        assert!(is_believed(SELF_SIGNED, SELF_SIGNED, "localhost", 2027));
        assert!(is_believed(VERSION_1, ROOT, "localhost", 2027));
    }

    #[test]
    fn their_signer_name_and_dates_are_still_checked() {
        assert!(!is_believed(VERSION_1, SELF_SIGNED, "localhost", 2027));
        assert!(!is_believed(SELF_SIGNED, ROOT, "localhost", 2027));
        assert!(!is_believed(VERSION_1, ROOT, "db.example", 2027));
        assert!(!is_believed(VERSION_1, ROOT, "localhost", 2028));
        assert!(!is_believed(SELF_SIGNED, SELF_SIGNED, "localhost", 2038));
    }
}
