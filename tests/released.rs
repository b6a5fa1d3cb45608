//! A directory that a release wrote opens whole.
//!
//! Each folder in `released` has a gateway of that release's demo, whose keys guard nothing, with a
//! checkpoint and with what that release printed for it.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic)]

mod support;

use std::{fs, path::Path};

use serde_json::Value;
use support::gridward;
use tempfile::TempDir;

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.file_type().unwrap().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

/// A later release may print more fields, and other warnings.
fn assert_holds(now: &Value, then: &Value) {
    match then {
        Value::Object(fields) => fields
            .iter()
            .filter(|(name, _)| *name != "warnings")
            .for_each(|(name, then)| assert_holds(&now[name], then)),
        Value::Array(items) if now.as_array().map(Vec::len) == Some(items.len()) => {
            items.iter().enumerate().for_each(|(index, then)| assert_holds(&now[index], then));
        }
        _ => assert_eq!(now, then),
    }
}

#[test]
fn schema_2_opens_whole() {
    let (release, dir) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/released/schema-2"), TempDir::new().unwrap());
    copy(&release.join("directory"), dir.path());
    let printed: Vec<Value> =
        serde_json::from_slice(&fs::read(release.join("printed.json")).unwrap()).unwrap();
    for then in printed {
        let command =
            Vec::from_iter(then["command"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
        assert_holds(&gridward(dir.path(), &command).1, &then["printed"]);
    }
    let checkpoint = release.join("checkpoint.txt");
    for command in [
        &["check"][..],
        &["audit", "verify", "--checkpoint", checkpoint.to_str().unwrap()],
        &["trust", "undo"],
    ] {
        let (status, said) = gridward(dir.path(), command);
        assert_eq!(status, 0, "{command:?}: {said}");
    }
}
