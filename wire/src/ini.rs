//! OpenSimulator's ini files, which are in Nini's dialect.
//!
//! They hold database passwords, so no error and no `Debug` output shows a line or a value.

pub mod edit;

use std::{collections::HashMap, fmt};

use crate::{Malformed, text::printable};

const ENVIRONMENT: &str = "Environment";
/// Ends a circle of `${…}` references. Real values need a handful.
const MAX_EXPANSIONS: usize = 100;
/// The longest that expansion may make a value.
const MAX_VALUE_BYTES: usize = 4 << 20;

/// One file, or several merged.
#[derive(Debug, Default)]
pub struct Ini {
    /// In the order read.
    settings: Vec<Setting>,
    /// Places in `settings` of those in force, by section and key.
    sections: HashMap<String, HashMap<String, usize>>,
    /// Places of those that their own file hides.
    hidden: Vec<usize>,
}

/// A `key = value` line. It prints as where it stands.
#[derive(Clone)]
#[non_exhaustive]
pub struct Setting {
    /// The name that its file was read under.
    pub file: String,
    /// Counted from 1.
    pub line: usize,
    /// Without brackets.
    pub section: String,
    /// Letter case counts.
    pub key: String,
    /// Without quotes or comment, and not yet [expanded](Ini::expand).
    pub value: String,
}

impl Ini {
    /// Reads one file. In it the first of two keys wins, but the last of two sections.
    pub fn parse(file: &str, text: &str) -> Result<Self, Malformed> {
        let mut ini = Self::default();
        let mut section = None;
        // .NET ends a line at a lone carriage return too.
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
        for (line, text) in (1..).zip(lines.map(str::trim)) {
            let fault = |cause| Malformed::new(format_args!("{file}, line {line}: {cause}"));
            if text.is_empty() || text.starts_with(';') {
                continue;
            }
            if let Some(heading) = text.strip_prefix('[') {
                let (name, _) =
                    heading.split_once(']').ok_or_else(|| fault("the heading has no closing ]"))?;
                let replaced = ini.sections.insert(name.trim().to_owned(), HashMap::new());
                ini.hidden.extend(replaced.into_iter().flat_map(HashMap::into_values));
                section = Some(name.trim());
                continue;
            }
            let (key, value) =
                text.split_once('=').ok_or_else(|| fault("there is no =; only ; starts a comment"))?;
            let section = section.ok_or_else(|| fault("a setting comes before the first [Section]"))?;
            let value = unquote(value.trim()).ok_or_else(|| fault("the value has no closing quote"))?;
            let [file, section, key, value] = [file, section, key.trim(), value].map(str::to_owned);
            let keys = ini.sections.entry(section.clone()).or_default();
            let place = ini.settings.len();
            if *keys.entry(key.clone()).or_insert(place) != place {
                ini.hidden.push(place);
            }
            ini.settings.push(Setting { file, line, section, key, value });
        }
        ini.hidden.sort_unstable();
        Ok(ini)
    }

    /// Adds a file that is read later, and so wins.
    pub fn merge(&mut self, later: Self) {
        let shift = self.settings.len();
        for (name, keys) in later.sections {
            let shifted = keys.into_iter().map(|(key, place)| (key, place + shift));
            self.sections.entry(name).or_default().extend(shifted);
        }
        self.hidden.extend(later.hidden.iter().map(|place| place + shift));
        self.settings.extend(later.settings);
    }

    /// Gives each key of `[Environment]` its variable's value, as `Util.MergeEnvironmentToConfig` does.
    pub fn fill_environment(&mut self, variable: impl Fn(&str) -> Option<String>) {
        for setting in self.settings.iter_mut().filter(|setting| setting.section == ENVIRONMENT) {
            setting.value = variable(&setting.key).unwrap_or_default();
        }
    }

    /// Whether any file has this heading.
    pub fn has_section(&self, section: &str) -> bool {
        self.sections.contains_key(section)
    }

    /// The setting in force.
    pub fn get(&self, section: &str, key: &str) -> Option<&Setting> {
        self.settings.get(*self.sections.get(section)?.get(key)?)
    }

    /// The setting in the last of `sections` that has it, as `Util.GetConfigVarFromSections` finds it.
    pub fn get_from(&self, sections: &[&str], key: &str) -> Option<&Setting> {
        sections.iter().rev().find_map(|section| self.get(section, key))
    }

    /// Every setting in force, in the order read.
    pub fn settings(&self) -> impl Iterator<Item = &Setting> {
        let in_force =
            |own: &&Setting| self.get(&own.section, &own.key).is_some_and(|s| std::ptr::eq(s, *own));
        self.settings.iter().filter(in_force)
    }

    /// The settings that have no effect because their file repeats the key or the section.
    pub fn hidden(&self) -> impl Iterator<Item = &Setting> {
        self.hidden.iter().filter_map(|&place| self.settings.get(place))
    }

    /// A setting's value with each `${Section|Key}` and `${Key}` filled in.
    pub fn expand(&self, setting: &Setting) -> Result<String, Malformed> {
        let mut budget = MAX_EXPANSIONS;
        self.expand_within(setting, &mut budget)
            .map_err(|cause| Malformed::new(format_args!("{setting}: {cause}")))
    }

    fn expand_within(&self, setting: &Setting, budget: &mut usize) -> Result<String, String> {
        let mut expanded = String::new();
        let mut rest = setting.value.as_str();
        while let Some((before, after)) = rest.split_once("${")
            && let Some((name, after)) = after.split_once('}')
        {
            *budget =
                budget.checked_sub(1).ok_or("its ${…} references go round in a circle, or are too many")?;
            let (section, key) = name.split_once('|').unwrap_or((&setting.section, name));
            let target =
                self.get(section, key).ok_or_else(|| format!("${{{name}}} is set in no file read"))?;
            if section == ENVIRONMENT && target.value.is_empty() {
                return Err(format!("the environment variable {} is not set here", printable(key)));
            }
            expanded.push_str(before);
            expanded.push_str(&self.expand_within(target, budget)?);
            if expanded.len() > MAX_VALUE_BYTES {
                return Err(format!("it grows past {MAX_VALUE_BYTES} bytes"));
            }
            rest = after;
        }
        Ok(expanded + rest)
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { file, line, section, key, .. } = self;
        f.write_str(&printable(&format!("{file}, line {line}, [{section}] {key}")))
    }
}

impl fmt::Debug for Setting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Nini has no escapes, and drops whatever follows the closing quote.
fn unquote(value: &str) -> Option<&str> {
    match value.strip_prefix('"') {
        Some(quoted) => Some(quoted.split_once('"')?.0),
        None => value.split([';', '"']).next().map(str::trim),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(ini: &Ini, section: &str, key: &str) -> Result<String, Malformed> {
        ini.expand(ini.get(section, key).unwrap())
    }

    #[test]
    fn values_are_read_as_nini_reads_them() {
        for (written, expected) in [
            (r#""a;b" ; comment"#, "a;b"),
            (r#""a";"#, "a"),
            (r#"" a\" b""#, r" a\"),
            ("a = b # c ; comment", "a = b # c"),
            (r#"a "b""#, "a"),
            ("", ""),
        ] {
            let ini = Ini::parse("f", &format!("\u{feff}; x\r\n [ S ] ; y\r\n\tkey={written} \r\n")).unwrap();
            assert_eq!(value(&ini, "S", "key").unwrap(), expected, "{written}");
        }
    }

    #[test]
    fn the_first_key_the_last_section_and_the_last_file_win() {
        let mut ini = Ini::parse("a", "[S]\ngone = 1\n[S]\nk = 1\nk = 2\nj = 1").unwrap();
        ini.merge(Ini::parse("b", "[S]\nj = 2").unwrap());
        let in_force: Vec<_> = ini.settings().map(|s| format!("{}:{}={}", s.file, s.key, s.value)).collect();
        assert_eq!(in_force, ["a:k=1", "b:j=2"]);
        assert_eq!(ini.hidden().map(|setting| setting.line).collect::<Vec<_>>(), [2, 5]);
    }

    #[test]
    fn references_nest_and_reach_into_later_files() {
        let mut ini = Ini::parse("a", "[S]\nurl = ${Const|Base}:${port}/\nport = 80").unwrap();
        assert!(value(&ini, "S", "url").unwrap_err().to_string().contains("${Const|Base} is set in no file"));
        ini.merge(Ini::parse("b", "[Const]\nBase = http://${Host}\nHost = g.test").unwrap());
        assert_eq!(value(&ini, "S", "url").unwrap(), "http://g.test:80/");
    }

    #[test]
    fn a_circle_of_references_is_named() {
        let ini = Ini::parse("f", "[S]\na = ${b}${b}\nb = ${a}").unwrap();
        assert!(value(&ini, "S", "a").unwrap_err().to_string().contains("circle"));
    }

    #[test]
    fn nothing_printed_shows_a_value() {
        for broken in ["[S]\nDb = \"Password=hunter2", "[S]\n# hunter2", "\nDb = hunter2", "\n[hunter2"] {
            let error = Ini::parse("f", broken).unwrap_err().to_string();
            assert!(error.starts_with("f, line 2: ") && !error.contains("hunter2"), "{error}");
        }
        assert!(!format!("{:?}", Ini::parse("f", "[S]\nDb = hunter2")).contains("hunter2"));
    }
}
