//! Who may read a folder on Windows, where a new file takes the permissions of its folder.
//!
//! The system's `icacls` sets them. Accounts are given by number, since Windows translates their names.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

const OWNER: &str = "*S-1-3-4:(OI)(CI)F";
const SYSTEM: &str = "*S-1-5-18:(OI)(CI)F";
const ADMINISTRATORS: &str = "*S-1-5-32-544:(OI)(CI)F";
const USERS_READ: &str = "*S-1-5-32-545:(OI)(CI)RX";

/// Makes `folder` if it is missing, and leaves it and its files to their owner, SYSTEM and Administrators.
pub fn make_private(folder: &Path) -> Result<()> {
    icacls(folder, &["/inheritance:r", "/grant:r", OWNER, SYSTEM, ADMINISTRATORS])
}

/// Lets every user of the machine read `folder`, even inside a private one.
pub fn make_readable(folder: &Path) -> Result<()> {
    icacls(folder, &["/grant", USERS_READ])
}

fn icacls(folder: &Path, arguments: &[&str]) -> Result<()> {
    let cannot = || format!("cannot set who may read {}", folder.display());
    let output = fs::create_dir_all(folder)
        .and_then(|()| Command::new("icacls").arg(".").args(arguments).current_dir(folder).output())
        .with_context(cannot)?;
    ensure!(output.status.success(), "{}: {}", cannot(), String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}
