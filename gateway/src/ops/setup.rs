//! Reads an OpenSimulator installation, to say how a gateway goes in front of it.

pub(crate) mod apply;
mod files;
mod pages;
#[cfg(test)]
mod tests;

use std::{fmt, path::Path, time::SystemTime};

use anyhow::{Context, Result, anyhow, bail};
use gridward_datadir::config::Extras;
use gridward_trust::{
    import,
    policy::{Edit, TEMPLATE},
};
use gridward_wire::{
    GridUrl,
    ini::{Ini, Setting},
    text::printable,
};
use serde::Serialize;

pub(crate) use self::files::read_ini;

/// How far the grid's listener moves from the public port.
const INNER_PORT_OFFSET: u16 = 10_000;
/// No caller can have this address, and OpenSimulator ignores a forwarded one as short as this.
const NOBODYS_ADDRESS: &str = "0.0.0.0";
const REFERENCE: &str = "${Network|http_listener_port}";
const PUBLIC_URL: &str = "${Const|BaseURL}:${Const|PublicPort}";

/// What `init --from` learns.
#[derive(Debug, Serialize)]
pub(crate) struct Installation {
    pub(crate) kind: Kind,
    pub(crate) public_url: GridUrl,
    pub(crate) aliases: Vec<GridUrl>,
    /// Where the grid's public services listen once `changes` are made.
    pub(crate) upstream: GridUrl,
    /// Robust's private services.
    pub(crate) private_url: Option<GridUrl>,
    /// `USER:PASSWORD` for those, where they ask for one.
    #[serde(skip)]
    pub(crate) private_login: Option<String>,
    pub(crate) extras: Extras,
    /// Of the regions whose files lie beside the ini.
    pub(crate) region_ports: Vec<u16>,
    /// The text of a new policy file, with the grid's access rules.
    #[serde(skip)]
    pub(crate) policy: String,
    /// A printable line for each rule in `policy`.
    pub(crate) imported: Vec<String>,
    /// Printable sentences.
    pub(crate) warnings: Vec<String>,
    pub(crate) changes: Vec<Change>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Robust,
    Standalone,
}

/// A line for the operator to write. It prints as an instruction of two lines.
#[derive(Debug, Serialize)]
pub(crate) struct Change {
    pub(crate) file: String,
    /// The line to replace, or none to add one to the section.
    pub(crate) line: Option<usize>,
    pub(crate) section: String,
    pub(crate) key: String,
    pub(crate) value: String,
}

/// Reads a `Robust.HG.ini`, or a standalone's `OpenSim.ini`, with all that it includes.
pub(crate) fn read(path: &Path, now: SystemTime) -> Result<Installation> {
    let (ini, warnings) = read_ini(path)?;
    let mut survey = Survey {
        ini: &ini,
        file: path.display().to_string(),
        warnings,
        changes: Vec::new(),
        public_services: Vec::new(),
        was_closed: false,
    };
    let kind = survey.kind()?;
    let public_url = survey.public_url()?;
    let aliases = survey.aliases(&public_url)?;
    let (port, private_port) = match kind {
        Kind::Robust => survey.move_robust(public_url.port())?,
        Kind::Standalone => (survey.move_standalone(public_url.port())?, None),
    };
    survey.warnings.push(match kind {
        Kind::Robust => format!(
            "OpenSimulator listens on every interface: until Robust has the hook, callers can go round the gateway at port {port}"
        ),
        Kind::Standalone => format!(
            "a standalone's viewers use port {port} too, so open it; until it has the hook, callers can go round the gateway there"
        ),
    });

    let names = [&aliases[..], std::slice::from_ref(&public_url)].concat();
    let extras = pages::find(&ini, &names, &survey.public_services, &mut survey.warnings);
    let template = match survey.was_closed {
        true => TEMPLATE
            .replace("\nin = \"untrusted", "\nin = \"blocked")
            .replace("\nout = \"untrusted", "\nout = \"blocked"),
        false => TEMPLATE.to_owned(),
    };
    let mut rules = import::ini(&ini)?;
    survey.warnings.append(&mut rules.warnings);
    let edited = Edit::Import(gridward_datadir::files::name_of(path), rules).apply(&template, now)?;
    if !edited.changes.is_empty() {
        survey.warnings.push(STILL_ENFORCED.to_owned());
    }
    let local = |port| GridUrl::new("127.0.0.1", port, false);
    Ok(Installation {
        kind,
        public_url,
        aliases,
        upstream: local(port)?,
        private_url: private_port.map(local).transpose()?,
        private_login: private_login(&ini)?.filter(|_| private_port.is_some()),
        extras,
        region_ports: files::region_ports(path, &ini),
        policy: edited.text,
        imported: edited.changes,
        warnings: survey.warnings,
        changes: survey.changes,
    })
}

/// As `ServiceAuth.cs` reads it.
fn private_login(ini: &Ini) -> Result<Option<String>> {
    let value = |key| {
        ini.get_from(&["Network", "InventoryService"], key).map(|setting| ini.expand(setting)).transpose()
    };
    if value("AuthType")?.as_deref() != Some("BasicHttpAuthentication") {
        return Ok(None);
    }
    let (user, password) = (value("HttpAuthUsername")?, value("HttpAuthPassword")?);
    Ok(Some(format!("{}:{}", user.unwrap_or_default(), password.unwrap_or_default())))
}

/// Said whenever access rules are imported from an ini file.
pub(crate) const STILL_ENFORCED: &str = "OpenSimulator goes on applying these settings too: once the gateway is in \
    place, remove the Foreign… and …Except lines, so that the policy alone says which grids are admitted. A standalone \
    must keep those that end in _Level_N, since it does not tell the gateway user levels";

/// What has been learnt of an installation so far.
struct Survey<'a> {
    ini: &'a Ini,
    file: String,
    warnings: Vec<String>,
    changes: Vec<Change>,
    /// The `[ServiceList]` entries on the public port.
    public_services: Vec<String>,
    /// Whether the grid is not on the Hypergrid yet.
    was_closed: bool,
}

impl Survey<'_> {
    fn kind(&mut self) -> Result<Kind> {
        if self.ini.has_section("ServiceList") {
            return Ok(Kind::Robust);
        }
        let Some(setting) = self.ini.get("Architecture", "Include-Architecture") else {
            if self.ini.has_section("GatekeeperService") || self.ini.has_section("Network") {
                return Ok(Kind::Standalone);
            }
            bail!("{} is neither a Robust.HG.ini nor a standalone's OpenSim.ini", self.file);
        };
        let included = self.ini.expand(setting)?;
        if included.ends_with("Grid.ini") || included.ends_with("GridHypergrid.ini") {
            bail!("{setting}: this simulator belongs to a grid; give that grid's Robust.HG.ini");
        }
        if let Some(folder) = included.strip_suffix("Standalone.ini") {
            self.replace(setting, format!("{folder}StandaloneHypergrid.ini"));
            self.was_closed = true;
            self.warnings.push("this grid was closed to the Hypergrid, so the policy blocks every grid: let each in with `gridward trust set`".into());
        }
        Ok(Kind::Standalone)
    }

    /// Looks where `GatekeeperService.cs` and `GridInfo.cs` do. The example files set none of these.
    fn public_url(&mut self) -> Result<GridUrl> {
        let named = [
            self.ini.get_from(&["Const", "Startup", "Hypergrid", "GatekeeperService"], "GatekeeperURI"),
            self.ini.get("GatekeeperService", "ExternalName"),
            self.ini.get("GridService", "Gatekeeper"),
        ];
        let url = match named.into_iter().flatten().find(|setting| !setting.value.trim().is_empty()) {
            // The value is not quoted back: a URL can hold a password.
            Some(setting) => {
                self.ini.expand(setting)?.parse().map_err(|_| anyhow!("{setting}: {NOT_A_URL}"))?
            }
            None => self.url_from_constants()?,
        };
        // A name with no dot, such as the placeholder SYSTEMIP, means nothing on another network.
        if url.ip().map_or(!url.host().contains('.'), |ip| ip.is_loopback()) {
            self.warnings
                .push(format!("other grids cannot reach {url}: set [Const] BaseHostname to a public name"));
        }
        Ok(url)
    }

    fn url_from_constants(&mut self) -> Result<GridUrl> {
        let constant = |key| {
            let setting = self.ini.get("Const", key);
            anyhow::Ok(self.ini.expand(setting.with_context(|| {
                format!("{} does not give the grid's URL: set GatekeeperURI under [Hypergrid]", self.file)
            })?)?)
        };
        let url = format!("{}:{}", constant("BaseURL")?, constant("PublicPort")?);
        let url =
            url.parse().map_err(|_| anyhow!("{}, [Const] BaseURL and PublicPort: {NOT_A_URL}", self.file))?;
        for key in ["GatekeeperURI", "HomeURI"] {
            match self.ini.get("Hypergrid", key) {
                Some(blank) if blank.value.trim().is_empty() => self.replace(blank, PUBLIC_URL.to_owned()),
                Some(_) => {}
                None => self.add("Hypergrid", key, PUBLIC_URL.to_owned()),
            }
        }
        Ok(url)
    }

    fn aliases(&mut self, public_url: &GridUrl) -> Result<Vec<GridUrl>> {
        let mut aliases = Vec::new();
        for key in ["HomeURI", "GatekeeperURIAlias", "HomeURIAlias"] {
            let sections = ["Const", "Startup", "Hypergrid", "GatekeeperService"];
            let Some(setting) = self.ini.get_from(&sections, key) else { continue };
            for entry in self.ini.expand(setting)?.split(',').filter(|entry| !entry.trim().is_empty()) {
                match entry.parse() {
                    Ok(alias) if alias == *public_url || aliases.contains(&alias) => {}
                    Ok(alias) => {
                        if key == "HomeURI" {
                            self.warnings.push(format!(
                                "{setting}: it must be the GatekeeperURI, {public_url}; move {alias} to HomeURIAlias"
                            ));
                        }
                        aliases.push(alias);
                    }
                    Err(_) => self.warnings.push(format!("{setting}: an entry is left out, as {NOT_A_URL}")),
                }
            }
        }
        Ok(aliases)
    }

    /// Returns the inner port and the private one. `PublicPort` stays, as it is also what is advertised.
    fn move_robust(&mut self, public_port: u16) -> Result<(u16, Option<u16>)> {
        let main = self.ini.get("Network", "port");
        let main_port = main.map(|setting| self.port(setting)).transpose()?;
        let entries = self.ini.settings().filter(|setting| setting.section == "ServiceList");
        let services =
            entries.map(|setting| Ok((setting, self.ini.expand(setting)?))).collect::<Result<Vec<_>>>()?;
        let port_of = |class: &str| {
            let (_, entry) = services.iter().find(|(_, entry)| entry.ends_with(class))?;
            service_port(entry).map(|(_, port, _)| port).or(main_port)
        };
        let Some(listening) = port_of(":GatekeeperServiceInConnector") else {
            bail!("{} starts no gatekeeper, so it is not on the Hypergrid: give Robust.HG.ini", self.file);
        };
        let inner = self.inner_port(listening, public_port);
        let is_public =
            |entry: &&String| service_port(entry).map(|(_, port, _)| port).or(main_port) == Some(listening);
        self.public_services = services.iter().map(|(_, entry)| entry).filter(is_public).cloned().collect();
        if inner != listening {
            self.move_wifi(listening, inner);
            for (setting, entry) in &services {
                if let Some((name, _, class)) = service_port(entry).filter(|(_, port, _)| *port == listening)
                {
                    self.replace(setting, format!("{name}{inner}/{class}"));
                }
            }
            if let Some(main) = main.filter(|_| main_port == Some(listening)) {
                self.replace(main, inner.to_string());
            }
        }
        let private = port_of(":UserAccountServiceConnector").or(main_port);
        if private == Some(listening) {
            self.warnings.push(format!(
                "the private services share the public port: point the simulators at port {inner}"
            ));
        }
        self.distrust_loopback()?;
        Ok((inner, private.map(|port| if port == listening { inner } else { port })))
    }

    /// `HomeAgentHandlers.cs` takes any call from `LoginServerIP`, by default loopback, for a login.
    fn distrust_loopback(&mut self) -> Result<()> {
        match self.ini.get("UserAgentService", "LoginServerIP") {
            None => self.add("UserAgentService", "LoginServerIP", NOBODYS_ADDRESS.to_owned()),
            Some(setting) if self.ini.expand(setting)?.trim().starts_with("127.") => {
                self.replace(setting, NOBODYS_ADDRESS.to_owned());
            }
            Some(_) => {}
        }
        Ok(())
    }

    fn move_standalone(&mut self, public_port: u16) -> Result<u16> {
        let setting = self.ini.get("Network", "http_listener_port");
        let listening = setting.map_or(Ok(9000), |setting| self.port(setting))?;
        let inner = self.inner_port(listening, public_port);
        if inner == listening {
            return Ok(inner);
        }
        match setting.filter(|setting| !setting.file.ends_with(files::DEFAULTS)) {
            Some(setting) => self.replace(setting, inner.to_string()),
            None => self.add("Network", "http_listener_port", inner.to_string()),
        }
        self.move_wifi(listening, inner);
        // What is advertised must not move with the listener.
        let follows = |setting: &&Setting| {
            setting.value.contains(REFERENCE)
                && !setting.value.contains(['@', '='])
                && setting.key != "ServerPort"
        };
        for setting in self.ini.settings().filter(follows) {
            self.replace(setting, setting.value.replace(REFERENCE, &listening.to_string()));
        }
        Ok(inner)
    }

    /// Wifi opens a listener on a port of its own.
    fn move_wifi(&mut self, listening: u16, inner: u16) {
        let wifi = self.ini.get("WifiService", "ServerPort");
        if let Some(wifi) =
            wifi.filter(|wifi| self.port(wifi).ok() == Some(listening) && !wifi.value.contains(REFERENCE))
        {
            self.replace(wifi, inner.to_string());
        }
    }

    fn inner_port(&mut self, listening: u16, public_port: u16) -> u16 {
        if listening != public_port {
            self.warnings.push(format!(
                "the grid listens on port {listening} but advertises {public_port}: whatever forwards that port now must make way for the gateway"
            ));
            return listening;
        }
        listening.checked_add(INNER_PORT_OFFSET).unwrap_or_else(|| listening - INNER_PORT_OFFSET)
    }

    fn port(&self, setting: &Setting) -> Result<u16> {
        self.ini.expand(setting)?.trim().parse().map_err(|_| anyhow!("{setting}: it is not a port"))
    }

    fn replace(&mut self, setting: &Setting, value: String) {
        let Setting { file, line, section, key, .. } = setting.clone();
        self.changes.push(Change { file, line: Some(line), section, key, value });
    }

    fn add(&mut self, section: &str, key: &str, value: String) {
        // A standalone keeps [Hypergrid] in an included file.
        let siblings = self
            .ini
            .settings()
            .filter(|other| other.section == section && !other.file.ends_with(files::DEFAULTS));
        let file = siblings.map(|other| &other.file).next().unwrap_or(&self.file).clone();
        let (section, key) = (section.to_owned(), key.to_owned());
        self.changes.push(Change { file, line: None, section, key, value });
    }
}

const NOT_A_URL: &str = "it is not a URL like http://grid.example:8002";

/// Splits a `[ServiceList]` entry, `Name@port/assembly:Class`, round its port.
fn service_port(entry: &str) -> Option<(&str, u16, &str)> {
    let (head, class) = entry.split_once('/')?;
    let (name, port) = head.split_at(head.find('@').map_or(0, |at| at + 1));
    Some((name, port.trim().parse().ok()?, class))
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { file, line, section, key, value } = self;
        let place = match line {
            Some(line) => format!("{file}, make line {line}:"),
            None => format!("{file}, add under [{section}]:"),
        };
        write!(f, "{}\n    {}", printable(&place), printable(&format!("{key} = \"{value}\"")))
    }
}
