//! `gridward trust import` and `export`, on files as people save them.

mod operator;

use gridward_trust::policy::TEMPLATE;
use operator::Operator;

const INI: &str = "; Zoë's grid\n[DatabaseService]\nConnectionString = \"User ID=os;Password=hunter2;\"\n\
                   [GatekeeperService]\nAllowExcept = \"http://bad.test:${Port} , worse.test\";\nPort = 8002\n";

#[test]
fn every_format_is_tried_imported_and_retracted_however_it_was_saved() {
    for text in [
        INI,
        "# bans\nhttp://bad.test:8002|Zoë asked\n\nMAC:ab12|\n",
        "Zoë's bans;\n;\nGRID;Reason\nbad.test:8002;spam\n",
        "\nbad.test # Zoë asked\n",
    ] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let policies = [text.into(), windows.into_bytes(), utf16].map(|bytes: Vec<u8>| {
            let operator = Operator::new();
            operator.save("in/list.txt", bytes);
            assert!(operator.does("import in/list.txt --dry-run").contains("bad.test"));
            assert_eq!(operator.policy(), TEMPLATE);
            operator.does("import in/list.txt");
            assert_eq!(operator.level("--from http://bad.test:8002"), "blocked");
            assert_eq!(operator.level("--from http://good.test:8002"), "untrusted");
            let listed = operator.does("list");
            operator.does("import --retract in/list.txt");
            assert_eq!(operator.policy(), TEMPLATE);
            listed
        });
        assert!(policies.iter().all(|policy| *policy == policies[0]), "{policies:#?}");
    }
}

#[test]
fn an_ini_names_what_never_matched_and_shows_no_password() {
    let operator = Operator::new();
    operator.save("bin/Robust.HG.ini", "[Startup]\nInclude-Rest = rest.ini\n");
    operator.save("bin/rest.ini", INI);
    let said = operator.does("import bin/Robust.HG.ini");
    assert!(
        said.contains("rest.ini, line 5, [GatekeeperService] AllowExcept: stock never matched `worse.test`"),
        "{said}"
    );
    operator.save("broken.ini", "ConnectionString = \"Password=hunter2\"\n");
    assert!(!(said + &operator.fails("import broken.ini") + &operator.policy()).contains("hunter2"));
}

#[test]
fn an_include_is_looked_for_in_the_working_directory_first() {
    let operator = Operator::new();
    operator.save("bin/Robust.HG.ini", "[Startup]\nInclude-Rest = rest.ini\n");
    operator.save("bin/rest.ini", INI);
    operator.save("rest.ini", INI.replace("bad.test", "other.test"));
    operator.does("import bin/Robust.HG.ini");
    assert_eq!(
        ["--from other.test:8002", "--from bad.test:8002"].map(|from| operator.level(from)),
        ["blocked", "untrusted"]
    );
}

#[test]
fn an_unreadable_line_stops_the_import_unless_it_is_skipped() {
    let operator = Operator::new();
    operator.save("bans", "a.test\nhttp://b.test:80o2\n");
    assert!(operator.fails("import bans").contains("bans, line 2: "));
    assert!(operator.does("import bans --skip-unreadable").contains("skipped bans, line 2"));
    assert_eq!(operator.level("--from a.test"), "blocked");
    operator.save("latin", b"a.test # Zo\xeb\n");
    assert!(operator.fails("import latin").contains("not UTF-8"));
}

#[test]
fn an_empty_download_lifts_no_ban() {
    let operator = Operator::new();
    operator.save("bans", "a.test\n");
    operator.does("import bans");
    operator.save("bans", "\n \n");
    assert!(operator.does("import bans").contains("holds no rules"));
    assert_eq!(operator.level("--from a.test"), "blocked");
}

#[test]
fn text_from_a_list_cannot_steer_the_terminal() {
    let operator = Operator::new();
    operator.save("bans", "a.test|\u{1b}[2Jx\u{202e}y\nmac:\u{1b}[2J|\n");
    let said = operator.does("import bans --skip-unreadable") + &operator.does("list");
    assert!(!(said + &operator.trust("explain --from a.test").out).contains(['\u{1b}', '\u{202e}']));
}

#[test]
fn an_export_imports_as_the_same_policy() {
    let first = Operator::new();
    first.save("policy.toml", format!("{TEMPLATE}[levels.trusted]\nconsent = true\n"));
    first.does(&format!("set beta partner --url beta.test --alias old.test --key sha256:{}", "a".repeat(64)));
    first.does("set default --in blocked --message Closed.");
    first.does("set beta --and region:Vault --out blocked --expires 2099-01-01 --note =1+1");
    first.does("set 192.0.2.0/24 trusted");

    let second = Operator::new();
    second.save("export", first.does("export"));
    second.does("import export");
    assert_eq!(second.does("list --json"), first.does("list --json"));
    assert!(second.trust("explain --from a.test --address 192.0.2.1").out.contains("consent"));
    assert!(second.does("import export").contains("Nothing was changed"));

    let third = Operator::new();
    third.save("export", first.does("export --format csv"));
    third.does("import export");
    assert_eq!(
        ["--to old.test:80", "--to old.test:80:Vault"].map(|to| third.level(to)),
        ["trusted", "blocked"]
    );
}

#[test]
fn a_file_replaces_its_own_rules_and_not_those_of_a_namesake() {
    let operator = Operator::new();
    let import = |file: &str, text: &str| {
        operator.save(file, text);
        operator.does(&format!("import {file}"));
        ["a", "b", "c"].map(|host| operator.level(&format!("--from {host}.test:8002")) == "blocked")
    };
    assert_eq!(import("a/bans.txt", "a.test"), [true, false, false]);
    assert_eq!(import("b/bans.txt", "b.test"), [true, true, false]);
    assert_eq!(import("a/bans.txt", "c.test"), [false, true, true]);
    operator.does("import --retract b/bans.txt");
    assert_eq!(import("a/bans.txt", "c.test"), [false, false, true]);
}

#[test]
fn imports_are_listed_with_what_they_left_out() {
    let operator = Operator::new();
    operator.save("bans", "a.test\nSome.Visitor\n");
    operator.does("import bans --skip-unreadable");
    assert!(operator.does("imports bans").contains("line 2: `Some.Visitor` looks like a person's name"));
    operator.save("bans", "a.test\n");
    assert!(operator.does("import bans").contains("Nothing was changed"));
    assert!(!operator.does("imports bans").contains("line 2"));
    operator.does("import --retract bans");
    assert_eq!(operator.does("imports"), "Nothing is imported.\n");
}

#[test]
fn an_export_that_joins_a_policy_in_use_is_listed_and_can_be_taken_back() {
    let (first, second) = (Operator::new(), Operator::new());
    first.does("set beta trusted --url beta.test");
    first.does("set beta --and region:Vault blocked");
    second.does("set 192.0.2.0/24 blocked");
    let before = second.does("list --json");
    second.save("theirs", first.does("export"));
    second.does("import theirs");
    assert_eq!(second.level("--to beta.test:80"), "trusted");
    assert!(second.does("imports").contains("theirs"));
    second.does("import --retract theirs");
    assert_eq!(second.does("list --json"), before);
}

#[test]
fn a_name_in_lower_case_is_not_taken_for_a_host() {
    let operator = Operator::new();
    operator.save("bans", "osgrid.org\njohn.smith\n");
    assert!(operator.trust("import bans").err.contains("`john.smith` looks like a person's name"));
}
