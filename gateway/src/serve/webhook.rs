//! Tells the operator's own service of suspicious findings and repeated refusals.
//!
//! It follows the audit log, so a slow receiver holds up no trip and fills no queue.

mod alerts;

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use http::Method;
use ring::hmac;
use serde_json::Value;

use self::alerts::Alerts;
use super::gateway::Gateway;
use crate::{
    datadir::config::Webhook,
    http::client::{Call, CallError},
};

const POLL: Duration = Duration::from_secs(1);
/// Before the second attempt and the third.
const PAUSES: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(20)];

/// Notes where the log ends, and gives the task that follows it from there.
pub(crate) async fn start(gateway: Arc<Gateway>) -> anyhow::Result<impl Future<Output = ()>> {
    let mut seen = gateway.store.last_seq().await?;
    Ok(async move {
        let Some(webhook) = &gateway.config.webhook else { return std::future::pending().await };
        let mut alerts = Alerts::new(gateway.config.public_url.clone(), webhook.refusals);
        loop {
            // Whichever node leads carries on where the last one stopped.
            if let Some(nodes) = gateway.cluster.nodes() {
                seen = seen.max(nodes.roster.alerted.load(Relaxed));
                if !gateway.cluster.leads() {
                    tokio::time::sleep(POLL).await;
                    continue;
                }
                nodes.roster.alerted.fetch_max(seen, Relaxed);
            }
            let Ok((events, read_to)) = gateway.store.alarms_after(seen).await else {
                tokio::time::sleep(POLL).await;
                continue;
            };
            for (event, trip) in events {
                if let Some(alert) = alerts.consider(&event, trip.as_ref()) {
                    deliver(webhook, &gateway, &alert).await;
                }
            }
            if std::mem::replace(&mut seen, read_to) == read_to {
                tokio::time::sleep(POLL).await;
            }
        }
    })
}

async fn deliver(webhook: &Webhook, gateway: &Gateway, alert: &Value) {
    let mut pauses = PAUSES.into_iter();
    while let Err(error) = post(webhook, gateway, alert.to_string()).await {
        let Some(pause) = pauses.next() else {
            gateway.journal.metrics.webhook_failed();
            return tracing::warn!("an alert is lost: the webhook at {} {error}", webhook.url.0.authority());
        };
        tokio::time::sleep(pause).await;
    }
}

async fn post(webhook: &Webhook, gateway: &Gateway, body: String) -> Result<(), CallError> {
    let (server, url) = &webhook.url;
    let mut call = Call::new(Method::POST, url).header("user-agent", "Gridward");
    if let Some(secret) = &webhook.secret {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body.as_bytes());
        call = call.header("gridward-signature", &format!("sha256={}", hex::encode(tag)));
    }
    let client = if server.tls() { gateway.grids.checking_client() } else { gateway.grids.own().client };
    client.fetch(call.body("application/json", body)).await.map(drop)
}
