//! Reading what operators save, and writing what must never be seen half-written.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io::{self, Read, Write},
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};

/// Far above any config, key or certificate chain.
const MAX_TEXT_BYTES: usize = 1 << 20;
/// Many times the longest edit.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(30);
const LOCK_RETRY: Duration = Duration::from_millis(10);

/// A small text file.
pub fn read_text(path: &Path) -> Result<String> {
    read_text_within(path, MAX_TEXT_BYTES)
}

/// UTF-8, or the UTF-16 that a byte-order mark announces.
pub(crate) fn read_text_within(path: &Path, limit: usize) -> Result<String> {
    let bytes = read_bytes(path, limit)?;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_damaged && !text.contains('\0'), "{} is not UTF-8 text: save it as that", path.display());
    Ok(text.into_owned())
}

/// A text file of any size, to be read as UTF-8.
pub fn open_text(path: &Path) -> io::Result<impl Read> {
    Ok(encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(File::open(path)?))
}

pub fn read_bytes(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() <= limit, "{} is larger than {} MiB", path.display(), limit >> 20);
    Ok(bytes)
}

/// Replaces a file in one step. Only the owner of its folder can read it (mode 0600).
pub fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let folder = folder_of(path);
        if !folder.exists() {
            fs::create_dir_all(folder)?;
            hand_over(folder, folder_of(folder));
        }
        swap_in(path, bytes, folder, None)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Replaces a file in one step. Anyone who can enter its folder can read it.
pub fn write_public(path: &Path, bytes: &[u8]) -> Result<()> {
    #[cfg(unix)]
    let mode = Some(std::os::unix::fs::PermissionsExt::from_mode(0o644));
    #[cfg(not(unix))]
    let mode = None;
    swap_in(path, bytes, folder_of(path), mode).with_context(|| format!("cannot write {}", path.display()))
}

/// Replaces a file in one step, through a symbolic link, and with the old one's owner and mode.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let Ok(real) = path.canonicalize() else { return write_private(path, bytes) };
    fs::metadata(&real)
        .and_then(|old| swap_in(&real, bytes, &real, Some(old.permissions())))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Held until the file is dropped.
pub fn lock(path: &Path) -> Result<File> {
    // Windows cannot lock a file that is open only for appending.
    let file = File::options().read(true).append(true).create(true).open(path);
    let file = file.with_context(|| format!("cannot write {}", path.display()))?;
    hand_over(path, folder_of(path));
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
pub fn hand_over(path: &Path, model: &Path) {
    use std::os::unix::fs::{MetadataExt, lchown};
    if let Ok(model) = fs::metadata(model) {
        // Only root may give a file away, and only root needs to.
        _ = lchown(path, Some(model.uid()), Some(model.gid()));
    }
}

#[cfg(not(unix))]
pub fn hand_over(_: &Path, _: &Path) {}

/// The new file goes to the owner of `model`.
fn swap_in(path: &Path, bytes: &[u8], model: &Path, mode: Option<Permissions>) -> io::Result<()> {
    let folder = folder_of(path);
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    hand_over(new.path(), model);
    if let Some(mode) = mode {
        new.as_file().set_permissions(mode)?;
    }
    new.write_all(bytes)?;
    new.as_file().sync_all()?;
    new.persist(path)?;
    #[cfg(unix)]
    File::open(folder)?.sync_all()?;
    Ok(())
}

/// A file's name, without its folder.
pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_is_exclusive_and_open_for_reading_as_windows_requires() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("policy.lock");
        let mut held = lock(&path).unwrap();
        assert_eq!(held.read(&mut [0]).unwrap(), 0);
        assert!(matches!(File::open(&path).unwrap().try_lock(), Err(TryLockError::WouldBlock)));
    }

    #[cfg(unix)]
    #[test]
    fn what_root_writes_belongs_to_the_folders_owner() {
        use std::os::unix::fs::{MetadataExt, chown};
        let folder = tempfile::tempdir().unwrap();
        if chown(folder.path(), Some(4242), Some(4343)).is_err() {
            return eprintln!("skipped: only root can give files away");
        }
        let paths =
            ["keys/admin.token", "hook.dll", "policy.lock", "keys"].map(|name| folder.path().join(name));
        write_private(&paths[0], b"").unwrap();
        replace(&paths[0], b"new").unwrap();
        write_public(&paths[1], b"").unwrap();
        lock(&paths[2]).unwrap();
        let owners = paths.map(|path| path.metadata().map(|it| (it.uid(), it.gid())).unwrap());
        assert_eq!(owners, [(4242, 4343); 4]);
    }

    #[test]
    fn text_in_another_encoding_is_named_and_not_garbled() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("consent.txt");
        write_private(&path, b"Gr\xfc\xdfe").unwrap();
        assert!(read_text(&path).unwrap_err().to_string().ends_with("is not UTF-8 text: save it as that"));
        replace(&path, b"\xff\xfeG\0\xfc\0").unwrap();
        assert_eq!(read_text(&path).unwrap(), "Gü");
    }
}
