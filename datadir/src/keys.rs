//! The secrets in a gateway's directory.

use std::{
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, anyhow};
use gridward_certs::{Identity, Pin};
use gridward_trust::cookie::Keyring;
use ring::rand::{SecureRandom, SystemRandom};

use super::{files, succession::Succession};

pub const FOLDER: &str = "keys";
pub const IDENTITY: &str = "identity.key";
pub const COOKIES: &str = "cookie.key";
/// What several nodes know each other by.
pub const NODE: &str = "node.key";
pub const ADMIN_TOKEN: &str = "admin.token";
pub const AUDITOR_TOKEN: &str = "auditor.token";
/// `USER:PASSWORD` for Robust's private port, where that asks for one.
pub const PRIVATE_LOGIN: &str = "private-port.login";
/// The pins of earlier identities, by which old audit checkpoints still verify.
pub(crate) const RETIRED_PINS: &str = "retired.pins";

pub fn path(dir: &Path, name: &str) -> PathBuf {
    dir.join(FOLDER).join(name)
}

/// Makes whichever secrets are missing. An existing one is never replaced.
pub fn create(dir: &Path) -> anyhow::Result<()> {
    #[cfg(windows)]
    {
        // The database and the config hold secrets too, but a folder with other things in it is not ours.
        if !dir.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            super::acl::make_private(dir)?;
        }
        super::acl::make_private(&dir.join(FOLDER))?;
    }
    let secrets = [
        (IDENTITY, Identity::generate()?.to_pem()),
        (COOKIES, Keyring::new(random()?).to_secret_text()),
        (ADMIN_TOKEN, hex::encode(random::<32>()?) + "\n"),
        (AUDITOR_TOKEN, hex::encode(random::<32>()?) + "\n"),
    ];
    secrets
        .iter()
        .filter(|(name, _)| !path(dir, name).exists())
        .try_for_each(|(name, text)| files::write_private(&path(dir, name), text.as_bytes()))
}

pub fn identity(dir: &Path) -> anyhow::Result<Identity> {
    read(dir, IDENTITY, Identity::from_pem)
}

pub fn node(dir: &Path) -> anyhow::Result<Identity> {
    read(dir, NODE, Identity::from_pem)
}

/// Fails unless the keys that a gateway starts with can be read.
pub fn check(dir: &Path) -> anyhow::Result<()> {
    identity(dir).and_then(|_| cookies(dir)).and_then(|_| admin_token(dir))?;
    // Only a key that has been rotated has this beside it.
    let is_rotated = path(dir, "succession.json").exists();
    anyhow::ensure!(
        !is_rotated || path(dir, RETIRED_PINS).exists(),
        "{} is missing",
        path(dir, RETIRED_PINS).display()
    );
    if super::config::Config::load(dir).is_ok_and(|config| config.node.is_some()) {
        node(dir)?;
    }
    Ok(())
}

pub fn private_login(dir: &Path) -> anyhow::Result<Option<String>> {
    let parse = |text: &str| {
        Some(text.trim().to_owned())
            .filter(|login| login.contains(':'))
            .ok_or(gridward_wire::Malformed::new("write it as USER:PASSWORD"))
    };
    path(dir, PRIVATE_LOGIN).exists().then(|| read(dir, PRIVATE_LOGIN, parse)).transpose()
}

/// Every key that this gateway has had.
pub fn own_pins(dir: &Path) -> anyhow::Result<Vec<Pin>> {
    let mut pins = vec![identity(dir)?.pin()];
    if path(dir, RETIRED_PINS).exists() {
        pins.extend(read(dir, RETIRED_PINS, |text| {
            text.split_whitespace().map(str::parse).collect::<Result<Vec<Pin>, _>>()
        })?);
    }
    Ok(pins)
}

/// Replaces the identity key, and gives the new one's pin. A running gateway takes it up and tells
/// its partners.
pub fn rotate_identity(dir: &Path) -> anyhow::Result<Pin> {
    // Leaves no lock file in a folder that is not a gateway's.
    identity(dir)?;
    let _lock = files::lock(&path(dir, "rotation.lock"))?;
    let (retiring, next) = (identity(dir)?, Identity::generate()?);
    // The key itself goes last, so that a rotation which is cut off has changed nothing that counts.
    let pins: String = own_pins(dir)?.iter().map(|pin| format!("{pin}\n")).collect();
    files::write_private(&path(dir, RETIRED_PINS), pins.as_bytes())?;
    Succession::load(dir)?.extend(dir, &retiring, next.pin())?;
    files::write_private(&path(dir, IDENTITY), next.to_pem().as_bytes())?;
    Ok(next.pin())
}

/// When the identity key was last replaced, if it ever was.
pub fn rotated_at(dir: &Path) -> Option<SystemTime> {
    path(dir, RETIRED_PINS).metadata().ok()?.modified().ok()
}

pub fn cookies(dir: &Path) -> anyhow::Result<Keyring> {
    read(dir, COOKIES, str::parse)
}

/// A running gateway picks the new key up, and cookies under way stay good.
pub fn rotate_cookies(dir: &Path) -> anyhow::Result<()> {
    files::write_private(&path(dir, COOKIES), cookies(dir)?.rotated(random()?).to_secret_text().as_bytes())
}

pub fn admin_token(dir: &Path) -> anyhow::Result<String> {
    token(dir, ADMIN_TOKEN)
}

/// The token that can read everything and change nothing.
pub fn auditor_token(dir: &Path) -> anyhow::Result<String> {
    token(dir, AUDITOR_TOKEN)
}

fn token(dir: &Path, name: &str) -> anyhow::Result<String> {
    const MIN_BYTES: usize = 16;
    let token = files::read_text(&path(dir, name))?.trim().to_owned();
    anyhow::ensure!(token.len() >= MIN_BYTES, "keys/{name} must have {MIN_BYTES} characters or more");
    Ok(token)
}

pub fn random<const N: usize>() -> anyhow::Result<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(|_| anyhow!("the system has no randomness to give"))?;
    Ok(bytes)
}

fn read<T, E>(dir: &Path, name: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> anyhow::Result<T>
where
    E: std::error::Error + Send + Sync + 'static,
{
    let path = path(dir, name);
    parse(&files::read_text(&path)?).with_context(|| path.display().to_string())
}
