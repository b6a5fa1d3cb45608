//! Bounded reads, whole-file replacement and the lock.

use std::{
    fs::{self, File, TryLockError},
    io::{Read, Write},
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};

use super::MAX_FILE_BYTES;

/// Many times the longest edit.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(30);
const LOCK_RETRY: Duration = Duration::from_millis(10);

pub(crate) fn read_bytes(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() <= limit, "{} is larger than {} MiB", path.display(), limit >> 20);
    Ok(bytes)
}

/// UTF-8, or the UTF-16 that a byte-order mark announces.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = read_bytes(path, MAX_FILE_BYTES)?;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_damaged && !text.contains('\0'), "{} is not UTF-8 text: save it as that", path.display());
    Ok(text.into_owned())
}

/// Swaps in the whole file at once, through a symbolic link, and with the old one's owner and mode.
pub(super) fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let folder = path.parent().unwrap_or(&path);
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        match fs::metadata(&path) {
            Ok(old) => {
                hand_over(new.path(), &path);
                new.as_file().set_permissions(old.permissions())?;
            }
            Err(_) => hand_over(new.path(), folder),
        }
        new.write_all(bytes)?;
        new.as_file().sync_all()?;
        new.persist(&path)?;
        #[cfg(unix)]
        File::open(folder)?.sync_all()?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Held until the file is dropped.
pub(crate) fn lock(path: &Path) -> Result<File> {
    let file = File::options().append(true).create(true).open(path);
    let file = file.with_context(|| format!("cannot write {}", path.display()))?;
    hand_over(path, path.parent().unwrap_or(path));
    let deadline = Instant::now() + MAX_LOCK_WAIT;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => thread::sleep(LOCK_RETRY),
            Err(TryLockError::WouldBlock) => bail!("another edit has held {} for too long", path.display()),
            Err(TryLockError::Error(error)) => {
                return Err(error).with_context(|| format!("cannot lock {}", path.display()));
            }
        }
    }
}

/// Gives `path` the owner of `model`, so that an edit under sudo does not lock the gateway out.
#[cfg(unix)]
pub(crate) fn hand_over(path: &Path, model: &Path) {
    use std::os::unix::fs::{MetadataExt, lchown};
    if let Ok(model) = fs::metadata(model) {
        // Only root may give a file away, and only root needs to.
        _ = lchown(path, Some(model.uid()), Some(model.gid()));
    }
}

#[cfg(not(unix))]
pub(crate) fn hand_over(_: &Path, _: &Path) {}
