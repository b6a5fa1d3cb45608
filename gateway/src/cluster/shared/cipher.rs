//! Encrypts the shared files, so that the database alone lets nobody read a key or write a policy.

use std::path::Path;

use anyhow::{Result, anyhow};
use gridward_datadir::keys;
use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    hkdf::{HKDF_SHA256, Salt},
};

const LABEL: &[u8] = b"gridward shared files 1";

pub(super) struct Cipher(LessSafeKey);

impl Cipher {
    pub(super) fn of(dir: &Path) -> Result<Self> {
        // From the key as it is written afresh, so that line endings changed in copying do not count.
        let pem = keys::node(dir)?.to_pem();
        let secret =
            Salt::new(HKDF_SHA256, LABEL).extract(String::from_iter(pem.split_whitespace()).as_bytes());
        let key = secret.expand(&[], &CHACHA20_POLY1305).map_err(|_| anyhow!("cannot derive a key"))?;
        Ok(Self(LessSafeKey::new(UnboundKey::from(key))))
    }

    /// The result decrypts only under the same name and revision.
    pub(super) fn encrypt(&self, name: &str, revision: i64, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let nonce = keys::random::<NONCE_LEN>()?;
        let encrypted = self.0.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            about(name, revision),
            &mut bytes,
        );
        encrypted.map_err(|_| anyhow!("{name} is too large to encrypt"))?;
        bytes.extend(nonce);
        Ok(bytes)
    }

    pub(super) fn decrypt(&self, name: &str, revision: i64, mut encrypted: Vec<u8>) -> Option<Vec<u8>> {
        let (bytes, nonce) = encrypted.split_last_chunk_mut::<NONCE_LEN>()?;
        let length = self
            .0
            .open_in_place(Nonce::assume_unique_for_key(*nonce), about(name, revision), bytes)
            .ok()?
            .len();
        encrypted.truncate(length);
        Some(encrypted)
    }
}

fn about(name: &str, revision: i64) -> Aad<String> {
    Aad::from(format!("{revision} {name}"))
}
