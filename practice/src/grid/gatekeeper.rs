//! The gatekeeper (`GatekeeperService`, `HypergridHandlers`), and the calls made to foreign ones.

use gridward_wire::{GridUrl, xmlrpc::Struct};
use uuid::Uuid;

use super::{
    Region, Shared,
    books::Presence,
    builder::CELL,
    circuit::{Circuit, Outcome, VIA_HG_LOGIN, VIA_LOGIN},
    site::Site,
};
use crate::web::{Client, XML_RPC_TIMEOUT};

/// The doubled word is stock's.
const ALREADY_LOGGED_IN: &str = "You appear to be already logged in on the destination grid Please wait a a \
    minute or two and retry. If this takes longer than a few minutes please contact the grid owner.";

impl Shared {
    pub(super) fn link_region(&self, params: &Struct) -> Struct {
        let name = params.text("region_name").unwrap_or("");
        let site = self.scene_named(name).map(|scene| &scene.site);
        let image = |site: &Site| {
            format!("{}index.php?method=regionImage{}", site.server_uri, site.region.id.simple())
        };
        let [size_x, size_y] = site.map_or([CELL; 2], |site| site.region.size);
        Struct::default()
            .with("result", if site.is_some() { "True" } else { "False" })
            .with("uuid", site.map(|site| site.region.id).unwrap_or_default())
            .with("handle", site.map_or(0, |site| site.region.handle()))
            .with("size_x", size_x)
            .with("size_y", size_y)
            .with("region_image", site.map(image).unwrap_or_default())
            .with("external_name", format!("{} {name}", self.url).trim_end())
    }

    pub(super) fn get_region(&self, params: &Struct) -> Struct {
        match params.id("region_uuid").ok().and_then(|id| self.scene(id)) {
            Some(scene) => scene.site.write(),
            None => Struct::default()
                .with("result", "false")
                .with("message", "The teleport destination could not be found."),
        }
    }

    /// `LoginAgent`, with its checks in stock's order. Local logins pass through it too.
    pub(super) async fn admit(&self, mut circuit: Circuit) -> Outcome {
        let home = self.authenticate(&circuit).await.ok_or("Unable to verify identity")?;
        let resident =
            self.books.lock().accounts.get(&circuit.avatar).map(|account| account.resident.clone());
        if resident.is_some() && !self.is_coming_home(circuit.session, &self.url.to_string()) {
            return Err("Unauthorized".into());
        }
        if self.rezzed_agent(&circuit).is_none() && self.kick_duplicate(circuit.avatar) {
            return Err(ALREADY_LOGGED_IN.into());
        }
        // A row that a failed arrival left behind makes the next one count as a login.
        let first_login = {
            let presences = &mut self.books.lock().presences;
            let known = presences.contains_key(&circuit.session);
            presences
                .entry(circuit.session)
                .or_insert(Presence { avatar: circuit.avatar, region: Uuid::nil() });
            known
        };
        let site = &self.scene(circuit.destination.id).ok_or("Destination region not found")?.site;

        let (first, last) = match (&resident, circuit.text("first_name"), circuit.text("last_name")) {
            (Some(resident), ..) => (resident.first.clone(), resident.last.clone()),
            (None, first, last) if last.starts_with('@') => {
                (first.to_owned(), format!("@{}", home.authority()))
            }
            (None, first, last) => (format!("{first}.{last}"), format!("@{}", home.authority())),
        };
        circuit.set("first_name", first);
        circuit.set("last_name", last);
        circuit.destination = site.region.clone();

        self.query_access(site, &circuit).await?;
        let flags = circuit.flags | if first_login { VIA_LOGIN } else { VIA_HG_LOGIN };
        self.post_agent(&site.server_uri, "agent", circuit.avatar, circuit.write(flags)).await?;
        if !first_login && resident.is_none() {
            self.books.lock().grid_user(circuit.avatar).online = true;
        }
        Ok(())
    }

    /// Kicks an avatar that is marked online, marks it offline, and says whether it was.
    pub(super) fn kick_duplicate(&self, avatar: Uuid) -> bool {
        let was_online = {
            let mut books = self.books.lock();
            let user =
                books.grid_users.get_mut(&avatar).filter(|user| self.scene(user.last_region).is_some());
            user.is_some_and(|user| std::mem::take(&mut user.online))
        };
        if was_online && let Some(agent) = self.root_agent(avatar) {
            agent.kick("New login detected");
        }
        was_online
    }

    /// Returns the home that vouched for the avatar.
    async fn authenticate(&self, circuit: &Circuit) -> Option<GridUrl> {
        let token = circuit.text("service_session_id");
        token
            .split_once(';')
            .filter(|(grid, _)| self.is_own(grid) && !circuit.text("client_ip").is_empty())?;
        let home: GridUrl = circuit.home().parse().ok()?;
        let params = Struct::default().with("sessionID", circuit.session).with("token", token);
        let reply = match home == self.url {
            true => self.user_agent_service("verify_agent", &params),
            false => self.call(circuit.home(), "verify_agent", params).await,
        };
        reply?.is_true("result").then_some(home)
    }

    /// `link_region` abroad. The region is named by `external_name`, and not yet placed on the map.
    pub(super) async fn link_foreign_region(
        &self,
        hook: Option<&Client>,
        gatekeeper: &str,
        name: &str,
    ) -> Option<Region> {
        let reply = self
            .call_by(hook, gatekeeper, "link_region", Struct::default().with("region_name", name))
            .await?;
        reply.parsed::<u64>("handle").ok().filter(|_| reply.is_true("result"))?;
        let name = reply.text("external_name").filter(|name| !name.is_empty()).unwrap_or(gatekeeper);
        Some(Region { id: reply.id("uuid").ok()?, ..(name, 0, 0).into() })
    }

    /// `get_region` abroad. The error is the gatekeeper's `message`.
    pub(super) async fn get_foreign_region(
        &self,
        hook: Option<&Client>,
        gatekeeper: &str,
        id: Uuid,
        avatar: Uuid,
        home: &str,
    ) -> Outcome<Site> {
        let params =
            Struct::default().with("region_uuid", id).with("agent_id", avatar).with("agent_home_uri", home);
        self.books.lock().leaving.extend(hook.map(|_| avatar));
        let reply =
            self.call_by(hook, gatekeeper, "get_region", params).await.ok_or("Error contacting grid.")?;
        Site::read(&reply).map_err(|message| message.to_string())
    }

    pub(super) async fn call(&self, url: &str, method: &str, params: Struct) -> Option<Struct> {
        self.call_by(None, url, method, params).await
    }

    async fn call_by(
        &self,
        hook: Option<&Client>,
        url: &str,
        method: &str,
        params: Struct,
    ) -> Option<Struct> {
        hook.unwrap_or(&self.client).xml_rpc(url, method, params, self.wait(XML_RPC_TIMEOUT)).await.ok()
    }
}
