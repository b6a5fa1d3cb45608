//! The user agent service, which follows residents on their travels (`UserAgentService`).

use std::net::Ipv4Addr;

use gridward_wire::xmlrpc::{Struct, Value};
use uuid::Uuid;

use super::{
    Kind, Shared,
    books::Trip,
    circuit::{Circuit, Outcome, VIA_LOGIN, vector},
};
use crate::web::Request;

/// A stock standalone names all but the last two.
const SERVICES: [&str; 8] = [
    "HomeURI",
    "InventoryServerURI",
    "AssetServerURI",
    "ProfileServerURI",
    "FriendsServerURI",
    "IMServerURI",
    "GroupsServerURI",
    "GatekeeperURI",
];
pub(super) const HOME_POSITION: [f32; 3] = [128.0, 128.0, 0.0];
const ACCOUNTS_CREATED: &str = "1798200000";

impl Shared {
    /// `/homeagent/`. As in stock, a call from 127.0.0.1 counts as the login server's.
    pub(super) async fn home_agent(&self, circuit: Circuit, request: &Request) -> Outcome {
        let gatekeeper = format!("{}/", circuit.text("gatekeeper_serveruri").trim_end_matches('/'));
        self.launch(circuit, &gatekeeper, request.caller() == Ipv4Addr::LOCALHOST).await
    }

    /// `LoginAgentToGrid`. It asks for neither a known caller nor a known session.
    pub(super) async fn launch(&self, mut circuit: Circuit, gatekeeper: &str, from_login: bool) -> Outcome {
        let (avatar, session) = (circuit.avatar, circuit.session);
        let token = format!("{gatekeeper};{}", Uuid::new_v4());
        let previous = {
            let mut books = self.books.lock();
            books.accounts.get(&avatar).ok_or("Forbidden to launch your agents from here")?;
            let known_ip = books.trips.get(&session).map(|trip| trip.client_ip.clone());
            if let Some(ip) = &known_ip {
                circuit.set("client_ip", ip.as_str());
            }
            let client_ip =
                known_ip.or(from_login.then(|| circuit.text("client_ip").to_owned())).unwrap_or_default();
            books.trips.insert(
                session,
                Trip { avatar, grid: gatekeeper.to_owned(), token: token.clone(), client_ip },
            )
        };
        circuit.set("service_session_id", token);
        let current = self.books.lock().trips.get(&session).cloned();

        // The whole text is compared: no alias, no other scheme.
        let outcome = match gatekeeper.eq_ignore_ascii_case(&self.url.to_string()) {
            true => self.admit(circuit).await,
            false => self.post_agent(gatekeeper, "foreignagent", avatar, circuit.write(VIA_LOGIN)).await,
        };
        match if outcome.is_ok() { current } else { previous } {
            Some(trip) => self.books.lock().trips.insert(session, trip),
            None => self.books.lock().trips.remove(&session),
        };
        outcome
    }

    pub(super) fn user_agent_service(&self, method: &str, params: &Struct) -> Option<Struct> {
        let [avatar, session] = ["userID", "sessionID"].map(|name| params.id(name).unwrap_or_default());
        let text = |name| params.text(name).unwrap_or("");
        let result = |text: &str| Struct::default().with("result", text);
        let verdict = |holds| result(if holds { "True" } else { "False" });
        let trip = self.books.lock().trips.get(&session).cloned();
        let resident = self.books.lock().accounts.get(&avatar).map(|account| account.resident.clone());
        Some(match (method, resident) {
            ("verify_agent", _) => verdict(trip.is_some_and(|trip| trip.token == text("token"))),
            // The grid's own address passes too, for residents behind the same NAT.
            ("verify_client", _) => {
                verdict(trip.is_some_and(|trip| [&trip.client_ip, self.url.host()].contains(&text("token"))))
            }
            ("agent_is_coming_home", _) => verdict(self.is_coming_home(session, text("externalName"))),
            ("logout_agent", _) => {
                self.end_trip(avatar, session);
                result("true")
            }
            ("get_home_region", Some(_)) => self
                .scenes
                .first()?
                .site
                .write()
                .with("position", vector(HOME_POSITION))
                .with("lookAt", "<0, 1, 0>"),
            ("get_home_region", None) => result("false"),
            ("get_server_urls", Some(_)) => {
                let urls = self
                    .services()
                    .fold(Struct::default(), |all, name| all.with(&format!("SRV_{name}"), &self.url));
                match self.kind {
                    // This one is stored as the ini file spells it.
                    Kind::Robust => {
                        urls.with("SRV_GatekeeperURI", self.url.to_string().trim_end_matches('/'))
                    }
                    Kind::Standalone => urls,
                }
            }
            ("get_server_urls", None) => result("No Service URLs"),
            ("get_user_info", Some(resident)) => result("success")
                .with("user_firstname", resident.first)
                .with("user_lastname", resident.last)
                .with("user_title", "")
                .with_value("user_flags", Value::Scalar("i4", "0".into()))
                .with_value("user_created", Value::Scalar("i4", ACCOUNTS_CREATED.into())),
            ("get_user_info", None) => result("failure"),
            ("locate_user", _) => match self.locate(avatar) {
                Some(grid) => Struct::default().with("URL", grid),
                None => result("Unable to locate user"),
            },
            _ => return None,
        })
    }

    /// The services that residents carry this grid's URL for.
    pub(super) fn services(&self) -> impl Iterator<Item = &'static str> {
        SERVICES.into_iter().take(SERVICES.len() - if self.kind == Kind::Standalone { 2 } else { 0 })
    }

    pub(super) fn is_coming_home(&self, session: Uuid, grid: &str) -> bool {
        self.books.lock().trips.get(&session).is_some_and(|trip| trip.grid.eq_ignore_ascii_case(grid))
    }

    /// The foreign grid that a resident is visiting.
    pub(super) fn locate(&self, avatar: Uuid) -> Option<String> {
        let (books, home) = (self.books.lock(), self.url.to_string());
        books
            .trips
            .values()
            .find(|trip| trip.avatar == avatar && trip.grid != home)
            .map(|trip| trip.grid.clone())
    }

    /// `LogoutAgent`, which does not check that the two belong together.
    pub(super) fn end_trip(&self, avatar: Uuid, session: Uuid) {
        let mut books = self.books.lock();
        books.trips.remove(&session);
        books.grid_users.entry(avatar).and_modify(|user| user.online = false);
    }
}
