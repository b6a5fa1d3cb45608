//! Which files are shared, and how each is checked first.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::Result;
use gridward_datadir::{files, keys, policy_file, policy_file::PolicyFile, succession::Succession};

pub(super) const POLICY: &str = "policy.toml";
pub(super) const IDENTITY: &str = "keys/identity.key";
const FOLDERS: [&str; 3] = ["", "keys/", "lists/"];

/// In the order in which they are fetched: a new key's succession must be in place before the key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    List,
    Policy,
    Terms,
    Invite,
    AdminToken,
    AuditorToken,
    Cookies,
    RetiredPins,
    Succession,
    Identity,
}

/// The shared files that `dir` has.
pub(super) fn names(dir: &Path) -> BTreeSet<String> {
    let within = |folder| {
        let entries = fs::read_dir(dir.join(folder)).into_iter().flatten().flatten();
        entries.filter_map(move |entry| Some(format!("{folder}{}", entry.file_name().to_str()?)))
    };
    FOLDERS.into_iter().flat_map(within).filter(|name| Kind::of(name).is_some()).collect()
}

impl Kind {
    /// `None` for any name that is not shared, so none can lead out of the directory.
    pub(super) fn of(name: &str) -> Option<Self> {
        let is_like = |folder, extension| {
            let stem = name.strip_prefix(folder).and_then(|name| name.strip_suffix(extension));
            stem.is_some_and(|stem| !stem.contains(['/', '\\', ':']))
        };
        Some(match name {
            POLICY => Self::Policy,
            gridward_datadir::terms::FILE_NAME => Self::Terms,
            IDENTITY => Self::Identity,
            "keys/admin.token" => Self::AdminToken,
            "keys/auditor.token" => Self::AuditorToken,
            "keys/cookie.key" => Self::Cookies,
            "keys/retired.pins" => Self::RetiredPins,
            "keys/succession.json" => Self::Succession,
            _ if is_like("keys/", ".invite") => Self::Invite,
            _ if is_like("lists/", ".json") => Self::List,
            _ => return None,
        })
    }

    /// Whether removing it on one node removes it on all. Any other is put back.
    pub(super) fn is_removable(self) -> bool {
        matches!(self, Self::List | Self::Terms | Self::Invite)
    }

    /// Reads the file as the gateway would.
    pub(super) fn check(self, dir: &Path, name: &str) -> Result<()> {
        match self {
            Self::Policy => {
                PolicyFile::in_dir(dir).parse(&policy_file::read_text(&dir.join(name))?).map(drop)
            }
            Self::Terms | Self::Invite => files::read_text(&dir.join(name)).map(drop),
            Self::AdminToken => keys::admin_token(dir).map(drop),
            Self::AuditorToken => keys::auditor_token(dir).map(drop),
            Self::Cookies => keys::cookies(dir).map(drop),
            Self::RetiredPins => keys::own_pins(dir).map(drop),
            Self::Succession => Succession::load(dir).map(drop),
            Self::Identity => keys::identity(dir).map(drop),
            // Signed by its partner, and checked at every use.
            Self::List => Ok(()),
        }
    }
}
