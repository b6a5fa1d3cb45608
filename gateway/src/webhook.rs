//! Tells the operator's own service of suspicious findings and repeated refusals.
//!
//! It follows the audit log, so a slow receiver holds up no trip and fills no queue.

mod alerts;

use std::{
    num::NonZeroU32,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use gridward_wire::GridUrl;
use http::Method;
use ring::hmac;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

use self::alerts::Alerts;
use crate::{
    gateway::Gateway,
    net::client::{Call, CallError},
};

const POLL: Duration = Duration::from_secs(1);
/// Before the second attempt and the third.
const PAUSES: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(20)];

/// `[webhook]` in the config.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Webhook {
    #[serde(deserialize_with = "endpoint")]
    url: (GridUrl, String),
    secret: Option<String>,
    refusals: Option<NonZeroU32>,
}

/// Notes where the log ends, and gives the task that follows it from there.
pub(crate) async fn start(gateway: Arc<Gateway>) -> anyhow::Result<impl Future<Output = ()>> {
    let mut seen = gateway.store.last_seq().await?;
    Ok(async move {
        let Some(webhook) = &gateway.config.webhook else { return };
        let mut alerts = Alerts::new(gateway.config.public_url.clone(), webhook.refusals);
        loop {
            // Whichever node leads carries on where the last one stopped.
            if let Some(nodes) = &gateway.nodes {
                seen = seen.max(nodes.roster.alerted.load(Relaxed));
                if !crate::nodes::leads(&gateway) {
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
                    webhook.deliver(&gateway, &alert).await;
                }
            }
            if std::mem::replace(&mut seen, read_to) == read_to {
                tokio::time::sleep(POLL).await;
            }
        }
    })
}

impl Webhook {
    async fn deliver(&self, gateway: &Gateway, alert: &Value) {
        let mut pauses = PAUSES.into_iter();
        while let Err(error) = self.post(gateway, alert.to_string()).await {
            let Some(pause) = pauses.next() else {
                gateway.metrics.webhook_failed();
                return tracing::warn!("an alert is lost: the webhook at {} {error}", self.url.0.authority());
            };
            tokio::time::sleep(pause).await;
        }
    }

    async fn post(&self, gateway: &Gateway, body: String) -> Result<(), CallError> {
        let (server, url) = &self.url;
        let mut call = Call::new(Method::POST, url).header("user-agent", "Gridward");
        if let Some(secret) = &self.secret {
            let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body.as_bytes());
            call = call.header("gridward-signature", &format!("sha256={}", hex::encode(tag)));
        }
        // Only the client for strangers checks certificates.
        let grid = if server.tls() { gateway.grids.stranger(server) } else { gateway.grids.own() };
        grid.client.fetch(call.body("application/json", body)).await.map(drop)
    }
}

/// A chat service's URL is its password, so only the host is shown.
impl std::fmt::Debug for Webhook {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Webhook({})", self.url.0)
    }
}

fn endpoint<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(GridUrl, String), D::Error> {
    let url = String::deserialize(deserializer)?.trim().to_owned();
    if !url.parse::<http::Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https"))) {
        return Err(D::Error::custom("write a whole URL, starting with https:// or http://"));
    }
    Ok((GridUrl::split(&url).map_err(D::Error::custom)?.0, url))
}
