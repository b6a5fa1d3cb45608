//! Our own grid's answers about its regions, kept for a moment.
//!
//! One trip asks for its region several times, and many travellers may ask for one region at once.

use std::time::{Duration, Instant};

use gridward_wire::{region::Hyperlink, xmlrpc::Struct};
use quick_cache::sync::Cache;
use uuid::Uuid;

use super::{Grids, Target};
use crate::{http::client::CallError, refusal::Refusal};

/// Short enough that nobody notices a region having moved or gone.
const FRESH: Duration = Duration::from_secs(2);
/// When a call fails, those who waited for it try in turn. A simulator gives up after 10 s.
const BURST_WAIT: Duration = Duration::from_secs(9);
const MAX_ANSWERS: usize = 1024;
/// OpenSimulator's column for a region's name holds 128 characters.
const MAX_NAME_BYTES: usize = 512;
/// What a stock gatekeeper reads or ignores. Other implementations add signed members, and a
/// call with any of those is passed on every time.
const STOCK_MEMBERS: [&str; 4] = ["region_name", "region_uuid", "agent_id", "agent_home_uri"];

pub(crate) struct Recent(Cache<(&'static str, String), (Instant, Struct)>);

impl Recent {
    pub(super) fn new() -> Self {
        Self(Cache::new(MAX_ANSWERS))
    }
}

impl Grids {
    /// Our own grid's answer to `link_region`, and what it says.
    pub(crate) async fn own_link(&self, params: Struct) -> Result<(Struct, Hyperlink), Refusal> {
        let answer = self.ask_own("link_region", "region_name", params).await?;
        let link = self.own().found(Hyperlink::read(&answer))?;
        Ok((answer, link))
    }

    /// Our own grid's answer to `get_region`.
    pub(crate) async fn own_answer(&self, params: Struct) -> Result<Struct, Refusal> {
        self.ask_own("get_region", "region_uuid", params).await
    }

    pub(crate) async fn own_region(&self, id: Uuid) -> Result<Target, Refusal> {
        self.own().target(&self.own_answer(Struct::default().with("region_uuid", id)).await?)
    }

    async fn ask_own(&self, method: &'static str, subject: &str, params: Struct) -> Result<Struct, Refusal> {
        let key = (method, params.text(subject).unwrap_or("").to_owned());
        if key.1.len() > MAX_NAME_BYTES {
            return Err(Refusal::UnknownRegion(self.config.public_url.clone()));
        }
        if !params.members().all(|(name, _)| STOCK_MEMBERS.contains(&name)) {
            return self.own().rpc(method, params).await;
        }
        let Recent(cache) = &self.recent;
        let is_stale = |(asked, _): &(Instant, Struct)| asked.elapsed() > FRESH;
        match cache.get(&key) {
            Some(kept) if !is_stale(&kept) => return Ok(kept.1),
            _ => cache.remove_if(&key, is_stale),
        };
        // Whoever comes while this call is out waits for its answer.
        let ask = async { Ok::<_, Refusal>((Instant::now(), self.own().rpc(method, params).await?)) };
        let answer = tokio::time::timeout(BURST_WAIT, cache.get_or_insert_async(&key, ask)).await;
        Ok(answer.unwrap_or(Err(Refusal::GridDown(CallError::Timeout)))?.1)
    }
}
