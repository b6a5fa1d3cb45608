//! Changing the identity key without pairing again: each retired key has signed the next one's pin.
//!
//! A partner follows that chain from the key that it has pinned, however many rotations it missed.
//! It takes the last key only once that is shown at the grid's own URL, so a stolen key is not enough.

use std::{sync::Arc, time::SystemTime};

use gridward_certs::Pin;
use gridward_datadir::succession::Succession;
use gridward_net::client::Call;
use gridward_trust::policy::{Edit, Policy, Target};
use gridward_wire::GridUrl;
use http::Method;
use serde::de::IgnoredAny;
use tokio::sync::Semaphore;

use super::{Hello, Partners, edit_policy, with_files};
use crate::{grids::Grid, refusal::Refusal};

/// Anyone can replay a chain that has not been followed yet, and each costs a call.
const MAX_FOLLOWING: usize = 8;

pub(crate) async fn ours(partners: &Arc<Partners>) -> Result<Succession, Refusal> {
    with_files(partners, |partners| Succession::load(&partners.dir)).await
}

/// Tells a partner of our rotations, if there have been any.
pub(crate) async fn announce(partners: &Arc<Partners>, partner: &Grid) -> Result<(), Refusal> {
    let ours = ours(partners).await?;
    if !ours.handovers.is_empty() {
        partner.post::<IgnoredAny>("federation/keys", &ours).await?;
    }
    Ok(())
}

/// Asks a partner that shows an unknown key for its rotations. They are signed, so plain HTTP will do.
pub(crate) async fn catch_up(partners: &Arc<Partners>, partner: &GridUrl) -> Result<bool, Refusal> {
    let grid = partners.grids.stranger(&partner.at(partner.port(), false));
    follow(partners, &grid.ask(Call::new(Method::GET, format!("{}federation/keys", grid.url))).await?).await
}

/// Moves a partner's pin to the end of `succession`. False if it retires no partner's key.
pub(crate) async fn follow(partners: &Arc<Partners>, succession: &Succession) -> Result<bool, Refusal> {
    static FOLLOWING: Semaphore = Semaphore::const_new(MAX_FOLLOWING);
    let _following = FOLLOWING.try_acquire().map_err(|_| Refusal::Busy)?;
    let (policy, now) = (partners.policy.load_full(), SystemTime::now());
    let holder = |key: Pin| policy.partner_with_key(&key.to_string(), now);
    let line = succession.walk(|key| holder(key).is_some())?;
    let (Some(partner), Some(&newest)) = (line.first().copied().and_then(holder), line.last()) else {
        return Ok(false);
    };
    let (url, nickname, pin) = (partner.url(), partner.nickname().to_owned(), newest.to_string());
    if policy.grids().iter().any(|other| other.url() != url && other.keys().contains(&pin)) {
        return Err(Refusal::Pairing("the new key is pinned for another URL already".into()));
    }
    Hello::proven(&partners.grids, url, newest).await?;

    let reason = format!("{nickname} has rotated its key to {pin}.");
    let move_pin = move |policy: &Policy| {
        // As the file is now: the operator may have withdrawn the old key meanwhile.
        let line = Vec::from_iter(line.iter().map(Pin::to_string));
        let held = policy.grid_named(&nickname).map_or(&[][..], |grid| grid.keys());
        line.first().filter(|retired| held.contains(retired)).ok_or(Refusal::NotAPartner)?;
        let keys = held.iter().filter(|key| !line.contains(key)).cloned().chain([pin]).collect();
        Ok((Edit::Set(Target::Grid(nickname), vec![("keys", keys)]), reason, true))
    };
    match edit_policy(partners, ("key-rotated", url.clone()), None, move_pin).await {
        Err(Refusal::NotAPartner) => Ok(false),
        moved => moved,
    }
}
