//! Every fault that the doctor names, made on purpose.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic)]

#[path = "doctor/far.rs"]
mod far;
#[path = "doctor/meddler.rs"]
mod meddler;
#[path = "doctor/own.rs"]
mod own;
mod support;
#[path = "doctor/turned_away.rs"]
mod turned_away;

use std::fs;

use serde_json::Value;
use support::Site;

/// What `doctor` printed.
struct Diagnosis(Value);

impl Diagnosis {
    fn of(site: &Site, address: &[&str]) -> Self {
        let (status, report) = site.run(&[&["doctor"], address].concat());
        let diagnosis = Self(report);
        let has_failed = diagnosis.steps().iter().any(|step| step["outcome"] == "failed");
        assert_eq!((status, &diagnosis.0["good"]), (has_failed.into(), &Value::from(!has_failed)));
        diagnosis
    }

    /// Asserts a step's `name outcome code`, and words of its text or its mend.
    #[track_caller]
    fn finds(&self, verdict: &str, words: &str) -> &Self {
        let step = self.steps().iter().find(|step| summary(step) == verdict);
        let step = step.unwrap_or_else(|| panic!("no `{verdict}` in {:#}", self.0));
        assert!(
            format!("{} {}", step["text"], step["mend"].as_str().unwrap_or("")).contains(words),
            "{step:#}"
        );
        self
    }

    /// The `name outcome code` of each step that is not ok.
    fn troubles(&self) -> Vec<String> {
        self.steps().iter().filter(|step| step["outcome"] != "ok").map(summary).collect()
    }

    fn names(&self) -> String {
        Vec::from_iter(self.steps().iter().map(|step| step["name"].as_str().unwrap())).join(" ")
    }

    fn steps(&self) -> &[Value] {
        self.0["steps"].as_array().unwrap_or_else(|| panic!("{}", self.0))
    }
}

fn summary(step: &Value) -> String {
    ["name", "outcome", "code"].map(|key| step[key].as_str().unwrap_or("")).join(" ")
}

/// Edits `gridward.toml`, which a running gateway does not read again.
fn configure(site: &Site, edit: impl FnOnce(String) -> String) {
    let path = site.dir.path().join("gridward.toml");
    let before = fs::read_to_string(&path).unwrap();
    let after = edit(before.clone());
    assert_ne!(before, after);
    fs::write(path, after).unwrap();
}

/// A name that has no address, and that no resolver is asked for: DNS cannot carry such a label.
fn nameless() -> String {
    format!("{}.test", "x".repeat(64))
}
