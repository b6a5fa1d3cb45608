//! Changing the identity key without pairing again: each retired key has signed the next one's pin.
//!
//! A partner follows that chain from the key that it has pinned, however many rotations it missed.
//! It takes the last key only once that is shown at the grid's own URL, so a stolen key is not enough.

use std::{path::Path, sync::Arc, time::SystemTime};

use anyhow::Context;
use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use gridward_certs::{Identity, Pin};
use gridward_trust::{
    audit::{Entry, Kind},
    policy::{Edit, Target},
};
use gridward_wire::{GridUrl, Malformed};
use http::Method;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use tokio::sync::Semaphore;

use super::{Hello, with_files};
use crate::{
    files, gateway::Gateway, grids::Grid, keys, net::client::Call, nodes::shared, policy_file::PolicyFile,
    refusal::Refusal,
};

const FILE_NAME: &str = "succession.json";
const LABEL: &str = "gridward succession 1\n";
/// A partner that has missed more rotations than this pairs again.
const MAX_HANDOVERS: usize = 32;
/// Anyone can replay a chain that has not been followed yet, and each costs a call.
const MAX_FOLLOWING: usize = 8;

/// Oldest first.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Succession {
    handovers: Vec<Handover>,
}

#[derive(Serialize, Deserialize)]
struct Handover {
    /// The retired key's `SubjectPublicKeyInfo`.
    key: String,
    /// The next key's pin.
    next: String,
    signature: String,
}

impl Succession {
    pub(crate) fn load(dir: &Path) -> anyhow::Result<Self> {
        let path = keys::path(dir, FILE_NAME);
        if !path.exists() {
            return Ok(Self::default());
        }
        serde_json::from_str(&files::read_text(&path)?).with_context(|| path.display().to_string())
    }

    /// Has `retiring` sign for `next`, and saves that.
    pub(crate) fn extend(mut self, dir: &Path, retiring: &Identity, next: Pin) -> anyhow::Result<()> {
        let key = BASE64.encode(retiring.public_key());
        // What a rotation that was cut off has left names a key that never served.
        let kept = self.handovers.iter().take_while(|handover| handover.key != key).count();
        self.handovers.truncate(kept);
        self.handovers.drain(..kept.saturating_sub(MAX_HANDOVERS - 1));
        let signature = BASE64.encode(retiring.sign(format!("{LABEL}{next}").as_bytes())?);
        self.handovers.push(Handover { key, next: next.to_string(), signature });
        files::write_private(&keys::path(dir, FILE_NAME), &serde_json::to_vec_pretty(&self)?)
    }

    /// The keys from the first that `is_pinned` to the last, or none if no retired key is pinned.
    fn walk(&self, is_pinned: impl Fn(Pin) -> bool) -> Result<Vec<Pin>, Malformed> {
        if self.handovers.len() > MAX_HANDOVERS {
            return Err(Malformed::new(format_args!("there are more than {MAX_HANDOVERS} handovers")));
        }
        let mut line = Vec::new();
        for Handover { key, next, signature } in &self.handovers {
            let [key, signature] = [key, signature].map(|text| BASE64.decode(text).unwrap_or_default());
            let signer = Pin::of(&key);
            if line.is_empty() && !is_pinned(signer) {
                continue;
            }
            let is_signed = gridward_certs::verify(&key, format!("{LABEL}{next}").as_bytes(), &signature);
            if !is_signed || line.pop().is_some_and(|named| named != signer) {
                return Err(Malformed::new("a handover is not signed by the key before it"));
            }
            line.extend([signer, next.parse().map_err(Malformed::new)?]);
        }
        Ok(line)
    }
}

pub(super) async fn ours(gateway: &Arc<Gateway>) -> Result<Succession, Refusal> {
    with_files(gateway, |gateway| Succession::load(&gateway.dir)).await
}

/// Tells a partner of our rotations, if there have been any.
pub(super) async fn announce(gateway: &Arc<Gateway>, partner: &Grid) -> Result<(), Refusal> {
    let ours = ours(gateway).await?;
    if !ours.handovers.is_empty() {
        partner.post::<IgnoredAny>("federation/keys", &ours).await?;
    }
    Ok(())
}

/// Asks a partner that shows an unknown key for its rotations. They are signed, so plain HTTP will do.
pub(super) async fn catch_up(gateway: &Arc<Gateway>, partner: &GridUrl) -> Result<bool, Refusal> {
    let grid = gateway.grids.stranger(&partner.at(partner.port(), false));
    follow(gateway, &grid.ask(Call::new(Method::GET, format!("{}federation/keys", grid.url))).await?).await
}

/// Moves a partner's pin to the end of `succession`. False if it retires no partner's key.
pub(super) async fn follow(gateway: &Arc<Gateway>, succession: &Succession) -> Result<bool, Refusal> {
    static FOLLOWING: Semaphore = Semaphore::const_new(MAX_FOLLOWING);
    let _following = FOLLOWING.try_acquire().map_err(|_| Refusal::Busy)?;
    let (policy, now) = (gateway.policy.load_full(), SystemTime::now());
    let holder = |key: Pin| policy.partner_with_key(&key.to_string(), now);
    let line = succession.walk(|key| holder(key).is_some())?;
    let (Some(partner), Some(&newest)) = (line.first().copied().and_then(holder), line.last()) else {
        return Ok(false);
    };
    let (url, nickname, pin) = (partner.url(), partner.nickname().to_owned(), newest.to_string());
    if policy.grids().iter().any(|other| other.url() != url && other.keys().contains(&pin)) {
        return Err(Refusal::Pairing("the new key is pinned for another URL already".into()));
    }
    Hello::proven(&gateway.grids, url, newest).await?;

    let reason = format!("{nickname} has rotated its key to {pin}.");
    let move_pin = move |gateway: &Gateway| {
        // As the file is now: the operator may have withdrawn the old key meanwhile.
        let file = PolicyFile::in_dir(&gateway.dir);
        let (policy, line) = (file.load(now)?.policy, Vec::from_iter(line.iter().map(Pin::to_string)));
        let held = policy.grid_named(&nickname).map_or(&[][..], |grid| grid.keys());
        if !line.first().is_some_and(|retired| held.contains(retired)) {
            return Ok(false);
        }
        let keys = held.iter().filter(|key| !line.contains(key)).cloned().chain([pin]).collect();
        file.edit(&Edit::Set(Target::Grid(nickname), vec![("keys", keys)]), now).map(|_| true)
    };
    let moved = with_files(gateway, |gateway| shared::together(&gateway.dir, || move_pin(gateway))).await?;
    if moved {
        tracing::info!("{reason}");
        let (code, from) = (Some("key-rotated".into()), Some(url.to_string()));
        let entry = Entry { kind: Kind::PolicyChange, code, from, reason: Some(reason), ..Entry::default() };
        gateway.store.note(SystemTime::now(), entry);
    }
    Ok(moved)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The succession of `count` keys, and their pins.
    fn rotations(count: usize) -> (Succession, Vec<Pin>) {
        let dir = tempfile::tempdir().unwrap();
        let keys: Vec<_> = (0..count).map(|_| Identity::generate().unwrap()).collect();
        for pair in keys.windows(2) {
            Succession::load(dir.path()).unwrap().extend(dir.path(), &pair[0], pair[1].pin()).unwrap();
        }
        (Succession::load(dir.path()).unwrap(), keys.iter().map(Identity::pin).collect())
    }

    #[test]
    fn the_chain_leads_forward_from_any_retired_key_and_never_back() {
        let (succession, pins) = rotations(4);
        assert_eq!(succession.walk(|key| key == pins[1]).unwrap(), pins[1..]);
        assert_eq!(succession.walk(|key| key == pins[3]).unwrap(), []);
    }

    #[test]
    fn a_chain_that_is_altered_or_spliced_is_refused() {
        let ((mut altered, pins), (other, strangers)) = (rotations(2), rotations(2));
        altered.handovers[0].next = strangers[1].to_string();
        assert!(altered.walk(|key| key == pins[0]).is_err());
        let (mut spliced, pins) = rotations(2);
        spliced.handovers.extend(other.handovers);
        assert!(spliced.walk(|key| key == pins[0]).is_err());
    }

    #[test]
    fn the_longest_chain_fits_in_a_request() {
        let (succession, pins) = rotations(MAX_HANDOVERS + 3);
        assert_eq!(succession.walk(|_| true).unwrap(), pins[2..]);
        assert!(serde_json::to_vec(&succession).unwrap().len() < super::super::MAX_REQUEST_BYTES);
    }

    #[test]
    fn a_rotation_that_was_cut_off_leaves_no_trace() {
        let (dir, key) = (tempfile::tempdir().unwrap(), Identity::generate().unwrap());
        for next in [Pin::of(b"lost"), Pin::of(b"kept")] {
            Succession::load(dir.path()).unwrap().extend(dir.path(), &key, next).unwrap();
        }
        assert_eq!(
            Succession::load(dir.path()).unwrap().walk(|_| true).unwrap(),
            [key.pin(), Pin::of(b"kept")]
        );
    }
}
