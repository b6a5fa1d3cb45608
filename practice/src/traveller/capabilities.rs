//! One region's seed and event queue, from the viewer's side (`LLViewerRegion`, `LLEventPoll`).

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use gridward_wire::llsd::Llsd;
use http::StatusCode;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{
    LANDMARK_CAPABILITY,
    viewer::{Arrival, DEFAULT_REGION_SIZE, Viewer},
};
use crate::web::successful;

const MAX_SEED_ATTEMPTS: usize = 30;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// A poll that fails sooner than this is an error, not an idle queue.
const SHORTEST_IDLE_POLL: Duration = Duration::from_secs(10);
const MAX_POLL_ERRORS: usize = 15;
const POLL_ERROR_PAUSE: Duration = Duration::from_secs(1);

impl Viewer {
    /// Runs until the region's queue ends, or the region is dropped.
    pub(super) async fn listen_to(self: Arc<Self>, address: SocketAddr, seed: String) -> Option<()> {
        let Some(granted) = self.fetch_seed(&seed).await else {
            self.lose(address, "the seed capability never answered");
            return None;
        };
        let queue = granted.get("EventQueueGet").text().map(str::to_owned);
        self.view.send_modify(|view| {
            view.region_mut(address).into_iter().for_each(|r| r.capabilities = Some(granted.clone()))
        });

        let (queue, mut ack, mut errors) = (queue?, Llsd::Undef, 0);
        while errors < MAX_POLL_ERRORS {
            let (poll, sent) =
                (Llsd::map([("ack", ack.clone()), ("done", Llsd::Boolean(false))]), Instant::now());
            match self.client.llsd(&queue, &poll, REQUEST_TIMEOUT).await {
                Ok((StatusCode::NOT_FOUND, _)) => return None,
                Ok((StatusCode::OK, body))
                    if let Ok(batch) = Llsd::parse(&body)
                        && let (Llsd::Array(events), Llsd::Integer(id)) =
                            (batch.get("events"), batch.get("id")) =>
                {
                    (ack, errors) = (Llsd::Integer(*id), 0);
                    for arrival in events.iter().filter_map(|event| teleport_finish(event, self.login.avatar))
                    {
                        self.handle_finish(arrival);
                    }
                }
                _ if sent.elapsed() >= SHORTEST_IDLE_POLL => errors = 0,
                _ => {
                    errors += 1;
                    sleep(POLL_ERROR_PAUSE).await;
                }
            }
        }
        self.lose(address, "the event queue keeps failing");
        None
    }

    async fn fetch_seed(&self, seed: &str) -> Option<Llsd> {
        let wanted =
            Llsd::Array(["EventQueueGet", LANDMARK_CAPABILITY].map(|name| Llsd::String(name.into())).into());
        for _ in 0..MAX_SEED_ATTEMPTS {
            let reply = self.client.llsd(seed, &wanted, REQUEST_TIMEOUT).await.and_then(successful);
            if let Some(granted @ Llsd::Map(_)) = reply.ok().and_then(|body| Llsd::parse(&body).ok()) {
                return Some(granted);
            }
        }
        None
    }
}

fn teleport_finish(event: &Llsd, avatar: Uuid) -> Option<Arrival> {
    fn binary<const N: usize>(value: &Llsd) -> Option<[u8; N]> {
        let Llsd::Binary(bytes) = value else { return None };
        bytes.as_slice().try_into().ok()
    }
    let (Some("TeleportFinish"), Llsd::Array(blocks)) =
        (event.get("message").text(), event.get("body").get("Info"))
    else {
        return None;
    };
    let info = blocks.first().filter(|info| info.get("AgentID").id() == Some(avatar))?;
    let Llsd::Integer(port) = *info.get("SimPort") else { return None };
    Some(Arrival {
        address: (Ipv4Addr::from(binary::<4>(info.get("SimIP"))?), port.try_into().ok()?).into(),
        handle: u64::from_be_bytes(binary(info.get("RegionHandle"))?),
        size: ["RegionSizeX", "RegionSizeY"]
            .map(|side| binary(info.get(side)).map_or(DEFAULT_REGION_SIZE, u32::from_be_bytes)),
        seed: info.get("SeedCapability").text()?.to_owned(),
    })
}
