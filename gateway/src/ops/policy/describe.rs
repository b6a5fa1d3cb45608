//! The policy as a list, and in plain words.

use std::time::SystemTime;

use gridward_trust::{
    Level,
    policy::{Grid, Policy, Rule, Way},
};
use gridward_wire::text::printable;
use serde_json::{Map, Value, json};

use crate::datadir::policy_file::Loaded;

/// The most grids that one sentence names.
const MAX_NAMED: usize = 8;
const OPEN_LEVELS: [Level; 3] = [Level::Partner, Level::Trusted, Level::Untrusted];

/// As lines for people, and as JSON.
pub(crate) fn list(Loaded { policy, warnings }: &Loaded, now: SystemTime) -> (Vec<String>, Value) {
    let (inbound, outbound) = (policy.default_level(Way::In), policy.default_level(Way::Out));
    let mut lines = Vec::from_iter(observing(policy));
    lines.push(format!("the default: {inbound} coming in, {outbound} going out"));
    for grid in policy.grids() {
        let urls: Vec<_> = [grid.url()].into_iter().chain(grid.aliases()).map(ToString::to_string).collect();
        let mut remarks = vec![urls.join(", ")];
        remarks.extend(grid.keys().iter().cloned());
        remarks.extend(grid.direct().then(|| "direct".to_owned()));
        remarks.extend(grid.vetting().map(|mode| format!("vetting: {mode}")));
        remarks.extend((grid.follow() > 0).then(|| format!("follow: {}", grid.follow())));
        lines.push(line(grid.rule(), remarks, now));
    }
    lines.extend(policy.rules().iter().map(|rule| line(rule, Vec::new(), now)));
    lines.extend(warnings.iter().map(|warning| format!("note: {warning}")));
    let json = json!({
        "observe_only": policy.observe_only(),
        "default": { "in": inbound, "out": outbound },
        "grids": Vec::from_iter(policy.grids().iter().map(|grid| grid_json(grid, now))),
        "rules": Vec::from_iter(policy.rules().iter().map(|rule| rule_json(rule, now))),
        "warnings": warnings,
    });
    (lines, json)
}

/// Who can come in and go out, as printable sentences.
pub(crate) fn plain_words(policy: &Policy, now: SystemTime) -> Vec<String> {
    let mut words = Vec::from_iter(observing(policy));
    for (way, anyone, only) in [
        (
            Way::In,
            "Visitors from any grid can come in",
            "Visitors can come in only from grids that are admitted",
        ),
        (Way::Out, "Residents can go to any grid", "Residents can go only to grids that are admitted"),
    ] {
        let rules = policy.grids().iter().map(Grid::rule).chain(policy.rules());
        let rules: Vec<_> = rules.filter(|rule| rule.is_live(now) && rule.level(way).is_some()).collect();
        let has = |is_blocked: bool| {
            rules.iter().any(|rule| (rule.level(way) == Some(Level::Blocked)) == is_blocked)
        };
        words.push(match policy.default_level(way) {
            Level::Blocked if has(false) || policy.followed(now).next().is_some() => format!("{only}."),
            Level::Blocked if way == Way::In => "No visitor can come in.".to_owned(),
            Level::Blocked => "No resident can go out.".to_owned(),
            level if has(true) => format!("{anyone}, as {level}, unless blocked."),
            level => format!("{anyone}, as {level}."),
        });
        for level in OPEN_LEVELS.into_iter().chain([Level::Blocked]) {
            let given: Vec<_> = rules.iter().filter(|rule| rule.level(way) == Some(level)).collect();
            let mut names: Vec<_> = given.iter().take(MAX_NAMED).map(ToString::to_string).collect();
            names.extend((given.len() > MAX_NAMED).then(|| format!("and {} more", given.len() - MAX_NAMED)));
            words.extend((!names.is_empty()).then(|| format!("  {level}: {}.", names.join("; "))));
        }
    }
    words.push("Residents can always come home.".to_owned());
    words.extend(policy.followed(now).map(|grid| {
        let (nickname, level) = (grid.nickname(), grid.vouches_as());
        format!("Where no rule speaks, {nickname}'s list can block a grid, or admit it as {level}.")
    }));
    words.extend(OPEN_LEVELS.into_iter().filter_map(|level| terms(policy, level)));
    words
}

fn observing(policy: &Policy) -> Option<String> {
    policy
        .observe_only()
        .then(|| "Observe-only: the policy refuses nobody, and what follows is only recorded.".to_owned())
}

/// The terms of a level that hold anyone back.
fn terms(policy: &Policy, level: Level) -> Option<String> {
    let terms = policy.terms(level);
    let most = |limit: Option<u32>, what| limit.map(|limit| format!("at most {limit} {what}"));
    let parts = [
        terms.consent.then(|| "first-time visitors must give consent".to_owned()),
        most(terms.arrivals_per_minute, "arrivals a minute"),
        most(terms.limits.attachments, "attachments"),
        most(terms.limits.prims, "prims"),
        most(terms.limits.scripts, "scripts"),
        (!terms.export_assets).then(|| "no assets are exported".to_owned()),
        (!terms.locate_residents).then(|| "residents cannot be looked up".to_owned()),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    (!parts.is_empty()).then(|| format!("For {level} grids: {}.", parts.join("; ")))
}

fn line(rule: &Rule, mut remarks: Vec<String>, now: SystemTime) -> String {
    remarks.extend((!rule.is_live(now)).then(|| "expired".to_owned()));
    let shown = rule
        .attributes()
        .into_iter()
        .filter(|(key, _)| ["note", "message", "source", "publish"].contains(key));
    remarks.extend(shown.map(|(key, value)| format!("{key}: {}", printable(&value))));
    if remarks.is_empty() { rule.summary() } else { format!("{} ({})", rule.summary(), remarks.join("; ")) }
}

fn grid_json(grid: &Grid, now: SystemTime) -> Map<String, Value> {
    let own = [
        ("nickname", json!(grid.nickname())),
        ("url", json!(grid.url())),
        ("aliases", json!(grid.aliases())),
        ("keys", json!(grid.keys())),
        ("direct", json!(grid.direct())),
        ("vetting", json!(grid.vetting())),
        ("follow", json!(grid.follow())),
        ("vouches_as", json!(grid.vouches_as())),
    ];
    own.into_iter().chain(attributes(grid.rule(), now)).map(|(key, value)| (key.to_owned(), value)).collect()
}

fn rule_json(rule: &Rule, now: SystemTime) -> Map<String, Value> {
    let conditions =
        rule.conditions().iter().map(|condition| (condition.key(), json!(condition.to_string())));
    conditions.chain(attributes(rule, now)).map(|(key, value)| (key.to_owned(), value)).collect()
}

/// Always the same keys, so that a script need not ask whether one is there.
fn attributes(rule: &Rule, now: SystemTime) -> Vec<(&'static str, Value)> {
    let set = rule.attributes();
    let text = |wanted| set.iter().find(|(key, _)| *key == wanted).map(|(_, value)| value);
    let mut fields = vec![("in", json!(rule.level(Way::In))), ("out", json!(rule.level(Way::Out)))];
    fields.extend(["expires", "note", "message", "source", "added"].map(|key| (key, json!(text(key)))));
    fields.extend([("publish", json!(text("publish").is_some())), ("expired", json!(!rule.is_live(now)))]);
    fields
}
