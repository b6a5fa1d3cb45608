//! The calls that create an agent: `QUERYACCESS`, `/homeagent/` and `/foreignagent/`.

use serde_json::{Map, Value, json};
use uuid::Uuid;

use crate::{
    GridUrl, Malformed, json,
    region::{Footprint, Region},
};

/// The newest version of the simulator protocol, as .NET widens the `float` 0.8.
const NEWEST_VERSION: f64 = 0.8_f32 as f64;
const OLDEST_VERSION: f64 = 0.3_f32 as f64;
/// OpenSimulator's own is a UUID.
const MAX_CAPS_PATH_BYTES: usize = 64;

/// A simulator's or gatekeeper's yes or no.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Answer {
    /// Whether the avatar may come.
    pub success: bool,
    /// A refusal's reason, which the viewer shows word for word.
    pub reason: String,
}

impl Answer {
    /// Reads the JSON reply. OpenSimulator leaves `success` out when it is false.
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        let members = json::object(bytes)?;
        let success = members.get("success") == Some(&Value::Bool(true));
        Ok(Self { success, reason: json::text(&members, "reason")?.to_owned() })
    }

    /// The JSON reply.
    pub fn to_json(&self) -> Vec<u8> {
        json!({ "success": self.success, "reason": self.reason }).to_string().into_bytes()
    }
}

/// The body of a `QUERYACCESS`: may this avatar come, and in which version of the protocol?
#[derive(Debug, Clone)]
pub struct AccessQuery(Map<String, Value>);

impl AccessQuery {
    /// The query that a current simulator would send.
    pub fn new(home: &GridUrl, position: [f32; 3]) -> Self {
        let members = [
            ("viaTeleport", true.into()),
            ("position", vector_text(position).into()),
            ("my_version", "SIMULATION/0.3".into()),
            ("simulation_service_supported_min", OLDEST_VERSION.into()),
            ("simulation_service_supported_max", NEWEST_VERSION.into()),
            ("simulation_service_accepted_min", OLDEST_VERSION.into()),
            ("simulation_service_accepted_max", NEWEST_VERSION.into()),
            ("agent_home_uri", home.to_string().into()),
        ];
        Self(members.into_iter().map(|(key, value): (&str, Value)| (key.to_owned(), value)).collect())
    }

    /// Reads a query, refusing the wrong types on which OpenSimulator would throw.
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        let members = json::object(bytes)?;
        vector(&members, "position")?;
        json::text(&members, "my_version")?;
        grid(&members, "agent_home_uri")?;
        match members.iter().find(|(key, value)| key.starts_with("simulation_service_") && !value.is_number())
        {
            Some((key, _)) => Err(Malformed::new(format_args!("{key} is not a number"))),
            None => Ok(Self(members)),
        }
    }

    /// The avatar's home, as the caller tells it.
    pub fn home(&self) -> Option<GridUrl> {
        grid(&self.0, "agent_home_uri").ok().flatten()
    }

    /// The body to send on.
    pub fn to_json(&self) -> Vec<u8> {
        to_json(&self.0)
    }

    /// The yes that a current simulator would give.
    pub fn yes(&self) -> Vec<u8> {
        let agreed =
            |key| self.0.get(key).and_then(Value::as_f64).map_or(OLDEST_VERSION, |it| it.min(NEWEST_VERSION));
        let answer = serde_json::json!({
            "success": true,
            "reason": "",
            "version": "SIMULATION/0.3",
            "negotiated_inbound_version": agreed("simulation_service_accepted_max"),
            "negotiated_outbound_version": agreed("simulation_service_supported_max"),
        });
        answer.to_string().into()
    }
}

/// The secrets by which a viewer opens a circuit. They last a whole login, on every grid.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Login {
    /// The avatar's id.
    pub avatar: Uuid,
    /// The session id.
    pub session: Uuid,
    /// The circuit code.
    pub code: u32,
}

impl std::fmt::Debug for Login {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Login").field("avatar", &self.avatar).finish_non_exhaustive()
    }
}

/// The body of `/homeagent/` and `/foreignagent/` (`AgentCircuitData`).
///
/// Members that the gateway has no interest in travel on untouched.
#[derive(Clone)]
pub struct CircuitData {
    members: Map<String, Value>,
    login: Login,
    home: GridUrl,
}

/// The region that an avatar is leaving, as the caller tells it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Source {
    /// The region's id.
    pub region: Uuid,
    /// The region's name.
    pub name: String,
    /// Its grid's gatekeeper.
    pub grid: Option<GridUrl>,
    /// Its first cell on the map.
    pub place: Option<Footprint>,
}

impl CircuitData {
    /// Reads inflated circuit data, checking every member that a decision hangs on.
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        let members = json::object(bytes)?;
        let login = Login {
            avatar: json::id(&members, "agent_id")?,
            session: json::id(&members, "session_id")?,
            code: json::text(&members, "circuit_code")?
                .parse()
                .map_err(|_| Malformed::new("circuit_code is not a number"))?,
        };
        if login.avatar.is_nil() || login.session.is_nil() {
            return Err(Malformed::new("agent_id or session_id is missing"));
        }
        for key in
            ["first_name", "last_name", "service_session_id", "client_ip", "viewer", "channel", "mac", "id0"]
        {
            json::text(&members, key)?;
        }
        json::id(&members, "destination_uuid")?;
        json::id(&members, "source_uuid")?;
        vector(&members, "start_pos")?;
        grid(&members, "gatekeeper_serveruri")?;
        // It becomes part of a URL, and the name of a route on the simulator.
        let caps_path = json::text(&members, "caps_path")?;
        if !(1..=MAX_CAPS_PATH_BYTES).contains(&caps_path.len())
            || !caps_path.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
        {
            return Err(Malformed::new("caps_path is not a plain id"));
        }
        let home = home_url(&members).ok_or_else(|| Malformed::new("HomeURI is missing"))?.parse()?;
        Ok(Self { members, login, home })
    }

    /// The body to send on.
    pub fn to_json(&self) -> Vec<u8> {
        to_json(&self.members)
    }

    /// Whose circuit it is.
    pub fn login(&self) -> Login {
        self.login
    }

    /// The avatar's home, as the caller tells it.
    pub fn home(&self) -> &GridUrl {
        &self.home
    }

    /// The same, letter for letter, as OpenSimulator keeps it in a visitor's identifier.
    pub fn home_as_written(&self) -> &str {
        home_url(&self.members).unwrap_or("")
    }

    /// `First Last`, also for a visitor, whom grids call `First.Last @home`.
    pub fn name(&self) -> String {
        match (self.text("first_name"), self.text("last_name")) {
            (first, last) if last.starts_with('@') => first.replacen('.', " ", 1),
            (first, last) => format!("{first} {last}"),
        }
    }

    /// The viewer's name and version, as OpenSimulator's access rules see it (`Util.GetViewerName`).
    pub fn viewer(&self) -> String {
        match self.text("viewer") {
            viewer if viewer.contains(' ') => viewer.to_owned(),
            version => format!("{} {version}", self.text("channel")),
        }
    }

    /// A text member such as `mac`, `id0`, `client_ip` or `service_session_id`; empty when absent.
    pub fn text(&self, key: &str) -> &str {
        json::text(&self.members, key).unwrap_or("")
    }

    /// The path, below a region's `server_uri`, at which the viewer asks for its capabilities.
    pub fn seed_path(&self) -> String {
        format!("CAPS/{}0000/", self.text("caps_path"))
    }

    /// The region asked for.
    pub fn destination(&self) -> Uuid {
        json::id(&self.members, "destination_uuid").unwrap_or_default()
    }

    /// The grid asked for; only `/homeagent/` names one.
    pub fn gatekeeper(&self) -> Option<GridUrl> {
        grid(&self.members, "gatekeeper_serveruri").ok().flatten()
    }

    /// Where the avatar is now. A login comes from nowhere.
    pub fn source(&self) -> Option<Source> {
        let region = json::id(&self.members, "source_uuid").ok().filter(|id| !id.is_nil())?;
        let grid = grid(&self.members, "source_server_uri").ok().flatten();
        let [x, y] = ["source_x", "source_y"].map(|key| self.text(key).parse().ok());
        let place = x.zip(y).map(|(x, y)| Footprint::cell(x, y));
        Some(Source { region, name: self.text("source_name").to_owned(), grid, place })
    }

    /// Where in the region the avatar wants to land.
    pub fn position(&self) -> [f32; 3] {
        vector(&self.members, "start_pos").ok().flatten().unwrap_or([128.0, 128.0, 30.0])
    }

    /// The appearance, which is the real one only at a login.
    pub fn appearance(&self) -> &Value {
        self.members.get("packed_appearance").unwrap_or(&Value::Null)
    }

    /// Removes the appearance, so that the region starts from its default.
    pub fn drop_appearance(&mut self) {
        self.members.shift_remove("packed_appearance");
        self.members.shift_remove("appearance_serial");
    }

    /// Aims the call at `region`. Neighbours' seeds mean nothing on another grid, and are dropped.
    pub fn set_destination(&mut self, region: &Region) {
        self.set("destination_uuid", region.id);
        self.set("destination_name", &region.name);
        self.set("destination_x", region.footprint.x);
        self.set("destination_y", region.footprint.y);
        self.members.shift_remove("children_seeds");
    }

    /// Aims a `/homeagent/` call at a grid.
    pub fn set_gatekeeper(&mut self, grid: &GridUrl) {
        // A home knows itself only in its own spelling, scheme included (`UserAgentService`).
        let url = match *grid == self.home {
            true => format!("{}/", self.home_as_written().trim_end_matches('/')),
            false => grid.to_string(),
        };
        self.set("gatekeeper_serveruri", url);
        self.set("gatekeeper_host", grid.host());
        self.set("gatekeeper_port", grid.port());
    }

    /// Sets the token that a gatekeeper will ask the avatar's home about.
    pub fn set_token(&mut self, token: &str) {
        self.set("service_session_id", token);
    }

    /// Sets the flags that the gatekeeper adds to its own.
    pub fn set_teleport_flags(&mut self, flags: u32) {
        self.set("teleport_flags", flags);
    }

    /// Gives the agent a fresh seed capability and landing place, for a further trip.
    pub fn renew(&mut self, caps_path: Uuid, position: [f32; 3]) {
        self.set("caps_path", caps_path);
        self.set("start_pos", vector_text(position));
        self.members.shift_remove("service_session_id");
    }

    /// Replaces the URLs at which regions fetch the avatar's assets, inventory and friends.
    pub fn set_service_urls<'a>(&mut self, urls: impl IntoIterator<Item = (&'a str, &'a str)>) {
        let urls: Map<_, _> = urls.into_iter().map(|(name, url)| (name.to_owned(), url.into())).collect();
        let flat = urls.iter().flat_map(|(name, url)| [name.as_str().into(), url.clone()]).collect();
        self.members.insert("service_urls".into(), Value::Array(flat));
        self.members.insert("serviceurls".into(), Value::Object(urls));
        if let Some(home) = home_url(&self.members).and_then(|url| url.parse().ok()) {
            self.home = home;
        }
    }

    fn set(&mut self, key: &str, text: impl ToString) {
        self.members.insert(key.to_owned(), text.to_string().into());
    }
}

/// As OpenSimulator finds it: in the map if there is one, else the last in the flat list.
fn home_url(members: &Map<String, Value>) -> Option<&str> {
    if let Some(Value::Object(urls)) = members.get("serviceurls") {
        return urls.get("HomeURI")?.as_str();
    }
    let (pairs, _) = members.get("service_urls")?.as_array()?.as_chunks();
    pairs.iter().rfind(|[name, _]| name == "HomeURI").and_then(|[_, url]| url.as_str())
}

fn grid(members: &Map<String, Value>, key: &str) -> Result<Option<GridUrl>, Malformed> {
    Some(json::text(members, key)?).filter(|url| !url.is_empty()).map(str::parse).transpose()
}

fn vector(members: &Map<String, Value>, key: &str) -> Result<Option<[f32; 3]>, Malformed> {
    match json::text(members, key)? {
        "" => Ok(None),
        text => {
            parse_vector(text).map(Some).ok_or_else(|| Malformed::new(format_args!("{key} is not a vector")))
        }
    }
}

/// Reads OpenSimulator's `<x, y, z>`.
pub fn parse_vector(text: &str) -> Option<[f32; 3]> {
    let mut numbers = text.trim_matches(['<', '>']).split(',').map(|n| n.trim().parse().ok());
    let vector: [f32; 3] = [numbers.next()??, numbers.next()??, numbers.next()??];
    (numbers.next().is_none() && vector.iter().all(|n| n.is_finite())).then_some(vector)
}

pub(crate) fn vector_text([x, y, z]: [f32; 3]) -> String {
    format!("<{x}, {y}, {z}>")
}

fn to_json(members: &Map<String, Value>) -> Vec<u8> {
    // A map with text keys always serialises.
    serde_json::to_vec(members).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn circuit(change: Value) -> Result<CircuitData, Malformed> {
        let mut body = json!({
            "agent_id": "22222222-2222-4222-8222-222222222222",
            "session_id": "df45310f-b5bc-43ad-a318-b5538fb07ff3",
            "circuit_code": "423327873",
            "caps_path": "5764d876-9345-4949-9085-ae5bed8c4ac6",
            "first_name": "Test.Traveller",
            "last_name": "@alpha.test:8002",
            "serviceurls": { "HomeURI": "http://alpha.test:8002/" },
            "unknown": [1, { "kept": true }],
        });
        body.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        CircuitData::parse(body.to_string().as_bytes())
    }

    #[test]
    fn unknown_members_travel_on() {
        let data = circuit(json!({})).unwrap();
        assert_eq!((data.name().as_str(), data.login().code), ("Test Traveller", 423_327_873));
        assert!(String::from_utf8(data.to_json()).unwrap().ends_with(r#""unknown":[1,{"kept":true}]}"#));
    }

    #[test]
    fn the_home_is_the_one_that_opensimulator_would_take() {
        let flat = json!(["HomeURI", "http://first.test/", "HomeURI", "http://last.test/"]);
        assert_eq!(circuit(json!({ "service_urls": flat })).unwrap().home().host(), "alpha.test");
        assert_eq!(
            circuit(json!({ "service_urls": flat, "serviceurls": 0 })).unwrap().home().host(),
            "last.test"
        );
    }

    #[test]
    fn a_home_is_addressed_in_its_own_spelling() {
        let mut data = circuit(json!({ "serviceurls": { "HomeURI": "http://Alpha.test" } })).unwrap();
        data.set_gatekeeper(&"https://alpha.test:80".parse().unwrap());
        assert_eq!(data.text("gatekeeper_serveruri"), "http://Alpha.test/");
    }

    #[test]
    fn wrong_types_are_refused() {
        for change in [
            json!({ "agent_id": 5 }),
            json!({ "agent_id": "{22222222-2222-4222-8222-222222222222}" }),
            json!({ "circuit_code": "-1" }),
            json!({ "caps_path": "../agent" }),
            json!({ "mac": ["a"] }),
            json!({ "start_pos": "<1, NaN, 3>" }),
            json!({ "serviceurls": {} }),
            json!({ "gatekeeper_serveruri": "http://g.test/grid?" }),
        ] {
            assert!(circuit(change.clone()).is_err(), "{change}");
        }
    }

    #[test]
    fn a_reply_without_success_is_a_refusal() {
        assert_eq!(
            Answer::parse(br#"{"reason":"No"}"#).unwrap(),
            Answer { success: false, reason: "No".into() }
        );
    }
}
