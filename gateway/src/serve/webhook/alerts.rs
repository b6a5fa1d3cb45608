//! Which records are worth an alert, and what it says.

use std::{collections::HashMap, num::NonZeroU32, time::Duration};

use gridward_store::Event;
use gridward_trust::{
    audit::{Kind, Timestamp, Trip},
    vetting::{Class, Report},
};
use gridward_wire::GridUrl;
use serde::Deserialize;
use serde_json::{Value, json};

const WINDOW: Duration = Duration::from_mins(10);
const USUAL_REFUSALS: u32 = 10;
/// Grids counted apart in one window. The rest are counted together with callers that name none.
const MAX_GRIDS: usize = 1024;
/// Of each sort in one window, since other grids can cause both at will.
const MAX_ALERTS: u32 = 30;
/// In one sentence. A chat message is short.
const MAX_NAMED_SOURCES: usize = 5;

pub(super) struct Alerts {
    ours: GridUrl,
    threshold: u32,
    window: Window,
}

#[derive(Default)]
struct Window {
    began: Timestamp,
    refusals: HashMap<Option<GridUrl>, u32>,
    suspicious_alerts: u32,
    refusal_alerts: u32,
}

impl Alerts {
    pub(super) fn new(ours: GridUrl, threshold: Option<NonZeroU32>) -> Self {
        Self { ours, threshold: threshold.map_or(USUAL_REFUSALS, NonZeroU32::get), window: Window::default() }
    }

    pub(super) fn consider(&mut self, event: &Event, trip: Option<&Trip>) -> Option<Value> {
        if event.at.minus(WINDOW) >= self.window.began {
            self.window = Window { began: event.at, ..Window::default() };
        }
        if let Some(id) = event.entry.detail.get("region_id").filter(|_| event.entry.kind == Kind::Step) {
            let text = format!("A traveller wants the region {id}, which does not answer.");
            let fields = json!({ "region": event.entry.region, "region_id": id });
            return Some(self.alert("wake", event, None, &text, fields));
        }
        let mut trip = trip.cloned().unwrap_or_default();
        trip.fold(event.at, &event.entry);
        let grid = trip.far_grid().and_then(|url| url.parse::<GridUrl>().ok());
        // The end of a trip by OGP repeats its verdict.
        let is_news = matches!(event.entry.kind, Kind::Vetting | Kind::Refusal);
        if is_news && event.entry.verdict.as_deref() == Some("suspicious") {
            self.suspicious(event, &trip, grid)
        } else {
            (event.entry.kind == Kind::Refusal).then(|| self.refused(event, grid))?
        }
    }

    fn suspicious(&mut self, event: &Event, trip: &Trip, grid: Option<GridUrl>) -> Option<Value> {
        spend(&mut self.window.suspicious_alerts)?;
        let findings = Report::deserialize(&event.entry.detail).map(|report| report.findings);
        let mut findings = findings.unwrap_or_default();
        findings.retain(|finding| finding.class == Class::Suspicious);
        let visited = Vec::from_iter(trip.visited.iter().map(|url| named(&url.parse().ok())));
        let source = match visited.len() {
            0 => named(&grid),
            1..=MAX_NAMED_SOURCES => visited.join(" or "),
            many => format!("one of {many} grids"),
        };
        let text = format!("Vetting found something suspicious on trip {}, from {source}.", trip.id);
        let fields = json!({ "trip": trip.id, "avatar": trip.avatar, "name": trip.name, "visited": trip.visited, "findings": findings });
        Some(self.alert("suspicious", event, grid, &text, fields))
    }

    fn refused(&mut self, event: &Event, grid: Option<GridUrl>) -> Option<Value> {
        let counts = &mut self.window.refusals;
        let grid = if counts.len() < MAX_GRIDS || counts.contains_key(&grid) { grid } else { None };
        let count = counts.entry(grid.clone()).or_default();
        *count += 1;
        if *count != self.threshold {
            return None;
        }
        spend(&mut self.window.refusal_alerts)?;
        let text = format!("{} refusals within ten minutes, for {}.", self.threshold, named(&grid));
        let fields =
            json!({ "count": self.threshold, "code": event.entry.code, "reason": event.entry.reason });
        Some(self.alert("refusals", event, grid, &text, fields))
    }

    /// Slack shows `text` and Discord `content`. Both obey markup, so neither holds a chosen name.
    fn alert(&self, sort: &str, event: &Event, grid: Option<GridUrl>, text: &str, fields: Value) -> Value {
        let text = format!("Gridward at `{}`: {text}", self.ours.authority());
        json!({
            "event": sort, "seq": event.seq, "at": event.at, "gateway": self.ours, "grid": grid,
            "text": text, "content": text, "detail": fields,
        })
    }
}

fn spend(sent: &mut u32) -> Option<()> {
    (*sent < MAX_ALERTS).then(|| *sent += 1)
}

fn named(grid: &Option<GridUrl>) -> String {
    grid.as_ref().map_or("an unnamed grid".into(), |grid| format!("`{}`", grid.authority()))
}

#[cfg(test)]
mod tests {
    use gridward_trust::audit::Entry;

    use super::*;

    fn alerts() -> Alerts {
        Alerts::new("home.example:8002".parse().unwrap(), NonZeroU32::new(3))
    }

    fn refusal(minute: i64, from: &str) -> Event {
        let entry = Entry { kind: Kind::Refusal, from: Some(from.into()), ..Entry::default() };
        Event { seq: 1, at: Timestamp::from_millis((100 + minute) * 60_000), entry }
    }

    #[test]
    fn repeated_refusals_alert_once_for_each_grid_in_each_window() {
        let mut alerts = alerts();
        let mut alerted = |minute, from| alerts.consider(&refusal(minute, from), None).is_some();
        assert_eq!([0, 1, 2, 3].map(|minute| alerted(minute, "a.example:1")), [false, false, true, false]);
        assert_eq!([4, 5, 6].map(|minute| alerted(minute, "b.example:1")), [false, false, true]);
        assert_eq!([10, 11, 12].map(|minute| alerted(minute, "a.example:1")), [false, false, true]);
    }

    #[test]
    fn every_grid_of_a_journey_is_named_as_a_source() {
        let mut event = refusal(0, "b.example:1");
        event.entry.verdict = Some("suspicious".into());
        event.entry.visited = vec!["http://a.example:1/".into(), "http://b.example:1/".into()];
        let alert = alerts().consider(&event, None).unwrap();
        assert!(alert["text"].as_str().unwrap().ends_with("from `a.example:1` or `b.example:1`."));
        event.entry.kind = Kind::End;
        assert_eq!(alerts().consider(&event, None), None);
    }

    #[test]
    fn a_chosen_name_stays_out_of_the_chat_text_and_a_flood_is_capped() {
        let (mut alerts, mut event) = (alerts(), refusal(0, "a.example:1"));
        event.entry.verdict = Some("suspicious".into());
        event.entry.name = Some("@everyone".into());
        let sent: Vec<_> = (0..100).filter_map(|_| alerts.consider(&event, None)).collect();
        assert_eq!(sent.len(), MAX_ALERTS as usize);
        assert_eq!(sent[0]["detail"]["name"], "@everyone");
        assert!(!sent[0]["content"].as_str().unwrap().contains('@'));
    }
}
