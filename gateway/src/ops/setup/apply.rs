//! Makes the changes to an installation that `init --from` names, and takes them back.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use gridward_datadir::{config::Config, files};
use gridward_wire::ini::edit::Document;
use serde::{Deserialize, Serialize};

use super::{Installation, Kind, files::MAX_INI_BYTES};
use crate::ops::hook;

/// In the gateway's directory: the list of changes, and a copy of each file before and after them.
const FOLDER: &str = "applied";
const LIST: &str = "changes.json";
/// Beside OpenSimulator's own files, where its user can read it.
const HOOK_FOLDER: &str = "gridward-hook";

/// What was changed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Applied {
    pub(crate) files: Vec<Changed>,
    pub(crate) hook: PathBuf,
    /// Whether a `runtimeconfig.json` loads the hook.
    pub(crate) loads_hook: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Changed {
    pub(crate) path: PathBuf,
    /// Each piece of text before and after, for a file that the operator edits meanwhile.
    edits: Vec<[String; 2]>,
}

struct Draft {
    before: Vec<u8>,
    document: Document,
    edits: Vec<[String; 2]>,
}

/// Changes the ini files, and has the programs beside `ini` load the hook. The list is written first,
/// so [`undo`] also takes back a run that failed halfway.
pub(crate) fn apply(dir: &Path, ini: &Path, stock: &Installation, config: &Config) -> Result<Applied> {
    ensure!(
        load(dir)?.is_none(),
        "the changes have been made already; `gridward init --undo` takes them back"
    );
    let bin = std::path::absolute(ini)?.parent().map(Path::to_owned).unwrap_or_default();
    let mut drafts = BTreeMap::new();
    // Lines are added last, since that changes the numbers of the others.
    let (replaced, added): (Vec<_>, Vec<_>) = stock.changes.iter().partition(|change| change.line.is_some());
    for change in replaced.into_iter().chain(added) {
        // An include is looked for in the working directory first, which may hold another installation.
        let file = Path::new(&change.file);
        ensure!(
            file.is_absolute() || file.canonicalize()?.starts_with(bin.canonicalize()?),
            "nothing was changed: {} is not part of {}; run this in that folder",
            file.display(),
            bin.display()
        );
        let Draft { document, edits, .. } = open(&mut drafts, file)?;
        edits.push(match change.line {
            Some(line) => {
                document.set(line, &change.value).with_context(|| format!("cannot change {change}"))?
            }
            None => [String::new(), document.add(&change.section, &change.key, &change.value)],
        });
    }
    let (hook, mut loads_hook) = (bin.join(HOOK_FOLDER), false);
    let programs: &[_] = if stock.kind == Kind::Robust { &["Robust", "OpenSim"] } else { &["OpenSim"] };
    for path in
        programs.iter().map(|name| bin.join(format!("{name}.runtimeconfig.json"))).filter(|it| it.is_file())
    {
        name_hook(open(&mut drafts, &path)?, &hook.join(hook::FILE_NAME))
            .with_context(|| path.display().to_string())?;
        loads_hook = true;
    }

    for (number, Draft { before, document, .. }) in drafts.values().enumerate() {
        files::write_private(&copy(dir, number, "before"), before)?;
        files::write_private(&copy(dir, number, "after"), &document.to_bytes())?;
    }
    let files = drafts.iter().map(|(path, draft)| Changed { path: path.clone(), edits: draft.edits.clone() });
    let applied = Applied { files: files.collect(), hook, loads_hook };
    files::write_private(&dir.join(FOLDER).join(LIST), &serde_json::to_vec_pretty(&applied)?)?;
    hook::install_in(&applied.hook, config)?;
    drafts.iter().try_for_each(|(path, draft)| files::replace(path, &draft.document.to_bytes()))?;
    Ok(applied)
}

/// Puts every file back as it was. One that has been edited since keeps those edits. Nothing is
/// changed unless all can be.
pub(crate) fn undo(dir: &Path) -> Result<Applied> {
    let applied =
        load(dir)?.context("`gridward init --apply` has changed nothing that could be taken back")?;
    let mut restored = Vec::new();
    for (number, Changed { path, edits }) in applied.files.iter().enumerate() {
        let [now, before, after] = [path, &copy(dir, number, "before"), &copy(dir, number, "after")]
            .map(|it| files::read_bytes(it, MAX_INI_BYTES));
        let (now, before) = (now?, before?);
        if now == before || now == after? {
            restored.push((path, before));
            continue;
        }
        let mut document = Document::read(&now)?;
        for [old, new] in edits.iter().rev() {
            let is_back = !document.text.contains(new) && !old.is_empty() && document.text.contains(old);
            ensure!(
                is_back || document.text.matches(new).count() == 1,
                "nothing was undone: in {}, the line `{}` has been changed since; write it again, or copy {} over the file",
                path.display(),
                gridward_wire::text::printable(new.trim()),
                copy(dir, number, "before").display(),
            );
            document.text = document.text.replace(new, old);
        }
        restored.push((path, document.to_bytes()));
    }
    restored.iter().try_for_each(|(path, bytes)| files::replace(path, bytes))?;
    // Windows keeps a file that is loaded, and nothing names this one any more.
    _ = fs::remove_dir_all(&applied.hook);
    fs::remove_dir_all(dir.join(FOLDER))?;
    Ok(applied)
}

/// What [`apply`] has done from `dir`, if anything.
pub(crate) fn load(dir: &Path) -> Result<Option<Applied>> {
    let list = dir.join(FOLDER).join(LIST);
    let read = || serde_json::from_str(&files::read_text(&list)?).with_context(|| list.display().to_string());
    list.exists().then(read).transpose()
}

fn open<'a>(drafts: &'a mut BTreeMap<PathBuf, Draft>, path: &Path) -> Result<&'a mut Draft> {
    let before = files::read_bytes(path, MAX_INI_BYTES)?;
    let document = Document::read(&before).with_context(|| path.display().to_string())?;
    Ok(drafts.entry(dunce::canonicalize(path)?).or_insert(Draft { before, document, edits: Vec::new() }))
}

/// Adds the hook to a `runtimeconfig.json`, as text, so that the rest of the file stays as it is.
fn name_hook(Draft { document, edits, .. }: &mut Draft, hook: &Path) -> Result<()> {
    ensure!(!document.text.contains("STARTUP_HOOKS"), "it names a start-up hook already; take that line out");
    let setting = format!("\"STARTUP_HOOKS\": {}", document.spell(&serde_json::to_string(hook)?));
    let inside = |name: &str| {
        let rest = document.text.split_once(&format!("\"{name}\""))?.1.split_once('{')?.1;
        Some((document.text.len() - rest.len(), if rest.trim_start().starts_with('}') { "" } else { "," }))
    };
    let (place, added) = match (inside("configProperties"), inside("runtimeOptions")) {
        (Some((place, comma)), _) => (place, format!("      {setting}{comma}")),
        (_, Some((place, comma))) => (place, format!("    \"configProperties\": {{ {setting} }}{comma}")),
        _ => anyhow::bail!("it has no runtimeOptions"),
    };
    let added = format!("{}{added}", document.line_end());
    document.text.insert_str(place, &added);
    edits.push([String::new(), added]);
    Ok(())
}

fn copy(dir: &Path, number: usize, when: &str) -> PathBuf {
    dir.join(FOLDER).join(format!("{number}.{when}"))
}
