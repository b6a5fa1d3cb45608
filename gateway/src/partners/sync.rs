//! Keeps in touch with each partner: keys that have changed on either side, and followed lists.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::ensure;
use gridward_net::{client::CallError, task, task::Tasks};
use gridward_wire::GridUrl;
use tokio::{task::AbortHandle, time::sleep};

use super::{Hello, Partners, lists, succession};
use crate::{grids::Relation, refusal::Refusal};

/// How soon a new partner, a new key or a newly followed list is noticed.
const POLL: Duration = Duration::from_millis(200);
const ROUND: Duration = Duration::from_secs(300);
/// After a failure the pause doubles from the first to the last.
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(60);
/// Just after pairing or a rotation, the other side needs a moment. That is not worth a warning.
const QUIET_RETRIES: Duration = Duration::from_secs(4);

/// All that a sync with a partner depends on. When any of it changes, the sync runs at once.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Partnership {
    nickname: String,
    url: GridUrl,
    keys: Vec<String>,
    follow: u8,
}

pub(crate) async fn run(partners: Arc<Partners>) {
    let (mut tasks, mut partnerships) = (Tasks::default(), HashMap::<Partnership, AbortHandle>::new());
    loop {
        let (policy, tls) = (partners.policy.load_full(), partners.tls.load_full());
        let mut due = policy.next_grid_change(SystemTime::now());
        let mut earlier = std::mem::take(&mut partnerships);
        for partner in policy.partners(SystemTime::now()) {
            let partnership = Partnership {
                nickname: partner.nickname().to_owned(),
                url: partner.url().clone(),
                keys: partner.keys().to_vec(),
                follow: partner.follow(),
            };
            let task = earlier
                .remove(&partnership)
                .unwrap_or_else(|| tasks.spawn(attend(partners.clone(), partnership.clone())));
            partnerships.insert(partnership, task);
        }
        earlier.values().for_each(AbortHandle::abort);

        while Arc::ptr_eq(&policy, &partners.policy.load()) && Arc::ptr_eq(&tls, &partners.tls.load()) {
            // A partner comes back when a block on it ends, and its list with it.
            if due.take_if(|due| *due <= SystemTime::now()).is_some() {
                let live = partners.policy.clone();
                _ = task::blocking(move || live.reload(true)).await;
            }
            sleep(POLL).await;
            tasks.forget_ended();
        }
        // Our own key may have changed, and every partner must hear of that.
        if !Arc::ptr_eq(&tls, &partners.tls.load()) {
            partnerships.drain().for_each(|(_, task)| task.abort());
        }
    }
}

async fn attend(partners: Arc<Partners>, partnership: Partnership) {
    let (mut retry, mut reported) = (FIRST_RETRY, None);
    loop {
        while !partners.cluster.leads() {
            sleep(POLL).await;
        }
        let Err(error) = visit(&partners, &partnership).await else {
            if reported.take().is_some() {
                tracing::info!("back in touch with {}", partnership.nickname);
            }
            retry = FIRST_RETRY;
            sleep(ROUND).await;
            continue;
        };
        let trouble = format!("{error:#}");
        if retry >= QUIET_RETRIES && reported.as_ref() != Some(&trouble) {
            tracing::warn!("out of touch with {}: {trouble}", partnership.nickname);
            reported = Some(trouble);
        }
        sleep(retry).await;
        retry = LAST_RETRY.min(retry * 2);
    }
}

async fn visit(partners: &Arc<Partners>, partnership: &Partnership) -> anyhow::Result<()> {
    let partner = partners.grids.at(&partnership.url)?;
    // A partnership can expire with no change to the file.
    if partner.relation != Relation::Partner {
        return Ok(());
    }
    let hello = Hello::of(&partner).await;
    if let Err(Refusal::Unreachable(_, CallError::Tls(_))) = hello
        && succession::catch_up(partners, &partner.url).await.unwrap_or(false)
    {
        // The new pin makes a new `Partnership`, which gets a task of its own.
        return Ok(());
    }
    let known = hello?.partner;
    succession::announce(partners, &partner).await?;
    ensure!(known, "it does not have this gateway's key as a partner's");
    if partnership.follow > 0 {
        lists::fetch(partners, &partner).await?;
    }
    Ok(())
}
