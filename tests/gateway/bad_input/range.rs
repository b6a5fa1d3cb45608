//! A gateway with every door open, so that a broken body gets as far as its parser.

use std::time::Instant;

use gridward_certs::{Identity, partner_client};
use gridward_practice::{Grid, Kind, Listener, Traveller};
use serde_json::{Value, json};
use uuid::Uuid;

use super::routes::{Place, Route};
use crate::support::{
    eventually,
    http::{Request, request},
    last_body, stock, traveller,
    wired::Wired,
};

/// On each request, so that one that is passed on is seen even if the grid cannot read it.
const MARK: &str = "marked-as-broken";
/// What the gateway itself asks, to learn who is calling and to close a trip that it has refused.
const OWN_CALLS: [&str; 3] = ["verify_client", "grid_instant_message", "DELETE /agent"];

pub(crate) struct Range {
    pub(crate) wired: Wired,
    pub(crate) far: Grid,
    /// While they are abroad, uploads are read.
    resident: Traveller,
    circuit: Value,
    partner: rustls::ClientConfig,
}

impl Range {
    pub(crate) async fn open() -> Self {
        let (wired, far) = (Wired::start().await, stock(Kind::Robust));
        let mut resident = traveller(&wired.site.grid).await;
        resident.teleport(&wired.site.departure(&far, "Plaza")).await.unwrap();
        // The far grid fetches the resident's script in its own time, and that would count as forwarded.
        let is_fetched = || wired.site.grid.requests().iter().any(|it| it.call() == "GET /assets");
        eventually("the script's fetch", async || is_fetched().then_some(())).await;
        let circuit = last_body(&far, "POST /foreignagent");
        let key = Identity::generate().unwrap();
        let entry = format!(
            "[grids.partner]\nurl = \"partner.test:8002\"\nlevel = \"partner\"\nkeys = [\"{}\"]",
            key.pin()
        );
        wired.site.trust(&entry).await;
        let partner =
            partner_client(&key.certificate("x").unwrap(), vec![wired.site.key().parse().unwrap()]).unwrap();
        Self { wired, far, resident, circuit, partner }
    }

    /// A request for `route` that lacks only its body, and the visitor whose trip it belongs to.
    pub(crate) async fn aim(&self, route: &Route) -> (Request, Option<Traveller>) {
        let site = &self.wired.site;
        let visitor = match route.place {
            Place::Trip | Place::OgpRez => Some(traveller(&self.far).await),
            _ => None,
        };
        let avatar = visitor.as_ref().map_or(Uuid::max(), Traveller::avatar);
        let caps_path = Uuid::new_v4().to_string();
        let session = format!("Bearer {}", self.resident.session());
        let base = match (route.place, &visitor) {
            (Place::Trip, Some(visitor)) => self.admit(visitor, &caps_path).await,
            (Place::OgpRez, Some(visitor)) => {
                let grant = post(&self.ogp_request().await, &self.credentials(visitor)).await;
                text(&grant["rez_avatar/rez"])
            }
            (Place::OgpRequest, _) => self.ogp_request().await,
            (Place::OgpSeed, _) => {
                let agent = post(&site.url("ogp/login"), &self.credentials(&self.resident)).await;
                text(&agent["agent_seed_capability"])
            }
            (Place::Cookie, _) => text(&self.look_up(avatar).await["server_uri"]),
            (Place::Directory, _) => {
                let entry = request("POST", &site.url("directory")).header("Authorization", &session);
                site.url(&format!("directory/{}", entry.send().await.json()["id"]))
            }
            (place, _) => self.listener(place),
        };
        let (method, path) = route.line.split_once(' ').unwrap();
        let path = path.replace("CAPS_PATH", &caps_path).replace("ID", &avatar.to_string());
        let call = self.call(route.place, method, &(base + &path));
        (if route.place == Place::Directory { call.header("Authorization", &session) } else { call }, visitor)
    }

    pub(crate) fn listener(&self, place: Place) -> String {
        match place {
            Place::Departures => self.wired.site.departures_url(),
            Place::Sealed => self.wired.sealed_url(""),
            Place::Admin | Place::Operator => self.wired.site.admin_url(""),
            _ => self.wired.site.url(""),
        }
    }

    /// A marked request, from a caller whom `place` serves.
    pub(crate) fn call(&self, place: Place, method: &str, url: &str) -> Request {
        let (site, call) = (&self.wired.site, request(method, url).header("X-Test", MARK));
        match place {
            Place::PublicTls => call.tls(gridward_certs::stranger_client(false).unwrap()),
            Place::Partner => call.tls(self.partner.clone()),
            Place::Departures => call.from(site.ip),
            Place::Operator => call.header("Authorization", &format!("Bearer {}", site.admin_token())),
            _ => call,
        }
    }

    /// What has reached the grid since then, passed on or rewritten.
    pub(crate) fn forwarded(&self, since: Instant) -> Vec<String> {
        let received = self.wired.site.grid.requests().into_iter();
        let received = received.filter(|it| it.at >= since && it.listener != Listener::Private);
        let mut calls: Vec<_> = received.map(|it| it.call()).collect();
        calls.retain(|call| !OWN_CALLS.contains(&call.as_str()));
        for cable in [&self.wired.robust, &self.wired.simulator] {
            calls.extend(std::iter::repeat_n(MARK.to_owned(), cable.heard(MARK)));
            cable.forget();
        }
        calls
    }

    async fn look_up(&self, avatar: Uuid) -> Value {
        let url = self.wired.site.url(&format!("sim/Plaza?agent={avatar}&home={}", self.far.url()));
        request("GET", &url).send().await.json()
    }

    /// Plays the visitor's simulator up to its PUT, and gives the trip's URL.
    async fn admit(&self, visitor: &Traveller, caps_path: &str) -> String {
        let (avatar, home) = (visitor.avatar(), self.far.url());
        let found = self.look_up(avatar).await;
        let (trip, region) = (text(&found["server_uri"]), text(&found["trip_id"]));
        let query = gridward_wire::agent::AccessQuery::new(home, [128.0; 3]).to_json();
        let url = format!("{trip}agent/{avatar}/{region}/");
        assert_eq!(
            request("QUERYACCESS", &url).body("application/json", query).send().await.json()["success"],
            true
        );

        let ours = self.wired.site.grid.url().to_string();
        let mut circuit: Value =
            serde_json::from_str(&self.circuit.to_string().replace(&ours, &home.to_string())).unwrap();
        for (key, value) in [
            ("agent_id", json!(avatar)),
            ("session_id", json!(visitor.session())),
            ("caps_path", json!(caps_path)),
            ("destination_uuid", json!(region)),
            ("gatekeeper_serveruri", json!(ours)),
        ] {
            circuit[key] = value;
        }
        let answer = post(&format!("{home}homeagent/{avatar}/"), &circuit).await;
        assert_eq!(answer["success"], true, "{answer}");
        trip
    }

    async fn ogp_request(&self) -> String {
        let seed = post(&self.wired.site.url("ogp/region/Plaza"), &json!({})).await;
        text(&seed["capabilities"]["rez_avatar/request"])
    }

    fn credentials(&self, traveller: &Traveller) -> Value {
        json!({
            "agent_id": traveller.avatar(), "session_id": traveller.session(), "secure_session_id": Uuid::max(),
            "circuit_code": 1, "first_name": "Test", "last_name": "Visitor", "home_uri": self.far.url(),
        })
    }
}

async fn post(url: &str, body: &Value) -> Value {
    let reply = request("POST", url).json(body).send().await.json();
    assert_ne!(reply["connect"], false, "{reply}");
    reply
}

#[track_caller]
fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}
