//! A practice grid: how to start one, and the controls that demos and tests use.

mod agent;
mod assets;
mod books;
mod builder;
mod circuit;
mod forms;
mod gatekeeper;
mod home;
mod inventory;
mod login;
mod messages;
mod ogp;
mod routes;
mod simulator;
mod site;
mod teleport;
mod viewers;

use std::{
    collections::VecDeque,
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use gridward_wire::{GridUrl, xmlrpc::Call};
use http::{HeaderMap, Method};
use parking_lot::Mutex;
use serde_json::{Value, json};
use uuid::Uuid;

pub use builder::{Builder, Region};

use self::{books::Books, simulator::Scene};
use crate::{
    outfit::{Attachment, Object},
    scope::Scope,
    web::Client,
};

/// The two ways that OpenSimulator is run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Public services, private services and the simulator each have a port. The simulator calls
    /// its own grid's `/homeagent/` and `logout_agent` at the public URL.
    Robust,
    /// One port serves everything, and those two calls stay in the process.
    Standalone,
}

/// A running practice grid. It stops when dropped.
pub struct Grid(Arc<Shared>);

/// An account.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resident {
    /// The avatar's id.
    pub id: Uuid,
    /// The first name.
    pub first: String,
    /// The last name.
    pub last: String,
}

/// Where an avatar is root.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Whereabouts {
    /// The region's name.
    pub region: String,
    /// The name shown there: `First Last`, or `First.Last @host:port` for a visitor.
    pub name: String,
    /// What it wears there.
    pub attachments: Vec<Attachment>,
}

/// A way for a region to let travellers down.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// QUERYACCESS refuses, with this reason.
    RefuseAccess(String),
    /// The PUT is answered `False`.
    FailPut,
    /// The PUT is never answered.
    HangPut,
    /// Once an agent has been created, the simulator and all its regions stop for good, HTTP and
    /// UDP. On a standalone that is the whole grid.
    DieAfterCreate,
}

/// One of a grid's HTTP ports. A standalone has only the public one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Listener {
    /// Login, gatekeeper, user agents, and the restricted asset and inventory services.
    Public,
    /// Presence, grid users, and assets and inventory without restrictions.
    Private,
    /// Agent calls and capabilities.
    Simulator,
}

/// A request that a grid received.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Received {
    /// When it had been read.
    pub at: Instant,
    /// Where it came in.
    pub listener: Listener,
    /// The address that it really came from.
    pub peer: IpAddr,
    /// Its method.
    pub method: Method,
    /// Its path and query.
    pub path: String,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body, inflated.
    pub body: Bytes,
}

type Edit = Arc<dyn Fn(&mut Value) + Send + Sync>;

/// What a grid's services and its simulator have in common.
struct Shared {
    kind: Kind,
    url: GridUrl,
    private_url: Option<GridUrl>,
    /// The first is the default region, and every resident's home.
    scenes: Vec<Arc<Scene>>,
    books: Mutex<Books>,
    client: Client,
    /// Where the start-up hook sends departures, while the simulator has one.
    hook: Mutex<Option<Arc<Client>>>,
    source_address: Option<IpAddr>,
    received: Mutex<VecDeque<Received>>,
    edit_leavers: Mutex<Option<Edit>>,
    hurry: u32,
    with_ogp: bool,
    scope: Scope,
    /// Stops first, and alone, when the simulator dies.
    simulator_scope: Scope,
}

impl Grid {
    /// The URL that the grid is known by: its gatekeeper, home and login URL.
    pub fn url(&self) -> &GridUrl {
        &self.0.url
    }

    /// Robust's private port.
    pub fn private_url(&self) -> Option<&GridUrl> {
        self.0.private_url.as_ref()
    }

    /// What to search for on another grid's map to find `region`.
    pub fn address(&self, region: &str) -> String {
        format!("{}:{region}", self.url().authority())
    }

    /// One of the grid's regions.
    pub fn region(&self, name: &str) -> Option<Region> {
        self.0.scene_named(name).map(|scene| scene.site.region.clone())
    }

    /// Adds an account that wears "Hat" and "Counter HUD", whose script "counter" has state.
    pub fn add_resident(&self, first: &str, last: &str) -> Resident {
        self.add_resident_as(Uuid::new_v4(), first, last)
    }

    /// As [`Grid::add_resident`], with a chosen id.
    pub fn add_resident_as(&self, id: Uuid, first: &str, last: &str) -> Resident {
        let resident = Resident { id, first: first.to_owned(), last: last.to_owned() };
        self.0.books.lock().open_account(resident.clone(), Object::usual(id));
        resident
    }

    /// From their next login on, the resident wears that many scripted attachments instead.
    pub fn dress(&self, resident: &Resident, attachments: usize, prims_each: usize) {
        let objects = Object::many(resident.id, attachments, prims_each);
        self.0.books.lock().dress(resident.id, objects);
    }

    /// Where on this grid the avatar is root, if anywhere.
    pub fn whereabouts(&self, avatar: Uuid) -> Option<Whereabouts> {
        let agent = self.0.root_agent(avatar)?;
        let attachments =
            agent.state.borrow().outfit.objects.iter().map(|worn| worn.summary.clone()).collect();
        Some(Whereabouts { region: agent.site.region.name.clone(), name: agent.circuit.name(), attachments })
    }

    /// The latest 1,024 requests, oldest first.
    pub fn requests(&self) -> Vec<Received> {
        self.0.received.lock().iter().cloned().collect()
    }

    /// Sends departures to this proxy from now on, as the start-up hook does, or stops doing so.
    pub fn set_hook(&self, departures: Option<GridUrl>) {
        *self.0.hook.lock() = departures.map(|url| Client::new(self.0.source_address).by_way_of(url).into());
    }

    /// Gives the map a hyperlink, as if from an earlier search.
    pub fn add_link(&self, name: &str, id: Uuid, gatekeeper: &GridUrl) {
        let links = &mut self.0.books.lock().hyperlinks;
        let region = Region { id, ..(name, links.len() as u32 + 1, 0).into() };
        links.push(books::Hyperlink { region, gatekeeper: gatekeeper.to_string() });
    }

    /// Sets or clears a region's fault.
    ///
    /// # Errors
    /// The grid has no such region.
    pub fn set_fault(&self, region: &str, fault: impl Into<Option<Fault>>) -> anyhow::Result<()> {
        let scene =
            self.0.scene_named(region).ok_or_else(|| anyhow::anyhow!("no region is called {region:?}"))?;
        *scene.fault.lock() = fault.into();
        Ok(())
    }

    /// Edits the AgentData of everyone who leaves a region, in place of any earlier edit.
    pub fn edit_leavers(&self, edit: impl Fn(&mut Value) + Send + Sync + 'static) {
        *self.0.edit_leavers.lock() = Some(Arc::new(edit));
    }

    /// An edit that adds an attachment of that name, which holds the script "listener" and comes
    /// from no inventory.
    pub fn plant_on_leavers(&self, name: &str) {
        let name = name.to_owned();
        self.edit_leavers(move |data| {
            let planted =
                Object::planted(circuit::id(data, "agent_uuid").unwrap_or_default(), &name).export(0);
            let worn = data.as_object_mut().map(|data| data.entry("attach_objects").or_insert(json!([])));
            if let Some(Value::Array(worn)) = worn {
                worn.push(planted);
            }
        });
    }

    /// An edit that drops all script state, as honest simulators often do.
    pub fn strip_state_from_leavers(&self) {
        self.edit_leavers(|data| {
            let worn = data.get_mut("attach_objects").and_then(Value::as_array_mut).into_iter().flatten();
            worn.filter_map(Value::as_object_mut).for_each(|entry| drop(entry.shift_remove("state")));
        });
    }
}

impl Drop for Grid {
    fn drop(&mut self) {
        self.0.simulator_scope.stop();
        self.0.scope.stop();
    }
}

impl Whereabouts {
    /// The attachments' names.
    pub fn wearing(&self) -> Vec<&str> {
        self.attachments.iter().map(|worn| worn.name.as_str()).collect()
    }
}

impl Received {
    /// The XML-RPC method, such as `get_region`, or else the HTTP method and the first segment of
    /// the path, such as `POST /homeagent`.
    pub fn call(&self) -> String {
        match self.path.split(['/', '?']).nth(1).unwrap_or("") {
            "" if let Ok(call) = Call::parse(&self.body) => call.method,
            route => format!("{} /{route}", self.method),
        }
    }
}

impl Shared {
    /// One of stock's waits, at this grid's pace.
    fn wait(&self, stock: Duration) -> Duration {
        stock / self.hurry
    }

    /// The client that the hook redirects, if the caller is in the simulator's process.
    fn hook(&self, in_simulator: bool) -> Option<Arc<Client>> {
        self.hook.lock().clone().filter(|_| in_simulator || self.kind == Kind::Standalone)
    }

    fn scene(&self, id: Uuid) -> Option<&Arc<Scene>> {
        self.scenes.iter().find(|scene| scene.site.region.id == id)
    }

    /// No name means the default region.
    fn scene_named(&self, name: &str) -> Option<&Arc<Scene>> {
        self.scenes.iter().find(|scene| name.is_empty() || scene.site.region.name.eq_ignore_ascii_case(name))
    }

    fn is_own(&self, url: &str) -> bool {
        url.parse::<GridUrl>().is_ok_and(|url| url == self.url)
    }
}
