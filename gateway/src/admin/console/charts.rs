//! The overview's two pictures. Widths are in percent, so they fit any screen and their text keeps its size.

use std::time::Duration;

use gridward_store::Period;
use gridward_trust::{Level, audit::Timestamp};
use gridward_wire::text::count;
use maud::{Markup, html};

use super::parts::moment;

const MAX_NEIGHBOURS: usize = 8;
const MAX_LABEL_CHARS: usize = 18;
const PICTURE_HEIGHT: f64 = 310.0;
const BAR_HEIGHT: f64 = 120.0;

pub(super) struct Neighbour {
    pub(super) name: String,
    pub(super) level: Level,
    pub(super) trips: u32,
    pub(super) href: String,
}

/// Our grid in the middle, and the others down both sides.
pub(super) fn network(ours: &str, all: &[Neighbour]) -> Markup {
    let shown = all.get(..MAX_NEIGHBOURS).unwrap_or(all);
    let height = if shown.len() > 2 { PICTURE_HEIGHT } else { PICTURE_HEIGHT / 2.0 };
    let row_height = height / shown.len().div_ceil(2).max(1) as f64;
    let middle = height / 2.0 - 14.0;
    let busiest = f64::from(shown.iter().map(|far| far.trips).max().unwrap_or(0).max(1));
    let weight = |far: &Neighbour| (f64::from(far.trips) / busiest).sqrt();
    let place = |n: usize| {
        let (x, in_column) =
            if n.is_multiple_of(2) { (85, shown.len().div_ceil(2)) } else { (15, shown.len() / 2) };
        (x, middle + ((n / 2) as f64 - (in_column - 1) as f64 / 2.0) * row_height)
    };
    html! {
        svg.network width="100%" height=(height) role="group" aria-label="Grids, by trust level and traffic" {
            svg viewBox={ "0 0 100 " (height) } preserveAspectRatio="none" aria-hidden="true" {
                @for (n, far) in shown.iter().enumerate() {
                    @let (x, y) = place(n);
                    @let bend = (x + 50) / 2;
                    path class={ "edge " (far.level) @if far.trips == 0 { " quiet" } }
                        stroke-width=(format!("{:.1}", 1.5 + 6.0 * weight(far)))
                        d=(format!("M50 {middle}C{bend} {middle} {bend} {y} {x} {y}")) {}
                }
            }
            circle.halo cx="50%" cy=(middle) r="27" {}
            circle.ours cx="50%" cy=(middle) r="19" { title { (ours) } }
            text x="50%" y=(middle + 45.0) { "Your grid" }
            @for (n, far) in shown.iter().enumerate() {
                @let (x, y) = place(n);
                a class=(far.level) href=(far.href) {
                    title { (far.name) ": " (far.level) ", " (count(far.trips, "trip")) }
                    circle cx={ (x) "%" } cy=(y) r=(format!("{:.1}", 8.0 + 5.0 * weight(far))) {}
                    text x={ (x) "%" } y=(y + 28.0) { (shortened(&far.name)) }
                    text.sub x={ (x) "%" } y=(y + 43.0) { (far.level) " · " (far.trips) }
                }
            }
        }
        p.legend {
            @if all.is_empty() { "Other grids appear as travellers come and go." } @else {
                @for level in [Level::Partner, Level::Trusted, Level::Untrusted, Level::Blocked] { span class=(level) { (level) } }
                @if all.len() > shown.len() { (count(all.len() - shown.len(), "quieter grid")) " not drawn" }
            }
        }
    }
}

/// A stacked bar for each period.
pub(super) fn history(periods: &[Period], since: Timestamp, each: Duration) -> Markup {
    let top = periods.iter().map(|period| period.trips).max().unwrap_or(0).max(4).next_multiple_of(2);
    let slot = 100.0 / periods.len() as f64;
    let start = |n: usize| Timestamp::from_millis(since.millis() + n as i64 * each.as_millis() as i64);
    let label = |n| {
        let at = moment(start(n));
        at.get(if each > Duration::from_hours(1) { 5..16 } else { 11..16 }).unwrap_or_default().to_owned()
    };
    let y = |trips: u32| BAR_HEIGHT * (1.0 - f64::from(trips) / f64::from(top));
    let total = |part: fn(&Period) -> u32| periods.iter().map(part).sum::<u32>();
    let summary = format!("{}, {} refused", count(total(|all| all.trips), "trip"), total(|all| all.refused));
    html! {
        div.history {
            svg width="100%" height=(BAR_HEIGHT + 22.0) role="img" aria-label=(summary) {
                @for mark in [0, top / 2, top] {
                    line x1="0" x2="100%" y1=(y(mark)) y2=(y(mark)) {}
                    text.axis x="-8" y=(y(mark) + 4.0) { (mark) }
                }
                @for (n, period) in periods.iter().enumerate().filter(|(_, period)| period.trips > 0) {
                    @let crossed = period.trips - period.refused - period.failed;
                    g {
                        title { (moment(start(n))) ": " (crossed) " crossed, " (period.refused) " refused, " (period.failed) " broke off" }
                        @for (tone, from, to) in [("good", 0, crossed), ("warn", crossed, crossed + period.refused), ("bad", crossed + period.refused, period.trips)] {
                            rect class=(tone) x=(format!("{:.2}%", slot * (n as f64 + 0.14))) width=(format!("{:.2}%", slot * 0.72))
                                y=(format!("{:.1}", y(to))) height=(format!("{:.1}", y(from) - y(to))) rx="2" {}
                        }
                    }
                }
                text x="0" y=(BAR_HEIGHT + 18.0) { (label(0)) " UTC" }
                text x="50%" y=(BAR_HEIGHT + 18.0) text-anchor="middle" { (label(periods.len() / 2)) }
                text x="100%" y=(BAR_HEIGHT + 18.0) text-anchor="end" { "now" }
            }
        }
        p.legend { span.good { "crossed" } span.warn { "refused" } span.bad { "broke off" } }
    }
}

/// Keeps the end, where hosts that differ only in their port are told apart.
fn shortened(name: &str) -> String {
    let (chars, half) = (name.chars().count(), MAX_LABEL_CHARS / 2);
    if chars <= MAX_LABEL_CHARS {
        return name.to_owned();
    }
    name.chars().take(half).chain(['…']).chain(name.chars().skip(chars + 1 - half)).collect()
}
