//! Takes up changed files while serving. One that cannot be used leaves the last good one in force.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use gridward_datadir::{
    certificates,
    config::Config,
    keys,
    policy_file::PolicyFile,
    watch::{POLL, Stamps, Watch, stamps},
};
use gridward_net::task;
use gridward_trust::audit::{Entry, Kind};
use serde_json::json;

use super::gateway::Gateway;
use crate::ops;

/// Many times what a new cookie key takes to reach every node.
const KEY_SPREADS: Duration = Duration::from_secs(5);
/// For a file that could not be read.
const RETRY_EVERY: Duration = Duration::from_mins(1);

pub(super) struct Reloads(Vec<Watched>);

struct Watched {
    what: &'static str,
    paths: Vec<PathBuf>,
    load: Load,
    watch: Watch<Stamps>,
    retry_at: Option<Instant>,
}

type Load = fn(&Arc<Gateway>) -> anyhow::Result<()>;

impl Reloads {
    pub(super) fn new(dir: &Path, config: &Config) -> Self {
        let watched = |what, paths: Vec<_>, load: Load| Watched {
            what,
            watch: Watch::new(Some(stamps(&paths))),
            paths,
            load,
            retry_at: None,
        };
        let certificates = config.tls.iter().flat_map(|tls| [dir.join(&tls.certificate), dir.join(&tls.key)]);
        Self(vec![
            watched("the policy", vec![PolicyFile::in_dir(dir).path()], |gateway| {
                load_policy(gateway, false)
            }),
            // Lists are replaced by renaming, which changes their folder's time.
            watched("the policy's lists", vec![dir.join("lists")], |gateway| load_policy(gateway, true)),
            watched("the cookie key", vec![keys::path(dir, keys::COOKIES)], load_cookies),
            watched(
                "the certificate",
                certificates.chain([keys::path(dir, keys::IDENTITY)]).collect(),
                load_tls,
            ),
        ])
    }

    pub(super) async fn follow(mut self, gateway: Arc<Gateway>, asked: Arc<tokio::sync::Notify>) {
        loop {
            if tokio::time::timeout(POLL, asked.notified()).await.is_ok() {
                self.0.iter_mut().for_each(|watched| watched.watch.retry());
            }
            for Watched { what, paths, load, watch, retry_at } in &mut self.0 {
                retry_at.take_if(|at| *at <= Instant::now()).inspect(|_| watch.retry());
                if watch.has_changed(stamps(paths)) {
                    let (gateway, load) = (gateway.clone(), *load);
                    match task::blocking(move || load(&gateway)).await.map_err(anyhow::Error::from).flatten()
                    {
                        Err(error) => {
                            tracing::error!("keeping {what} as it was: {error:#}");
                            // A folder above the file may be what the operator mends.
                            *retry_at =
                                error.downcast_ref::<io::Error>().map(|_| Instant::now() + RETRY_EVERY);
                        }
                        Ok(()) => tracing::info!("reloaded {what}"),
                    }
                }
            }
        }
    }
}

fn load_policy(gateway: &Gateway, lists_changed: bool) -> anyhow::Result<()> {
    let before = gateway.policy.load_full();
    let reloaded = gateway.policy.reload(lists_changed);
    let entry = match &reloaded {
        // Every node takes a change up, and one record of it will do.
        Ok(true) if gateway.cluster.leads() => {
            let policy = gateway.policy.load();
            let changes = ops::for_the_record(&before.difference(&policy, SystemTime::now()));
            let detail =
                json!({ "grids": policy.grids().len(), "rules": policy.rules().len(), "changes": changes });
            Entry { detail, ..Entry::default() }
        }
        Ok(_) => return Ok(()),
        Err(error) => {
            Entry { code: Some("not-applied".into()), reason: Some(format!("{error:#}")), ..Entry::default() }
        }
    };
    gateway.store.note(SystemTime::now(), Entry { kind: Kind::PolicyChange, ..entry });
    reloaded.map(drop)
}

fn load_cookies(gateway: &Arc<Gateway>) -> anyhow::Result<()> {
    let next = Arc::new(keys::cookies(&gateway.dir)?);
    if gateway.cluster.nodes().is_none() {
        gateway.cookies.store(next);
        return Ok(());
    }
    // No node issues under a key that another may not have yet.
    let meanwhile = Arc::new(gateway.cookies.load().honouring(&next));
    gateway.cookies.store(meanwhile.clone());
    let gateway = gateway.clone();
    task::spawn(async move {
        tokio::time::sleep(KEY_SPREADS).await;
        gateway.cookies.compare_and_swap(&meanwhile, next);
    });
    Ok(())
}

fn load_tls(gateway: &Arc<Gateway>) -> anyhow::Result<()> {
    let tls = certificates::server_tls(&gateway.dir, &gateway.config)?;
    gateway.grids.reload(&gateway.dir)?;
    // Last, since this is the sign to tell partners of a new key.
    gateway.tls.store(Arc::new(tls));
    Ok(())
}
