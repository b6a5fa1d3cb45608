use gridward_trust::{
    Level::*,
    policy::{EditError, TEMPLATE},
};

use super::*;

const COMMENTED: &str = r#"# one
version = 1 # two

[default]
level = "untrusted" # three

# four
[grids.Beta]
# five
url = "beta.test:9100"
level = "trusted" # six
aliases = [
  "old.test", # seven
]

# eight
[[rules]]
host = "bad.test" # nine
level = "blocked"

[[rules]]
grid = "beta"
region = "Vault"
in = "blocked"
# ten
"#;

#[test]
fn no_edit_loses_a_comment_or_changes_line_endings() {
    let beta = || Target::Grid("beta".to_owned());
    for edit in [
        set(beta(), &[("in", "blocked"), ("aliases", "new.test")]),
        set(beta(), &[("in", "blocked"), ("expires", "2031-01-01")]),
        set(Target::Default, &[("out", "blocked")]),
        set(rule("bad.test"), &[("level", "trusted")]),
        Edit::Remove(beta()),
        Edit::Remove(rule("bad.test")),
        Edit::Merge("export".into(), TEMPLATE.to_owned()),
        list("bans", "a.test"),
    ] {
        let text = apply(&COMMENTED.replace('\n', "\r\n"), edit).text;
        for comment in COMMENTED.lines().filter_map(|line| line.split_once('#')) {
            assert_eq!(text.matches(&format!("#{}\r\n", comment.1)).count(), 1, "{comment:?} in {text}");
        }
        assert_eq!(text.matches('\n').count(), text.matches("\r\n").count());
    }
}

#[test]
fn a_new_partner_is_appended_and_nothing_else_moves() {
    let settings = [("url", "http://beta.test:9100/"), ("level", "partner"), ("keys", &pin('a'))];
    let edit = set(Target::Grid("beta".to_owned()), &settings);
    let table = "[grids.beta]\nurl = \"http://beta.test:9100/\"\nlevel = \"partner\"";
    let expected = format!("{TEMPLATE}\n{table}\nkeys = [\"{}\"]\nadded = 2030-01-01\n", pin('a'));
    assert_eq!(apply(TEMPLATE, edit).text, expected);
}

#[test]
fn no_grid_can_be_called_default() {
    let edit = set(Target::Grid("Default".to_owned()), &[("url", "d.test:8002"), ("level", "trusted")]);
    assert!(edit.apply(TEMPLATE, now()).unwrap_err().to_string().contains("cannot be a nickname"));
}

#[test]
fn a_level_set_by_url_reaches_the_named_grid_and_leaves_the_other_way() {
    let edited = apply(COMMENTED, set(rule("https://old.test"), &[("in", "blocked")]));
    assert_eq!(edited.changes, ["set grid beta: blocked coming in, trusted going out (was trusted)"]);
}

#[test]
fn tables_written_inline_can_be_edited() {
    let text = "version = 1\ndefault = { level = 'blocked' } # a\ngrids = { b = { url = 'b.test' } }\n\
                rules = [\n  # b\n  { host = 'c.test', in = 'trusted' },\n]\n";
    let text = apply(text, set(Target::Grid("b".to_owned()), &[("level", "trusted")])).text;
    let text = apply(&text, set(Target::Default, &[("in", "untrusted")])).text;
    let edited = apply(&text, set(rule("d.test"), &[("level", "blocked")]));
    let levels = ["a.test", "b.test", "c.test", "d.test"].map(|grid| level_from(&edited.policy, grid));
    assert_eq!(levels, [Untrusted, Trusted, Trusted, Blocked]);
    assert!(edited.text.contains("# a") && edited.text.contains("# b"), "{}", edited.text);
}

#[test]
fn banning_again_outlasts_an_old_expiry() {
    let lapsed = apply(OPEN, set(rule("a.test"), &[("level", "blocked"), ("expires", "2029-01-01")]));
    assert_eq!(lapsed.warnings, ["it has expired already"]);
    let again = apply(&lapsed.text, set(rule("a.test"), &[("level", "blocked")]));
    assert_eq!((level_from(&again.policy, "a.test"), again.policy.rules().len()), (Blocked, 1));
}

#[test]
fn a_block_names_the_exceptions_that_outlive_it() {
    let edited = apply(COMMENTED, set(rule("*.test"), &[("level", "blocked")]));
    assert_eq!(edited.warnings, ["a narrower rule still admits grid beta: trusted"]);
    assert!(apply(COMMENTED, set(rule("*.example"), &[("level", "blocked")])).warnings.is_empty());
}

#[test]
fn an_edit_that_would_break_the_policy_is_refused() {
    let error =
        set(Target::Grid("beta".to_owned()), &[("level", "partner")]).apply(COMMENTED, now()).unwrap_err();
    assert!(matches!(&error, EditError::Refused(fault) if fault.cause.contains("has no key")), "{error}");
}

#[test]
fn text_in_a_note_stays_text() {
    let note = "\"\"\"\n[default]\nlevel = 'trusted' # \\";
    let policy = apply(OPEN, set(rule("a.test"), &[("level", "blocked"), ("note", note)])).policy;
    assert!(policy.rules()[0].attributes().contains(&("note", note.to_owned())));
}

#[test]
fn retracting_takes_back_one_import_and_nothing_else() {
    let first = apply(COMMENTED, list("one", "a.test\nb.test\nc.test\nbeta.test:9100"));
    assert_eq!(first.warnings, ["grid http://beta.test:9100/: your own rule stands"]);
    assert_eq!(apply(&first.text, Edit::Retract("one".to_owned())).text, COMMENTED);

    let text = apply(&first.text, list("two", "b.test")).text;
    let text = apply(&text, set(rule("c.test"), &[("level", "blocked")])).text;
    let policy = apply(&text, Edit::Retract("one".to_owned())).policy;
    assert_eq!(
        ["a.test", "b.test", "c.test"].map(|grid| level_from(&policy, grid)),
        [Untrusted, Blocked, Blocked]
    );
}

#[test]
fn importing_again_replaces_what_the_source_gave_before() {
    let policy =
        apply(&apply(OPEN, list("one", "a.test\nb.test")).text, list("one", "b.test\nB.test")).policy;
    assert_eq!(
        policy.rules().iter().map(|rule| rule.summary()).collect::<Vec<_>>(),
        ["host b.test: blocked"]
    );
}

#[test]
fn a_default_that_an_import_closed_opens_again_with_its_retraction() {
    let mut closing = import::Import::default();
    closing.closes_arrivals = true;
    let import = || Edit::Import("ini".to_owned(), closing.clone());
    let closed = apply(&apply(TEMPLATE, import()).text, import());
    assert_eq!(level_from(&closed.policy, "a.test"), Blocked);
    assert_eq!(apply(&closed.text, Edit::Retract("ini".to_owned())).text, TEMPLATE);
}
