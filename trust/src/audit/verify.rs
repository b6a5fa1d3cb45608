//! Checks a log in one pass.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize, Serializer};

use super::{Checkpoint, Entry, Head, Kind, Record, Removal, Signature};

/// Enough to show a pattern. Any further faults are only counted.
const MAX_LISTED_FAULTS: usize = 100;

type Genuine = dyn Fn(&Signature, &[u8]) -> bool + Send;

/// Give it every checkpoint, then every record in order, then call [`finish`](Self::finish).
pub struct Verifier {
    genuine: Box<Genuine>,
    /// The checkpoints that no record has reached yet.
    awaited: BTreeSet<(u64, [u8; 32])>,
    head: Head,
    /// Records without content that no removal has answered for yet.
    blanks: BTreeSet<u64>,
    /// The log's first record, when it is not number 1 and no removal has answered for that yet.
    late_start: Option<u64>,
    /// How many of the faults only a removal tells of.
    remembered_faults: u64,
    result: Verification,
}

/// What a check of the log found.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// Whether there is no fault.
    pub intact: bool,
    /// How many records were read.
    pub records: u64,
    /// The first one's number, or 0.
    pub first: u64,
    /// The last one's number, or 0.
    pub last: u64,
    /// How many of them have had their content removed.
    pub removed: u64,
    /// The last record that a checkpoint vouches for, or 0.
    pub signed_through: u64,
    /// Checkpoints older than the first record, which therefore show nothing.
    pub outlived_checkpoints: u64,
    /// The first faults found.
    pub faults: Vec<Fault>,
    /// How many there are in all.
    pub fault_count: u64,
}

/// A sign that the log is not what the gateway wrote. Serialised as its message.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Fault {
    #[error("record {0} was edited")]
    Edited(u64),
    #[error("record {0} does not follow from the one before: it was edited or moved")]
    Unlinked(u64),
    #[error("record {found} comes where record {expected} should: records were removed or reordered")]
    OutOfPlace { expected: u64, found: u64 },
    #[error("record {0} was emptied, and no signed erasure answers for it")]
    Emptied(u64),
    #[error("the log starts at record {0}, and no signed retention record answers for the ones before")]
    CutStart(u64),
    #[error("the log ends at record {last}, but a checkpoint was signed at record {signed}")]
    CutTail { last: u64, signed: u64 },
    #[error("record {0} is not the one that a checkpoint signed: the log was rewritten up to there")]
    Rewritten(u64),
    #[error("the checkpoint at record {0} is not signed by a key of this gateway")]
    ForgedCheckpoint(u64),
    #[error("the removal in record {0} is not signed by a key of this gateway")]
    ForgedRemoval(u64),
    #[error(
        "the log did not verify just before the removal in record {0}, which may have taken the evidence"
    )]
    FaultyBeforeRemoval(u64),
    /// Something wrong with what holds the log: a file's line, a table, an index.
    #[error("{0}")]
    Storage(String),
}

impl Verifier {
    /// `genuine` says whether a signature is good for a message, and by one of the gateway's keys.
    pub fn new(genuine: impl Fn(&Signature, &[u8]) -> bool + Send + 'static) -> Self {
        Self {
            genuine: Box::new(genuine),
            awaited: BTreeSet::new(),
            head: Head::default(),
            blanks: BTreeSet::new(),
            late_start: None,
            remembered_faults: 0,
            result: Verification::default(),
        }
    }

    /// Adds a checkpoint that the records must agree with.
    pub fn checkpoint(&mut self, checkpoint: &Checkpoint) {
        if (self.genuine)(&checkpoint.signature, &checkpoint.message()) {
            self.awaited.insert((checkpoint.seq, checkpoint.hash));
        } else {
            self.fault(Fault::ForgedCheckpoint(checkpoint.seq));
        }
    }

    /// Checks the next record, and gives its entry if that is there and unchanged.
    pub fn record(&mut self, record: &Record) -> Option<Entry> {
        self.check_link(record);
        self.check_checkpoints(record);
        let entry = self.check_content(record);
        self.head = record.head();
        self.result.records += 1;
        entry
    }

    /// Adds a fault that the caller found.
    pub fn fault(&mut self, fault: Fault) {
        self.result.fault_count += 1;
        if self.result.faults.len() < MAX_LISTED_FAULTS {
            self.result.faults.push(fault);
        }
    }

    /// What a [`Removal`] of the records so far must own up to. Faults that earlier removals only
    /// remember are left out, so that they end when those records do.
    pub fn present_faults(&self) -> u64 {
        self.result.fault_count - self.remembered_faults + self.awaited.len() as u64
    }

    /// Ends the log.
    pub fn finish(mut self) -> Verification {
        if let Some(first) = self.late_start {
            self.fault(Fault::CutStart(first));
        }
        for seq in std::mem::take(&mut self.blanks) {
            self.fault(Fault::Emptied(seq));
        }
        if let Some(&(signed, _)) = self.awaited.last() {
            self.fault(Fault::CutTail { last: self.head.seq, signed });
        }
        Verification { intact: self.result.fault_count == 0, last: self.head.seq, ..self.result }
    }

    fn check_link(&mut self, record: &Record) {
        let expected = self.head.seq.saturating_add(1);
        let is_first = self.result.records == 0;
        if is_first {
            self.result.first = record.seq;
        }
        if is_first && record.seq > 1 {
            // Retention leaves the last record that it removes, emptied, for the next to link to.
            // Nothing but its hash can be checked, so it may not say anything.
            self.late_start = Some(record.seq);
            if record.content.is_some() {
                self.fault(Fault::CutStart(record.seq));
                self.late_start = None;
            }
        } else if record.seq != expected {
            self.fault(Fault::OutOfPlace { expected, found: record.seq });
        } else if record.hash != record.hash_after(&self.head.hash) {
            self.fault(Fault::Unlinked(record.seq));
        }
    }

    fn check_checkpoints(&mut self, record: &Record) {
        while let Some(&(seq, hash)) = self.awaited.first().filter(|(seq, _)| *seq <= record.seq) {
            self.awaited.pop_first();
            if seq < self.result.first {
                self.result.outlived_checkpoints += 1;
            } else if (Head { seq, hash }) == record.head() {
                self.result.signed_through = seq;
            } else {
                self.fault(Fault::Rewritten(seq));
            }
        }
    }

    fn check_content(&mut self, record: &Record) -> Option<Entry> {
        if record.content.is_none() {
            self.result.removed += 1;
            self.blanks.insert(record.seq);
            return None;
        }
        let Some(entry) = record.entry() else {
            self.fault(Fault::Edited(record.seq));
            return None;
        };
        if matches!(entry.kind, Kind::Erasure | Kind::Retention) {
            match Removal::deserialize(&entry.detail) {
                Ok(removal) if (self.genuine)(&removal.signature, &removal.message(self.head)) => {
                    self.excuse(entry.kind, &removal);
                    if removal.faults > 0 {
                        self.remembered_faults += 1;
                        self.fault(Fault::FaultyBeforeRemoval(record.seq));
                    }
                }
                _ => self.fault(Fault::ForgedRemoval(record.seq)),
            }
        }
        Some(entry)
    }

    fn excuse(&mut self, kind: Kind, removal: &Removal) {
        for &(first, last) in removal.records.iter().filter(|(first, last)| first <= last) {
            self.blanks.extract_if(first..=last, |_| true).for_each(drop);
            if kind == Kind::Retention && first == 1 {
                self.late_start.take_if(|start| *start <= last);
            }
        }
    }
}

impl Serialize for Fault {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
