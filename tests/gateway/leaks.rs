//! What a blocked or unknown caller can learn and do.

use gridward_practice::Kind;
use gridward_trust::policy::TEMPLATE;
use serde_json::json;
use uuid::Uuid;

use crate::{
    arrivals::{inventory, suitcase},
    support::{
        Site, address, eventually,
        http::{Request, message, request, xmlrpc},
        last_body, stock, traveller,
    },
};

fn profile(site: &Site, method: &str, avatar: Uuid) -> Request {
    let params = json!({ "UserId": avatar, "pickId": avatar, "EMail": "thief@rough.test" });
    let call = json!({ "jsonrpc": "2.0", "id": "1", "method": method, "params": params });
    request("POST", &site.url("")).body("application/json-rpc", call.to_string())
}

/// The body with which `call` reaches the grid, if it does.
async fn passed(site: &Site, call: Request) -> Option<String> {
    let mark = Uuid::new_v4().to_string();
    call.header("X-Mark", &mark).send().await;
    let mut received = site.grid.requests().into_iter();
    let found = received.find(|it| it.headers.get("x-mark").is_some_and(|it| *it == *mark))?;
    Some(String::from_utf8_lossy(&found.body).into())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn private_profile_calls_pass_only_for_someone_abroad_and_set_no_email() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut resident = traveller(&site.grid).await;
    let call = |method| profile(&site, method, resident.avatar());
    for method in
        ["user_preferences_request", "avatarnotesrequest", "avatar_properties_update", "picks_delete"]
    {
        assert_eq!(passed(&site, call(method)).await, None, "{method}");
        assert!(passed(&site, call(method).from(site.ip)).await.is_some(), "{method} from our own simulator");
    }
    assert!(passed(&site, call("avatar_properties_request")).await.is_some());

    resident.teleport(&far.address("Docks")).await.unwrap();
    let update = passed(&site, profile(&site, "user_preferences_update", resident.avatar())).await.unwrap();
    assert!(!update.contains("thief"), "{update}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_block_by_url_covers_every_public_route() {
    let (site, rough) = (Site::start(Kind::Robust).await, address());
    let avatar = site.grid.add_resident("Test", "Offline").id;
    let form =
        |path| request("POST", &site.url(path)).body("application/x-www-form-urlencoded", "METHOD=GETGROUP");
    let calls = || {
        [
            request("GET", &site.url(&format!("assets/{avatar}"))),
            request("GET", &site.url("map-1-1000-1000-objects.jpg")),
            form("hg-groups"),
            form("get_assets_exist"),
            form("xinventory").from(rough),
            profile(&site, "avatar_properties_request", avatar),
            xmlrpc(&site.url(""), "get_uui", &[("userID", &avatar)]),
        ]
    };
    assert!(passed(&site, form("hg-groups").from(rough)).await.is_some());
    assert_eq!(site.run(&["trust", "set", &format!("http://{rough}:8002"), "blocked"]).0, 0);
    eventually("the block", async || {
        passed(&site, form("hg-groups").from(rough)).await.is_none().then_some(())
    })
    .await;
    for (number, call) in calls().into_iter().enumerate() {
        assert_eq!(passed(&site, call.from(rough)).await, None, "call {number}");
    }
    let home = xmlrpc(&site.url(""), "get_home_region", &[("userID", &avatar)]).from(rough).send().await;
    assert_eq!(home.xmlrpc().text("region_name"), None);
    let located = xmlrpc(&site.url(""), "locate_user", &[("userID", &avatar)]).from(rough).send().await;
    assert_eq!(located.xmlrpc().text("result"), Some("failure"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_closed_default_hides_where_residents_are() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut resident = traveller(&site.grid).await;
    resident.teleport(&far.address("Docks")).await.unwrap();
    let place = async || {
        let call = xmlrpc(&site.url(""), "locate_user", &[("userID", &resident.avatar())]);
        call.send().await.xmlrpc().text("URL").map(str::to_owned)
    };
    assert_eq!(place().await, Some(far.url().to_string()));
    site.set_policy(&TEMPLATE.replace("= \"untrusted\"", "= \"blocked\"")).await;
    assert_eq!(place().await, None);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_suitcase_is_shown_only_while_its_owner_is_abroad() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut resident = traveller(&site.grid).await;
    let form = format!(
        "METHOD=GETFOLDERCONTENT&PRINCIPAL={}&FOLDER={}",
        resident.avatar(),
        suitcase(&site, resident.avatar()).await
    );
    assert!(inventory(&site, form.clone()).await.child("FOLDERS").is_none());
    resident.teleport(&far.address("Docks")).await.unwrap();
    assert!(inventory(&site, form).await.child("FOLDERS").is_some());

    // Some inventory services list any folder, whoever is named.
    let other = suitcase(&site, site.grid.add_resident("Test", "Offline").id).await;
    for (method, field) in [
        ("GETFOLDERCONTENT", "FOLDER"),
        ("GETFOLDERITEMS", "FOLDER"),
        ("GETMULTIPLEFOLDERSCONTENT", "FOLDERS"),
    ] {
        for folder in [other.clone(), other.replace('-', ""), Uuid::nil().to_string(), String::new()] {
            let form = format!("METHOD={method}&PRINCIPAL={}&COUNT=1&{field}={folder}", resident.avatar());
            let call =
                request("POST", &site.url("xinventory")).body("application/x-www-form-urlencoded", form);
            assert_eq!(passed(&site, call).await, None, "{method}");
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_request_that_a_proxy_forwarded_is_never_our_own() {
    let site = Site::start(Kind::Robust).await;
    let kick = || xmlrpc(&site.url(""), "grid_instant_message", &[("dialog", &"+g==")]).from(site.ip);
    let is_refused = async |call: Request| call.send().await.text.contains("own simulators");
    assert!(!is_refused(kick()).await);
    for (name, value) in [
        ("X-Forwarded-For", "192.0.2.7"),
        ("Forwarded", "for=192.0.2.7"),
        ("X-Real-IP", "192.0.2.7"),
        ("Via", "1.1 squid"),
    ] {
        assert!(is_refused(kick().header(name, value)).await, "{name}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_grid_once_visited_cannot_log_out_a_resident_who_is_home_again() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut resident = traveller(&site.grid).await;
    resident.teleport(&far.address("Docks")).await.unwrap();
    resident.teleport_home().await.unwrap();
    site.settled().await;
    let session = last_body(&far, "POST /foreignagent")["session_id"].as_str().unwrap().to_owned();
    let logout =
        xmlrpc(&site.url(""), "logout_agent", &[("userID", &resident.avatar()), ("sessionID", &session)]);
    assert!(!logout.send().await.xmlrpc().is_true("result"));
    resident.teleport(&far.address("Docks")).await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_blocked_grid_on_our_own_host_sends_no_messages_and_check_says_what_passes() {
    let site = Site::start(Kind::Robust).await;
    site.trust(&format!("[grids.rough]\nurl = \"{}:9100\"\nlevel = \"blocked\"\n", site.ip)).await;
    let is_passed = async |port| {
        let before = site.grid.requests().len();
        let sender = format!("A.Visitor @{}:{port}", site.ip);
        message(site.grid.url(), Uuid::max(), &sender, "Hello").from(site.ip).send().await;
        site.grid.requests()[before..].iter().any(|it| it.call() == "grid_instant_message")
    };
    assert_eq!([is_passed(9100).await, is_passed(8002).await], [false, true]);
    assert!(site.run(&["check"]).1["warnings"].to_string().contains("on this grid's own host"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_block_holds_after_a_restart_although_the_name_no_longer_resolves() {
    let (mut site, rough) = (Site::start(Kind::Robust).await, address());
    // The resolver itself refuses a label this long, so nothing is asked of a name server.
    let name = format!("{}.test", "x".repeat(64));
    site.trust(&format!("[grids.rough]\nurl = \"{name}:8002\"\nlevel = \"blocked\"\n[grids.near]\nurl = \"localhost:1\"\nlevel = \"trusted\"\n")).await;
    let file = site.dir.path().join("addresses.json");
    eventually("the file", async || {
        std::fs::read_to_string(&file).ok().filter(|it| it.contains("localhost"))
    })
    .await;
    site.kill();
    std::fs::write(&file, json!({ name: [rough] }).to_string()).unwrap();
    site.restart().await;
    let fetch = || request("GET", &site.url(&format!("assets/{}", Uuid::max())));
    assert!(passed(&site, fetch().from(rough)).await.is_none() && passed(&site, fetch()).await.is_some());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_trusted_proxy_names_the_caller_and_nobody_else_does() {
    let proxy = address();
    let trust = |config| format!("trusted_proxies = [\"{proxy}\"]\n{config}");
    let site = Site::start_with(Kind::Robust, |grid, _| grid, trust).await;
    site.trust("[[rules]]\naddress = \"192.0.2.7\"\nlevel = \"blocked\"\n").await;
    let fetch = |client| {
        request("GET", &site.url(&format!("assets/{}", Uuid::max()))).header("X-Forwarded-For", client)
    };
    assert!(passed(&site, fetch("192.0.2.8, 192.0.2.7").from(proxy)).await.is_none());
    assert!(passed(&site, fetch("192.0.2.7, 192.0.2.8").from(proxy)).await.is_some());
    assert!(passed(&site, fetch("192.0.2.7")).await.is_some());
}
