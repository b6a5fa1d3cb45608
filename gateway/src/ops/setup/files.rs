//! Finds and merges ini files in the order of `ConfigurationLoader.cs` and `ServicesServerBase.cs`.

use std::{
    collections::{HashSet, VecDeque},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use gridward_datadir::files::read_bytes;
use gridward_wire::ini::{Ini, Setting};

pub(super) const DEFAULTS: &str = "OpenSimDefaults.ini";

/// The largest example file is a fiftieth of this.
pub(super) const MAX_INI_BYTES: usize = 8 << 20;
/// A simulator reads about ten.
const MAX_FILES: usize = 500;

/// The settings that OpenSimulator would run with, and a printable sentence on each part that is unknown.
pub(crate) fn read_ini(path: &Path) -> Result<(Ini, Vec<String>)> {
    let folder = path.parent().unwrap_or(Path::new(""));
    let main = parse(path)?;
    let is_simulator = main.has_section("Architecture") && !main.has_section("ServiceList");
    let mut loader = Loader {
        folder,
        ini: Ini::default(),
        queue: VecDeque::new(),
        files: HashSet::from_iter(path.canonicalize()),
        includes: HashSet::new(),
        warnings: Vec::new(),
    };
    if is_simulator && folder.join(DEFAULTS).is_file() {
        loader.merge(parse(&folder.join(DEFAULTS))?)?;
    }
    loader.merge(main)?;
    loader.drain()?;
    if is_simulator {
        loader.enqueue(find(folder, "config/*.ini"))?;
        loader.drain()?;
    }
    loader.ini.fill_environment(|name| std::env::var(name).ok());
    Ok((loader.ini, loader.warnings))
}

/// The ports in the region files of the `ini` at `path`. DreamGrid gives each region a folder.
pub(super) fn region_ports(path: &Path, ini: &Ini) -> Vec<u16> {
    let named = ini.get("Startup", "regionload_regionsdir").and_then(|setting| ini.expand(setting).ok());
    let named = named
        .filter(|name| !name.trim().is_empty())
        .map_or("Regions".into(), |name| name.trim().replace('\\', "/"));
    let folder = path.parent().unwrap_or(Path::new("")).join(named);
    let inis = ["*.ini", "*/Region/*.ini"].into_iter().flat_map(|pattern| find(&folder, pattern));
    let ports = |ini: Ini| {
        let settings =
            ini.settings().filter(|setting| matches!(setting.key.as_str(), "InternalPort" | "GroupPort"));
        Vec::from_iter(settings.filter_map(|setting| setting.value.trim().parse::<u16>().ok()))
    };
    // The old format, which OpenSimulator still loads.
    let in_xml = |file: PathBuf| {
        let bytes = read_bytes(&file, MAX_INI_BYTES).ok()?;
        encoding_rs::UTF_8
            .decode(&bytes)
            .0
            .split_once("internal_ip_port")?
            .1
            .split(['"', '\''])
            .nth(1)?
            .trim()
            .parse::<u16>()
            .ok()
    };
    inis.filter_map(|file| parse(&file).ok())
        .flat_map(ports)
        .chain(find(&folder, "*.xml").into_iter().filter_map(in_xml))
        .collect()
}

struct Loader<'a> {
    folder: &'a Path,
    ini: Ini,
    queue: VecDeque<PathBuf>,
    /// Every file that has been queued, so that a circle of includes ends.
    files: HashSet<PathBuf>,
    /// Every include that has been looked up.
    includes: HashSet<String>,
    warnings: Vec<String>,
}

impl Loader<'_> {
    fn drain(&mut self) -> Result<()> {
        while let Some(path) = self.queue.pop_front() {
            self.merge(parse(&path)?)?;
        }
        Ok(())
    }

    fn merge(&mut self, file: Ini) -> Result<()> {
        self.ini.merge(file);
        let is_new = |setting: &&Setting| {
            setting.key.starts_with("Include-")
                && !setting.value.is_empty()
                && self.includes.insert(setting.value.clone())
        };
        for include in self.ini.settings().filter(is_new).cloned().collect::<Vec<_>>() {
            if include.value.contains("://") {
                self.warnings.push(format!("{include}: a URL is not fetched, so its settings are not known"));
                continue;
            }
            let pattern = include.value.replace('\\', "/");
            let mut found = find(Path::new(""), &pattern);
            if found.is_empty() {
                found = find(self.folder, &pattern);
            }
            if found.is_empty() && !pattern.contains(['*', '?']) {
                self.warnings
                    .push(format!("{include}: the file is not found, so its settings are not known"));
            }
            self.enqueue(found)?;
        }
        Ok(())
    }

    fn enqueue(&mut self, paths: Vec<PathBuf>) -> Result<()> {
        self.queue.extend(
            paths.into_iter().filter(|path| path.canonicalize().is_ok_and(|real| self.files.insert(real))),
        );
        ensure!(self.files.len() <= MAX_FILES, "the includes name more than {MAX_FILES} files");
        Ok(())
    }
}

/// Only `*` and `?` are wildcards, and neither crosses a folder.
fn find(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let folder = PathBuf::from(glob::Pattern::escape(&folder.to_string_lossy()));
    let pattern = folder.join(pattern.replace('[', "[[]").replace("**", "*"));
    let found = glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten();
    found.filter(|path| path.is_file()).take(MAX_FILES + 1).collect()
}

/// Like .NET, this lets a comment in another encoding pass.
fn parse(path: &Path) -> Result<Ini> {
    let bytes = read_bytes(path, MAX_INI_BYTES)?;
    Ok(Ini::parse(&path.display().to_string(), &encoding_rs::UTF_8.decode(&bytes).0)?)
}
