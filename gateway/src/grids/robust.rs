//! Robust's form-encoded services.

use std::sync::Arc;

use gridward_net::{
    client::{Call, Client},
    task,
};
use gridward_wire::{GridUrl, agent::CircuitData, xml::Element};
use http::Method;
use uuid::Uuid;

use super::Grid;
use crate::refusal::Refusal;

/// A region takes 800 bytes in a list, and so does an inventory item.
const MAX_REPLY_BYTES: usize = 16 << 20;
/// Reading more would hold up the thread that serves sockets.
const LARGE_REPLY_BYTES: usize = 256 << 10;
/// An avatar has one, and a crash may leave another behind.
const MAX_PRESENCES: usize = 8;

/// A port of our own grid that takes forms and answers with a `ServerResponse`.
#[derive(Clone)]
pub(crate) struct Robust {
    pub(crate) url: GridUrl,
    pub(crate) client: Client,
    /// The `Authorization` header, where the port has a password.
    pub(super) authorization: Option<Arc<str>>,
}

impl Robust {
    /// The public services of `grid`.
    pub(crate) fn open(Grid { url, client, .. }: Grid) -> Self {
        Self { url, client, authorization: None }
    }

    pub(super) fn request(&self, method: Method, route: &str) -> Call {
        let call = Call::new(method, format!("{}{route}", self.url));
        self.authorization.iter().fold(call, |call, value| call.header("authorization", value))
    }

    pub(crate) async fn call(&self, route: &str, fields: &[(&str, &str)]) -> Result<Element, Refusal> {
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.post(route, form).await
    }

    pub(crate) async fn post(&self, route: &str, form: String) -> Result<Element, Refusal> {
        let call = self
            .request(Method::POST, route)
            .limit(MAX_REPLY_BYTES)
            .body("application/x-www-form-urlencoded", form);
        let reply = self.client.fetch(call).await.map_err(Refusal::GridDown)?;
        let is_large = reply.len() > LARGE_REPLY_BYTES;
        let parse = move || Element::parse(&reply).map_err(|error| Refusal::GridDown(error.into()));
        if is_large { task::blocking(parse).await? } else { parse() }
    }

    /// The simulator of each region that is online. Hyperlinks are in the same table.
    pub(crate) async fn simulators(&self) -> Result<Vec<GridUrl>, Refusal> {
        const ONLINE: u32 = 4;
        const HYPERLINK: u32 = 512;
        let (scope, edge) = (Uuid::nil().to_string(), (i32::MAX / 2).to_string());
        let map = [("SCOPEID", &*scope), ("XMIN", "0"), ("XMAX", &edge), ("YMIN", "0"), ("YMAX", &edge)];
        let regions = self.call("grid", &[&[("METHOD", "get_region_range")][..], &map].concat()).await?;
        let simulator = |region: &Element| {
            let flags: u32 = region.child("flags")?.text.parse().ok()?;
            region.child("serverURI").filter(|_| flags & (ONLINE | HYPERLINK) == ONLINE)?.text.parse().ok()
        };
        let mut urls: Vec<GridUrl> = regions.children.iter().filter_map(simulator).collect();
        urls.sort_by_cached_key(GridUrl::to_string);
        urls.dedup();
        Ok(urls)
    }

    /// The simulators of the regions in which `avatar` is present.
    pub(crate) async fn simulators_of(&self, avatar: Uuid) -> Result<Vec<GridUrl>, Refusal> {
        let present =
            self.call("presence", &[("METHOD", "getagents"), ("uuids[]", &avatar.to_string())]).await?;
        let (scope, mut urls) = (Uuid::nil().to_string(), Vec::new());
        for region in present.children.iter().filter_map(|it| it.child("RegionID")).take(MAX_PRESENCES) {
            let fields = [("METHOD", "get_region_by_uuid"), ("SCOPEID", &scope), ("REGIONID", &region.text)];
            let found = self.call("grid", &fields).await?;
            urls.extend(
                found.child("result").and_then(|it| it.child("serverURI")?.text.parse::<GridUrl>().ok()),
            );
        }
        Ok(urls)
    }

    /// Undoes what the gatekeeper noted for an agent that never became present.
    pub(crate) async fn clear_presence(
        &self,
        circuit: &CircuitData,
        region: Uuid,
        visitor: bool,
    ) -> Result<(), Refusal> {
        let login = circuit.login();
        self.call("presence", &[("METHOD", "logout"), ("SessionID", &login.session.to_string())]).await?;
        if visitor {
            let user = format!("{};{};{}", login.avatar, circuit.home_as_written(), circuit.name());
            self.call(
                "griduser",
                &[("METHOD", "loggedout"), ("UserID", &user), ("RegionID", &region.to_string())],
            )
            .await?;
        }
        Ok(())
    }

    pub(crate) async fn user_level(&self, avatar: Uuid) -> Result<Option<i32>, Refusal> {
        let reply =
            self.call("accounts", &[("METHOD", "getaccount"), ("UserID", &avatar.to_string())]).await?;
        Ok(reply.child("result").and_then(|account| account.child("UserLevel")?.text.parse().ok()))
    }
}
