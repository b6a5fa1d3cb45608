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
    pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime},
    server::ParsedCertificate,
};
use x509_cert::spki::SubjectPublicKeyInfoRef;

use super::parsed::Parsed;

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
        let (leaf, modern) = (Parsed::new(certificate), ParsedCertificate::try_from(certificate));
        match &leaf {
            Ok(leaf) if roots.contains(certificate) && leaf.is_in_date(now) => {}
            // Such a certificate has no extensions to check, so only who signed it counts.
            Ok(leaf) if leaf.is_version_1() => {
                let is_signed_by = |it: &Parsed, issuer: &Parsed| {
                    it.is_in_date(now) && it.is_signed_by(issuer, self.algorithms.all)
                };
                let is_rooted = |it: &Parsed| {
                    roots.iter().any(|root| Parsed::new(root).is_ok_and(|root| is_signed_by(it, &root)))
                };
                let mut authorities = chain
                    .iter()
                    .filter_map(|it| Parsed::new(it).ok())
                    .filter(Parsed::is_unconstrained_authority);
                let is_believed = is_rooted(leaf)
                    || authorities.any(|authority| is_signed_by(leaf, &authority) && is_rooted(&authority));
                is_believed.then_some(()).ok_or(CertificateError::UnknownIssuer)?;
            }
            _ => {
                let mut store = RootCertStore::empty();
                store.add_parsable_certificates(roots.iter().cloned());
                let modern = modern.as_ref().map_err(Clone::clone)?;
                verify_server_cert_signed_by_trust_anchor(modern, &store, chain, now, self.algorithms.all)?;
            }
        }
        match leaf {
            _ if !self.checks_name => {}
            Ok(leaf) if !leaf.has_alternative_names() => {
                leaf.has_common_name(&name.to_str())
                    .then_some(())
                    .ok_or(CertificateError::NotValidForName)?;
            }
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
        let key_info = key_info(certificate)?;
        let key = SubjectPublicKeyInfoRef::try_from(&*key_info).or(Err(CertificateError::BadEncoding))?;
        let named = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let holds = named.flat_map(|(_, all)| *all).any(|it| {
            it.verify_signature(key.subject_public_key.raw_bytes(), message, signed.signature()).is_ok()
        });
        holds.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = key_info(certificate)?;
        rustls::crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// rustls cannot read version 1, and [`Parsed`] cannot read an extension with a very long identifier.
fn key_info(certificate: &CertificateDer) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    let modern = ParsedCertificate::try_from(certificate).map(|it| it.subject_public_key_info());
    modern.or_else(|_| Parsed::new(certificate)?.key_info())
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
    fn an_extension_with_a_very_long_identifier_is_no_obstacle() {
        let [key, root_key] = [(); 2].map(|()| rcgen::KeyPair::generate().unwrap());
        let mut root = rcgen::CertificateParams::default();
        root.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let mut leaf = rcgen::CertificateParams::new(["localhost".into()]).unwrap();
        leaf.custom_extensions.push(rcgen::CustomExtension::from_oid_content(&[2; 60], vec![5, 0]));
        let leaf = leaf.signed_by(&key, &rcgen::Issuer::from_params(&root, &root_key)).unwrap();
        assert!(is_believed(&leaf.pem(), &root.self_signed(&root_key).unwrap().pem(), "localhost", 2027));
        assert_eq!(*key_info(leaf.der()).unwrap(), rcgen::PublicKeyData::subject_public_key_info(&key));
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
