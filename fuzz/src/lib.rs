//! What the fuzz targets share. See `docs/testing.md`.
//!
//! A target is a list of seeds and a check, which panics when a property fails and otherwise says
//! whether any parser accepted the input.

use std::{
    fmt::Display,
    fs,
    path::Path,
    time::{Duration, SystemTime},
};

use gridward_wire::GridUrl;
use serde_json::Value;

const RECORDINGS: [&str; 3] = [
    include_str!("../../practice/tests/recorded/round-trip.jsonl"),
    include_str!("../../practice/tests/recorded/standalone-visitor.jsonl"),
    include_str!("../../practice/tests/recorded/changed-abroad.jsonl"),
];

/// Makes this binary a fuzz target.
#[macro_export]
macro_rules! target {
    ($seeds:path, $check:path) => {
        libfuzzer_sys::fuzz_target!(
            init: $crate::sow(env!("CARGO_BIN_NAME"), $seeds(), $check),
            |input: &[u8]| {
                $check(input);
            }
        );
    };
}

/// Puts the seeds in the target's corpus. Each must be accepted, or fuzzing would stay at the surface.
pub fn sow(target: &str, seeds: Vec<impl AsRef<[u8]>>, check: fn(&[u8]) -> bool) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (number, seed) in seeds.iter().map(AsRef::as_ref).enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
        assert!(check(seed), "seed {number} of {target} is no longer accepted");
    }
}

/// The bodies of recorded requests and replies that hold one of `marks`.
pub fn recorded(marks: &[&str]) -> Vec<String> {
    let calls = RECORDINGS.iter().flat_map(|file| file.lines());
    let bodies: Vec<_> = calls
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .flat_map(|call| ["request", "reply"].map(|side| call[side]["body"].as_str().map(str::to_owned)))
        .flatten()
        .filter(|body| marks.iter().any(|mark| body.contains(mark)))
        .collect();
    assert!(!bodies.is_empty(), "no recording holds any of {marks:?}");
    bodies
}

/// What a parser accepted. Its refusal must be safe to print.
#[track_caller]
pub fn accepted<T>(result: Result<T, impl Display>) -> Option<T> {
    if let Err(refusal) = &result {
        assert_printable(&refusal.to_string());
    }
    result.ok()
}

#[track_caller]
pub fn assert_printable(text: &str) {
    assert!(!text.contains(char::is_control), "{text:?} would steer a terminal");
}

/// Whether a document holds all the text that it was given: what XML cannot carry is replaced.
pub fn fits_xml(written: &str) -> bool {
    !written.contains(char::REPLACEMENT_CHARACTER)
}

/// The start of 2030.
pub fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_893_456_000)
}

pub fn url(text: &str) -> GridUrl {
    text.parse().unwrap()
}
