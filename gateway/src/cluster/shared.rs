//! Keeps the policy, keys and invites the same in every node's directory.
//!
//! Commands and operators still read and write the files. The database holds an encrypted copy of
//! each, and one lock under which a node first fetches others' changes and then stores its own.

mod cipher;
mod kind;
mod mirror;

use std::{
    cell::Cell,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use gridward_certs::Identity;
use gridward_datadir::{
    config::{Config, DatabaseUrl},
    files, keys,
    policy_file::PolicyFile,
    watch::{POLL, Watch, stamps},
};
use gridward_net::task;
use gridward_store::{SharedFiles, Store};

use self::mirror::Mirror;
use super::Nodes;

const RETRY: Duration = Duration::from_secs(2);
const LOCK_FILE: &str = "shared.lock";

thread_local! {
    static IS_IN_TURN: Cell<bool> = const { Cell::new(false) };
}

/// Runs `change` on the newest files, while no other node changes any, and passes on what it wrote.
/// For a gateway on its own, or a backup, it just runs `change`. Blocks, and may be nested.
pub(crate) fn together<T: Send>(dir: &Path, change: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let mut output = None;
    in_turn(dir, Box::new(|| change().map(|it| output = Some(it))))?;
    output.context("nothing was changed")
}

fn in_turn(dir: &Path, change: Box<dyn FnOnce() -> Result<()> + Send + '_>) -> Result<()> {
    if IS_IN_TURN.get() || !Mirror::exists(dir) || gridward_store::has_file(dir)? {
        return change();
    }
    let Config { node: Some(_), database: Some(database), .. } = Config::load(dir)? else { return change() };
    let _lock = files::lock(&dir.join(LOCK_FILE))?;
    let done = SharedFiles::lock(dir, &database, |stored| {
        // Never reset: this thread ends when the lock is released.
        IS_IN_TURN.set(true);
        let mut mirror = Mirror::open(dir, stored)?;
        mirror.exchange()?;
        let changed = change();
        mirror.exchange().and_then(|()| mirror.finish()).context("the other nodes have not been told")?;
        changed
    });
    done.context("nothing was changed, because the other nodes would not hear of it")?
}

/// Brings a starting node's directory up to date. The first node of all makes the key. Blocks.
pub(crate) fn join(dir: &Path, database: &DatabaseUrl) -> Result<()> {
    let (_lock, key) = (files::lock(&dir.join(LOCK_FILE))?, keys::path(dir, keys::NODE));
    let done = SharedFiles::lock(dir, database, |stored| {
        if stored.index()?.is_empty() {
            // Nothing is shared from a directory that could not serve by itself.
            keys::identity(dir)?;
            PolicyFile::in_dir(dir).load(SystemTime::now())?;
            if !key.exists() {
                files::write_private(&key, Identity::generate()?.to_pem().as_bytes())?;
            }
        }
        ensure!(key.exists(), "this grid has nodes already; copy {} from one of them", key.display());
        let mut mirror = Mirror::open(dir, stored)?;
        mirror.exchange()?;
        mirror.finish()
    });
    done.with_context(|| gridward_store::cannot_open(dir, Some(database)))?
}

/// Stores this node's hand edits in the database, and fetches the other nodes' changes.
pub(crate) async fn follow(dir: PathBuf, store: Store, nodes: Arc<Nodes>) {
    let mut watch = Watch::new(None);
    loop {
        tokio::time::sleep(POLL).await;
        let Ok(there) = store.shared_files().await else { continue };
        let paths = Vec::from_iter(kind::names(&dir).iter().map(|name| dir.join(name)));
        if !watch.has_changed((stamps(&paths), paths, there)) {
            continue;
        }
        let dir = dir.clone();
        let exchanged = task::blocking(move || together(&dir, || Ok(()))).await;
        let fault = exchanged.map_err(anyhow::Error::from).flatten().err().map(|error| format!("{error:#}"));
        let before = nodes.files_fault.swap(fault.clone().map(Arc::new));
        if let Some(fault) = fault {
            if before.as_deref() != Some(&fault) {
                tracing::error!("cannot keep policy and keys in step with the other nodes: {fault}");
            }
            watch.retry();
            tokio::time::sleep(RETRY).await;
        }
    }
}

/// Tells of a hand edit that another node's change has overtaken.
pub(super) fn displaced_policy(dir: &Path) -> Option<String> {
    let path = mirror::displaced(dir, kind::POLICY);
    path.exists().then(|| {
        format!(
            "The other nodes' policy replaced one that was edited here. Look at {}, then remove it.",
            path.display()
        )
    })
}
