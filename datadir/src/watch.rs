//! Notices that files have changed.
//!
//! Polling works on every system, across network mounts, and through the symbolic links that
//! certificate tools swap.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

pub const POLL: Duration = Duration::from_millis(150);

pub type Stamps = Vec<Option<(SystemTime, u64, Access)>>;

/// A change counts once a poll finds no further change, so that a half-written file does not.
pub struct Watch<T> {
    seen: Option<T>,
    taken: Option<T>,
}

impl<T: Clone + PartialEq> Watch<T> {
    /// `taken` is the state that needs no action.
    pub fn new(taken: Option<T>) -> Self {
        Self { seen: taken.clone(), taken }
    }

    /// Whether `now` is a change to act on. It is reported once, unless [`Self::retry`] is called.
    pub fn has_changed(&mut self, now: T) -> bool {
        let before = self.seen.replace(now);
        let is_due = self.seen == before && self.seen != self.taken;
        if is_due {
            self.taken = before;
        }
        is_due
    }

    pub fn retry(&mut self) {
        self.taken = None;
    }
}

pub fn stamps(paths: &[PathBuf]) -> Stamps {
    paths
        .iter()
        .map(|path| {
            path.metadata().ok().and_then(|file| Some((file.modified().ok()?, file.len(), access(&file))))
        })
        .collect()
}

/// Owner, group and mode. A file that could not be read is mended by changing only these.
type Access = [u32; 3];

#[cfg(unix)]
fn access(file: &std::fs::Metadata) -> Access {
    use std::os::unix::fs::MetadataExt;
    [file.uid(), file.gid(), file.mode()]
}

#[cfg(not(unix))]
fn access(_: &std::fs::Metadata) -> Access {
    Access::default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_reported_once_it_stands_still_and_only_once() {
        let mut watch = Watch::new(Some(1));
        assert_eq!([1, 2, 3, 3, 3].map(|state| watch.has_changed(state)), [false, false, false, true, false]);
        watch.retry();
        assert!(watch.has_changed(3));
    }
}
