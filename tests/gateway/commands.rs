//! The commands, and the admin listener.

use std::fs;

use gridward_practice::Kind;
use serde_json::json;

use crate::support::{Site, gridward, http::request, named, stock, traveller};

const INIT: [&str; 5] =
    ["init", "--public-url", "http://grid.example:8002", "--upstream", "http://127.0.0.1:18002"];

#[test]
fn the_demo_holds() {
    let (status, story) = gridward(".".as_ref(), &["demo"]);
    let steps: Vec<_> =
        story["steps"].as_array().unwrap().iter().map(|step| step["name"].as_str().unwrap()).collect();
    assert_eq!(status, 0, "{story}");
    assert_eq!(
        steps,
        ["login", "same coordinates", "replayed cookie", "planted script", "blocked grid", "audit"]
    );
}

#[test]
fn init_writes_private_keys_and_replaces_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let (status, first) = gridward(dir.path(), &INIT);
    assert_eq!(status, 0);
    #[cfg(unix)]
    for key in fs::read_dir(dir.path().join("keys")).unwrap() {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(key.unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert_eq!(gridward(dir.path(), &INIT).0, 2);
    fs::remove_file(dir.path().join("gridward.toml")).unwrap();
    assert_eq!(gridward(dir.path(), &INIT).1["key"], first["key"]);
}

#[test]
fn init_writes_the_hook_into_a_directory_that_exists_and_nothing_else() {
    let dir = tempfile::tempdir().unwrap();
    let (folder, config) = (dir.path().join("hook"), dir.path().join("gridward.toml"));
    gridward(dir.path(), &INIT);
    fs::remove_dir_all(&folder).unwrap();
    let edited = fs::read_to_string(&config).unwrap().replace("127.0.0.1:8004", "10.0.0.2:8014");
    fs::write(&config, &edited).unwrap();

    let (status, said) = gridward(dir.path(), &["init"]);
    let hook = folder.join("GridwardHook.dll");
    assert_eq!((status, fs::read_to_string(&config).unwrap()), (0, edited));
    assert_eq!(said["hook"]["shell"], format!("export DOTNET_STARTUP_HOOKS='{}'", hook.display()));
    assert_eq!(fs::read(&hook).unwrap(), include_bytes!("../../gateway/hook/GridwardHook.dll"));
    let settings = fs::read_to_string(hook.with_extension("conf")).unwrap();
    assert!(settings.contains("\ndepartures = http://10.0.0.2:8014/\n"), "{settings}");
}

#[test]
fn a_config_is_read_as_editors_save_it_and_its_faults_are_named() {
    let dir = tempfile::tempdir().unwrap();
    gridward(dir.path(), &INIT);
    let path = dir.path().join("gridward.toml");
    let clean = fs::read_to_string(&path).unwrap();
    let link = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        gridward(dir.path(), &["link", "far.example:8002", "Old", "Plaza"]).1
    };
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    for saved in [windows.as_bytes(), &windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()]
    {
        assert_eq!(link(saved)["search"], "far.example:8002:Old Plaza");
    }
    for (from, to, cause) in [
        ("upstream =", "upstraem =", "unknown field `upstraem`"),
        ("version = 1", "version = 2\nnew = true", "has version 2"),
        ("allow_private = []", "allow_private = [\"10.0.0/8\"]", "is not an IP address or a range"),
        (", \"0.0.0.0:8006\"", "", "needs 2 to 8 UDP ports"),
        ("127.0.0.1:8004", "127.0.0.1:8002", "needs a port of its own"),
    ] {
        let error = link(clean.replace(from, to).as_bytes())["error"].to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn address_prints_the_fixed_shape() {
    let address = |text| gridward(".".as_ref(), &["address", text]);
    let expected = json!({ "host": "g.example", "port": 80, "tls": false, "region": "Harbour", "position": [116.5, 136, 21] });
    assert_eq!(address("G.example:Harbour/116.5/136/21"), (0, expected));
    assert_eq!(
        address("https://g.example/").1,
        json!({ "host": "g.example", "port": 443, "tls": true, "region": null, "position": null })
    );
    assert_eq!(address("Harbour").0, 2);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn lookup_tells_found_from_unknown_blocked_and_dead() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Standalone));
    let (status, found) = site.run(&["lookup", &far.address("Docks")]);
    assert_eq!(
        (status, &found["region_id"], &found["y"]),
        (0, &json!(far.region("Docks").unwrap().id), &json!(512_000))
    );
    let error = |address: &str| {
        let (status, answer) = site.run(&["lookup", address]);
        (status, answer["error"].as_str().unwrap().to_owned())
    };
    assert_eq!(error(&far.address("Nowhere")), (1, "unknown-region".into()));
    assert_eq!(error(&format!("{}:1", site.ip)), (1, "connection-refused".into()));
    site.trust(&named("far", &far, "blocked")).await;
    assert_eq!(error(&far.address("Docks")), (1, "policy".into()));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn status_names_a_broken_policy_and_the_last_good_one_stays_in_force() {
    let (mut site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    site.trust(&named("far", &far, "blocked")).await;
    assert_eq!(site.run(&["status"]).0, 0);

    fs::write(site.dir.path().join("policy.toml"), "version = 1\n[default]\nim = \"trusted\"\n").unwrap();
    let problem = crate::support::eventually("a problem", async || {
        site.run(&["status"]).1["problems"][0].as_str().map(str::to_owned)
    })
    .await;
    assert!(problem.contains("policy.toml") && problem.contains('3'), "{problem}");
    traveller(&far).await.teleport(&site.grid.address("Docks")).await.unwrap_err();

    site.kill();
    let (status, answer) = site.run(&["status"]);
    assert_eq!((status, &answer["running"]), (1, &json!(false)));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_trip_list_needs_the_token() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut visitor = traveller(&far).await;
    visitor.teleport(&site.grid.address("Docks")).await.unwrap();
    let trips = || request("GET", &site.admin_url("api/trips"));
    assert_eq!(trips().send().await.status, 401);
    assert_eq!(trips().header("Authorization", "Bearer guess").send().await.status, 401);
    let listed =
        trips().header("Authorization", &format!("Bearer {}", site.admin_token())).send().await.json();
    assert_eq!(listed["trips"][0]["avatar"], json!(visitor.avatar()));
}
