use gridward_trust::{
    Level::*,
    import::{self, Format, Import},
    policy::{Edit, Rule},
};
use gridward_wire::ini::Ini;

use super::*;

fn summaries(import: &Import) -> Vec<String> {
    assert_eq!(import.faults, []);
    import.rules.iter().map(Rule::summary).collect()
}

fn from_ini(text: &str) -> Import {
    import::ini(&Ini::parse("r.ini", text).unwrap()).unwrap()
}

#[test]
fn a_dreamgrid_list_gives_each_kind_and_a_blank_bans_nobody() {
    let text = "# by IP, MAC, viewer\r\n192.0.2.0/24|a net\r\n\r\n|nothing\r\nMAC:\r\nMAC:AB12|x\r\nID:cd34\r\n\
                http://bad.test:8002|griefers\r\nCopy Bot (v1.0)|viewer\r\n";
    assert_eq!(Format::of(text), Format::DreamGrid);
    assert_eq!(
        summaries(&import::dreamgrid(text, Blocked)),
        [
            "address 192.0.2.0/24: blocked",
            "mac ab12: blocked",
            "id0 cd34: blocked",
            "grid http://bad.test:8002/: blocked",
            r"viewer Copy Bot \(v1\.0\): blocked",
        ]
    );
}

#[test]
fn a_mistyped_value_is_a_fault_rather_than_another_kind_of_rule() {
    for value in ["192.0.2.300", "192.0.2.*", "http//bad.test", "bad.test, worse.test", &"a".repeat(32)] {
        let import = import::dreamgrid(&format!("\n{value}|x"), Blocked);
        assert_eq!((import.rules.len(), import.faults[0].line), (0, 2), "{value}");
    }
}

#[test]
fn a_plain_list_is_read_by_shape() {
    let text =
        format!("# grid\n[2001:db8::1]:8002\nbad.test/ # why\n*.farm.test\n{AVATAR};http://a.test/;A B\n::1");
    assert_eq!(Format::of(&text), Format::Plain);
    let keys: Vec<_> =
        import::plain(&text, Trusted).rules.iter().map(|rule| rule.conditions()[0].key()).collect();
    assert_eq!(keys, ["grid", "host", "host", "avatar", "address"]);
}

#[test]
fn tables_as_spreadsheets_save_them_read_the_same() {
    let clean = "url,level,note\nhttp://a.test:8002,blocked,\"x, y\"\nb.test,trusted,\n";
    let dated = import::csv("url,until\na.test,2031/02/03", Blocked);
    assert_eq!(summaries(&dated), ["host a.test: blocked until 2031-02-03"]);
    let expected = import::csv(clean, Blocked);
    assert_eq!(summaries(&expected), ["grid http://a.test:8002/: blocked", "host b.test: trusted"]);
    for text in [
        "\u{feff}sep=;\r\nOur list;;\r\n;;\r\nGrid URL;LEVEL;Reason\r\nhttp://a.test:8002;Block;x, y\r\n;;\r\nb.test;Trusted",
        "Grid\n\nComment\t#domain\t#severity\t\nx, y\t http://a.test:8002/ \tsuspend\t\n\tb.test\ttrusted\t\n",
    ] {
        assert_eq!(Format::of(text), Format::Csv);
        assert_eq!(import::csv(text, Blocked).rules, expected.rules, "{text}");
    }
}

#[test]
fn a_row_that_cannot_be_read_is_named_by_its_line() {
    for (row, cause) in [
        ("a.test,blocked,01/02/2030", "not a date"),
        ("a.test,partner,", "known by key"),
        ("a.test,blocked,,more", "more cells"),
        (",blocked,", "no condition"),
        ("a.test,blocked,\"x\r\nhttp://b.test,blocked,", "runs on"),
    ] {
        let faults = import::csv(&format!("url,level,expires\r\n\r\n{row}\r\n"), Blocked).faults;
        assert!(faults[0].line == 3 && faults[0].cause.contains(cause), "{faults:?}");
    }
    assert!(import::csv("a.test,spam\nCopybot,viewer", Blocked).faults[0].cause.contains("no header"));
}

#[test]
fn an_exported_table_reads_back_the_same_and_holds_no_formula() {
    let policy = policy(
        OPEN,
        &[
            "host = '*.a.test'; user_level = -1; out = 'blocked'; note = \"=1+1;@x;'y\"; expires = 2031-02-03T04:05:06Z",
            "host = '192.0.2.1'; viewer = 'a,\"b'; in = 'trusted'; out = 'blocked'; message = 'é'; source = 's'",
            "grid = 'b.test'; level = 'blocked'; publish = true; added = 2029-01-01",
        ],
    );
    let text = String::from_utf8(import::to_csv(&policy).unwrap()).unwrap();
    assert!(text.contains("'=1+1;'@x"), "{text}");
    let gist =
        |rules: &[Rule]| rules.iter().map(|rule| (rule.summary(), rule.attributes())).collect::<Vec<_>>();
    assert_eq!(gist(&import::csv(&text, Untrusted).rules), gist(policy.rules()));
}

#[test]
fn stock_settings_decide_as_they_did() {
    let digest = "0123456789abcdef".repeat(2);
    let import = from_ini(&format!(
        "[AccessControl]\nDeniedClients = Twisted|Crawler\nAllowedClients = \"\"\n\
         [GatekeeperService]\nDeniedMacs = \"{digest}{}\"\nForeignAgentsAllowed = False\n\
         DisallowExcept = \"http://a.test:8002 , http://b.test/,\"\n\
         [UserAgentService]\nForeignTripsAllowed_Level_0 = false\nDisallowExcept_Level_0 = http://a.test:8002\n\
         ForeignTripsAllowed_Level_200 = true\nAllowExcept_Level_200 = http://a.test:8002",
        "f".repeat(32)
    ));
    assert_eq!(import.warnings, [""; 0]);
    let policy = Edit::Import("ini".to_owned(), import).apply(OPEN, now()).unwrap().policy;
    let (a, c) = (url("a.test:8002"), url("c.test"));
    let leaving =
        |grid, user_level| Crossing { way: Way::Out, user_level: Some(user_level), ..arrival(grid) };
    for (crossing, expected) in [
        (arrival(&a), Untrusted),
        (arrival(&c), Blocked),
        (Crossing { viewer: Some("a crawler 1"), ..arrival(&a) }, Blocked),
        (Crossing { mac: Some(&digest), ..arrival(&a) }, Blocked),
        (Crossing { mac: Some(""), ..arrival(&a) }, Untrusted),
        (leaving(&a, 0), Untrusted),
        (leaving(&c, 0), Blocked),
        (leaving(&c, 1), Untrusted),
        (leaving(&a, 200), Blocked),
    ] {
        assert_eq!(level(&policy, crossing), expected, "{crossing:?}");
    }
}

#[test]
fn each_rule_that_stock_never_matched_is_named() {
    let (gate, agents) =
        ("[GatekeeperService]\n", "[UserAgentService]\nForeignTripsAllowed_Level_0 = true\n");
    for (head, line, remark, rules) in [
        (gate, "AllowExcept = a.test:8002", "`a.test:8002`, as it lacks http://", 1),
        (gate, "AllowExcept = http://*.a.test:8002", "no wildcards", 1),
        (gate, "AllowExcept = http://a.test http://b.test", "only commas", 2),
        (gate, "AllowExcept = http://a.test # see b.test", "does not start a comment", 1),
        (gate, "AllowExcept = none", "not imported", 0),
        (gate, "AllowExcept = http://A.test", "the same capitals", 1),
        (gate, "AllowExcept = http://a.test/Region", "has a path", 0),
        (gate, "DisallowExcept = http://a.test", "ForeignAgentsAllowed is true", 0),
        (gate, "allowexcept = http://a.test", "this spelling", 0),
        (gate, "AllowExcept =\nAllowExcept = http://a.test", "repeats its key", 0),
        (gate, "DeniedClients = a(", "unclosed group", 0),
        (gate, "DeniedClients = a|", "matches every viewer", 1),
        (gate, "DeniedMacs = 00:11:22:33:44:55", "may never match", 1),
        (agents, "AllowExcept_Level_0 = http://A.test", "it has capitals", 1),
        (agents, "AllowExcept_Level_1 = http://a.test", "ForeignTripsAllowed_Level_1 is not set", 0),
        (agents, "AllowExcept_Level_0 = http://a.test\n[EntityTransfer]\nLevelHGTeleport = 5", "at home", 1),
        ("[Hypergrid]\n", "AllowExcept = http://a.test", "in this section", 0),
    ] {
        let import = from_ini(&format!("{head}{line}"));
        assert!(
            import.warnings[0].starts_with("r.ini, line ") && import.warnings[0].contains(remark),
            "{import:?}"
        );
        assert_eq!(import.rules.len(), rules, "{line}");
    }
}

#[test]
fn a_blank_action_takes_the_level_that_was_asked_for() {
    let import = import::csv("url,action\na.test,\nb.test,block", Trusted);
    assert_eq!(summaries(&import), ["host a.test: trusted", "host b.test: blocked"]);
}

#[test]
fn one_bar_leaves_a_plain_list_plain() {
    let text = "a.test\nb.test | spam\nviewer:Copy|Thief\ntypo\nMAC:ab12";
    assert_eq!(Format::of(text), Format::Plain);
    let import = import::plain(text, Blocked);
    let rules = Vec::from_iter(import.rules.iter().map(Rule::to_string));
    assert_eq!(rules, ["host a.test", "host b.test", "viewer Copy|Thief", "mac ab12"]);
    assert_eq!((import.rules[1].note(), import.faults[0].line), (Some("spam"), 4));
}

#[test]
fn a_name_is_taken_for_no_host_and_no_viewer() {
    for name in
        ["Some.Visitor", "some.resident", "Some Visitor", "Some.Visitor @rough.test:8002", "a.b@c.test"]
    {
        for import in [
            import::plain(name, Blocked),
            import::dreamgrid(&format!("{name}|griefer"), Blocked),
            import::csv(&format!("url\n{name}"), Blocked),
            import::csv(&format!("hostname\n{name}"), Blocked),
        ] {
            assert_eq!((import.rules.len(), import.faults.len()), (0, 1), "{name}");
        }
    }
    assert_eq!(summaries(&import::plain("OSGrid.org\nA.TEST\nhost:Odd.Test", Blocked)).len(), 3);
}

#[test]
fn a_mastodon_list_blocks_what_it_suspends_and_reports_the_rest() {
    let text = "#domain,#severity,#public_comment\nrough.test,suspend,spam\nnoisy.test,silence,\n\
                fine.test,noop,\nhi***n.test,suspend,\n";
    let import = import::csv(text, Blocked);
    assert_eq!(summaries(&import), ["host *.rough.test: blocked"]);
    let lines = Vec::from_iter(import.warnings.iter().map(|warning| warning.split(':').next().unwrap()));
    assert_eq!(lines, ["line 3", "line 4", "line 5"]);
}
