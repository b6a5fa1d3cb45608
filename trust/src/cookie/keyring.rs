//! The secrets under which cookies are made.

use std::str::FromStr;

use gridward_wire::Malformed;
use ring::{
    digest::{SHA256, digest},
    hmac,
};

/// Cookies last minutes, so older keys matter only across rotations in quick succession.
const KEYS_KEPT: usize = 3;

/// The current key and the few before it. Its text form is one key a line in hex, newest first.
#[derive(Clone)]
pub struct Keyring {
    current: Key,
    older: Vec<Key>,
}

#[derive(Clone)]
pub(super) struct Key {
    secret: [u8; 32],
    id: [u8; 4],
    hmac: hmac::Key,
}

impl Keyring {
    /// A ring of one key. `secret` must be random.
    pub fn new(secret: [u8; 32]) -> Self {
        Self { current: Key::new(secret), older: Vec::new() }
    }

    /// A ring that issues under `secret` and still honours recent cookies.
    #[must_use]
    pub fn rotated(&self, secret: [u8; 32]) -> Self {
        Self { current: Key::new(secret), older: self.keys().take(KEYS_KEPT - 1).cloned().collect() }
    }

    /// A ring that still issues as this one does, and honours the cookies of `next` too.
    #[must_use]
    pub fn honouring(&self, next: &Self) -> Self {
        Self { current: self.current.clone(), older: next.keys().cloned().collect() }
    }

    /// The secrets, for the key file. Not `Display`, so that it cannot slip into a log.
    pub fn to_secret_text(&self) -> String {
        self.keys().map(|key| hex::encode(key.secret) + "\n").collect()
    }

    pub(super) fn current(&self) -> &Key {
        &self.current
    }

    pub(super) fn find(&self, id: &[u8; 4]) -> Option<&Key> {
        self.keys().find(|key| key.id == *id)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        std::iter::once(&self.current).chain(&self.older)
    }
}

impl FromStr for Keyring {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let mut keys = text.split_whitespace().take(KEYS_KEPT).map(|line| {
            let mut secret = [0; 32];
            hex::decode_to_slice(line, &mut secret).ok().map(|()| Key::new(secret))
        });
        match (keys.next().flatten(), keys.collect()) {
            (Some(current), Some(older)) => Ok(Self { current, older }),
            _ => Err(Malformed::new("each line must be a key of 64 hexadecimal digits")),
        }
    }
}

impl Key {
    fn new(secret: [u8; 32]) -> Self {
        let id = digest(&SHA256, &secret).as_ref().first_chunk().copied().unwrap_or_default();
        Self { secret, id, hmac: hmac::Key::new(hmac::HMAC_SHA256, &secret) }
    }

    pub(super) fn id(&self) -> [u8; 4] {
        self.id
    }

    /// `label` keeps a tag made for one purpose from serving another.
    pub(super) fn sign(&self, label: &[u8], message: &[u8]) -> hmac::Tag {
        hmac::sign(&self.hmac, &[label, message].concat())
    }

    pub(super) fn verify(&self, label: &[u8], message: &[u8], tag: &[u8]) -> bool {
        hmac::verify(&self.hmac, &[label, message].concat(), tag).is_ok()
    }
}
