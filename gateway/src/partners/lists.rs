//! The web of trust on the wire: our list at `GET /federation/list`, and followed ones in `lists/`.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::Context;
use gridward_datadir::{files, keys, policy_file::PolicyFile};
use gridward_net::{client::Call, task};
use gridward_trust::lists::{self, Bundle};
use http::Method;
use tokio::sync::Semaphore;

use super::{Partners, with_files};
use crate::{grids::Grid, refusal::Refusal};

/// Enough for the largest list on a slow line.
const FETCH_WAIT: Duration = Duration::from_secs(120);
/// Each holds every followed list in memory.
const MAX_SIGNING: usize = 2;

/// Signed afresh, so that it is never behind the policy.
pub(crate) async fn publish(partners: &Arc<Partners>) -> Result<Vec<u8>, Refusal> {
    static SIGNING: Semaphore = Semaphore::const_new(MAX_SIGNING);
    let permit = SIGNING.acquire().await;
    with_files(partners, move |partners| {
        let (_permit, policy, now) = (permit, partners.policy.load_full(), SystemTime::now());
        let (file, identity) = (PolicyFile::in_dir(&partners.dir), keys::identity(&partners.dir)?);
        let held = policy.followed(now).filter_map(|partner| {
            file.list(partner.nickname()).ok().filter(|bundle| bundle.check(partner, now).is_ok())
        });
        let (url, held) = (&partners.config.public_url, Vec::from_iter(held));
        Ok(lists::publish(&policy, url, &held, now, identity.public_key(), |text| identity.sign(text))?)
    })
    .await
}

/// Fetches a partner's list, and keeps it if it is that partner's and is news.
pub(crate) async fn fetch(partners: &Arc<Partners>, partner: &Grid) -> anyhow::Result<()> {
    let call = Call::new(Method::GET, format!("{}federation/list", partner.url));
    let fetched = partner.client.fetch(call.wait(FETCH_WAIT).limit(lists::MAX_BYTES)).await;
    let bytes = fetched.map_err(|error| partner.failed(error))?;
    let (partners, url) = (partners.clone(), partner.url.clone());
    task::blocking(move || {
        let (policy, file, now) =
            (partners.policy.load_full(), PolicyFile::in_dir(&partners.dir), SystemTime::now());
        let partner = policy.partner_at(&url, now).context("it is no longer a partner")?;
        let fetched = Bundle::parse(&bytes)?;
        fetched.check(partner, now)?;
        match file.list(partner.nickname()).ok().filter(|held| held.check(partner, now).is_ok()) {
            Some(held) if fetched.is_older_than(&held) => {
                anyhow::bail!("its list is older than the one that is held, which stays")
            }
            // Writing it would reload the policy, and put that on record, at every round.
            Some(held) if fetched.repeats(&held) => Ok(()),
            _ => files::write_private(&file.list_path(partner.nickname()), &bytes),
        }
    })
    .await?
}
