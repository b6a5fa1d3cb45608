//! What a preview names is what differs afterwards.

use gridward_trust::{Level::*, policy::Rule};
use proptest::{collection::vec, option, prelude::*, sample::select, test_runner::RngSeed};

use super::*;

/// Each subject as a preview names it, with a grid that it alone governs.
const SUBJECTS: [(&str, &str); 4] = [
    ("the default", "d.test:1"),
    ("grid a", "a.test:1"),
    ("host b.test", "b.test:1"),
    ("host c.test", "c.test:1"),
];
const DAYS: [u32; 4] = [0, 2, 4, 6];

fn start() -> String {
    format!("{OPEN}[grids.a]\nurl = 'a.test:1'\nlevel = 'trusted'\n")
}

fn target(subject: usize) -> Target {
    [Target::Default, Target::Grid("a".into()), rule("b.test"), rule("c.test")][subject].clone()
}

fn date(day: u32) -> String {
    format!("2030-01-0{}", day + 1)
}

fn any_level() -> impl Strategy<Value = Level> {
    select(vec![Blocked, Untrusted, Trusted])
}

fn any_edit() -> impl Strategy<Value = Edit> {
    let words = || select(vec![String::new(), "x".into(), "y".into()]);
    let setting = prop_oneof![
        4 => (select(vec!["level", "in", "out"]), any_level().prop_map(|level| level.to_string())),
        2 => (Just("expires"), select(vec![String::new(), date(1), date(3), date(5)])),
        2 => (select(vec!["note", "message"]), words()),
        1 => (Just("aliases"), select(vec!["x.test:1".to_owned(), "y.test:1".to_owned()])),
    ];
    let source = || select(vec!["one", "two"]);
    let export = (any::<bool>(), any_level(), 1..3).prop_map(|(observes, level, most)| {
        format!("version = 1\nobserve_only = {observes}\n[default]\nlevel = '{level}'\n[levels.trusted]\nmax_prims = {most}")
    });
    prop_oneof![
        8 => (0..4usize, vec(setting, 1..4)).prop_map(|(subject, settings)| {
            Edit::Set(target(subject), settings.into_iter().map(|(key, value)| (key, vec![value])).collect())
        }),
        1 => (2..4usize).prop_map(|subject| Edit::Remove(target(subject))),
        2 => (source(), select(vec!["b.test", "b.test # x\nc.test"])).prop_map(|(name, text)| list(name, text)),
        1 => source().prop_map(|name| Edit::Retract(name.into())),
        1 => export.prop_map(|text| Edit::Merge("export".into(), text)),
    ]
}

/// All that can be learned of a subject from its entries.
fn entries(policy: &Policy, subject: &str) -> Vec<String> {
    let rules =
        policy.grids().iter().map(|grid| grid.rule()).chain(policy.rules()).chain([policy.default_rule()]);
    let facts = |rule: &Rule| {
        let aliases = policy.grid_named(subject.trim_start_matches("grid ")).map(|grid| grid.aliases());
        format!("{:?}", (Way::BOTH.map(|way| rule.timeline(way, now())), rule.note(), rule.source(), aliases))
    };
    let mut all = Vec::from_iter(rules.filter(|rule| rule.to_string() == subject).map(facts));
    all.sort();
    all
}

fn level_on(policy: &Policy, grid: &str, way: Way, day: u32) -> Level {
    let grid = url(grid);
    policy.decide(&Crossing { way, ..arrival(&grid) }, now() + DAY * day).map_or(Blocked, |it| it.level())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200, rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_preview_names_just_what_differs(edits in vec(any_edit(), 1..10)) {
        let mut text = start();
        for edit in edits {
            let edited = edit.apply(&text, now());
            prop_assert!(!edited.as_ref().is_err_and(|error| error.to_string().contains("a temporary change")));
            let Ok(Edited { text: next, policy: after, changes, .. }) = edited else { continue };
            let before = Policy::parse(&text).unwrap();
            let names = |words: &str| changes.iter().any(|line| line.contains(words));
            prop_assert_eq!(changes.is_empty(), next == text);
            prop_assert_eq!(names("observe_only"), before.observe_only() != after.observe_only());
            prop_assert_eq!(names("terms of trusted"), before.terms(Trusted) != after.terms(Trusted));
            for (subject, grid) in SUBJECTS {
                let differs = entries(&before, subject) != entries(&after, subject);
                prop_assert_eq!(names(subject), differs, "{}: {:?}\n{}\n{}", subject, changes, text, next);
                if !differs && !names("the default") && !names("observe_only") {
                    let all = |policy| Way::BOTH.map(|way| DAYS.map(|day| level_on(policy, grid, way, day)));
                    prop_assert_eq!(all(&before), all(&after));
                }
            }
            text = next;
        }
    }

    #[test]
    fn a_level_changes_its_own_way_until_its_end_and_nothing_else(
        earlier in vec(any_edit(), 0..8),
        (subject, way, level) in (0..4usize, select(Way::BOTH.to_vec()), any_level()),
        end in option::of(select(vec![1, 3, 5])),
    ) {
        let earlier = earlier.iter().filter(|edit| !matches!(edit, Edit::Merge(..)));
        let text = earlier.fold(start(), |text, edit| edit.apply(&text, now()).map_or(text, |edited| edited.text));
        let mut settings = vec![(if way == Way::In { "in" } else { "out" }, vec![level.to_string()])];
        settings.extend(end.map(|day| ("expires", vec![date(day)])));
        let (before, after) = (Policy::parse(&text).unwrap(), apply(&text, Edit::Set(target(subject), settings)));
        for (asked, day) in Way::BOTH.into_iter().flat_map(|way| DAYS.map(|day| (way, day))) {
            let [was, is] = [&before, &after.policy].map(|policy| level_on(policy, SUBJECTS[subject].1, asked, day));
            let is_changed = asked == way && end.is_none_or(|end| day < end);
            prop_assert_eq!(is, if is_changed { level } else { was }, "day {}\n{}\n{}", day, text, after.text);
        }
    }
}

#[test]
fn an_export_that_opens_the_grid_says_so() {
    let edited = apply(CLOSED, Edit::Merge("export".into(), format!("observe_only = true\n{OPEN}")));
    assert!(edited.changes[0].contains("nobody is refused"), "{edited:?}");
    assert_eq!(edited.changes[1], "set the default: untrusted (was blocked)");
    assert!(edited.warnings[0].contains("opens coming in"));
}

#[test]
fn a_new_url_a_note_and_a_message_are_shown() {
    let edited = apply(&start(), set(target(1), &[("url", "z.test:1"), ("note", "n"), ("message", "m")]));
    let expected = [
        "set url of grid a: http://z.test:1/ (was http://a.test:1/)",
        "set message of grid a: “m”",
        "set note of grid a: “n”",
    ];
    assert_eq!(edited.changes, expected);
    assert!(edited.warnings[0].contains("choose another nickname"));
}

#[test]
fn the_same_list_on_a_later_day_changes_nothing() {
    let text = apply(OPEN, Edit::All(vec![list("one", "a.test\nb.test"), list("two", "c.test")])).text;
    let again = list("one", "b.test\na.test").apply(&text, now() + DAY).unwrap();
    assert_eq!((again.changes.len(), again.text), (0, text));
}

#[test]
fn rules_on_facts_that_were_not_given_are_named_if_they_could_matter() {
    let rules =
        ["mac = 'ab'; in = 'blocked'", "viewer_except = 'x'; in = 'blocked'", "id0 = 'cd'; in = 'trusted'"];
    let (policy, grid) = (policy(OPEN, &rules), url("a.test"));
    let keys = |crossing| Vec::from_iter(policy.untried(&crossing, now()).iter().map(|untried| untried.key));
    assert_eq!(keys(arrival(&grid)), ["mac", "viewer"]);
    assert_eq!(keys(Crossing { mac: Some("ef"), viewer: Some("x"), ..arrival(&grid) }), [""; 0]);
}
