//! Which file each import came from, so that a file of the same name cannot lift its rules.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;

use super::{files, policy_file::PolicyFile};

const FILE_NAME: &str = "imports.json";

/// Each import's absolute path, by its name.
pub struct Sources(BTreeMap<String, String>);

impl Sources {
    pub fn load(policy: &PolicyFile) -> Self {
        let text = files::read_text(&policy.path().with_file_name(FILE_NAME)).unwrap_or_default();
        Self(serde_json::from_str(&text).unwrap_or_default())
    }

    /// The name that `path` was imported under. Else its file's name, or its whole path if that is taken.
    pub fn name_for(&self, path: &Path) -> String {
        let (name, place) = (files::name_of(path), place(path));
        match self.0.iter().find(|(_, known)| **known == place) {
            Some((name, _)) => name.clone(),
            None if self.0.contains_key(&name) => place,
            None => name,
        }
    }

    pub fn knows(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Notes that `name` is now from `path`, or from nowhere.
    pub fn save(mut self, policy: &PolicyFile, name: &str, path: Option<&Path>) -> Result<()> {
        self.0.remove(name);
        self.0.extend(path.map(|path| (name.to_owned(), place(path))));
        files::write_private(&policy.path().with_file_name(FILE_NAME), &serde_json::to_vec_pretty(&self.0)?)
    }
}

/// Links are not followed: one that is pointed at each day's list is still the same source.
fn place(path: &Path) -> String {
    let folder = std::path::absolute(path).ok().and_then(|path| path.parent()?.canonicalize().ok());
    folder.unwrap_or_default().join(files::name_of(path)).display().to_string()
}
