//! The commits that wait in memory, in order, until the database can be written again.

use gridward_trust::audit::{Entry, Kind};

use super::{Change, Commit};

/// Some 30,000 logins, or a few days of a small grid.
const MAX_BYTES: usize = 64 << 20;
/// What single records and refused deliveries may take of that, so that they never crowd out a login or a homecoming.
const MAX_NOTE_BYTES: usize = MAX_BYTES / 4 * 3;
/// Of a change, apart from what it carries.
const CHANGE_BYTES: usize = 1 << 10;

#[derive(Default)]
pub(super) struct Backlog {
    commits: Vec<Commit>,
    bytes: usize,
}

impl Backlog {
    pub(super) fn len(&self) -> usize {
        self.commits.len()
    }

    /// False if there is no room for it.
    pub(super) fn keep(&mut self, mut commit: Commit) -> bool {
        let size = |change: &Change| match change {
            Change::Record(entry) => CHANGE_BYTES + entry.detail.to_string().len(),
            Change::Quarantine { object, .. } => CHANGE_BYTES + object.len(),
            _ => CHANGE_BYTES,
        };
        let bytes = self.bytes + *commit.bytes.get_or_insert_with(|| commit.changes.iter().map(size).sum());
        let is_outsiders = matches!(
            &commit.changes[..],
            [Change::Record(_)] | [Change::Record(Entry { kind: Kind::Refusal, .. }), ..]
        );
        let fits = bytes <= if is_outsiders { MAX_NOTE_BYTES } else { MAX_BYTES };
        if fits {
            self.commits.push(commit);
            self.bytes = bytes;
        }
        fits
    }

    pub(super) fn take(&mut self) -> impl ExactSizeIterator<Item = Commit> + use<> {
        std::mem::take(self).commits.into_iter()
    }
}
