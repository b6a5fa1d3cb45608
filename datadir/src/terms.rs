//! The operator's own terms for visitors, in plain text.

use std::path::Path;

use ring::digest::{SHA256, digest};

use super::files;

pub const FILE_NAME: &str = "consent.txt";

/// Both fields are empty where there is no such file.
#[derive(Default)]
pub struct Terms {
    pub text: String,
    /// `sha256:` and the hash of the text as UTF-8, with LF line ends.
    pub hash: String,
}

impl Terms {
    pub fn load(dir: &Path) -> anyhow::Result<Self> {
        let path = dir.join(FILE_NAME);
        // A link that leads nowhere is a fault, and not a choice to have no terms.
        if !path.exists() && !path.is_symlink() {
            return Ok(Self::default());
        }
        let text = files::read_text(&path)?.replace("\r\n", "\n");
        Ok(Self { hash: format!("sha256:{}", hex::encode(digest(&SHA256, text.as_bytes()))), text })
    }
}
