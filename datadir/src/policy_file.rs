//! The policy on disk: loading it with its followed lists, editing it, and undoing edits.

mod history;
mod live;

use std::{
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result, anyhow, ensure};
use gridward_trust::{
    lists,
    lists::Bundle,
    policy::{Edit, Edited, Policy},
};
use gridward_wire::Malformed;

use self::history::History;
pub use self::live::LivePolicy;
use super::{files, files::read_bytes};

/// Room for over half a million rules.
pub const MAX_FILE_BYTES: usize = 64 << 20;

/// Makes a change, its taking effect and its record one step.
pub static EDITING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

/// `policy.toml` in a gateway's folder. Every method blocks.
#[derive(Debug, Clone)]
pub struct PolicyFile {
    dir: PathBuf,
}

/// A policy, with what its followed lists say.
pub struct Loaded {
    pub policy: Policy,
    /// A printable sentence for each followed list that could not be used.
    pub warnings: Vec<String>,
}

/// A policy, or a list of rules for one.
pub fn read_text(path: &Path) -> Result<String> {
    files::read_text_within(path, MAX_FILE_BYTES)
}

impl PolicyFile {
    pub fn in_dir(dir: &Path) -> Self {
        Self { dir: dir.to_owned() }
    }

    pub fn path(&self) -> PathBuf {
        self.dir.join("policy.toml")
    }

    /// Where the list fetched from a partner is kept.
    pub fn list_path(&self, nickname: &str) -> PathBuf {
        self.dir.join("lists").join(format!("{nickname}.json"))
    }

    pub fn load(&self, now: SystemTime) -> Result<Loaded> {
        Ok(self.add_lists(self.parse(&self.text()?)?, now))
    }

    pub fn add_lists(&self, policy: Policy, now: SystemTime) -> Loaded {
        let (policy, unused) = policy.with_lists(now, |grid| self.list(grid.nickname()));
        let warnings =
            unused.iter().map(|(nickname, cause)| format!("{nickname}'s list is not used: {cause}"));
        Loaded { policy, warnings: warnings.collect() }
    }

    /// The list that is held from a partner.
    pub fn list(&self, nickname: &str) -> Result<Bundle, Malformed> {
        let path = self.list_path(nickname);
        if !path.exists() {
            return Err(Malformed::new("the gateway has not fetched it yet"));
        }
        Bundle::parse(
            &read_bytes(&path, lists::MAX_BYTES).map_err(|error| Malformed::new(format!("{error:#}")))?,
        )
    }

    pub fn text(&self) -> Result<String> {
        let path = self.path();
        let is_missing = matches!(path.try_exists(), Ok(false));
        ensure!(!is_missing, "there is no {}: run `gridward init`, or give --dir", path.display());
        read_text(&path)
    }

    /// Parses `text` as this file, so that a fault names the file.
    pub fn parse(&self, text: &str) -> Result<Policy> {
        Policy::parse(text).map_err(|error| anyhow!("{}, {error}", self.path().display()))
    }

    /// What an edit would do. `plan` makes the edit from the policy as it stands.
    pub fn preview(&self, plan: impl FnOnce(&Policy) -> Result<Edit>, now: SystemTime) -> Result<Edited> {
        self.apply(plan, &self.text()?, now)
    }

    /// Makes an edit. A reader sees the old file or the new one, and no other edit is lost.
    pub fn edit(&self, plan: impl FnOnce(&Policy) -> Result<Edit>, now: SystemTime) -> Result<Edited> {
        let _lock = self.lock()?;
        let before = self.text()?;
        let edited = self.apply(plan, &before, now)?;
        if edited.text != before {
            self.replace(before.as_bytes(), edited.text.as_bytes())?;
        }
        Ok(edited)
    }

    /// Takes another node's policy, as an edit that can be undone here too.
    pub fn adopt(&self, policy: &[u8]) -> Result<()> {
        if !self.path().exists() {
            return files::write_private(&self.path(), policy);
        }
        let _lock = self.lock()?;
        let before = read_bytes(&self.path(), MAX_FILE_BYTES)?;
        // A broken hand edit would be all that undo ever found.
        let is_sound = self.text().and_then(|text| self.parse(&text)).is_ok();
        if is_sound { self.replace(&before, policy) } else { files::replace(&self.path(), policy) }
    }

    /// Goes back one edit, where all changes made by hand since the last edit count as one.
    ///
    /// Returns the path at which the replaced file is kept.
    pub fn undo(&self) -> Result<PathBuf> {
        let _lock = self.lock()?;
        let current = read_bytes(&self.path(), MAX_FILE_BYTES)?;
        let history = History::open(&self.dir)?;
        let earlier = history.before(&current)?.context("there is no edit to undo")?;
        let text = read_text(&earlier)?;
        Policy::parse(&text).map_err(|error| anyhow!("{}, {error}", earlier.display()))?;
        let kept = history.keep_undone(&current)?;
        files::replace(&self.path(), text.as_bytes())?;
        history.forget_after(&earlier)?;
        Ok(kept)
    }

    /// The text that [`Self::undo`] would bring back.
    pub fn earlier(&self) -> Result<Option<String>> {
        let _lock = self.lock()?;
        let current = read_bytes(&self.path(), MAX_FILE_BYTES)?;
        History::open(&self.dir)?.before(&current)?.map(|path| read_text(&path)).transpose()
    }

    fn replace(&self, before: &[u8], after: &[u8]) -> Result<()> {
        let history = History::open(&self.dir)?;
        history.push(before)?;
        files::replace(&self.path(), after)?;
        history.push(after).context("the edit was made, but not noted for undo")
    }

    fn apply(
        &self,
        plan: impl FnOnce(&Policy) -> Result<Edit>,
        text: &str,
        now: SystemTime,
    ) -> Result<Edited> {
        let before = self.parse(text)?;
        let edited = plan(&before)?.apply_to(&before, text, now)?;
        ensure!(
            edited.text.len() <= MAX_FILE_BYTES,
            "the policy would grow past {} MiB",
            MAX_FILE_BYTES >> 20
        );
        Ok(edited)
    }

    fn lock(&self) -> Result<std::fs::File> {
        // Leaves no lock file in a folder that is not a gateway's.
        if !self.path().exists() {
            self.text()?;
        }
        files::lock(&self.dir.join("policy.lock"))
    }
}
