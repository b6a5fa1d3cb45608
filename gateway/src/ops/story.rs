//! What a trip's records add up to, for every page and command that tells its story.

use gridward_store::{Event, Story};
use gridward_trust::{
    audit::Kind,
    vetting::{Finding, Outcome, Report},
};
use serde::Deserialize;
use serde_json::Value;

use crate::trip::outfit;

/// The detail of the trip's first vetting, which saw the avatar as it came.
pub(crate) fn first_vetting(story: &Story) -> Option<&Value> {
    vettings(story).next().map(|event| &event.entry.detail)
}

/// All that vetting found. A trip by OGP is vetted more than once, and a later check that finds
/// nothing takes nothing back.
pub(crate) fn report(story: &Story) -> Option<Report> {
    let first = vettings(story).next()?;
    let report =
        Report::deserialize(&first.entry.detail).unwrap_or_else(|_| Report::default().with(findings(first)));
    let mut report = vettings(story).skip(1).fold(report, |report, event| report.with(news(story, event)));
    let is_outfit_check =
        |event: &&Event| event.entry.detail.get("step").is_some_and(|step| step == outfit::STEP);
    report.findings.extend(story.records.iter().filter(is_outfit_check).flat_map(findings));
    Some(report)
}

/// What became of a thing on the day of its trip, in the operator's words.
pub(crate) fn outcome_words(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::StillWorn => "left on, as it came",
        Outcome::Held => "held in quarantine",
        Outcome::PutBack => "put back as it left",
        Outcome::FromInventory => "worn from the inventory",
        Outcome::TakenOff => "taken off",
        Outcome::InSuitcase => "taken off, in the Suitcase",
        Outcome::LeftChanged => "left as changed",
        Outcome::BothKept => "both versions kept",
    }
}

/// What to say of a vetting that is not the trip's first. Its own verdict would mislead.
pub(crate) fn second_check(story: &Story, event: &Event) -> Option<String> {
    vettings(story).skip(1).find(|later| later.seq == event.seq)?;
    Some(match news(story, event).len() {
        0 => "checked again: nothing more found".into(),
        found => format!("checked again: {found} more found"),
    })
}

/// The findings of `event` that no earlier vetting had.
fn news(story: &Story, event: &Event) -> Vec<Finding> {
    let known =
        Vec::from_iter(vettings(story).take_while(|earlier| earlier.seq < event.seq).flat_map(findings));
    findings(event).into_iter().filter(|finding| !known.contains(finding)).collect()
}

fn vettings(story: &Story) -> impl Iterator<Item = &Event> {
    story.records.iter().filter(|event| event.entry.kind == Kind::Vetting)
}

fn findings(event: &Event) -> Vec<Finding> {
    event.entry.detail.get("findings").and_then(|found| Vec::deserialize(found).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use gridward_trust::{
        audit::{Entry, Timestamp, Trip},
        vetting::{Class, Verdict},
    };
    use serde_json::json;

    use super::*;

    fn story(details: [Value; 2]) -> Story {
        let event = |(detail, seq)| Event {
            seq,
            at: Timestamp::default(),
            entry: Entry { kind: Kind::Vetting, detail, ..Entry::default() },
        };
        let records = details.into_iter().zip(1..).map(event).collect();
        Story { trip: Trip::default(), records, truncated: false, held: Vec::new() }
    }

    #[test]
    fn a_second_check_adds_findings_and_takes_none_back() {
        let planted = Report::default().with(vec![Finding::new(Class::Suspicious, "added", "", "a gift")]);
        let (clean, found) = (json!(Report::default()), json!(planted));
        for (details, words) in [
            ([found.clone(), clean.clone()], "checked again: nothing more found"),
            ([found.clone(), found.clone()], "checked again: nothing more found"),
            (
                [clean, json!({ "verdict": null, "findings": planted.findings })],
                "checked again: 1 more found",
            ),
        ] {
            let story = story(details);
            let report = report(&story).unwrap();
            assert_eq!((report.verdict, &report.findings), (Verdict::Suspicious, &planted.findings));
            let checks = Vec::from_iter(story.records.iter().map(|event| second_check(&story, event)));
            assert_eq!(checks, [None, Some(words.into())]);
        }
    }
}
