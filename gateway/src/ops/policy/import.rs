//! Turns a ban list, an ini file or an export into an edit.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use gridward_datadir::{files, policy_file};
use gridward_trust::{
    Level,
    import::{self, Format},
    policy::Edit,
};
use gridward_wire::ini::Ini;

use crate::ops::setup;

pub(crate) struct Import {
    pub(crate) input: Input,
    /// The name to take it back by. Empty for a file that goes by its own.
    pub(crate) source: String,
    /// `None` to tell it from the text.
    pub(crate) format: Option<Format>,
    /// For entries that give none.
    pub(crate) level: Level,
    pub(crate) skip_unreadable: bool,
}

pub(crate) enum Input {
    File(PathBuf),
    /// An ini file's includes are not followed from here.
    Pasted(String),
}

impl Import {
    /// The edit, unless there is nothing to import, and what to say of the rest. Blocks.
    pub(super) fn read(self) -> Result<(Option<Edit>, Vec<String>)> {
        let Self { input, source, format, level, skip_unreadable } = self;
        ensure!(level != Level::Partner, "a partner is known by key, which a list cannot give");
        let (place, name) = match &input {
            Input::File(path) => {
                ensure!(path.is_file() || !path.exists(), "{} is not a regular file", path.display());
                (path.display().to_string(), gridward_datadir::files::name_of(path))
            }
            Input::Pasted(_) => (source.clone(), source.clone()),
        };
        // The other readers quote what they cannot read, and an ini file holds passwords.
        let is_ini = name.to_lowercase().split('.').skip(1).any(|part| part == "ini");
        let format = format.or(is_ini.then_some(Format::Ini)).map_or_else(|| input.format(), Ok)?;
        let mut import = match format {
            Format::Policy => return Ok((Some(Edit::Merge(source, input.text()?)), Vec::new())),
            Format::Ini => input.ini(&name)?,
            Format::Csv => import::csv(&input.text()?, level),
            Format::DreamGrid => import::dreamgrid(&input.text()?, level),
            _ => import::plain(&input.text()?, level),
        };
        let faults = Vec::from_iter(import.faults.iter().map(|fault| format!("{place}, {fault}")));
        if !faults.is_empty() && !skip_unreadable {
            let faults = faults.join("\n");
            bail!(
                "nothing was imported: mend the file, name its --format, or give --skip-unreadable\n{faults}"
            );
        }
        let mut warnings = std::mem::take(&mut import.warnings);
        warnings.extend(faults.iter().map(|fault| format!("skipped {fault}")));
        if import.rules.is_empty() && !import.closes_arrivals {
            // An empty download must not lift every ban that its source gave before.
            warnings.push(format!("{place} holds no rules"));
            return Ok((None, warnings));
        }
        Ok((Some(Edit::Import(source, import)), warnings))
    }
}

impl Input {
    fn format(&self) -> Result<Format> {
        Ok(match self {
            // Not yet as text: an ini file may be in any encoding.
            Self::File(path) => Format::of(
                &encoding_rs::UTF_8.decode(&files::read_bytes(path, policy_file::MAX_FILE_BYTES)?).0,
            ),
            Self::Pasted(text) => Format::of(text),
        })
    }

    fn text(&self) -> Result<String> {
        match self {
            Self::File(path) => policy_file::read_text(path),
            Self::Pasted(text) => Ok(text.replace("\r\n", "\n")),
        }
    }

    fn ini(&self, name: &str) -> Result<import::Import> {
        let (ini, warnings) = match self {
            Self::File(path) => setup::read_ini(path)?,
            Self::Pasted(text) => {
                (Ini::parse(name, text)?, vec!["files that it includes were not read".into()])
            }
        };
        let mut import = import::ini(&ini)?;
        import.warnings.extend(warnings);
        if !import.rules.is_empty() || import.closes_arrivals {
            import.warnings.push(setup::STILL_ENFORCED.to_owned());
        }
        Ok(import)
    }
}
