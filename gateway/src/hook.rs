//! The start-up hook that a simulator loads. Its source is in `gateway/hook`.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use serde::Serialize;

use crate::{config::Config, files};

const ASSEMBLY: &[u8] = include_bytes!("../hook/GridwardHook.dll");
const VARIABLE: &str = "DOTNET_STARTUP_HOOKS";

/// Where the hook is, and the line that loads it in each way of starting a simulator.
#[derive(Serialize)]
pub(crate) struct Installed {
    path: PathBuf,
    shell: String,
    systemd: String,
    windows: String,
}

/// Writes the hook and its settings into `dir`'s folder `hook`. Neither holds a secret.
pub(crate) fn install(dir: &Path, config: &Config) -> anyhow::Result<Installed> {
    // .NET takes only an absolute path.
    let folder = std::path::absolute(dir.join("hook"))?;
    fs::create_dir_all(&folder).with_context(|| format!("cannot write {}", folder.display()))?;
    files::hand_over(&folder, dir);
    let path = folder.join("GridwardHook.dll");
    // Windows lets nobody replace an assembly that is loaded.
    if fs::read(&path).ok().as_deref() != Some(ASSEMBLY) {
        files::write_public(&path, ASSEMBLY)?;
    }
    files::write_public(&path.with_extension("conf"), settings(config).as_bytes())?;

    let text = path.display().to_string();
    Ok(Installed {
        shell: format!("export {VARIABLE}='{}'", text.replace('\'', r"'\''")),
        systemd: format!(
            "Environment=\"{VARIABLE}={}\"",
            text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%")
        ),
        windows: format!("set \"{VARIABLE}={}\"", text.replace('%', "%%")),
        path,
    })
}

/// Whether `dir` holds what [`install`] would write.
pub(crate) fn is_current(dir: &Path, config: &Config) -> bool {
    let read = |name| fs::read(dir.join("hook").join(name)).unwrap_or_default();
    read("GridwardHook.dll") == ASSEMBLY && read("GridwardHook.conf") == settings(config).as_bytes()
}

fn settings(config: &Config) -> String {
    format!(
        "# Written by `gridward init`. A simulator reads it when it starts.\ndepartures = {}\n",
        config.departures_url()
    )
}

impl fmt::Display for Installed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { shell, systemd, windows, .. } = self;
        write!(
            f,
            "Start each simulator with the hook, by one of these lines:\n       \
             shell    {shell}\n       systemd  {systemd}\n       Windows  {windows}\n     \
             A simulator that cannot read that folder will not start. For another user or machine, copy the\n     \
             folder there, and name the copy."
        )
    }
}
