//! OpenSimulator's access settings, as `GatekeeperService.cs` and `UserAgentService.cs` apply them.

use std::{collections::BTreeSet, net::IpAddr};

use gridward_wire::{
    Malformed,
    ini::{Ini, Setting},
};

use super::{Import, recognise};
use crate::policy::{Condition, Fault, Rule};

const GATEKEEPER: &str = "GatekeeperService";
const USER_AGENTS: &str = "UserAgentService";
const CLIENT_SECTIONS: [&str; 2] = ["AccessControl", GATEKEEPER];
const CLIENT_KEYS: [&str; 4] = ["AllowedClients", "DeniedClients", "DeniedMacs", "DeniedID0s"];
const GRID_KEYS: [&str; 4] = ["ForeignAgentsAllowed", "ForeignTripsAllowed", "AllowExcept", "DisallowExcept"];

/// A viewer sends the MD5 of its network card and of its disk, in hex.
const DIGEST_LENGTH: usize = 32;

/// Reads the access settings of a grid's merged ini files, and names each that stock never matched.
pub fn ini(ini: &Ini) -> Result<Import, Malformed> {
    let mut reader = Reader { ini, import: Import::default(), read: Vec::new() };
    reader.viewers()?;
    reader.machines()?;
    reader.arrivals()?;
    reader.departures()?;
    reader.strays();
    Ok(reader.import)
}

struct Reader<'a> {
    ini: &'a Ini,
    import: Import,
    /// The settings that stock reads.
    read: Vec<&'a Setting>,
}

impl<'a> Reader<'a> {
    fn viewers(&mut self) -> Result<(), Malformed> {
        for (name, key) in [("AllowedClients", "viewer_except"), ("DeniedClients", "viewer")] {
            let Some((setting, mut pattern)) = self.value(&CLIENT_SECTIONS, name)? else { continue };
            let is_blank = |part: &str| part.trim().is_empty();
            if key == "viewer" && pattern.split('|').any(is_blank) {
                self.import.warn(setting, "an empty choice beside a | matches every viewer; it is left out");
                pattern = pattern.split('|').filter(|part| !is_blank(part)).collect::<Vec<_>>().join("|");
            }
            if pattern.contains(',') && !pattern.contains('{') {
                self.import.warn(setting, "stock never matched names split by commas; only | splits them");
            }
            self.add(setting, Condition::parse(key, &pattern), &[("in", "blocked")]);
        }
        Ok(())
    }

    /// Stock looks for the client's digest anywhere in the setting, so any separator did, or none.
    fn machines(&mut self) -> Result<(), Malformed> {
        for (name, key) in [("DeniedMacs", "mac"), ("DeniedID0s", "id0")] {
            let Some((setting, list)) = self.value(&CLIENT_SECTIONS, name)? else { continue };
            for word in list.split([' ', '\t', ',', ';', '|']).filter(|word| !word.is_empty()) {
                let runs =
                    word.split(|c: char| !c.is_ascii_hexdigit()).filter(|run| run.len() % DIGEST_LENGTH == 0);
                let chunks = runs.flat_map(|run| run.as_bytes().chunks(DIGEST_LENGTH));
                let mut digests: Vec<_> = chunks.map(String::from_utf8_lossy).collect();
                if digests.is_empty() {
                    let remark = format!(
                        "`{word}` is not the {DIGEST_LENGTH} hex digits that viewers send, so it may never match"
                    );
                    self.import.warn(setting, remark);
                    digests.push(word.into());
                }
                for digest in digests {
                    self.add(setting, Condition::parse(key, &digest), &[("in", "blocked")]);
                }
            }
        }
        Ok(())
    }

    fn arrivals(&mut self) -> Result<(), Malformed> {
        let open = self.switch(GATEKEEPER, "ForeignAgentsAllowed")?.is_none_or(|(_, open)| open);
        self.import.closes_arrivals = !open;
        let (used, unused, level) = exceptions(open);
        self.grids(GATEKEEPER, used, &[("in", level)])?;
        self.ignore(GATEKEEPER, unused, &format!("ForeignAgentsAllowed is {open}"))
    }

    fn departures(&mut self) -> Result<(), Malformed> {
        let mut least = i32::MIN;
        if let Some((setting, text)) = self.value(&["EntityTransfer"], "LevelHGTeleport")? {
            let fault = |_| Malformed::new(format_args!("{setting}: write a whole number"));
            least = text.trim().parse().map_err(fault)?;
            if least > 0 {
                self.add(
                    setting,
                    Condition::parse("user_level", &format!("..{}", least - 1)),
                    &[("out", "blocked")],
                );
            }
        }
        let keys = self.ini.settings().filter(|setting| setting.section == USER_AGENTS);
        let levels = keys.filter_map(|setting| setting.key.split_once("_Level_")?.1.parse::<i32>().ok());
        for number in levels.collect::<BTreeSet<_>>() {
            let key = |name| format!("{name}_Level_{number}");
            let switch = self.switch(USER_AGENTS, &key("ForeignTripsAllowed"))?;
            let Some((setting, open)) = switch.filter(|_| number >= least) else {
                let why = match switch {
                    Some(_) => format!("LevelHGTeleport keeps level {number} at home"),
                    None => format!("{} is not set", key("ForeignTripsAllowed")),
                };
                self.ignore(USER_AGENTS, &key("AllowExcept"), &why)?;
                self.ignore(USER_AGENTS, &key("DisallowExcept"), &why)?;
                continue;
            };
            let user_level = number.to_string();
            if !open {
                self.add(setting, Condition::parse("user_level", &user_level), &[("out", "blocked")]);
            }
            let (used, unused, level) = exceptions(open);
            self.grids(USER_AGENTS, &key(used), &[("user_level", &user_level), ("out", level)])?;
            self.ignore(USER_AGENTS, &key(unused), &format!("{} is {open}", setting.key))?;
        }
        Ok(())
    }

    /// Access settings that stand where stock does not look.
    fn strays(&mut self) {
        let is_access = |setting: &&Setting| {
            let name = setting.key.split('_').next().unwrap_or_default();
            let known = CLIENT_KEYS.iter().chain(&GRID_KEYS).any(|key| key.eq_ignore_ascii_case(name));
            known && !setting.value.trim().is_empty()
        };
        for setting in self.ini.hidden().filter(is_access) {
            self.import.warn(
                setting,
                "stock never matched it, as the file repeats its key or section; not imported",
            );
        }
        for setting in self.ini.settings().filter(is_access) {
            let is_client_key = CLIENT_KEYS.contains(&&*setting.key);
            let remark = match &*setting.section {
                _ if self.read.iter().any(|read| std::ptr::eq(*read, setting)) => continue,
                "LoginService" if is_client_key => {
                    "it is for residents' logins, which stay OpenSimulator's to judge"
                }
                "AccessControl" if is_client_key => {
                    "stock never matched it against visitors, as [GatekeeperService] overrides it"
                }
                _ => "stock never matched it, as it reads no key of this spelling in this section",
            };
            self.import.warn(setting, format_args!("{remark}; not imported"));
        }
    }

    /// Stock splits at commas and compares whole strings. What was plainly meant is imported all the same.
    fn grids(&mut self, section: &str, key: &str, rest: &[(&str, &str)]) -> Result<(), Malformed> {
        let Some((setting, list)) = self.urls(section, key)? else { return Ok(()) };
        for entry in list.split(',').map(str::trim) {
            // Nini keeps `# remark` as part of the value.
            let meant = entry.split('#').next().unwrap_or(entry);
            for word in meant.split([' ', '\t', ';', '|']).filter(|word| !word.is_empty()) {
                let bare = word.split_once("://").map_or(word, |(_, bare)| bare).trim_end_matches('/');
                let condition = if bare.starts_with("*.") {
                    Condition::parse("host", bare.split(':').next().unwrap_or(bare))
                } else if word.contains(':') || word.parse::<IpAddr>().is_err() {
                    recognise(word)
                } else {
                    Condition::parse("host", word)
                };
                if let Some(flaw) = flaw(entry, word, section).filter(|_| condition.is_ok()) {
                    self.import.warn(
                        setting,
                        format_args!("stock never matched `{word}`{flaw}; now it takes effect"),
                    );
                }
                self.add(setting, condition, rest);
            }
        }
        Ok(())
    }

    fn ignore(&mut self, section: &str, key: &str, why: &str) -> Result<(), Malformed> {
        if let Some((setting, list)) = self.urls(section, key)? {
            for entry in list.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
                self.import
                    .warn(setting, format_args!("stock never matched `{entry}`, as {why}; not imported"));
            }
        }
        Ok(())
    }

    fn add(&mut self, setting: &Setting, condition: Result<Condition, Fault>, rest: &[(&str, &str)]) {
        let rule = condition.and_then(|condition| {
            let mut rule = Rule::default();
            rule.require(condition);
            rule.set("note", &setting.key)?;
            rest.iter().try_for_each(|(key, value)| rule.set(key, value)).map(|()| rule)
        });
        match rule {
            Ok(rule) => self.import.rules.push(rule),
            Err(fault) => self.import.warn(setting, format_args!("{}; not imported", fault.cause)),
        }
    }

    fn switch(&mut self, section: &str, key: &str) -> Result<Option<(&'a Setting, bool)>, Malformed> {
        let Some((setting, text)) = self.value(&[section], key)? else { return Ok(None) };
        match &*text.trim().to_ascii_lowercase() {
            "true" | "yes" | "on" => Ok(Some((setting, true))),
            "false" | "no" | "off" => Ok(Some((setting, false))),
            _ => Err(Malformed::new(format_args!("{setting}: write true or false"))),
        }
    }

    /// A list of URLs, less those with a password, which no remark may quote.
    fn urls(&mut self, section: &str, key: &str) -> Result<Option<(&'a Setting, String)>, Malformed> {
        let Some((setting, list)) = self.value(&[section], key)? else { return Ok(None) };
        let has_password = |word: &&str| word.rsplit_once('@').is_some_and(|(user, _)| user.contains(':'));
        let (secret, rest): (String, String) = list.split_inclusive([',', ' ', '\t']).partition(has_password);
        if !secret.is_empty() {
            self.import.warn(setting, "a URL with a password in it names no grid; not imported");
        }
        Ok(Some((setting, rest)))
    }

    /// An empty value counts as none.
    fn value(&mut self, sections: &[&str], key: &str) -> Result<Option<(&'a Setting, String)>, Malformed> {
        let Some(setting) = self.ini.get_from(sections, key) else { return Ok(None) };
        self.read.push(setting);
        let value = self.ini.expand(setting)?;
        Ok((!value.trim().is_empty()).then_some((setting, value)))
    }
}

/// The list that counts, the one that does not, and the level that the first gives.
fn exceptions(open: bool) -> (&'static str, &'static str, &'static str) {
    if open {
        ("AllowExcept", "DisallowExcept", "blocked")
    } else {
        ("DisallowExcept", "AllowExcept", "untrusted")
    }
}

/// Why stock could not match a list's entry.
fn flaw(entry: &str, word: &str, section: &str) -> Option<&'static str> {
    if entry.contains('#') {
        Some(", as # does not start a comment")
    } else if entry != word {
        Some(", as only commas split the list")
    } else if word.contains('*') {
        Some(", as it has no wildcards")
    } else if !word.contains("://") {
        Some(", as it lacks http://")
    } else if !word.contains(char::is_uppercase) {
        None
    } else if section == USER_AGENTS {
        Some(", as it has capitals")
    } else {
        Some(" unless that grid writes the same capitals")
    }
}
