//! The hash chain. Its bytes are fixed for good: docs/auditing.md gives them for other verifiers.

use ring::digest::{Context, SHA256};

use super::{Entry, Timestamp};

/// The end of a chain. The default is the end of an empty one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Head {
    /// The number of the last record; the first is 1.
    pub seq: u64,
    /// Its hash.
    pub hash: [u8; 32],
}

/// One link of the chain.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    /// Its place in the chain.
    pub seq: u64,
    /// When it happened.
    pub at: Timestamp,
    /// What happened, until that is removed.
    pub content: Option<Content>,
    /// Stands for the content in `hash`, and outlives it.
    pub digest: [u8; 32],
    /// Covers the previous hash, `seq`, `at` and `digest`.
    pub hash: [u8; 32],
}

/// The part of a record that can be removed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Content {
    /// Random. Once it is gone, a guess at the entry cannot be checked against the digest.
    pub salt: [u8; 16],
    /// The entry as JSON. These very bytes are hashed, so no canonical form is needed.
    pub entry: String,
}

impl Head {
    /// Seals `entry` as the next record and moves on to it. An oversized entry is cut in place.
    pub fn append(&mut self, at: Timestamp, salt: [u8; 16], entry: &mut Entry) -> Record {
        let content = Content { salt, entry: entry.bound_and_encode() };
        let (seq, digest) = (self.seq.saturating_add(1), content.digest());
        let mut record = Record { seq, at, content: Some(content), digest, hash: [0; 32] };
        record.hash = record.hash_after(&self.hash);
        *self = record.head();
        record
    }
}

impl Record {
    /// The end of the chain that ends here.
    pub fn head(&self) -> Head {
        Head { seq: self.seq, hash: self.hash }
    }

    /// What it says, unless that has been removed or edited.
    pub fn entry(&self) -> Option<Entry> {
        let content = self.content.as_ref().filter(|content| content.digest() == self.digest)?;
        serde_json::from_str(&content.entry).ok()
    }

    pub(super) fn hash_after(&self, previous: &[u8; 32]) -> [u8; 32] {
        let (seq, at) = (self.seq.to_be_bytes(), self.at.millis().to_be_bytes());
        sha256(&[b"gridward audit record 1\n", previous, &seq, &at, &self.digest])
    }
}

impl Content {
    pub(super) fn digest(&self) -> [u8; 32] {
        sha256(&[b"gridward audit entry 1\n", &self.salt, self.entry.as_bytes()])
    }
}

fn sha256(parts: &[&[u8]]) -> [u8; 32] {
    let mut context = Context::new(&SHA256);
    parts.iter().for_each(|part| context.update(part));
    let mut hash = [0; 32];
    hash.copy_from_slice(context.finish().as_ref());
    hash
}
