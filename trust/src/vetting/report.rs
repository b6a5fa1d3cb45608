//! Findings, and the verdict that they add up to.

use std::fmt::{self, Display};

use gridward_wire::text::printable;
use serde::{Deserialize, Serialize};

/// Each class has its own allowance, so a flood of one cannot crowd out another.
const MAX_FINDINGS_PER_CLASS: usize = 100;
/// A simulator allows 63 bytes.
const MAX_NAME_CHARS: usize = 64;
/// Enough to recognise a description, a URL or a blob.
const MAX_VALUE_CHARS: usize = 160;

/// What vetting found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The outcome.
    pub verdict: Verdict,
    /// The gravest first.
    pub findings: Vec<Finding>,
}

/// The outcome of vetting.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Compared with a snapshot, and nothing is suspicious.
    Clean,
    /// At least one finding is suspicious.
    Suspicious,
    /// Nothing is suspicious, but there was no snapshot to compare with.
    #[serde(rename = "no baseline")]
    NoBaseline,
}

/// One difference. All its text is one printable line.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// How much it matters.
    pub class: Class,
    /// A fixed word for what happened, such as `script-replaced`.
    pub kind: String,
    /// Where, such as `attachments/<item>/prims/<id>/Name`.
    pub path: String,
    /// The value that left.
    pub before: Option<String>,
    /// The value that came back.
    pub after: Option<String>,
    /// The same as a person would say it.
    pub text: String,
    /// What became of the thing. Ordinary changes, which are simply kept, have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

/// What became of the thing that a finding is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// Forwarded as it came, since the mode only reports.
    StillWorn,
    /// In quarantine, and not worn.
    Held,
    /// As the snapshot has it.
    PutBack,
    /// As the home inventory has it.
    FromInventory,
    /// Not worn, and in the resident's inventory.
    TakenOff,
    /// Not worn, and in the Suitcase.
    InSuitcase,
    /// An item in the Suitcase stays as another grid changed it.
    LeftChanged,
    /// An item has its own scripts again, and the other grid's version is a new item.
    BothKept,
}

impl Outcome {
    pub(super) const ALL: [Self; 8] = [
        Self::StillWorn,
        Self::Held,
        Self::PutBack,
        Self::FromInventory,
        Self::TakenOff,
        Self::InSuitcase,
        Self::LeftChanged,
        Self::BothKept,
    ];

    /// For the traveller, after the thing's name.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::StillWorn => "still worn as it came",
            Self::Held => "held, until this grid's operator releases it",
            Self::PutBack => "put back as it was when you left",
            Self::FromInventory => "worn as your inventory has it",
            Self::TakenOff => "taken off; you can wear it again from your inventory",
            Self::InSuitcase => {
                "taken off, so that you choose when its scripts start; wear it from My Suitcase"
            }
            Self::LeftChanged => "in My Suitcase, with scripts that were changed abroad",
            Self::BothKept => "has its own scripts again; the version from abroad is in My Suitcase",
        }
    }
}

/// How much a finding matters, gravest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    /// No honest trip explains it.
    Suspicious,
    /// Gone, although nobody took it off.
    Lost,
    /// Something that people and their scripts do.
    Ordinary,
}

impl Verdict {
    /// As in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Clean => "clean",
            Self::Suspicious => "suspicious",
            Self::NoBaseline => "no baseline",
        }
    }
}

impl Class {
    /// As in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Suspicious => "suspicious",
            Self::Lost => "lost",
            Self::Ordinary => "ordinary",
        }
    }
}

impl Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Report {
    /// The same with findings about something else that the traveller brought, which go first.
    #[must_use]
    pub fn with(mut self, others: Vec<Finding>) -> Self {
        if others.iter().any(|finding| finding.class == Class::Suspicious) {
            self.verdict = Verdict::Suspicious;
        }
        self.findings.splice(..0, others);
        self
    }
}

impl Default for Report {
    fn default() -> Self {
        Self { verdict: Verdict::Clean, findings: Vec::new() }
    }
}

impl Finding {
    /// A finding whose texts are made safe to print.
    pub fn new(class: Class, kind: &str, path: impl Display, text: impl Display) -> Self {
        let (kind, path, text) = (kind.to_owned(), path.to_string(), printable(&text.to_string()));
        Self { class, kind, path, before: None, after: None, text, outcome: None }
    }

    /// The same with the value on each side.
    #[must_use]
    pub fn values(self, before: Option<impl Display>, after: Option<impl Display>) -> Self {
        Self { before: before.map(shown), after: after.map(shown), ..self }
    }

    /// The same with what became of the thing.
    #[must_use]
    pub fn ending(self, outcome: Outcome) -> Self {
        Self { outcome: Some(outcome), ..self }
    }

    pub(super) fn before(self, value: impl Display) -> Self {
        Self { before: Some(shown(value)), ..self }
    }

    pub(super) fn after(self, value: impl Display) -> Self {
        Self { after: Some(shown(value)), ..self }
    }
}

/// A bounded collection that counts what it leaves out.
#[derive(Default)]
pub(super) struct Findings {
    kept: Vec<Finding>,
    suspicious: usize,
    lost: usize,
    ordinary: usize,
}

impl Findings {
    pub(super) fn push(&mut self, finding: Finding) {
        let count = self.count(finding.class);
        *count += 1;
        if *count <= MAX_FINDINGS_PER_CLASS {
            self.kept.push(finding);
        }
    }

    pub(super) fn append(&mut self, mut other: Self) {
        for finding in std::mem::take(&mut other.kept) {
            *other.count(finding.class) -= 1;
            self.push(finding);
        }
        self.suspicious += other.suspicious;
        self.lost += other.lost;
        self.ordinary += other.ordinary;
    }

    /// Gives `outcome` to each finding that is as grave as `class`, or graver.
    pub(super) fn end(&mut self, class: Class, outcome: Outcome) {
        self.kept
            .iter_mut()
            .filter(|it| it.class <= class)
            .for_each(|finding| finding.outcome = Some(outcome));
    }

    pub(super) fn first(&self, class: Class) -> Option<&Finding> {
        self.kept.iter().find(|finding| finding.class == class)
    }

    /// `otherwise` is the verdict if nothing is suspicious.
    pub(super) fn into_report(mut self, otherwise: Verdict) -> Report {
        for class in [Class::Suspicious, Class::Lost, Class::Ordinary] {
            let more = self.count(class).saturating_sub(MAX_FINDINGS_PER_CLASS);
            if more > 0 {
                let text = format_args!("{more} more {class} findings are not listed");
                self.kept.push(Finding::new(class, "more", "", text).after(more));
            }
        }
        self.kept.sort_by_key(|finding| finding.class);
        Report {
            verdict: if self.suspicious > 0 { Verdict::Suspicious } else { otherwise },
            findings: self.kept,
        }
    }

    fn count(&mut self, class: Class) -> &mut usize {
        match class {
            Class::Suspicious => &mut self.suspicious,
            Class::Lost => &mut self.lost,
            Class::Ordinary => &mut self.ordinary,
        }
    }
}

/// A name from another grid, fit to stand in a sentence.
pub(super) fn short(name: &str) -> String {
    clip(name, MAX_NAME_CHARS)
}

fn shown(value: impl Display) -> String {
    clip(&value.to_string(), MAX_VALUE_CHARS)
}

fn clip(text: &str, limit: usize) -> String {
    let mut line = printable(text);
    if let Some((end, _)) = line.char_indices().nth(limit) {
        line.truncate(end);
        line.push('…');
    }
    line
}
