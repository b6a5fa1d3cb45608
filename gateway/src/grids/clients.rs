//! The HTTP clients that grids are called with.

use std::{collections::HashMap, sync::Arc};

use gridward_certs::{Certificate, Pin};
use gridward_datadir::config::Config;
use gridward_net::{
    client::{CallError, Client, local_url},
    connector::Connector,
};
use quick_cache::sync::Cache;
use rustls::ClientConfig;

/// Pools of partners; one that falls out is made again.
const MAX_PARTNER_POOLS: usize = 256;

/// Every pool. Pools are keyed by scheme and authority only, so each way of judging a server has
/// its own.
pub(crate) struct Clients {
    /// For addresses that the operator or our own grid gave.
    pub(crate) own: Client,
    /// For addresses that another grid gave.
    pub(crate) far: Client,
    /// The same, but it takes any certificate.
    pub(crate) far_unchecked: Client,
    /// The same, but it checks certificates whatever the config says of grids.
    pub(crate) far_checked: Client,
    pub(super) identity: Certificate,
    partners: Cache<Vec<Pin>, Client>,
}

impl Clients {
    pub(crate) fn new(config: &Config, identity: Certificate) -> anyhow::Result<Self> {
        // Our public URL leads to our own listener, so that no router's NAT loopback is needed.
        let mut detours = config.connect.clone();
        let listener = local_url(config.listen.public)?;
        detours.extend(
            config.aliases.iter().chain([&config.public_url]).map(|url| (url.clone(), listener.clone())),
        );

        // Calls for our own grid go straight to what is behind the gateway.
        let mut own_detours: HashMap<_, _> = detours.clone();
        own_detours.extend(config.fronted().map(|fronted| (fronted.url.clone(), fronted.upstream.clone())));
        own_detours.insert(config.public_url.clone(), config.upstream.clone());

        let connector = |detours, allowed, tls: ClientConfig| Connector {
            detours: Arc::new(detours),
            allowed,
            tls: Arc::new(tls),
            always_tls: false,
            shunned: None,
        };
        let far_tls = gridward_certs::stranger_client(!config.accept_any_certificate)?;
        let far = Connector {
            shunned: Some(config.listen.admin),
            ..connector(detours, Some(Arc::new(config.allow_private.clone())), far_tls)
        };
        let any_certificate = Arc::new(gridward_certs::stranger_client(false)?);
        Ok(Self {
            own: Client::new(connector(own_detours, None, gridward_certs::stranger_client(false)?)),
            far_unchecked: Client::new(Connector { tls: any_certificate, ..far.clone() }),
            far_checked: Client::new(Connector {
                tls: Arc::new(gridward_certs::stranger_client(true)?),
                ..far.clone()
            }),
            far: Client::new(far),
            identity,
            partners: Cache::new(MAX_PARTNER_POOLS),
        })
    }

    /// Mutual TLS with whoever holds one of `pins`. Changed pins make a new pool.
    pub(crate) fn pinned(&self, pins: Vec<Pin>) -> Result<Client, CallError> {
        self.partners.get_or_insert_with(&pins, || {
            let tls = gridward_certs::partner_client(&self.identity, pins.clone());
            let tls = Arc::new(tls.map_err(|error| CallError::Tls(error.to_string()))?);
            Ok(Client::new(Connector { tls, always_tls: true, ..self.far.connector().clone() }))
        })
    }
}
