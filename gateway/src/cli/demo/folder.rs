//! Where one of the demo's gateways keeps its files.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

/// Tells a demo's folder from any other, and is locked while that demo runs.
const MARK: &str = "demo.lock";

pub(super) enum Folder {
    Temporary(TempDir),
    Kept { path: PathBuf, _lock: File },
}

impl Folder {
    /// An empty folder called `name` in `parent`, or else a temporary one. It replaces only what an
    /// earlier demo left.
    pub(super) fn new(parent: Option<&Path>, name: &str) -> Result<Self> {
        let Some(parent) = parent else {
            return Ok(Self::Temporary(tempfile::Builder::new().prefix("gridward-demo-").tempdir()?));
        };
        let path = std::path::absolute(parent.join(name))?;
        let (shown, mark) = (path.display(), path.join(MARK));
        if path.exists() {
            ensure!(mark.exists(), "{shown} exists, and is not a demo's: name another --dir");
            ensure!(
                File::open(&mark)?.try_lock().is_ok(),
                "another demo is using {shown}: name another --dir"
            );
            fs::remove_dir_all(&path).with_context(|| format!("cannot empty {shown}"))?;
        }
        fs::create_dir_all(&path).with_context(|| format!("cannot create {shown}"))?;
        Ok(Self::Kept { _lock: gridward_datadir::files::lock(&mark)?, path })
    }

    pub(super) fn path(&self) -> &Path {
        match self {
            Self::Temporary(dir) => dir.path(),
            Self::Kept { path, .. } => path,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_folder_of_a_demo_that_has_ended_is_replaced() {
        let parent = tempfile::tempdir().unwrap();
        let make = |name| Folder::new(Some(parent.path()), name).map_err(|error| error.to_string());
        let first = make("alpha").unwrap();
        fs::write(first.path().join("old"), "").unwrap();
        assert!(make("alpha").err().unwrap().starts_with("another demo"));
        drop(first);
        assert!(!make("alpha").unwrap().path().join("old").exists());

        fs::create_dir(parent.path().join("beta")).unwrap();
        assert!(make("beta").err().unwrap().contains("is not a demo's"));
    }
}
