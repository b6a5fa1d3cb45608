//! What is wrong with a policy, and how to mend it.

use std::fmt::Display;

use gridward_wire::text::printable;

/// How alike (Jaro-Winkler) a known word must be to be offered in place of an unknown one.
const MIN_LIKENESS: f64 = 0.8;

/// A value that cannot be used. Both parts are safe to print.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}; {mend}")]
#[non_exhaustive]
pub struct Fault {
    /// What is wrong.
    pub cause: String,
    /// What to do about it.
    pub mend: String,
}

/// A [`Fault`] at a line of a file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}; {mend}")]
#[non_exhaustive]
pub struct PolicyError {
    /// Counted from 1.
    pub line: usize,
    /// What is wrong.
    pub cause: String,
    /// What to do about it.
    pub mend: String,
}

impl Fault {
    pub(crate) fn new(cause: impl Display, mend: impl Display) -> Self {
        Self { cause: printable(&cause.to_string()), mend: printable(&mend.to_string()) }
    }

    /// `word` is none of `known`: offers the likeliest, or else all of them.
    pub(crate) fn unknown(what: &str, word: &str, known: &[&str]) -> Self {
        let lower = word.to_lowercase();
        let scored = known.iter().map(|known| (strsim::jaro_winkler(&lower, known), known));
        let mend = match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((likeness, best)) if likeness >= MIN_LIKENESS => format!("did you mean `{best}`?"),
            Some(_) => format!("use one of: {}", known.join(", ")),
            None => "none is defined yet".to_owned(),
        };
        Self::new(format_args!("unknown {what} `{word}`"), mend)
    }

    pub(crate) fn at(self, line: usize) -> PolicyError {
        PolicyError { line, cause: self.cause, mend: self.mend }
    }
}
