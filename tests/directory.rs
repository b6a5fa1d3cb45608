//! The directory of who is where, on the real binary.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, clippy::panic)]

mod support;

use std::fs;

use gridward_certs::{Identity, partner_client};
use gridward_practice::{Kind, Traveller};
use serde_json::{Value, json};
use support::{
    BOTH_KINDS, Site, address, eventually,
    http::{Request, request, xmlrpc},
    stock, traveller,
};

fn who(site: &Site) -> Vec<Value> {
    site.run(&["who"]).1["travellers"].as_array().unwrap().clone()
}

async fn entry(site: &Site, traveller: &Traveller, holds: impl Fn(&Value) -> bool) -> Value {
    let is_it = |entry: &Value| entry["avatar"] == traveller.avatar().to_string() && holds(entry);
    eventually("an entry", async || who(site).into_iter().find(is_it)).await
}

fn as_holder(site: &Site, holder: &Traveller, method: &str, below: &str) -> Request {
    request(method, &site.url(&format!("directory{below}")))
        .header("Authorization", &format!("Bearer {}", holder.session()))
}

async fn refusal(request: Request) -> (u16, String) {
    let reply = request.send().await;
    (reply.status, reply.json()["error"].as_str().unwrap().to_owned())
}

/// Lets time pass for the directory alone, and has the gateway call the roll.
async fn age(site: &mut Site, minutes: i64) {
    site.kill();
    let db = rusqlite::Connection::open(site.dir.path().join("gridward.db")).unwrap();
    db.execute("UPDATE stays SET seen = seen - ?", [minutes * 60_000]).unwrap();
    db.execute("UPDATE short_ids SET freed = freed - ?", [minutes * 60_000]).unwrap();
    site.restart().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_resident_keeps_one_id_from_login_through_trips_to_logout() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Standalone));
    let mut resident = traveller(&site.grid).await;
    let id = entry(&site, &resident, |entry| entry["abroad_at"].is_null()).await["id"].clone();

    resident.teleport(&site.departure(&far, "Docks")).await.unwrap();
    let abroad = entry(&site, &resident, |entry| entry["region"] == "Docks").await;
    assert_eq!((&abroad["id"], &abroad["abroad_at"]), (&id, &json!(far.url())));
    let (status, answer) = site.run(&["kick", &id.to_string()]);
    assert_eq!((status, &answer["error"]), (1, &json!("abroad")));
    assert!(far.whereabouts(resident.avatar()).is_some());

    resident.teleport_home().await.unwrap();
    let home = entry(&site, &resident, |entry| entry["region"] == "Plaza").await;
    assert_eq!((&home["id"], &home["abroad_at"]), (&id, &Value::Null));
    resident.logout().await.unwrap();
    eventually("the entry to go", async || who(&site).is_empty().then_some(())).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn kick_ends_a_visit_and_clears_a_ghost() {
    for kind in BOTH_KINDS {
        let (site, far) = (Site::start(kind).await, stock(kind));
        let (mut visitor, mut ghost) = (traveller(&far).await, traveller(&far).await);
        for traveller in [&mut visitor, &mut ghost] {
            traveller.teleport(&site.grid.address("Docks")).await.unwrap();
        }
        let listed = entry(&site, &visitor, |entry| entry["home"] == json!(far.url())).await;
        let ghost_id = entry(&site, &ghost, |_| true).await["id"].to_string();
        // A visitor's logout goes to its own home, and not through us.
        ghost.logout().await.unwrap();

        let (status, kicked) = site.run(&["kick", listed["avatar_name"].as_str().unwrap()]);
        assert_eq!((status, &kicked["was_present"]), (0, &json!(true)));
        assert_eq!(site.grid.whereabouts(visitor.avatar()), None);
        assert_eq!(site.run(&["kick", &ghost_id]).1["was_present"], false);
        assert_eq!(who(&site), [] as [Value; 0]);
        assert_eq!(site.run(&["kick", &ghost_id]).0, 1);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn an_untrusted_visitor_reads_only_their_own_entry_until_banned_or_gone() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let (resident, mut visitor) = (traveller(&site.grid).await, traveller(&far).await);
    visitor.teleport(&site.grid.address("Docks")).await.unwrap();
    let (other, own) = (entry(&site, &resident, |_| true).await, entry(&site, &visitor, |_| true).await);
    let read = async |visitor: &Traveller, entry: &Value| {
        as_holder(&site, visitor, "GET", &format!("/{}", entry["id"])).send().await.status
    };
    assert_eq!((read(&visitor, &own).await, read(&visitor, &other).await), (200, 403));
    site.trust(&support::named("far", &far, "trusted")).await;
    assert_eq!(read(&visitor, &other).await, 200);
    site.trust(&format!("[[rules]]\navatar = \"{}\"\nlevel = \"blocked\"\n", visitor.avatar())).await;
    assert_eq!(read(&visitor, &own).await, 403);

    site.trust("").await;
    visitor.teleport_home().await.unwrap();
    eventually("the access to end", async || (read(&visitor, &own).await == 401).then_some(())).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_stranger_cannot_send_the_grids_kick() {
    let site = Site::start(Kind::Robust).await;
    let resident = traveller(&site.grid).await;
    for dialog in ["+g==", "+h==", " +g=="] {
        let kick = xmlrpc(
            &site.url(""),
            "grid_instant_message",
            &[("to_agent_id", &resident.avatar()), ("dialog", &dialog)],
        );
        assert_eq!(kick.send().await.xmlrpc().text("success"), Some("FALSE"));
    }
    assert!(site.grid.requests().iter().all(|request| request.call() != "grid_instant_message"));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_grid_that_knows_a_logins_secrets_cannot_use_them_by_ogp() {
    let site = Site::start(Kind::Robust).await;
    let resident = traveller(&site.grid).await;
    let secrets = json!({
        "agent_id": resident.avatar(), "session_id": resident.session(), "secure_session_id": resident.session(),
        "circuit_code": 1, "first_name": "Test", "last_name": "Traveller",
    });
    let post = |url: &str| request("POST", url).body("application/json", secrets.to_string());
    assert_eq!(refusal(post(&site.url("ogp/login")).from(address())).await, (401, "not-logged-in".into()));
    assert_eq!(post(&site.url("ogp/login")).send().await.status, 200);

    let seed = post(&site.url("ogp/region/Docks")).send().await.json();
    let capability = seed["capabilities"]["rez_avatar/request"].as_str().unwrap();
    assert_eq!(refusal(post(capability).from(address())).await, (200, "not-abroad".into()));
    assert_eq!(site.grid.whereabouts(resident.avatar()).unwrap().region, "Plaza");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_silent_are_asked_after_and_only_the_absent_expire() {
    let (mut site, far) = (Site::start(Kind::Standalone).await, stock(Kind::Robust));
    let (here, mut abroad, mut gone) =
        (traveller(&site.grid).await, traveller(&site.grid).await, traveller(&site.grid).await);
    abroad.teleport(&far.address("Docks")).await.unwrap();
    // A standalone's logout stays in its own process.
    gone.logout().await.unwrap();
    let freed = entry(&site, &gone, |_| true).await["id"].clone();

    age(&mut site, 6).await;
    let left = eventually("the ghost to expire", async || Some(who(&site)).filter(|all| all.len() < 3)).await;
    let left: Vec<_> = left.iter().map(|entry| entry["avatar"].clone()).collect();
    assert_eq!(left, [json!(here.avatar()), json!(abroad.avatar())]);

    let early = traveller(&site.grid).await;
    assert_ne!(entry(&site, &early, |_| true).await["id"], freed);
    age(&mut site, 61).await;
    let late = traveller(&site.grid).await;
    assert_eq!(entry(&site, &late, |_| true).await["id"], freed);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn only_the_holder_sets_and_releases() {
    let (site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    site.trust(&support::named("far", &far, "trusted")).await;
    let (ada, mut ben) = (traveller(&site.grid).await, traveller(&far).await);
    ben.teleport(&site.grid.address("Docks")).await.unwrap();
    entry(&site, &ben, |_| true).await;
    let id = as_holder(&site, &ada, "POST", "").send().await.json()["id"].clone();
    assert_eq!(entry(&site, &ada, |_| true).await["id"], id);

    let set = |holder, field: &str, value: &str| {
        as_holder(&site, holder, "PUT", &format!("/{id}/{field}"))
            .body("application/json", json!({ "value": value }).to_string())
    };
    for field in ["name", "description", "address"] {
        let acknowledged = json!({ "id": id, "field": field, "value": "<é>\n" });
        assert_eq!(set(&ada, field, "<é>\n").send().await.json(), acknowledged);
        assert_eq!(refusal(set(&ben, field, "taken")).await, (403, "not-the-holder".into()));
        assert_eq!(
            as_holder(&site, &ben, "GET", &format!("/{id}/{field}")).send().await.json(),
            acknowledged
        );
    }
    assert_eq!(refusal(set(&ada, "name", &"n".repeat(257))).await, (400, "malformed".into()));
    // A grid that Ada has visited knows her session.
    assert_eq!(refusal(set(&ada, "name", "x").from(address())).await, (401, "not-logged-in".into()));

    let path = format!("/{id}");
    assert_eq!(refusal(request("GET", &site.url(&format!("directory{path}")))).await.0, 401);
    assert_eq!(refusal(as_holder(&site, &ben, "DELETE", &path)).await.0, 403);
    assert_eq!(as_holder(&site, &ada, "DELETE", &path).send().await.json()["released"], true);
    assert_eq!(refusal(as_holder(&site, &ben, "GET", &path)).await, (404, "not-listed".into()));
    let again = as_holder(&site, &ada, "POST", "").send().await.json();
    assert!(again["id"].is_u64() && again["id"] != id && again["description"] == "", "{again}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn the_policy_says_who_may_look_someone_up() {
    let (site, partner) = (Site::start(Kind::Robust).await, Site::start(Kind::Standalone).await);
    let (ada, ben) = (traveller(&site.grid).await, traveller(&site.grid).await);
    let [adas, bens] = [entry(&site, &ada, |_| true).await, entry(&site, &ben, |_| true).await];
    let closed = "\n[levels.untrusted]\nlocate_residents = false\n";
    site.trust(&format!("{}{closed}", partner.as_partner())).await;
    let key = fs::read_to_string(partner.dir.path().join("keys/identity.key")).unwrap();
    let certificate = Identity::from_pem(&key).unwrap().certificate("x").unwrap();
    let list = || {
        request("GET", &site.url("directory"))
            .tls(partner_client(&certificate, vec![site.key().parse().unwrap()]).unwrap())
    };

    assert_eq!(list().send().await.json()["travellers"], json!([adas, bens]));
    assert_eq!(refusal(as_holder(&site, &ada, "GET", "")).await, (403, "not-a-partner".into()));
    let look_up = |entry: &Value| as_holder(&site, &ada, "GET", &format!("/{}", entry["id"]));
    assert_eq!(look_up(&adas).send().await.json(), adas);
    assert_eq!(refusal(look_up(&bens)).await, (403, "may-not-locate".into()));
    for method in ["locate_user", "get_user_info"] {
        let answer = xmlrpc(&site.url(""), method, &[("userID", &ben.avatar())]).send().await.xmlrpc();
        assert_eq!(answer.text("result"), Some("failure"));
    }

    site.trust(&format!("{}\n[levels.partner]\nlocate_residents = false\n", partner.as_partner())).await;
    assert_eq!(refusal(list()).await, (403, "may-not-locate".into()));
}
