//! What a blocked or unknown caller can learn and do.

use gridward_practice::Kind;
use gridward_trust::policy::TEMPLATE;
use serde_json::json;
use uuid::Uuid;

use crate::{
    arrivals::{inventory, suitcase},
    support::{
        Site, address, eventually,
        http::{Request, request, xmlrpc},
        stock, traveller,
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
