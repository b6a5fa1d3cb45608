//! A change with an end date lies over what stood before.

use gridward_trust::Level::*;

use super::*;

const WEEK: (&str, &str) = ("expires", "2030-01-08");

fn after(text: &str, changes: &[&[(&'static str, &str)]]) -> Edited {
    let edit = |settings: &&[(&'static str, &str)]| set(rule("a.test:8002"), settings);
    apply(text, Edit::All(changes.iter().map(edit).collect()))
}

/// Coming in and going out, so many days from now.
fn levels(policy: &Policy, days: u32) -> [Level; 2] {
    let grid = url("a.test:8002");
    Way::BOTH.map(|way| {
        policy
            .decide(&Crossing { way, ..arrival(&grid) }, now() + DAY * days)
            .map_or(Blocked, |it| it.level())
    })
}

fn told(policy: &Policy, days: u32) -> String {
    policy.decide(&arrival(&url("a.test:8002")), now() + DAY * days).unwrap_err().message().to_owned()
}

#[test]
fn a_blocked_grid_is_blocked_again_after_its_trial() {
    let blocked = after(OPEN, &[&[("level", "blocked"), ("message", "No.")]]);
    let trial = after(&blocked.text, &[&[("level", "untrusted"), WEEK]]);
    assert_eq!([0, 7].map(|days| levels(&trial.policy, days)), [[Untrusted; 2], [Blocked; 2]]);
    assert_eq!(told(&trial.policy, 7), "No.");
    assert_eq!(trial.afterwards, ["from 2030-01-08, grid http://a.test:8002/ is blocked"]);
}

#[test]
fn each_way_keeps_its_own_end() {
    let lasting = after(OPEN, &[&[("in", "blocked")], &[("out", "trusted"), WEEK]]).policy;
    assert_eq!([0, 7].map(|days| levels(&lasting, days)), [[Blocked, Trusted], [Blocked, Untrusted]]);
    let passing = after(OPEN, &[&[("in", "blocked"), WEEK], &[("out", "trusted")]]).policy;
    assert_eq!([0, 7].map(|days| levels(&passing, days)), [[Blocked, Trusted], [Untrusted, Trusted]]);
    assert!(told(&passing, 0).ends_with("The block ends 2030-01-08."));
}

#[test]
fn a_partner_is_a_partner_again_after_a_block() {
    let text = format!("{OPEN}[grids.a]\nurl = 'a.test:8002'\nlevel = 'partner'\nkeys = ['{}']\n", pin('a'));
    let Edited { policy, changes, .. } = after(&text, &[&[("level", "blocked"), WEEK]]);
    assert_eq!(changes, ["set grid a: blocked until 2030-01-08, then partner (was partner)"]);
    assert_eq!([0, 7].map(|days| policy.partners(now() + DAY * days).count()), [0, 1]);
    assert_eq!((levels(&policy, 7), policy.next_grid_change(now())), ([Partner; 2], Some(now() + DAY * 7)));
}

#[test]
fn the_default_can_be_closed_for_a_while() {
    let policy = apply(OPEN, set(Target::Default, &[("in", "blocked"), WEEK])).policy;
    assert_eq!([0, 7].map(|days| levels(&policy, days)), [[Blocked, Untrusted], [Untrusted; 2]]);
}

#[test]
fn a_message_goes_with_the_block_that_it_was_written_for() {
    let closed: &[_] = &[("level", "blocked"), ("message", "Closed until Monday")];
    let dated = [closed, &[WEEK]].concat();
    let ban: &[_] = &[("level", "blocked")];
    for changes in
        [&[closed, &[("level", "trusted")], ban][..], &[&dated, ban], &[closed, &[("message", "")]]]
    {
        assert!(told(&after(OPEN, changes).policy, 0).contains("does not admit"), "{changes:?}");
    }
    let over = after(OPEN, &[ban, &dated]).policy;
    assert!(told(&over, 0).contains("Monday") && !told(&over, 7).contains("Monday"));
}

#[test]
fn a_short_ban_does_not_end_a_lasting_one_but_an_end_date_alone_does() {
    let text = after(OPEN, &[&[("level", "blocked")]]).text;
    let again = after(&text, &[&[("level", "blocked"), WEEK]]);
    assert!(again.changes.is_empty() && again.warnings[0].contains("is blocked already"), "{again:?}");
    assert_eq!(levels(&after(&text, &[&[WEEK]]).policy, 7), [Untrusted; 2]);
}

#[test]
fn a_trial_lies_over_every_import_and_outlives_a_new_issue() {
    let both = Edit::All(vec![list("one", "a.test:8002"), list("two", "a.test:8002")]);
    let trial = after(&apply(OPEN, both).text, &[&[("level", "trusted"), WEEK]]).text;
    let renewed = apply(&trial, list("one", "a.test:8002\nb.test"));
    assert_eq!(renewed.changes, ["added host b.test: blocked (source: one)"]);
    assert_eq!([0, 7].map(|days| levels(&renewed.policy, days)), [[Trusted; 2], [Blocked; 2]]);
    let gone = apply(&trial, Edit::All(["one", "two"].map(|name| Edit::Retract(name.into())).into()));
    assert_eq!([0, 7].map(|days| levels(&gone.policy, days)), [[Trusted; 2], [Untrusted; 2]]);
}

#[test]
fn a_nickname_takes_over_the_rule_for_its_url() {
    let text = after(OPEN, &[&[("level", "blocked")]]).text;
    let named = apply(&text, set(Target::Grid("a".into()), &[("url", "a.test:8002"), ("level", "trusted")]));
    assert_eq!((levels(&named.policy, 0), named.policy.rules().len()), ([Trusted; 2], 0));
}

#[test]
fn temporary_changes_written_by_hand_are_read_copied_and_checked() {
    let head = format!("{OPEN}[grids.a]\nurl = 'a.test:8002'\nlevel = 'trusted'\n[[grids.a.temporary]]\n");
    let text = format!("{head}in = 'blocked' # why\nexpires = 2030-01-08\n");
    assert_eq!(
        levels(&apply(OPEN, Edit::Merge("export".into(), text.clone())).policy, 0),
        [Blocked, Trusted]
    );
    let edited = after(&text, &[&[("out", "blocked"), WEEK]]);
    assert!(edited.text.contains("# why") && levels(&edited.policy, 0) == [Blocked; 2], "{}", edited.text);
    assert!(Policy::parse(&format!("{head}in = 'blocked'")).unwrap_err().cause.contains("an end date"));
}
