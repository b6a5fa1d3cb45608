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

const RUNTIME_CONFIG: &str = r#"{"runtimeOptions": {"configProperties": {"System.GC.Server": false}}}"#;

#[test]
fn applied_changes_are_undone_byte_for_byte_and_later_edits_are_kept() {
    let folder = TempDir::new().unwrap();
    let [dir, ini, runtime] =
        ["gateway", "Robust.HG.ini", "Robust.runtimeconfig.json"].map(|name| folder.path().join(name));
    let read = |path: &Path| fs::read_to_string(path).unwrap();
    fs::write(&ini, ROBUST).and_then(|()| fs::write(&runtime, RUNTIME_CONFIG)).unwrap();
    for later in ["", "; a later note\r\n"] {
        let apply = || gridward(&dir, &["init", "--from", ini.to_str().unwrap(), "--apply"]).0;
        assert_eq!((apply(), apply()), (0, 2));
        assert!(read(&ini).contains("Gate = \"18002/H.dll:GatekeeperServiceInConnector\"\r\n"));
        let named: Value = serde_json::from_str(&read(&runtime)).unwrap();
        let hook = Path::new(named["runtimeOptions"]["configProperties"]["STARTUP_HOOKS"].as_str().unwrap());
        assert!(hook.is_file());

        fs::write(&ini, format!("{later}{}", read(&ini))).unwrap();
        assert_eq!(gridward(&dir, &["init", "--undo"]).0, 0);
        assert_eq!(
            (read(&ini), read(&runtime), hook.exists()),
            (format!("{later}{ROBUST}"), RUNTIME_CONFIG.into(), false)
        );
    }
    assert_eq!(gridward(&dir, &["init", "--undo"]).0, 2);
}

#[test]
fn a_host_from_the_environment_is_read_and_an_unset_one_is_named() {
    let folder = TempDir::new().unwrap();
    let ini = folder.path().join("Robust.HG.ini");
    let text =
        ROBUST.replace("grid.test", "${Environment|HILLS_HOST}") + "[Environment]\nHILLS_HOST = \"\"\n";
    fs::write(&ini, text).unwrap();
    let mut init = support::command(
        &folder.path().join("gateway"),
        &["init", "--json", "--from", ini.to_str().unwrap()],
    );
    assert!(
        String::from_utf8(init.output().unwrap().stdout).unwrap().contains("variable HILLS_HOST is not set")
    );
    let said: Value =
        serde_json::from_slice(&init.env("HILLS_HOST", "hills.example").output().unwrap().stdout).unwrap();
    assert_eq!(said["public_url"], "http://hills.example:8002/");
}
