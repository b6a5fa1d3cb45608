//! Compares each file with the database's copy, and with what both were when they last agreed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result};
use gridward_datadir::{
    files,
    policy_file::{MAX_FILE_BYTES, PolicyFile},
};
use gridward_store::SharedFiles;
use gridward_trust::audit::Timestamp;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use super::{cipher::Cipher, kind, kind::Kind};

/// Holds each file's [`Agreed`]. A directory that has it has served as a node.
const FILE_NAME: &str = "shared.json";

pub(super) struct Mirror<'a> {
    dir: &'a Path,
    stored: SharedFiles<'a>,
    cipher: Cipher,
    agreed: BTreeMap<String, Agreed>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Agreed {
    revision: i64,
    digest: String,
}

#[derive(Debug, PartialEq, Eq)]
enum Step {
    Rest,
    Take,
    Give,
}

/// Where a change is kept that another node's has overtaken.
pub(super) fn displaced(dir: &Path, name: &str) -> PathBuf {
    dir.join(format!("{name}.displaced"))
}

impl<'a> Mirror<'a> {
    pub(super) fn exists(dir: &Path) -> bool {
        dir.join(FILE_NAME).exists()
    }

    pub(super) fn open(dir: &'a Path, stored: SharedFiles<'a>) -> Result<Self> {
        let (path, index) = (dir.join(FILE_NAME), stored.index()?);
        let mut mirror = Self { dir, stored, cipher: Cipher::of(dir)?, agreed: BTreeMap::new() };
        // Nothing has been agreed with a new database.
        if let Some(revision) = index.get(kind::IDENTITY) {
            mirror.fetch(kind::IDENTITY, *revision)?;
            if path.exists() {
                let text = files::read_text(&path)?;
                mirror.agreed = serde_json::from_str(&text).with_context(|| path.display().to_string())?;
            }
        }
        Ok(mirror)
    }

    pub(super) fn exchange(&mut self) -> Result<()> {
        let index = self.stored.index()?;
        let names = kind::names(self.dir).into_iter().chain(index.keys().chain(self.agreed.keys()).cloned());
        for (kind, name) in BTreeSet::from_iter(names.filter_map(|name| Some((Kind::of(&name)?, name)))) {
            let (path, there) = (self.dir.join(&name), index.get(&name).copied());
            let here = path.exists().then(|| files::read_bytes(&path, MAX_FILE_BYTES)).transpose()?;
            let (agreed, digest) = (self.agreed.get(&name), here.as_deref().map(digest_of));
            let is_edited = digest.as_ref() != agreed.map(|agreed| &agreed.digest);
            match step(kind, digest.as_deref(), agreed, there) {
                Step::Take => self.take(kind, &name, there, here, is_edited)?,
                Step::Give => self.give(kind, &name, there, here)?,
                Step::Rest => {}
            }
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<()> {
        self.stored.commit()?;
        files::write_private(&self.dir.join(FILE_NAME), &serde_json::to_vec_pretty(&self.agreed)?)
    }

    fn take(
        &mut self,
        kind: Kind,
        name: &str,
        there: Option<i64>,
        here: Option<Vec<u8>>,
        is_edited: bool,
    ) -> Result<()> {
        let (path, theirs) =
            (self.dir.join(name), there.map(|revision| self.fetch(name, revision)).transpose()?);
        // A missing `consent.txt` may have been removed since the backup that the database is from.
        let is_worth_keeping = (is_edited && !matches!(kind, Kind::List | Kind::Invite))
            || (kind == Kind::Terms && theirs.is_none());
        if theirs != here {
            if let Some(ours) = here.filter(|_| is_worth_keeping) {
                let kept = displaced(self.dir, name);
                files::write_private(&kept, &ours)?;
                tracing::warn!(
                    "{name} is now the other nodes'; this node's own is kept as {}",
                    kept.display()
                );
            }
            match &theirs {
                Some(theirs) if kind == Kind::Policy => PolicyFile::in_dir(self.dir).adopt(theirs)?,
                Some(theirs) => files::replace(&path, theirs)?,
                None => {
                    fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?
                }
            }
        }
        self.agree(name, there.zip(theirs.as_deref()));
        Ok(())
    }

    fn give(&mut self, kind: Kind, name: &str, there: Option<i64>, here: Option<Vec<u8>>) -> Result<()> {
        let Some(bytes) = here else {
            self.agree(name, None);
            return Ok(self.stored.remove(name)?);
        };
        if let Err(error) = kind.check(self.dir, name) {
            tracing::warn!("the other nodes do not get {name}: {error:#}");
            return Ok(());
        }
        // Store only the bytes that were checked. A file that is being written is stored later.
        if files::read_bytes(&self.dir.join(name), MAX_FILE_BYTES)? != bytes {
            return Ok(());
        }
        let revision = revision(&digest_of(&bytes), self.agreed.get(name), there, SystemTime::now().into());
        self.agree(name, Some((revision, &bytes)));
        Ok(self.stored.put(name, revision, self.cipher.encrypt(name, revision, bytes)?)?)
    }

    fn fetch(&self, name: &str, revision: i64) -> Result<Vec<u8>> {
        self.cipher.decrypt(name, revision, self.stored.get(name)?).with_context(|| {
            format!("keys/node.key does not open the database's {name}; copy that key from another node")
        })
    }

    fn agree(&mut self, name: &str, version: Option<(i64, &[u8])>) {
        match version {
            Some((revision, bytes)) => {
                self.agreed.insert(name.into(), Agreed { revision, digest: digest_of(bytes) })
            }
            None => self.agreed.remove(name),
        };
    }
}

/// `here` is the file's digest, and `there` the revision in the database.
fn step(kind: Kind, here: Option<&str>, agreed: Option<&Agreed>, there: Option<i64>) -> Step {
    let (revision, digest) = agreed.map(|agreed| (agreed.revision, agreed.digest.as_str())).unzip();
    let is_removed_there = there.is_none() && revision.is_some() && kind.is_removable();
    let is_missing_here = here.is_none() && !kind.is_removable();
    if there > revision || is_removed_there || is_missing_here {
        Step::Take
    } else if here != digest || there < revision {
        // The second is a restored database, which must not bring back a retired key or a lifted ban.
        Step::Give
    } else {
        Step::Rest
    }
}

/// The revision under which a file with this digest is stored.
fn revision(digest: &str, agreed: Option<&Agreed>, there: Option<i64>, now: Timestamp) -> i64 {
    match agreed {
        // Put back after a restore, it must still lose to another node's newer copy.
        Some(agreed) if agreed.digest == digest => agreed.revision,
        // From the clock, so that no number comes twice even after the database has been restored.
        _ => now.millis().max(there.max(agreed.map(|agreed| agreed.revision)).unwrap_or(0).saturating_add(1)),
    }
}

fn digest_of(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_put_back_after_a_restore_keeps_its_number() {
        let (agreed, now) =
            (Some(&Agreed { revision: 5, digest: "old".into() }), Timestamp::from_millis(900));
        assert_eq!([revision("old", agreed, Some(4), now), revision("new", agreed, Some(4), now)], [5, 900]);
    }

    #[test]
    fn the_side_that_changed_wins_and_the_database_wins_a_tie() {
        let agreed = Some(&Agreed { revision: 5, digest: "old".into() });
        for (kind, here, agreed, there, expected) in [
            (Kind::Policy, Some("old"), agreed, Some(5), Step::Rest),
            (Kind::Policy, Some("new"), agreed, Some(5), Step::Give),
            (Kind::Policy, Some("old"), agreed, Some(6), Step::Take),
            (Kind::Policy, Some("new"), agreed, Some(6), Step::Take),
            (Kind::Policy, Some("new"), None, Some(6), Step::Take),
            (Kind::Policy, Some("new"), None, None, Step::Give),
            (Kind::Policy, None, agreed, Some(5), Step::Take),
            (Kind::Identity, Some("old"), agreed, Some(4), Step::Give),
            (Kind::Identity, Some("old"), agreed, None, Step::Give),
            (Kind::Invite, None, agreed, Some(5), Step::Give),
            (Kind::Invite, Some("old"), agreed, None, Step::Take),
        ] {
            assert_eq!(step(kind, here, agreed, there), expected, "{kind:?} {here:?} {there:?}");
        }
    }
}
