//! A gateway's folder, and the `trust` command run on it.
#![allow(clippy::unwrap_used)]

use std::{fs, path::PathBuf, process::Command};

use gridward_trust::policy::TEMPLATE;
use serde_json::Value;
use tempfile::TempDir;

pub(crate) struct Operator(TempDir);

#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) status: Option<i32>,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Operator {
    pub(crate) fn new() -> Self {
        let operator = Self(TempDir::new().unwrap());
        operator.save("policy.toml", TEMPLATE);
        operator
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn save(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn policy(&self) -> String {
        fs::read_to_string(self.path("policy.toml")).unwrap()
    }

    /// Runs `gridward trust` in the folder, with arguments that are split at spaces.
    pub(crate) fn trust(&self, arguments: &str) -> Outcome {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gridward"));
        command.current_dir(self.0.path()).arg("trust").args(arguments.split(' ')).args(["--dir", "."]);
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { status: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    /// What a command that must succeed prints.
    pub(crate) fn does(&self, arguments: &str) -> String {
        let outcome = self.trust(arguments);
        assert_eq!(outcome.status, Some(0), "{arguments}: {outcome:?}");
        outcome.out
    }

    /// Why a command cannot run. It must leave the policy alone.
    pub(crate) fn fails(&self, arguments: &str) -> String {
        let before = self.policy();
        let outcome = self.trust(arguments);
        assert_eq!((outcome.status, self.policy()), (Some(2), before), "{arguments}: {outcome:?}");
        outcome.out + &outcome.err
    }

    /// The level that `explain` gives, which its exit status must agree with.
    pub(crate) fn level(&self, crossing: &str) -> String {
        let outcome = self.trust(&format!("explain {crossing} --json"));
        let verdict: Value = serde_json::from_str(&outcome.out).unwrap();
        let level = verdict.get("level").and_then(Value::as_str).unwrap();
        assert_eq!(outcome.status, Some((level == "blocked").into()), "{outcome:?}");
        level.to_owned()
    }
}
