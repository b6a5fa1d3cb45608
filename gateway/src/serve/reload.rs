//! Takes up changed files while serving. One that cannot be used leaves the last good one in force.
//!
//! Polling works on every system, across network mounts, and through the symbolic links that
//! certificate tools swap.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use gridward_trust::audit::{Entry, Kind};
use serde_json::json;

use crate::{
    config::Config,
    gateway::{self, Gateway},
    keys,
    policy_file::{self, PolicyFile},
};

/// A change is taken once it has stood still for one poll, so that a half-written file is not.
const POLL: Duration = Duration::from_millis(150);

/// Many times what a new cookie key takes to reach every node.
const KEY_SPREADS: Duration = Duration::from_secs(5);

pub(super) struct Watch(Vec<Watched>);

struct Watched {
    what: &'static str,
    paths: Vec<PathBuf>,
    load: Load,
    loaded: Stamps,
    seen: Stamps,
}

type Load = fn(&Arc<Gateway>) -> anyhow::Result<()>;
type Stamps = Vec<Option<(SystemTime, u64)>>;

impl Watch {
    pub(super) fn new(dir: &Path, config: &Config) -> Self {
        let policy = PolicyFile::in_dir(dir);
        let certificates = config.tls.iter().flat_map(|tls| [dir.join(&tls.certificate), dir.join(&tls.key)]);
        Self(vec![
            // Lists are replaced by renaming, which changes their folder's time.
            Watched::new("the policy", vec![policy.path(), dir.join("lists")], load_policy),
            Watched::new("the cookie key", vec![keys::path(dir, keys::COOKIES)], load_cookies),
            Watched::new(
                "the certificate",
                certificates.chain([keys::path(dir, keys::IDENTITY)]).collect(),
                load_tls,
            ),
        ])
    }

    pub(super) async fn follow(mut self, gateway: Arc<Gateway>) {
        loop {
            tokio::time::sleep(POLL).await;
            for watched in &mut self.0 {
                let before = std::mem::replace(&mut watched.seen, stamps(&watched.paths));
                if watched.seen == before && watched.seen != watched.loaded {
                    watched.loaded = before;
                    let (gateway, load) = (gateway.clone(), watched.load);
                    match tokio::task::spawn_blocking(move || load(&gateway)).await {
                        Ok(Err(error)) => tracing::error!("keeping {} as it was: {error:#}", watched.what),
                        _ => tracing::info!("reloaded {}", watched.what),
                    }
                }
            }
        }
    }
}

impl Watched {
    fn new(what: &'static str, paths: Vec<PathBuf>, load: Load) -> Self {
        let now = stamps(&paths);
        Self { what, paths, load, loaded: now.clone(), seen: now }
    }
}

pub(crate) fn stamps(paths: &[PathBuf]) -> Stamps {
    paths
        .iter()
        .map(|path| path.metadata().ok().and_then(|file| Some((file.modified().ok()?, file.len()))))
        .collect()
}

fn load_policy(gateway: &Arc<Gateway>) -> anyhow::Result<()> {
    let loaded = policy_file::load(&gateway.dir);
    let fault = loaded.as_ref().err().map(|error| format!("{error:#}"));
    gateway.policy_fault.store(fault.clone().map(Arc::new));
    let entry = match &loaded {
        Ok(policy) => Entry {
            detail: json!({ "grids": policy.grids().len(), "rules": policy.rules().len() }),
            ..Entry::default()
        },
        Err(_) => Entry { code: Some("not-applied".into()), reason: fault, ..Entry::default() },
    };
    // Every node takes a change up, and one record of it will do.
    if loaded.is_err() || crate::nodes::leads(gateway) {
        gateway.store.note(SystemTime::now(), Entry { kind: Kind::PolicyChange, ..entry });
    }
    gateway.policy.store(Arc::new(loaded?));
    gateway.hosts.policy_changed.notify_one();
    Ok(())
}

fn load_cookies(gateway: &Arc<Gateway>) -> anyhow::Result<()> {
    let next = Arc::new(keys::cookies(&gateway.dir)?);
    if gateway.nodes.is_none() {
        gateway.cookies.store(next);
        return Ok(());
    }
    // No node issues under a key that another may not have yet.
    let meanwhile = Arc::new(gateway.cookies.load().honouring(&next));
    gateway.cookies.store(meanwhile.clone());
    let gateway = gateway.clone();
    tokio::spawn(async move {
        tokio::time::sleep(KEY_SPREADS).await;
        gateway.cookies.compare_and_swap(&meanwhile, next);
    });
    Ok(())
}

fn load_tls(gateway: &Arc<Gateway>) -> anyhow::Result<()> {
    let tls = gateway::server_tls(&gateway.dir, &gateway.config)?;
    gateway.grids.reload(&gateway.dir)?;
    // Last, since this is the sign to tell partners of a new key.
    gateway.tls.store(Arc::new(tls));
    Ok(())
}
