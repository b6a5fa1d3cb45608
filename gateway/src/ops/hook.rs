//! The start-up hook that a simulator loads. Its source is in `gateway/hook`.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use gridward_datadir::{config::Config, files};
use ipnet::IpNet;
use serde::Serialize;

pub(crate) const FILE_NAME: &str = "GridwardHook.dll";
const ASSEMBLY: &[u8] = include_bytes!("../../hook/GridwardHook.dll");
const LOCAL_NETWORKS: &str = "127.0.0.0/8 ::1 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16";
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
    let folder = dir.join("hook");
    #[cfg(windows)]
    gridward_datadir::acl::make_readable(&folder)?;
    install_in(&folder, config)
}

/// The same into `folder`, which goes to the owner of the folder above it.
pub(crate) fn install_in(folder: &Path, config: &Config) -> anyhow::Result<Installed> {
    // .NET takes only an absolute path.
    let folder = std::path::absolute(folder)?;
    fs::create_dir_all(&folder).with_context(|| format!("cannot write {}", folder.display()))?;
    folder.parent().into_iter().for_each(|above| files::hand_over(&folder, above));
    let path = folder.join(FILE_NAME);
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
    read(FILE_NAME) == ASSEMBLY && read("GridwardHook.conf") == settings(config).as_bytes()
}

fn settings(config: &Config) -> String {
    // A home router makes calls to the grid's public name come from its own address. Those ranges
    // are left out where the operator lists the own hosts, or where other grids may be in them.
    let usual = if config.allow_private.0.is_empty() { LOCAL_NETWORKS } else { "127.0.0.1 ::1" };
    let ports = [&config.services.inventory, &config.services.assets]
        .into_iter()
        .flatten()
        .map(|it| it.upstream.port());
    format!(
        "# Written by `gridward init`. OpenSimulator reads it when it starts.\n\
         departures = {}\n\
         # The grid's own hosts, besides this machine and those that the gateway names.\n{}\n\
         # The port that Robust keeps for them.\nrobust_port = {}\n",
        config.departures_url(),
        match &config.own_addresses {
            Some(own) if !own.has_default => own_line(own.ranges.0.iter().copied()),
            own => format!("{} {usual}", own_line(own.iter().flat_map(|own| own.ranges.0.iter().copied()))),
        },
        ports.fold(config.upstream.port().to_string(), |all, port| format!("{all} {port}")),
    )
}

/// How the hook is told the grid's own hosts, in its settings and by `GET /hook`.
pub(crate) fn own_line(ranges: impl Iterator<Item = IpNet>) -> String {
    ranges.fold("own =".to_owned(), |line, range| format!("{line} {range}"))
}

impl fmt::Display for Installed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { shell, systemd, windows, .. } = self;
        write!(
            f,
            "Start each simulator, and Robust, with the hook, by one of these lines:\n       \
             shell    {shell}\n       systemd  {systemd}\n       Windows  {windows}\n     \
             A simulator that cannot read that folder will not start. For another user or machine, copy the\n     \
             folder there, and name the copy."
        )
    }
}
