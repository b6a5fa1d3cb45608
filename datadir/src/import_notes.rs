//! What each import left out, kept so that it can be read later.

use std::{collections::HashSet, fs, path::PathBuf};

use anyhow::{Context, Result};
use ring::digest::{SHA256, digest};

use super::{files, policy_file, policy_file::PolicyFile};

/// For one import. A file with more faults than this is in another format.
const MAX_NOTES: usize = 10_000;

/// The notes of the latest import under `name`.
pub fn load(policy: &PolicyFile, name: &str) -> Vec<String> {
    let text = policy_file::read_text(&path(policy, name)).unwrap_or_default();
    serde_json::from_str(&text).unwrap_or_default()
}

/// Also forgets the notes of every import that is not in `present`.
pub fn save(policy: &PolicyFile, name: &str, notes: &[String], present: &[&str]) -> Result<()> {
    let (folder, file) = (folder(policy), path(policy, name));
    let wanted: HashSet<_> =
        present.iter().filter(|other| **other != name).map(|it| path(policy, it)).collect();
    let held = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
    held.filter(|path| !wanted.contains(path)).for_each(|path| _ = fs::remove_file(path));
    if notes.is_empty() {
        return Ok(());
    }
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    folder.parent().inspect(|dir| files::hand_over(&folder, dir));
    let more = (notes.len() > MAX_NOTES).then(|| format!("and {} more", notes.len() - MAX_NOTES));
    files::write_private(
        &file,
        &serde_json::to_vec_pretty(&Vec::from_iter(notes.iter().take(MAX_NOTES).chain(&more)))?,
    )
}

fn folder(policy: &PolicyFile) -> PathBuf {
    policy.path().with_file_name("import-notes")
}

/// A name can hold anything, so the file is called by its digest.
fn path(policy: &PolicyFile, name: &str) -> PathBuf {
    folder(policy).join(format!("{}.json", hex::encode(digest(&SHA256, name.as_bytes()))))
}
