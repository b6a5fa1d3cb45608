//! Our own grid's answers about its regions, kept for a moment.
//!
//! One trip asks for its region several times, and many travellers may ask for one region at once.

use std::{
    hash::Hash,
    time::{Duration, Instant},
};

use gridward_net::client::{Call, CallError};
use gridward_wire::{agent::AccessQuery, region::Hyperlink, xmlrpc::Struct};
use http::Method;
use quick_cache::sync::Cache;
use tokio::time::timeout;
use uuid::Uuid;

use super::{Grids, Target};
use crate::refusal::Refusal;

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

/// A lookup waits for these questions to a simulator, and must not be held up by them.
const SIMULATOR_WAIT: Duration = Duration::from_secs(2);
/// A simulator's version changes only with an upgrade.
const VERSION_FRESH: Duration = Duration::from_mins(10);
const MAX_VERSION_BYTES: usize = 256;

pub(crate) struct Recent {
    answers: Cache<(&'static str, String), (Instant, Struct)>,
    asleep: Cache<Uuid, (Instant, bool)>,
    version: Cache<(), (Instant, Option<String>)>,
}

impl Recent {
    pub(super) fn new() -> Self {
        Self { answers: Cache::new(MAX_ANSWERS), asleep: Cache::new(MAX_ANSWERS), version: Cache::new(1) }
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

    /// Whether one of our regions fails to say yes or no to `avatar`.
    pub(crate) async fn is_asleep(&self, target: &Target, avatar: Uuid) -> bool {
        let ask = async {
            let query = AccessQuery::new(&self.config.public_url, [128.0; 3]);
            let answer = timeout(SIMULATOR_WAIT, target.query_access(avatar, &query)).await;
            Ok(answer.ok().is_none_or(|answer| answer.is_err_and(|refusal| refusal.means_asleep())))
        };
        shared(&self.recent.asleep, target.region.id, FRESH, ask).await.unwrap_or(true)
    }

    /// What the default region's simulator tells viewers that it is. Only the hook answers this.
    pub(crate) async fn simulator_version(&self) -> Option<String> {
        let ask = async {
            let (_, link) = self.own_link(Struct::default().with("region_name", "")).await?;
            let Target { grid, region } = self.own_region(link.id).await?;
            let call = Call::new(Method::GET, region.url("gridward/version"));
            match grid.client.fetch(call.wait(SIMULATOR_WAIT).limit(MAX_VERSION_BYTES)).await {
                Err(CallError::Status(_)) => Ok(None),
                reply => Ok(String::from_utf8(reply.map_err(Refusal::GridDown)?.into()).ok()),
            }
        };
        shared(&self.recent.version, (), VERSION_FRESH, ask).await.ok()?
    }

    async fn ask_own(&self, method: &'static str, subject: &str, params: Struct) -> Result<Struct, Refusal> {
        let key = (method, params.text(subject).unwrap_or("").to_owned());
        if key.1.len() > MAX_NAME_BYTES {
            return Err(Refusal::UnknownRegion(self.config.public_url.clone()));
        }
        if !params.members().all(|(name, _)| STOCK_MEMBERS.contains(&name)) {
            return self.own().rpc(method, params).await;
        }
        shared(&self.recent.answers, key, FRESH, async { self.own().rpc(method, params).await }).await
    }
}

/// The answer of `ask`, or one that is still `fresh`. Whoever comes while the call is out waits for it.
async fn shared<K: Eq + Hash + Clone, V: Clone>(
    cache: &Cache<K, (Instant, V)>,
    key: K,
    fresh: Duration,
    ask: impl Future<Output = Result<V, Refusal>>,
) -> Result<V, Refusal> {
    let is_stale = |(asked, _): &(Instant, V)| asked.elapsed() > fresh;
    match cache.get(&key) {
        Some(kept) if !is_stale(&kept) => return Ok(kept.1),
        _ => cache.remove_if(&key, is_stale),
    };
    let ask = async { Ok::<_, Refusal>((Instant::now(), ask.await?)) };
    let answer = timeout(BURST_WAIT, cache.get_or_insert_async(&key, ask)).await;
    Ok(answer.unwrap_or(Err(Refusal::GridDown(CallError::Timeout)))?.1)
}
