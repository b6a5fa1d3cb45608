//! Copies a gateway's directory, whether or not it is serving.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};

use super::Operator;

/// Deeper than anything that Gridward writes, and an end to a loop of links.
const MAX_DEPTH: usize = 8;

impl Operator {
    /// Gives the backup's absolute path, and how many files it holds.
    pub(crate) async fn back_up(&self, wanted: &Path) -> anyhow::Result<(PathBuf, usize)> {
        let dir = &self.dir;
        let store = self.store()?;
        gridward_datadir::keys::check(dir).context("a backup would lack a key")?;
        // A good backup may be rotated out for this one.
        store.loss().await?.map_or(Ok(()), |loss| Err(anyhow::anyhow!(loss)))?;
        let cannot_write = || format!("cannot write {}", wanted.display());
        let dest = std::path::absolute(wanted).with_context(cannot_write)?;
        let is_free = !dest.exists() || fs::read_dir(&dest).is_ok_and(|mut entries| entries.next().is_none());
        ensure!(is_free, "{} is not an empty directory; a backup never overwrites", wanted.display());
        let parent = dest.parent().with_context(cannot_write)?;
        let existing = parent
            .ancestors()
            .find_map(|ancestor| ancestor.canonicalize().ok())
            .with_context(cannot_write)?;
        ensure!(
            !existing.starts_with(dir.canonicalize()?),
            "a backup belongs outside the directory that it copies"
        );

        // It gets its name only once it is whole, so that half a backup is never taken for one.
        fs::create_dir_all(parent).with_context(cannot_write)?;
        let draft = private_draft(parent).with_context(cannot_write)?;
        #[cfg(windows)]
        gridward_datadir::acl::make_private(draft.path())?;
        // The database first: the keys copied after it then include every key that it names.
        store.backup(draft.path()).await.with_context(cannot_write)?;
        let files = 1 + copy_tree(dir, draft.path(), MAX_DEPTH)?;
        if dest.exists() {
            fs::remove_dir(&dest)
                .with_context(|| format!("cannot replace {}; name a new directory in it", dest.display()))?;
        }
        fs::rename(draft.path(), &dest).and_then(|()| sync_directory(parent)).with_context(cannot_write)?;

        Ok((dest, files))
    }
}

fn private_draft(parent: &Path) -> io::Result<tempfile::TempDir> {
    let mut draft = tempfile::Builder::new();
    #[cfg(unix)]
    draft.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    draft.prefix(".unfinished-backup-").tempdir_in(parent)
}

/// Copies all but the logs, the live database and its side files, following links, and counts the files.
fn copy_tree(from: &Path, to: &Path, depth: usize) -> anyhow::Result<usize> {
    ensure!(depth > 0, "{} is nested too deep to copy", from.display());
    let mut files = 0;
    for entry in fs::read_dir(from).with_context(|| format!("cannot read {}", from.display()))? {
        let name = entry?.file_name();
        let (source, copy) = (from.join(&name), to.join(&name));
        if source.is_dir() && name != gridward_datadir::LOG_FOLDER {
            fs::create_dir(&copy)?;
            files += copy_tree(&source, &copy, depth - 1)?;
        } else if source.is_file()
            && name != gridward_store::HEAD_FILE
            && !name.to_string_lossy().starts_with(gridward_store::FILE_NAME)
        {
            copy_file(&source, &copy).with_context(|| format!("cannot copy {}", source.display()))?;
            files += 1;
        }
    }
    sync_directory(to)?;
    Ok(files)
}

fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let (mut source, mut copy) = (File::open(from)?, File::create_new(to)?);
    copy.set_permissions(source.metadata()?.permissions())?;
    io::copy(&mut source, &mut copy)?;
    copy.sync_all()
}

/// Makes the names in a directory durable. Windows has no such step.
fn sync_directory(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}
