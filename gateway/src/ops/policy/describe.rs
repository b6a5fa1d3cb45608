//! The policy as a list, and in plain words.

use std::time::SystemTime;

use gridward_datadir::policy_file::Loaded;
use gridward_trust::{
    Level,
    audit::Timestamp,
    policy::{Grid, Period, Policy, Rule, Way},
};
use gridward_wire::text::printable;
use serde_json::{Map, Value, json};

/// The most grids that one sentence names.
const MAX_NAMED: usize = 8;
const OPEN_LEVELS: [Level; 3] = [Level::Partner, Level::Trusted, Level::Untrusted];

/// As lines for people, and as JSON.
pub(crate) fn list(Loaded { policy, warnings }: &Loaded, now: SystemTime) -> (Vec<String>, Value) {
    let (inbound, outbound) = (policy.default_level(Way::In, now), policy.default_level(Way::Out, now));
    let mut lines = Vec::from_iter(observing(policy));
    let default = policy.default_rule();
    lines.push(match Way::BOTH.iter().any(|way| default.timeline(*way, now).len() > 1) {
        true => format!("the default: {}", default.levels_from(now)),
        false => format!("the default: {inbound} coming in, {outbound} going out"),
    });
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
        "default": { "in": inbound, "out": outbound, "timeline": timeline(default, now) },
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
        let rules: Vec<_> = rules.filter(|rule| rule.level_at(way, now).is_some()).collect();
        let has = |is_blocked: bool| {
            rules.iter().any(|rule| (rule.level_at(way, now) == Some(Level::Blocked)) == is_blocked)
        };
        words.push(match policy.default_level(way, now) {
            Level::Blocked if has(false) || policy.followed(now).next().is_some() => format!("{only}."),
            Level::Blocked if way == Way::In => "No visitor can come in.".to_owned(),
            Level::Blocked => "No resident can go out.".to_owned(),
            level if has(true) => format!("{anyone}, as {level}, unless blocked."),
            level => format!("{anyone}, as {level}."),
        });
        for level in OPEN_LEVELS.into_iter().chain([Level::Blocked]) {
            let given: Vec<_> = rules.iter().filter(|rule| rule.level_at(way, now) == Some(level)).collect();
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
    remarks.extend(
        self::remarks(rule, now).into_iter().map(|(key, value)| format!("{key}: {}", printable(&value))),
    );
    let summary = format!("{rule}: {}", rule.levels_from(now));
    if remarks.is_empty() { summary } else { format!("{summary} ({})", remarks.join("; ")) }
}

/// A rule's note, present message, source and `publish`, where it has them.
pub(crate) fn remarks(rule: &Rule, now: SystemTime) -> Vec<(&'static str, String)> {
    let mut remarks = rule.attributes();
    remarks.retain(|(key, _)| ["note", "source", "publish"].contains(key));
    remarks.extend(message(rule, now).map(|message| ("message", message)));
    remarks
}

/// What holds now for each way that a rule speaks of, blocks first. For an expired rule, what held last.
pub(crate) fn present(rule: &Rule, now: SystemTime) -> Vec<Period> {
    let period = |way| match rule.is_live(now) {
        true => rule.timeline(way, now).into_iter().next(),
        false => rule.timeline(way, SystemTime::UNIX_EPOCH).pop(),
    };
    let mut periods = Vec::from_iter(Way::BOTH.into_iter().filter_map(period));
    periods.sort_by_key(|period| period.level);
    periods
}

pub(crate) fn message(rule: &Rule, now: SystemTime) -> Option<String> {
    present(rule, now).into_iter().next()?.message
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
    let level = |way| if rule.is_live(now) { rule.level_at(way, now) } else { rule.level(way) };
    let mut fields = vec![("in", json!(level(Way::In))), ("out", json!(level(Way::Out)))];
    fields.extend(["expires", "note", "source", "added"].map(|key| (key, json!(text(key)))));
    fields.extend([("message", json!(message(rule, now))), ("timeline", timeline(rule, now))]);
    fields.extend([("publish", json!(text("publish").is_some())), ("expired", json!(!rule.is_live(now)))]);
    fields
}

/// Each way's levels from `now` on.
fn timeline(rule: &Rule, now: SystemTime) -> Value {
    let [inward, outward] = Way::BOTH.map(|way| {
        Vec::from_iter(rule.timeline(way, now).into_iter().map(|Period { level, until, message }| {
            json!({ "level": level, "until": until.map(Timestamp::from), "message": message })
        }))
    });
    json!({ "in": inward, "out": outward })
}
