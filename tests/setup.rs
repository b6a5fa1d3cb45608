//! `init --from`, `check`, completions and the man page.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic)]

mod support;

use std::{fs, path::Path};

use serde_json::{Value, json};
use support::gridward;
use tempfile::TempDir;

const ROBUST: &str = "\u{feff}[Const]\r
BaseURL = \"http://grid.test\"\r
PublicPort = 8002\r
[ServiceList]\r
Accounts = \"8003/H.dll:UserAccountServiceConnector\"\r
Gate = \"${Const|PublicPort}/H.dll:GatekeeperServiceInConnector\"\r
[Hypergrid]\r
GatekeeperURI = \"${Const|BaseURL}:${Const|PublicPort}\"\r
GatekeeperURIAlias = old.test:8002\r
[DatabaseService]\r
ConnectionString = \"User ID=opensim;Password=hunter2;\"\r
[GatekeeperService]\r
AllowExcept = \"http://bad.test:8002\"\r
";

#[test]
fn an_ini_gives_a_config_a_policy_and_the_lines_to_change() {
    let (folder, said) = from_ini(|_| {});
    let dir = folder.path().join("gateway");
    assert_eq!(said["stock"]["changes"][0]["value"], "18002/H.dll:GatekeeperServiceInConnector");
    let config = fs::read_to_string(dir.join("gridward.toml")).unwrap();
    for line in [
        "public_url = \"http://grid.test:8002/\"",
        "aliases = [\"http://old.test:8002/\"]",
        "upstream = \"http://127.0.0.1:18002/\"",
        "private_url = \"http://127.0.0.1:8003/\"",
    ] {
        assert!(config.lines().any(|written| written == line), "{line}");
    }
    assert_eq!(gridward(&dir, &["trust", "explain", "--from", "bad.test:8002"]).0, 1);
    assert_eq!(fs::read_to_string(folder.path().join("Robust.HG.ini")).unwrap(), ROBUST);
    assert!(
        !format!("{said}{config}{}", fs::read_to_string(dir.join("policy.toml")).unwrap())
            .contains("hunter2")
    );
}

#[test]
fn a_policy_that_is_there_is_kept_and_no_import_is_claimed() {
    let (folder, said) = from_ini(|dir| {
        fs::create_dir(dir).unwrap();
        fs::write(dir.join("policy.toml"), gridward_trust::policy::TEMPLATE).unwrap();
    });
    assert_eq!(said["stock"]["imported"], json!([]));
    assert!(said["stock"]["warnings"].to_string().contains("policy.toml was there already"));
    assert_eq!(
        gridward(&folder.path().join("gateway"), &["trust", "explain", "--from", "bad.test:8002"]).0,
        0
    );
}

#[test]
fn rules_by_user_level_are_named_where_the_grid_cannot_tell_it() {
    let (folder, _) = from_ini(|_| {});
    let dir = folder.path().join("gateway");
    assert_eq!(gridward(&dir, &["trust", "set", "user_level:0", "--out", "blocked"]).0, 0);
    assert_eq!(gridward(&dir, &["check"]).1["warnings"], json!([]));

    let config = dir.join("gridward.toml");
    fs::write(&config, fs::read_to_string(&config).unwrap().replace("private_url", "# private_url")).unwrap();
    for command in [&["check"][..], &["trust", "list"], &["trust", "explain", "--to", "far.test:8002"]] {
        assert!(gridward(&dir, command).1["warnings"].to_string().contains("match nobody"), "{command:?}");
    }
}

#[test]
fn check_says_who_can_cross_and_names_every_broken_file() {
    let (folder, _) = from_ini(|_| {});
    let dir = folder.path().join("gateway");
    let (status, said) = gridward(&dir, &["check"]);
    assert_eq!(
        (status, &said["words"][0]),
        (0, &json!("Visitors from any grid can come in, as untrusted, unless blocked."))
    );

    fs::write(dir.join("policy.toml"), "version = 1\nobserve_olny = true\n").unwrap();
    fs::write(dir.join("gridward.toml"), "version = 9").unwrap();
    fs::remove_file(dir.join("keys/cookie.key")).unwrap();
    let (status, said) = gridward(&dir, &["check"]);
    assert_eq!(status, 1);
    for (place, part) in ["version 9", "cookie.key", "did you mean `observe_only`?"].into_iter().enumerate() {
        assert!(said["problems"][place].as_str().unwrap().contains(part), "{said}");
    }
    assert_eq!(gridward(folder.path(), &["check"]).0, 2);
}

#[test]
fn completions_and_man_pages_know_the_commands() {
    let folder = TempDir::new().unwrap();
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let (status, said) = gridward(folder.path(), &["completions", shell]);
        assert!(status == 0 && said["text"].as_str().unwrap().contains("invite"), "{shell}");
    }
    assert!(gridward(folder.path(), &["manual"]).1["text"].as_str().unwrap().contains("gridward\\-doctor"));
    let pages = folder.path().join("man1");
    assert_eq!(gridward(folder.path(), &["manual", "--out", pages.to_str().unwrap()]).0, 0);
    assert!(fs::read_to_string(pages.join("gridward-trust-invite.1")).unwrap().contains("minutes"));
}

/// Runs `init --from` into the folder `gateway`, once `prepare` has had that path.
fn from_ini(prepare: impl FnOnce(&Path)) -> (TempDir, Value) {
    let folder = TempDir::new().unwrap();
    let (ini, dir) = (folder.path().join("Robust.HG.ini"), folder.path().join("gateway"));
    fs::write(&ini, ROBUST).unwrap();
    prepare(&dir);
    let (status, said) = gridward(&dir, &["init", "--from", ini.to_str().unwrap()]);
    assert_eq!(status, 0, "{said}");
    (folder, said)
}
