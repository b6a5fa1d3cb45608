//! Reading what operators save, and writing what must never be seen half-written.

use std::{
    fs::File,
    io::{Read, Write},
    path::Path,
};

use anyhow::{Context, ensure};

use crate::policy_file::hand_over;

/// Far above any config, key or certificate chain.
const MAX_TEXT_BYTES: u64 = 1 << 20;

/// A small text file, in UTF-8 or whatever its byte-order mark says.
pub(crate) fn read_text(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= MAX_TEXT_BYTES, "{} is larger than {MAX_TEXT_BYTES} bytes", path.display());
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Replaces a file in one step. Only the owner of its folder can read it (mode 0600).
pub(crate) fn write_private(path: &Path, contents: &[u8]) -> anyhow::Result<()> {
    let write = || {
        let folder = path.parent().unwrap_or(Path::new("."));
        if !folder.exists() {
            std::fs::create_dir_all(folder)?;
            hand_over(folder, folder.parent().unwrap_or(folder));
        }
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        hand_over(file.path(), folder);
        file.write_all(contents)?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
