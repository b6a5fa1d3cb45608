//! Policy files, and everything that can be imported into one: ini files, tables and lists.
#![no_main]

use gridward_fuzz::{accepted, assert_printable, now, url};
use gridward_trust::{
    Level,
    import::{self, Format, Import},
    policy::{Condition, Crossing, Edit, Policy, Rule, TEMPLATE, Way},
};
use gridward_wire::ini::Ini;
use uuid::Uuid;

gridward_fuzz::target!(seeds, check);

const EMPTY: &str = "version = 1\n[default]\nlevel = 'untrusted'\n";

fn seeds() -> Vec<String> {
    let key = "0".repeat(64);
    let avatar = Uuid::max();
    let manual = include_str!("../../docs/trust.md");
    vec![
        TEMPLATE.to_owned(),
        manual.split("```").find_map(|block| block.strip_prefix("toml\n")).unwrap().to_owned(),
        format!(
            "{EMPTY}[grids.a]\nurl = 'a.test'\nlevel = 'partner'\nkeys = ['sha256:{key}']\n[[rules]]\n\
             host = '*.a.test'\nuser_level = -1\nout = 'blocked'\nnote = '=1'\nexpires = 2031-02-03T04:05:06Z"
        ),
        "[Const]\nA = http://a.test\n[GatekeeperService]\nDeniedClients = Twisted|Crawler ; why\n\
         ForeignAgentsAllowed = False\nDisallowExcept = \"${Const|A}:8002, http://b.test/\"\n\
         [UserAgentService]\nForeignTripsAllowed_Level_0 = true\nAllowExcept_Level_0 = http://a.test"
            .to_owned(),
        "# bans\n192.0.2.0/24|a net\nMAC:AB12|x\nID:cd34\nhttp://a.test:8002|griefers\nCopy Bot|viewer"
            .to_owned(),
        "Grid URL;LEVEL;Reason;until\nhttp://a.test:8002;Block;\"x; y\";2031/02/03\nb.test;Trusted"
            .to_owned(),
        format!("[2001:db8::1]:8002\na.test/ # why\n*.farm.test\n{avatar};http://a.test/;A B\n::1"),
    ]
}

fn check(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    // As Notepad saves it.
    let resaved =
        (!text.contains(['\r', '\u{feff}'])).then(|| format!("\u{feff}{}", text.replace('\n', "\r\n")));
    if let Some(policy) = accepted(Policy::parse(text)) {
        check_policy(&policy);
        accepted(Edit::Merge("export".into(), text.to_owned()).apply(EMPTY, now()));
        if let Some(resaved) = resaved {
            assert_eq!(summaries(Policy::parse(&resaved).unwrap().rules()), summaries(policy.rules()));
        }
        return true;
    }
    let Some(import) = read(text) else { return false };
    if let Some(resaved) = resaved {
        assert_eq!(read(&resaved).unwrap().rules, import.rules);
    }
    let found = !import.rules.is_empty();
    check_import(import);
    found
}

fn read(text: &str) -> Option<Import> {
    match Format::of(text) {
        Format::Ini => accepted(import::ini(&accepted(Ini::parse("Robust.ini", text))?)),
        Format::DreamGrid => Some(import::dreamgrid(text, Level::Blocked)),
        Format::Csv => Some(import::csv(text, Level::Blocked)),
        Format::Plain => Some(import::plain(text, Level::Blocked)),
        _ => None,
    }
}

/// What was read can be written into a policy, and taken out again.
fn check_import(import: Import) {
    import.warnings.iter().for_each(|warning| assert_printable(warning));
    import.faults.iter().for_each(|fault| assert_printable(&fault.to_string()));
    if import.rules.is_empty() {
        return;
    }
    let imported = Edit::Import("file".into(), import).apply(EMPTY, now()).unwrap();
    imported.changes.iter().chain(&imported.warnings).for_each(|line| assert_printable(line));
    check_policy(&imported.policy);
    if !imported.policy.rules().is_empty() {
        let retracted = Edit::Retract("file".into()).apply(&imported.text, now()).unwrap().policy;
        assert_eq!((retracted.rules(), retracted.default_level(Way::In, now())), (&[][..], Level::Untrusted));
    }
}

fn check_policy(policy: &Policy) {
    for condition in policy.rules().iter().flat_map(Rule::conditions) {
        assert_eq!(Condition::parse(condition.key(), &condition.to_string()).as_ref(), Ok(condition));
    }
    let table = String::from_utf8(import::to_csv(policy).unwrap()).unwrap();
    assert_eq!(import::csv(&table, Level::Blocked).faults, [], "{table}");

    let (grid, addresses) = (url("a.test:8002"), [[192, 0, 2, 1].into()]);
    for way in [Way::In, Way::Out] {
        let early = Crossing { grid: Some(&grid), addresses: &addresses, ..Crossing::new(way) };
        let (avatar, user_level, text) = (Some(Uuid::max()), Some(0), Some("a"));
        let facts =
            Crossing { avatar, user_level, viewer: text, mac: text, id0: text, region: text, ..early };
        let whole = Crossing { complete: true, consented: true, ..facts };
        let explained = policy.explain(&whole, now());
        explained.steps.iter().for_each(|step| assert_printable(step));
        // Nobody is refused early whom a later fact admits.
        let early = Crossing { consented: true, ..early };
        assert!(policy.decide(&early, now()).is_ok() || explained.verdict.is_err());
        assert!(policy.decide(&Crossing { way: Way::In, resident: true, ..whole }, now()).is_ok());
    }
}

fn summaries(rules: &[Rule]) -> Vec<String> {
    rules.iter().map(Rule::summary).collect()
}
