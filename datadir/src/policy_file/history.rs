//! Earlier versions of the policy, as numbered files. Callers hold the lock.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::MAX_FILE_BYTES;
use crate::files;

/// How many edits can be undone.
const MAX_UNDOS: usize = 20;

pub(super) struct History {
    folder: PathBuf,
}

impl History {
    pub(super) fn open(dir: &Path) -> Result<Self> {
        let folder = dir.join("policy-history");
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        files::hand_over(&folder, dir);
        Ok(Self { folder })
    }

    /// Adds a version, unless it is the newest already.
    pub(super) fn push(&self, text: &[u8]) -> Result<()> {
        let numbers = self.numbers()?;
        if let Some(&newest) = numbers.last()
            && files::read_bytes(&self.path(newest), MAX_FILE_BYTES)? == text
        {
            return Ok(());
        }
        files::replace(&self.path(numbers.last().map_or(1, |newest| newest.saturating_add(1))), text)?;
        numbers.iter().rev().skip(MAX_UNDOS).try_for_each(|&old| self.remove(old))
    }

    /// The newest version that differs from `current`.
    pub(super) fn before(&self, current: &[u8]) -> Result<Option<PathBuf>> {
        for path in self.numbers()?.into_iter().rev().map(|number| self.path(number)) {
            if files::read_bytes(&path, MAX_FILE_BYTES)? != current {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    pub(super) fn forget_after(&self, version: &Path) -> Result<()> {
        let later = self.numbers()?.into_iter().rev().take_while(|&number| self.path(number) != version);
        later.into_iter().try_for_each(|number| self.remove(number))
    }

    pub(super) fn keep_undone(&self, text: &[u8]) -> Result<PathBuf> {
        let path = self.folder.join("undone.toml");
        files::replace(&path, text).map(|()| path)
    }

    /// Oldest first.
    fn numbers(&self) -> Result<Vec<u64>> {
        let entries =
            fs::read_dir(&self.folder).with_context(|| format!("cannot read {}", self.folder.display()))?;
        let number = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_suffix(".toml")?.parse().ok();
        let mut numbers: Vec<_> = entries.flatten().filter_map(number).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    fn path(&self, number: u64) -> PathBuf {
        self.folder.join(format!("{number}.toml"))
    }

    fn remove(&self, number: u64) -> Result<()> {
        let path = self.path(number);
        fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))
    }
}
