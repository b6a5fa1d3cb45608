//! The calls that the gateway makes to grids: our own, partners' and strangers'.

mod clients;
mod gatekeeper;
pub(crate) mod hosts;
pub(crate) mod inventory;
mod links;
mod messages;
mod partner;
mod recent;
mod robust;
mod simulator;

use std::{path::Path, sync::Arc, time::SystemTime};

use arc_swap::ArcSwap;
use base64::{Engine, engine::general_purpose::STANDARD};
use gridward_certs::Pin;
use gridward_datadir::{
    config::{Config, Fronted},
    keys,
    policy_file::LivePolicy,
};
use gridward_net::client::{CallError, Client};
use gridward_wire::GridUrl;

pub(crate) use self::{
    clients::Clients,
    hosts::Hosts,
    links::Links,
    messages::INVENTORY_OFFERED,
    partner::{Confirmation, Sighting},
    recent::Recent,
    robust::Robust,
    simulator::Target,
};
use crate::refusal::Refusal;

pub(crate) struct Grids {
    pub(crate) config: Arc<Config>,
    pub(crate) policy: Arc<LivePolicy>,
    clients: ArcSwap<Clients>,
    /// For the private port.
    authorization: Option<Arc<str>>,
    pub(crate) recent: Recent,
}

/// A grid, and the way in which it is called.
#[derive(Clone)]
pub(crate) struct Grid {
    pub(crate) url: GridUrl,
    pub(crate) client: Client,
    pub(crate) relation: Relation,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Relation {
    /// OpenSimulator itself, behind the gateway.
    Own,
    /// A gateway that is called over mutual TLS.
    Partner,
    /// Any grid, called as a stock simulator would call it.
    Stranger,
}

/// How a stranger's TLS certificate is judged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Certificates {
    /// As the config says.
    Checked,
    /// Not at all, for a simulator that is set to take any. Its trips must not start to fail.
    Any,
}

impl Grids {
    pub(crate) fn new(dir: &Path, config: Arc<Config>, policy: Arc<LivePolicy>) -> anyhow::Result<Self> {
        let clients = ArcSwap::from_pointee(clients(dir, &config)?);
        let authorization =
            keys::private_login(dir)?.map(|login| format!("Basic {}", STANDARD.encode(login)).into());
        Ok(Self { config, policy, clients, authorization, recent: Recent::new() })
    }

    /// Takes up a changed identity key.
    pub(crate) fn reload(&self, dir: &Path) -> anyhow::Result<()> {
        self.clients.store(Arc::new(clients(dir, &self.config)?));
        Ok(())
    }

    pub(crate) fn own(&self) -> Grid {
        Grid {
            url: self.config.public_url.clone(),
            client: self.clients.load().own.clone(),
            relation: Relation::Own,
        }
    }

    /// Our own grid, at the URL of a `service` that may run apart from the rest.
    pub(crate) fn own_service(&self, service: &Option<Fronted>) -> Grid {
        let own = self.own();
        Grid { url: service.as_ref().map_or(own.url, |service| service.url.clone()), ..own }
    }

    pub(crate) fn own_key(&self) -> Option<Pin> {
        self.clients.load().identity.pin()
    }

    /// For a server that is no grid, so that `accept_any_certificate` does not cover it.
    pub(crate) fn checking_client(&self) -> Client {
        self.clients.load().far_checked.clone()
    }

    /// Our own grid's private services, where the config names them.
    pub(crate) fn robust(&self) -> Option<Robust> {
        Some(Robust {
            url: self.config.private_url.clone()?,
            client: self.own().client,
            authorization: self.authorization.clone(),
        })
    }

    /// `url` in the best way that it can be called.
    pub(crate) fn at(&self, url: &GridUrl) -> Result<Grid, Refusal> {
        self.at_with(url, Certificates::Checked)
    }

    pub(crate) fn at_with(&self, url: &GridUrl, certificates: Certificates) -> Result<Grid, Refusal> {
        if self.config.is_us(url) {
            return Ok(self.own());
        }
        let policy = self.policy.load();
        let Some(partner) = policy.partner_at(url, SystemTime::now()) else {
            return Ok(self.stranger_with(url, certificates));
        };
        let pins = partner.keys().iter().flat_map(|pin| pin.parse()).collect();
        let client =
            self.clients.load().pinned(pins).map_err(|error| Refusal::Unreachable(url.clone(), error))?;
        Ok(Grid { url: partner.url().clone(), client, relation: Relation::Partner })
    }

    /// `url` over mutual TLS, if it holds `key`, whatever the policy says of either.
    pub(crate) fn holder(&self, url: &GridUrl, key: Pin) -> Result<Grid, Refusal> {
        let client = self
            .clients
            .load()
            .pinned(vec![key])
            .map_err(|error| Refusal::Unreachable(url.clone(), error))?;
        Ok(Grid { url: url.clone(), client, relation: Relation::Partner })
    }

    /// `url` by its public port, as a stranger calls it, even if it is a partner's or our own.
    pub(crate) fn stranger(&self, url: &GridUrl) -> Grid {
        self.stranger_with(url, Certificates::Checked)
    }

    pub(crate) fn stranger_with(&self, url: &GridUrl, certificates: Certificates) -> Grid {
        let clients = self.clients.load();
        let client = match certificates {
            Certificates::Checked => &clients.far,
            Certificates::Any => &clients.far_unchecked,
        };
        Grid { url: url.clone(), client: client.clone(), relation: Relation::Stranger }
    }
}

impl Grid {
    /// The refusal for a failed call to `server`, which is this grid or one of its simulators.
    fn blame(&self, server: &GridUrl, error: impl Into<CallError>) -> Refusal {
        match self.relation {
            Relation::Own if *server == self.url => Refusal::GridDown(error.into()),
            _ => Refusal::Unreachable(server.clone(), error.into()),
        }
    }

    pub(crate) fn failed(&self, error: impl Into<CallError>) -> Refusal {
        self.blame(&self.url, error)
    }
}

fn clients(dir: &Path, config: &Config) -> anyhow::Result<Clients> {
    Clients::new(config, keys::identity(dir)?.certificate(config.public_url.host())?)
}
