//! The lists that partners publish, through to the decisions that they sway.

use std::sync::LazyLock;

use base64::{Engine, engine::general_purpose::STANDARD};
use gridward_certs::Pin;
use gridward_fuzz::{accepted, assert_printable, now, url};
use gridward_trust::{
    Level,
    lists::{self, Bundle},
    policy::{Crossing, Policy, Way},
};
use ring::{
    error::Unspecified,
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_ASN1_SIGNING as P256, EcdsaKeyPair, KeyPair},
};
use serde_json::{Value, json};

const HEAD: &str = "version = 1\n[default]\nlevel = 'untrusted'\n";

static KEY: LazyLock<EcdsaKeyPair> = LazyLock::new(|| {
    let pkcs8 = EcdsaKeyPair::generate_pkcs8(&P256, &SystemRandom::new()).unwrap();
    EcdsaKeyPair::from_pkcs8(&P256, pkcs8.as_ref(), &SystemRandom::new()).unwrap()
});
/// It follows beta, and has its own opinion of `own.test`.
static FOLLOWER: LazyLock<Policy> = LazyLock::new(|| {
    let pin = Pin::of(&public_key());
    let beta = format!("[grids.beta]\nurl = 'beta.test'\nlevel = 'partner'\nkeys = ['{pin}']\nfollow = 2\n");
    Policy::parse(&format!("{HEAD}{beta}[[rules]]\ngrid = 'own.test'\nlevel = 'blocked'")).unwrap()
});

pub fn seeds() -> Vec<Vec<u8>> {
    let rules = ["grid = 'own.test'", "host = '*.far.test'\nexpires = 2031-01-01"];
    let rules = rules.map(|rule| format!("[[rules]]\n{rule}\nlevel = 'trusted'\npublish = true\n")).concat();
    let policy = Policy::parse(&format!("{HEAD}{rules}")).unwrap();
    let document = lists::publish(&policy, &url("beta.test"), &[], now(), &public_key(), sign).unwrap();
    let list = serde_json::from_slice::<Value>(&document).unwrap()["lists"][0]["list"].take();
    vec![document, list.as_str().unwrap().into()]
}

pub fn check(text: &str) -> bool {
    // Signing is slow, so only what may be a list is signed.
    let signed = text.contains(r#""entries":"#).then(|| {
        let signature = sign(&[b"gridward list 1\n", text.as_bytes()].concat()).unwrap();
        let [key, signature] = [public_key(), signature].map(|bytes| STANDARD.encode(bytes));
        json!({ "lists": [{ "list": text, "key": key, "signature": signature }] }).to_string()
    });
    let Some(bundle) = accepted(Bundle::parse(signed.as_deref().unwrap_or(text).as_bytes())) else {
        return false;
    };
    assert!(bundle.repeats(&bundle));
    let (policy, unused) = FOLLOWER.clone().with_lists(now(), |_| Ok(bundle.clone()));
    let level = |grid, way| {
        let grid = url(grid);
        let explained =
            policy.explain(&Crossing { grid: Some(&grid), complete: true, ..Crossing::new(way) }, now());
        explained.steps.iter().for_each(|step| assert_printable(step));
        explained.verdict.map_or(Level::Blocked, |admission| admission.level())
    };
    // Hearsay overrules no rule of ours, and makes nobody a partner.
    for way in [Way::In, Way::Out] {
        assert_eq!((level("own.test", way), level("beta.test", way)), (Level::Blocked, Level::Partner));
        assert_ne!(level("far.test", way), Level::Partner);
    }
    unused.is_empty()
}

fn public_key() -> Vec<u8> {
    let prefix = hex::decode("3059301306072a8648ce3d020106082a8648ce3d030107034200").unwrap();
    [&prefix, KEY.public_key().as_ref()].concat()
}

fn sign(message: &[u8]) -> Result<Vec<u8>, Unspecified> {
    Ok(KEY.sign(&SystemRandom::new(), message)?.as_ref().to_vec())
}
