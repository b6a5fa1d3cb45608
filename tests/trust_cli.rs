//! `gridward trust`, as an operator runs it.

mod operator;

use std::{fs, thread, time::SystemTime};

use gridward_certs::Identity;
use gridward_trust::{
    lists,
    policy::{Policy, TEMPLATE},
};
use operator::Operator;
use serde_json::Value;

const AVATAR: &str = "11111111-2222-4333-8444-555555555555";

#[test]
fn a_partner_is_set_listed_and_revoked() {
    let (operator, pin) = (Operator::new(), format!("sha256:{}", "a".repeat(64)));
    operator.does(&format!("set beta partner --url http://beta.test:9100 --key {pin} --direct"));
    operator.does("set beta --and region:Vault --in blocked");
    assert_eq!(operator.level("--to HTTPS://Beta.test:9100/"), "partner");
    assert_eq!(operator.level("--from beta --region vault"), "blocked");
    let list: Value = serde_json::from_str(&operator.does("list --json")).unwrap();
    assert_eq!((&list["grids"][0]["keys"][0], &list["grids"][0]["direct"]), (&pin.into(), &true.into()));
    operator.does("remove BETA");
    assert_eq!(operator.policy(), TEMPLATE);
}

#[test]
fn one_griefer_is_banned_for_a_while_and_the_grid_is_not() {
    let operator = Operator::new();
    assert!(
        operator.does(&format!("set {AVATAR} --in blocked --expires 7d --note spam")).contains(" until ")
    );
    assert_eq!(operator.level(&format!("--from a.test:8002 --avatar {AVATAR}")), "blocked");
    assert_eq!(operator.level("--from a.test:8002"), "untrusted");
    operator.does(&format!("set {AVATAR} --expires 2001-01-01"));
    assert!(
        operator.does(&format!("explain --from a.test --avatar {AVATAR}")).contains("expired 2001-01-01")
    );
}

#[test]
fn observe_only_admits_and_says_what_it_would_have_done() {
    let operator = Operator::new();
    operator.save("policy.toml", TEMPLATE.replace("observe_only = false", "observe_only = true"));
    assert!(operator.does("set default blocked").contains("refuses nobody"));
    assert!(operator.does("explain --from a.test").contains("only recorded"));
}

#[test]
fn a_mistake_is_named_and_changes_nothing() {
    let operator = Operator::new();
    for (arguments, cause) in [
        ("set beta trusted", "give its --url"),
        ("set beta partner --url beta.test", "has no key"),
        ("set beta partner --url beta.test --key abc", "not a key pin"),
        ("set a.test partner", "needs a grid with a nickname"),
        ("set a.test blokked", "did you mean `blocked`?"),
        ("set a.test", "give a level"),
        ("set a.test blocked --expires tomorrow", "not a date"),
        ("set a.test blocked --expires 4000000000w", "too far off"),
        ("set a.test --and b.test blocked", "names one host"),
        ("set 192.0.2.300 blocked", "not an address"),
        ("set default partner", "cannot be a partner"),
        ("remove a.test", "no rule for just host a.test"),
        ("explain --to beta", "give its URL"),
        ("undo", "no edit to undo"),
    ] {
        let said = operator.fails(arguments);
        assert!(said.contains(cause), "{arguments}: {said}");
    }
}

#[test]
fn undo_goes_back_edit_by_edit_and_keeps_what_was_written_by_hand() {
    let operator = Operator::new();
    operator.does("set a.test blocked");
    let first = operator.policy();
    operator.does("set b.test blocked");
    let second = operator.policy();
    let broken = format!("{second}levle = 1\n");
    operator.save("policy.toml", &broken);
    let said = operator.fails("set c.test blocked");
    assert!(
        said.contains(&format!("policy.toml, line {}: unknown key `levle`", broken.lines().count())),
        "{said}"
    );

    operator.does("undo");
    assert_eq!(fs::read_to_string(operator.path("policy-history/undone.toml")).unwrap(), broken);
    for expected in [&second, &first] {
        assert_eq!(operator.policy(), *expected);
        operator.does("undo");
    }
    assert_eq!(operator.policy(), TEMPLATE);
    operator.fails("undo");
}

#[test]
fn edits_made_at_once_all_land_and_twenty_can_be_undone() {
    let operator = &Operator::new();
    thread::scope(|scope| {
        for n in 0..24 {
            scope.spawn(move || operator.does(&format!("set g{n}.test blocked")));
        }
    });
    let rules = || Policy::parse(&operator.policy()).unwrap().rules().len();
    assert_eq!(rules(), 24);
    while operator.trust("undo").status == Some(0) {}
    assert_eq!(rules(), 4);
}

#[cfg(unix)]
#[test]
fn an_edit_keeps_a_symbolic_link_and_the_mode() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let operator = Operator::new();
    let (link, real) = (operator.path("policy.toml"), operator.path("real.toml"));
    fs::rename(&link, &real).unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&real, &link).unwrap();
    operator.does("set a.test blocked");
    assert!(link.is_symlink() && operator.policy().contains("a.test"));
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_followed_list_speaks_until_it_is_unfollowed() {
    let (beta, key) = (Operator::new(), Identity::generate().unwrap());
    beta.does("set *.spam.test blocked --publish");
    let (policy, url) = (Policy::parse(&beta.policy()).unwrap(), "beta.test".parse().unwrap());
    let list =
        lists::publish(&policy, &url, &[], SystemTime::now(), key.public_key(), |bytes| key.sign(bytes));

    let operator = Operator::new();
    operator.does(&format!("set beta partner --url beta.test --key {} --follow", key.pin()));
    assert!(operator.does("explain --from a.spam.test").contains("has not fetched it yet"));
    operator.save("lists/beta.json", list.unwrap());
    assert!(operator.trust("explain --from a.spam.test").out.contains("list of beta says blocked"));
    assert_eq!(operator.level("--from a.spam.test"), "blocked");
    operator.does("set beta --follow 0");
    assert_eq!(operator.level("--from a.spam.test"), "untrusted");
}

#[test]
fn a_change_that_changes_nothing_adds_no_undo_step() {
    let operator = Operator::new();
    operator.does("set a.test blocked --note spam");
    assert_eq!(operator.does("set A.test blocked --note spam"), "Nothing was changed.\n");
    assert!(operator.does("set a.test --note=").contains("cleared note of host a.test"));
    operator.does("undo");
    operator.does("undo");
    assert_eq!(operator.policy(), TEMPLATE);
}

#[test]
fn a_dry_run_says_what_holds_after_the_end() {
    let operator = Operator::new();
    operator.does("set a.test blocked");
    let before = operator.policy();
    let said = operator.does("set a.test trusted --expires 7D --dry-run");
    assert!(said.contains("then blocked") && said.contains("host a.test is blocked"), "{said}");
    assert_eq!(operator.policy(), before);
}

#[test]
fn explain_takes_a_host_for_all_its_ports_and_names_what_it_could_not_try() {
    let operator = Operator::new();
    operator.does("set a.test:9000 blocked");
    assert_eq!(
        ["--from a.test", "--from a.test:80"].map(|from| operator.level(from)),
        ["blocked", "untrusted"]
    );
    assert!(
        operator
            .trust("explain --from a.test")
            .out
            .contains("port 9000 is blocked, any other port is untrusted")
    );

    assert!(operator.does("explain --from b.test").contains("from b.test is admitted"));
    operator.does("set c.test:9000 --and id0:ef --in blocked");
    assert!(operator.does("explain --from c.test").contains("It depends on: id0."));
    operator.does("set mac:ab12 --in blocked");
    let said = operator.does("explain --from b.test");
    assert!(said.contains("may be admitted") && said.contains("mac ab12: blocked coming in"), "{said}");
    assert!(operator.does("explain --from b.test --mac cd34").contains("is admitted"));
}
