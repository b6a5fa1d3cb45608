//! What a gateway does by the clock.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use super::steady::SteadyClock;
use crate::{gateway::Gateway, keys, nodes};

const ROUND: Duration = Duration::from_secs(60);
const COOKIE_KEY_LIFETIME: Duration = Duration::from_secs(24 * 3600);

pub(super) async fn run(gateway: Arc<Gateway>) {
    let mut clock = SteadyClock::new();
    loop {
        let now = clock.now();
        if nodes::leads(&gateway) {
            tidy(&gateway, now).await;
        }
        tokio::time::sleep(ROUND).await;
        close_books(&gateway).await;
    }
}

async fn tidy(gateway: &Gateway, now: SystemTime) {
    if let Err(error) = gateway.store.sweep(now, &gateway.config.audit).await {
        tracing::warn!(%error, "cannot clear out old records");
    }
    let dir = gateway.dir.clone();
    let written = keys::path(&dir, keys::COOKIES).metadata().and_then(|file| file.modified());
    if written.is_ok_and(|written| written.elapsed().is_ok_and(|age| age > COOKIE_KEY_LIFETIME))
        && let Ok(Err(error)) = tokio::task::spawn_blocking(move || keys::rotate_cookies(&dir)).await
    {
        tracing::warn!("cannot rotate the cookie key: {error:#}");
    }
}

/// Writes the counts of refusals, and signs the log as it then stands.
pub(super) async fn close_books(gateway: &Gateway) {
    gateway.journal.turn_page();
    if let Err(error) = gateway.store.checkpoint(SystemTime::now()).await {
        tracing::warn!(%error, "cannot sign the audit log");
    }
}
