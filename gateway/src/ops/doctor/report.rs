//! What the doctor finds.

use std::fmt::Display;

use gridward_wire::text::printable;
use serde::Serialize;

/// The steps that were taken, in order. One that an earlier failure makes pointless is left out.
#[derive(Debug, Serialize)]
pub(crate) struct Report {
    /// Whether no step failed.
    pub(crate) good: bool,
    pub(crate) steps: Vec<Step>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Step {
    pub(crate) name: &'static str,
    pub(crate) outcome: Outcome,
    /// A stable word for the cause, unless all is well.
    pub(crate) code: Option<&'static str>,
    pub(crate) text: String,
    pub(crate) mend: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Outcome {
    Ok,
    /// Teleports can work, but something is open or cannot be told from here.
    Warning,
    Failed,
}

/// A step that did not go well.
pub(super) struct Trouble {
    outcome: Outcome,
    code: &'static str,
    text: String,
    mend: String,
}

/// What a step saw, in words.
pub(super) type Finding = Result<String, Trouble>;

pub(super) fn failure(code: &'static str, text: impl Display, mend: impl Display) -> Trouble {
    Trouble { outcome: Outcome::Failed, code, text: text.to_string(), mend: mend.to_string() }
}

pub(super) fn warning(code: &'static str, text: impl Display, mend: impl Display) -> Trouble {
    Trouble { outcome: Outcome::Warning, ..failure(code, text, mend) }
}

impl Report {
    pub(super) fn note(&mut self, name: &'static str, finding: Finding) {
        self.take(name, finding.map(|text| (text, ())));
    }

    /// Notes a step on whose result later ones build.
    pub(super) fn take<T>(&mut self, name: &'static str, finding: Result<(String, T), Trouble>) -> Option<T> {
        let (outcome, code, text, mend, value) = match finding {
            Ok((text, value)) => (Outcome::Ok, None, text, None, Some(value)),
            Err(Trouble { outcome, code, text, mend }) => {
                (outcome, Some(code), text, Some(printable(&mend)), None)
            }
        };
        self.good &= outcome != Outcome::Failed;
        self.steps.push(Step { name, outcome, code, text: printable(&text), mend });
        value
    }
}

impl Default for Report {
    fn default() -> Self {
        Self { good: true, steps: Vec::new() }
    }
}
