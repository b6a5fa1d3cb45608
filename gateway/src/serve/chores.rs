//! The gateway's periodic background tasks.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use gridward_datadir::keys;
use gridward_net::task;
use gridward_store::Store;
use gridward_trust::audit::Timestamp;

use super::gateway::Gateway;
use crate::{
    cluster::{Nodes, roster, shared},
    ops::status::Monitor,
    trip::Travel,
};

const ROUND: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_secs(10);
const DAY: Duration = Duration::from_hours(24);

pub(super) async fn run(gateway: Arc<Gateway>) {
    loop {
        if gateway.cluster.leads() {
            rotate_cookie_key(&gateway).await;
        }
        tokio::time::sleep(ROUND).await;
        sign_log(&gateway).await;
    }
}

/// Puts each problem in the log when it begins, and when it ends.
pub(super) async fn log_problems(monitor: Monitor) {
    let mut known = Vec::new();
    loop {
        let problems = monitor.problems().await;
        problems.iter().filter(|it| !known.contains(*it)).for_each(|problem| tracing::warn!("{problem}"));
        known
            .iter()
            .filter(|it| !problems.contains(it))
            .for_each(|past| tracing::info!("no longer so: {past}"));
        known = problems;
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

pub(super) async fn look_for_damage(store: Store) {
    loop {
        store.look_for_damage().await;
        tokio::time::sleep(DAY).await;
    }
}

/// Removes what is past its limit. That can take many rounds, so it runs beside the other chores.
pub(super) async fn sweep(gateway: Arc<Gateway>) {
    let (mut last_round, mut was_doubted) = (Instant::now(), false);
    loop {
        let served = std::mem::replace(&mut last_round, Instant::now()).elapsed();
        let round = async {
            let now = SystemTime::now();
            let believed = gateway.store.believed_time(now, served).await?;
            let is_doubted = now.duration_since(believed).is_ok_and(|ahead| ahead > ROUND);
            if is_doubted && !was_doubted {
                tracing::warn!(
                    "the system date has jumped to {} from {}, as after a long stop; if the date is wrong, \
                     correct it within a day, after which old records are removed by it",
                    Timestamp::from(now),
                    Timestamp::from(believed),
                );
            }
            was_doubted = is_doubted;
            gateway.store.sweep(now, believed, &gateway.config.audit).await
        };
        if gateway.cluster.leads()
            && let Err(error) = round.await
        {
            tracing::warn!(%error, "cannot clear out old records");
        }
        tokio::time::sleep(ROUND).await;
    }
}

async fn rotate_cookie_key(gateway: &Gateway) {
    let dir = gateway.dir.clone();
    let written = keys::path(&dir, keys::COOKIES).metadata().and_then(|file| file.modified());
    if written.is_ok_and(|written| written.elapsed().is_ok_and(|age| age > DAY))
        && let Ok(Err(error)) =
            task::blocking(move || shared::together(&dir, || keys::rotate_cookies(&dir))).await
    {
        tracing::warn!("cannot rotate the cookie key: {error:#}");
    }
}

/// Writes the counts of refusals, and signs the log as it then stands.
pub(super) async fn sign_log(gateway: &Gateway) {
    gateway.journal.record_counts();
    if let Err(error) = gateway.store.checkpoint(SystemTime::now()).await {
        tracing::warn!(%error, "cannot sign the audit log");
    }
}

/// Keeps this node on the list of those that serve.
pub(super) async fn beat(nodes: Arc<Nodes>, travel: Arc<Travel>) {
    loop {
        tokio::time::sleep(roster::BEAT).await;
        nodes.roster.beat(travel.load()).await;
    }
}
