//! Other gateways, known by their keys: pairing, key changes and lists. See `docs/federation.md`.

mod hello;
pub(crate) mod invite;
pub(crate) mod lists;
pub(crate) mod pairing;
pub(crate) mod succession;
pub(crate) mod sync;

use std::{fs, path::PathBuf, sync::Arc, time::SystemTime};

use anyhow::Context;
use arc_swap::ArcSwap;
use gridward_certs::ServerTls;
use gridward_datadir::{
    config::Config,
    policy_file::{EDITING, LivePolicy, PolicyFile},
};
use gridward_net::task;
use gridward_store::Store;
use gridward_trust::{
    audit::{Entry, Kind},
    policy::{Edit, Edited, Policy},
};
use gridward_wire::GridUrl;
use serde_json::json;

pub(crate) use self::hello::Hello;
use crate::{
    cluster::{Cluster, shared},
    grids::Grids,
    refusal::Refusal,
};

/// What the protocol between gateways works with.
pub(crate) struct Partners {
    pub(crate) dir: PathBuf,
    pub(crate) config: Arc<Config>,
    pub(crate) policy: Arc<LivePolicy>,
    /// A change of it is the sign of a new key.
    pub(crate) tls: Arc<ArcSwap<ServerTls>>,
    pub(crate) grids: Arc<Grids>,
    pub(crate) store: Store,
    pub(crate) cluster: Cluster,
}

/// Makes the edit that `partner` has caused, puts it in force, and records it under `code`. `plan` gives
/// the edit, the reason for it, and the result. The edit uses up the file `invite`, if there is one.
async fn edit_policy<T: Send + 'static>(
    partners: &Arc<Partners>,
    (code, partner): (&'static str, GridUrl),
    invite: Option<PathBuf>,
    plan: impl FnOnce(&Policy) -> anyhow::Result<(Edit, String, T)> + Send + 'static,
) -> Result<T, Refusal> {
    let turn = EDITING.lock().await;
    let edit = move |Partners { dir, policy: live, store, .. }: &Partners| {
        let (_turn, file, mut planned, now) = (turn, PolicyFile::in_dir(dir), None, SystemTime::now());
        let plan = |policy: &Policy| {
            let (edit, reason, result) = plan(&file.add_lists(policy.clone(), now).policy)?;
            planned = Some((reason, result));
            Ok(edit)
        };
        let Edited { policy, text, changes, .. } = shared::together(dir, || {
            let edited = file.edit(plan, now)?;
            invite
                .iter()
                .try_for_each(fs::remove_file)
                .context("cannot remove an invite that has been used")?;
            Ok(edited)
        })?;
        live.install(policy, &text);
        let (reason, result) = planned.context("no edit was planned")?;
        tracing::info!("{reason}");
        let (code, from, detail) =
            (Some(code.into()), Some(partner.to_string()), json!({ "changes": changes }));
        store.note(
            now,
            Entry { kind: Kind::PolicyChange, code, from, reason: Some(reason), detail, ..Entry::default() },
        );
        Ok(result)
    };
    with_files(partners, edit).await
}

/// Works on the gateway's files. Any error but a refusal goes to the log, since it names paths.
async fn with_files<T: Send + 'static>(
    partners: &Arc<Partners>,
    work: impl FnOnce(&Partners) -> anyhow::Result<T> + Send + 'static,
) -> Result<T, Refusal> {
    let partners = partners.clone();
    let done = task::blocking(move || work(&partners)).await?;
    done.map_err(|error| {
        error.downcast().inspect_err(|error| tracing::error!("{error:#}")).unwrap_or(Refusal::OwnFiles)
    })
}
