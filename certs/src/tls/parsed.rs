//! What a certificate says, for the checks that rustls does not make.

use std::time::SystemTime;

use rustls::{
    CertificateError, Error,
    pki_types::{SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime},
};
use x509_cert::{
    Version,
    certificate::{CertificateInner, Raw},
    der::{
        Decode, Encode, EncodeValue,
        oid::{
            AssociatedOid,
            db::{
                rfc4519::COMMON_NAME,
                rfc5280::{ID_CE_NAME_CONSTRAINTS, ID_CE_SUBJECT_ALT_NAME},
            },
        },
    },
    ext::{Extension, pkix::BasicConstraints},
    spki::{AlgorithmIdentifierOwned, ObjectIdentifier},
};

/// `Raw` takes serial numbers of any length, as OpenSSL does.
pub(super) struct Parsed(CertificateInner<Raw>);

impl Parsed {
    pub(super) fn new(der: &[u8]) -> Result<Self, Error> {
        Ok(Self(Decode::from_der(der).map_err(|_| CertificateError::BadEncoding)?))
    }

    pub(super) fn is_version_1(&self) -> bool {
        self.0.tbs_certificate.version == Version::V1
    }

    pub(super) fn expires(&self) -> SystemTime {
        self.0.tbs_certificate.validity.not_after.to_system_time()
    }

    pub(super) fn is_in_date(&self, now: UnixTime) -> bool {
        let validity = self.0.tbs_certificate.validity;
        let [start, end] =
            [validity.not_before, validity.not_after].map(|time| time.to_unix_duration().as_secs());
        (start..=end).contains(&now.as_secs())
    }

    /// Whether it may sign a certificate for any name.
    pub(super) fn is_unconstrained_authority(&self) -> bool {
        let basic = self.extension(BasicConstraints::OID);
        basic.is_some_and(|it| BasicConstraints::from_der(it.extn_value.as_bytes()).is_ok_and(|it| it.ca))
            && self.extension(ID_CE_NAME_CONSTRAINTS).is_none()
    }

    pub(super) fn has_alternative_names(&self) -> bool {
        self.extension(ID_CE_SUBJECT_ALT_NAME).is_some()
    }

    pub(super) fn has_common_name(&self, name: &str) -> bool {
        let mut parts = self.0.tbs_certificate.subject.0.iter().flat_map(|parts| parts.0.iter());
        parts.any(|part| part.oid == COMMON_NAME && part.value.value().eq_ignore_ascii_case(name.as_bytes()))
    }

    pub(super) fn key_info(&self) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
        let der = self.0.tbs_certificate.subject_public_key_info.to_der();
        Ok(der.map_err(|_| CertificateError::BadEncoding)?.into())
    }

    pub(super) fn is_signed_by(
        &self,
        issuer: &Self,
        algorithms: &[&dyn SignatureVerificationAlgorithm],
    ) -> bool {
        let (CertificateInner { tbs_certificate: body, signature_algorithm, signature }, signer) =
            (&self.0, &issuer.0.tbs_certificate);
        let Ok(message) = body.to_der() else { return false };
        let key = &signer.subject_public_key_info;
        body.issuer == signer.subject
            && algorithms.iter().any(|it| {
                names(signature_algorithm, &it.signature_alg_id())
                    && names(&key.algorithm, &it.public_key_alg_id())
                    && it
                        .verify_signature(key.subject_public_key.raw_bytes(), &message, signature.raw_bytes())
                        .is_ok()
            })
    }

    fn extension(&self, id: ObjectIdentifier) -> Option<&Extension> {
        self.0.tbs_certificate.extensions.as_ref()?.iter().find(|extension| extension.extn_id == id)
    }
}

/// rustls knows an algorithm by the contents of its identifier.
fn names(identifier: &AlgorithmIdentifierOwned, algorithm: &[u8]) -> bool {
    let mut contents = Vec::new();
    identifier.encode_value(&mut contents).is_ok() && contents == algorithm
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, GeneralSubtree, IsCa, Issuer, KeyPair, NameConstraints};

    use super::*;

    /// All have the same name.
    fn signed(params: &CertificateParams, key: &KeyPair, by: &KeyPair) -> Parsed {
        Parsed::new(params.signed_by(key, &Issuer::new(CertificateParams::default(), by)).unwrap().der())
            .unwrap()
    }

    #[test]
    fn an_issuer_needs_both_the_name_and_the_key() {
        let [leaf, root, other] = [(); 3].map(|()| KeyPair::generate().unwrap());
        let (usual, mut renamed) = (CertificateParams::default(), CertificateParams::default());
        renamed.distinguished_name.push(rcgen::DnType::CommonName, "another");
        let algorithms = crate::tls::provider().signature_verification_algorithms.all;
        let is_issuer =
            |params, key| signed(&usual, &leaf, &root).is_signed_by(&signed(params, key, key), algorithms);
        assert_eq!(
            [is_issuer(&usual, &root), is_issuer(&usual, &other), is_issuer(&renamed, &root)],
            [true, false, false]
        );
    }

    #[test]
    fn only_an_authority_without_limits_on_names_may_stand_between() {
        let (key, authority) =
            (KeyPair::generate().unwrap(), IsCa::Ca(rcgen::BasicConstraints::Unconstrained));
        let limits = NameConstraints {
            permitted_subtrees: vec![GeneralSubtree::DnsName("db.example".into())],
            excluded_subtrees: Vec::new(),
        };
        for (is_ca, name_constraints, may) in [
            (authority, None, true),
            (authority, Some(limits), false),
            (IsCa::ExplicitNoCa, None, false),
            (IsCa::NoCa, None, false),
        ] {
            let mut params = CertificateParams::default();
            (params.is_ca, params.name_constraints) = (is_ca, name_constraints);
            assert_eq!(signed(&params, &key, &key).is_unconstrained_authority(), may, "{params:?}");
        }
    }
}
