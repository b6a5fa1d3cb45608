//! Tells the operator's own service of suspicious findings, repeated refusals and regions to wake.
//!
//! It follows the audit log, so a slow receiver holds up no trip and fills no queue.

mod alerts;

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant, SystemTime},
};

use bytes::Bytes;
use gridward_datadir::config::Webhook;
use gridward_net::client::{Call, CallError};
use http::{Method, Response, StatusCode, header};
use ring::hmac;
use serde_json::Value;

use self::alerts::Alerts;
use super::gateway::Gateway;

const POLL: Duration = Duration::from_secs(1);
/// Before the second attempt and the third.
const PAUSES: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(20)];
/// For one alert that the receiver puts off. The later ones wait in the log.
const MAX_THROTTLED: Duration = Duration::from_hours(1);

/// Notes where the log ends, and gives the task that follows it from there.
pub(crate) async fn start(gateway: Arc<Gateway>) -> impl Future<Output = ()> {
    let mut end = gateway.store.last_seq().await;
    async move {
        let Some(webhook) = &gateway.config.webhook else { return std::future::pending().await };
        let mut seen = loop {
            match end {
                Ok(seq) => break seq,
                Err(_) => tokio::time::sleep(POLL).await,
            }
            end = gateway.store.last_seq().await;
        };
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
    }
}

async fn deliver(webhook: &Webhook, gateway: &Gateway, alert: &Value) {
    let (mut pauses, began) = (PAUSES.into_iter(), Instant::now());
    loop {
        let (error, asked) = match post(webhook, gateway, alert.to_string()).await {
            Ok(reply) if reply.status().is_success() => return,
            Ok(reply) => (CallError::Status(reply.status()), asked_pause(&reply, SystemTime::now())),
            Err(error) => (error, None),
        };
        let asked = asked.filter(|pause| began.elapsed().saturating_add(*pause) < MAX_THROTTLED);
        let Some(pause) = asked.or_else(|| pauses.next()) else {
            gateway.journal.metrics.webhook_failed();
            return tracing::warn!("an alert is lost: the webhook at {} {error}", webhook.url.0.authority());
        };
        tokio::time::sleep(pause).await;
    }
}

/// How long a receiver that limits its rate wants to be left alone. Discord gives fractions of a second.
fn asked_pause(reply: &Response<Bytes>, now: SystemTime) -> Option<Duration> {
    let named = reply.headers().get(header::RETRY_AFTER).and_then(|value| {
        let text = value.to_str().ok()?;
        let until = || httpdate::parse_http_date(text).ok()?.duration_since(now).ok();
        text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or_else(until)
    });
    let pause = named.or((reply.status() == StatusCode::TOO_MANY_REQUESTS).then_some(POLL))?;
    Some(pause.max(POLL))
}

async fn post(webhook: &Webhook, gateway: &Gateway, body: String) -> Result<Response<Bytes>, CallError> {
    let (server, url) = &webhook.url;
    let mut call = Call::new(Method::POST, url).header("user-agent", "Gridward");
    if let Some(secret) = &webhook.secret {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body.as_bytes());
        call = call.header("gridward-signature", &format!("sha256={}", hex::encode(tag)));
    }
    let client = if server.tls() { gateway.grids.checking_client() } else { gateway.grids.own().client };
    client.exchange(call.body("application/json", body)).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_receiver_is_left_alone_for_as_long_as_it_asks() {
        let pause = |status: u16, retry_after: &str| {
            let reply = Response::builder().status(status).header(header::RETRY_AFTER, retry_after);
            asked_pause(&reply.body(Bytes::new()).unwrap(), SystemTime::UNIX_EPOCH).map(|it| it.as_secs_f64())
        };
        assert_eq!(pause(429, "2.5"), Some(2.5));
        assert_eq!(pause(503, "Thu, 01 Jan 1970 00:01:00 GMT"), Some(60.0));
        assert_eq!([pause(429, "0"), pause(429, "-1"), pause(429, "soon")], [Some(1.0); 3]);
        assert_eq!(pause(500, "soon"), None);
    }
}
