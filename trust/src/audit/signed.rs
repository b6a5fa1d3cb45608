//! The two statements that the gateway signs about its log.

use serde::{Deserialize, Serialize};

use super::{Head, Timestamp};

/// A signature, with the key that made it, since keys are rotated.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    /// The public key, as SubjectPublicKeyInfo DER.
    #[serde(with = "hex")]
    pub key: Vec<u8>,
    /// The signature itself.
    #[serde(with = "hex")]
    pub value: Vec<u8>,
}

/// "At this time, the log ended in this record."
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The last record's number.
    pub seq: u64,
    /// The last record's hash.
    #[serde(with = "hex")]
    pub hash: [u8; 32],
    /// When it was signed.
    pub at: Timestamp,
    /// Over the three fields above.
    pub signature: Signature,
}

/// "The gateway itself removed these records."
///
/// It has a signature of its own, and does not lean on the next checkpoint: checkpoints are signed
/// over whatever the file holds, so one would bless a removal that an intruder had appended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Removal {
    /// The first and last number of each run of records.
    pub records: Vec<(u64, u64)>,
    /// How many faults were found in those records. What is removed can no longer be checked, so without
    /// this an intruder could edit a record, or backdate it, and wait for the gateway to remove it.
    pub faults: u64,
    /// Over the fields above and the end of the chain at the time, so that it is good nowhere else.
    pub signature: Signature,
}

impl Checkpoint {
    /// Signs the chain as far as `head`.
    pub fn sign<E>(
        head: Head,
        at: Timestamp,
        sign: impl FnOnce(&[u8]) -> Result<Signature, E>,
    ) -> Result<Self, E> {
        Ok(Self { seq: head.seq, hash: head.hash, at, signature: sign(&checkpoint_message(head, at))? })
    }

    pub(super) fn message(&self) -> Vec<u8> {
        checkpoint_message(Head { seq: self.seq, hash: self.hash }, self.at)
    }
}

impl Removal {
    /// Signs for `runs`, given in ascending order. Its record must be the next after `head`.
    pub fn sign<E>(
        head: Head,
        runs: impl IntoIterator<Item = (u64, u64)>,
        faults: u64,
        sign: impl FnOnce(&[u8]) -> Result<Signature, E>,
    ) -> Result<Self, E> {
        let mut records: Vec<(u64, u64)> = Vec::new();
        for (first, last) in runs {
            match records.last_mut() {
                Some((_, end)) if end.checked_add(1) == Some(first) => *end = last,
                _ => records.push((first, last)),
            }
        }
        Ok(Self { signature: sign(&removal_message(head, faults, &records))?, records, faults })
    }

    pub(super) fn message(&self, head: Head) -> Vec<u8> {
        removal_message(head, self.faults, &self.records)
    }
}

fn checkpoint_message(head: Head, at: Timestamp) -> Vec<u8> {
    let tag = b"gridward audit checkpoint 1\n".as_slice();
    [tag, &head.seq.to_be_bytes(), &head.hash, &at.millis().to_be_bytes()].concat()
}

fn removal_message(head: Head, faults: u64, runs: &[(u64, u64)]) -> Vec<u8> {
    let tag = b"gridward audit removal 1\n".as_slice();
    let mut message = [tag, &head.seq.to_be_bytes(), &head.hash, &faults.to_be_bytes()].concat();
    message.extend(runs.iter().flat_map(|&(first, last)| [first, last]).flat_map(u64::to_be_bytes));
    message
}
