//! `keys/succession.json`: each retired identity key has signed the next one's pin.

use std::path::Path;

use anyhow::Context;
use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use gridward_certs::{Identity, Pin};
use gridward_wire::Malformed;
use serde::{Deserialize, Serialize};

use super::{files, keys};

const FILE_NAME: &str = "succession.json";
const LABEL: &str = "gridward succession 1\n";
/// A partner that has missed more rotations than this pairs again.
const MAX_HANDOVERS: usize = 32;
/// The longest chain, as a request to a partner.
pub const MAX_BYTES: usize = 16 << 10;

/// Oldest first.
#[derive(Default, Serialize, Deserialize)]
pub struct Succession {
    pub handovers: Vec<Handover>,
}

#[derive(Serialize, Deserialize)]
pub struct Handover {
    /// The retired key's `SubjectPublicKeyInfo`.
    key: String,
    /// The next key's pin.
    next: String,
    signature: String,
}

impl Succession {
    pub fn load(dir: &Path) -> anyhow::Result<Self> {
        let path = keys::path(dir, FILE_NAME);
        if !path.exists() {
            return Ok(Self::default());
        }
        serde_json::from_str(&files::read_text(&path)?).with_context(|| path.display().to_string())
    }

    /// Has `retiring` sign for `next`, and saves that.
    pub fn extend(mut self, dir: &Path, retiring: &Identity, next: Pin) -> anyhow::Result<()> {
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
    pub fn walk(&self, is_pinned: impl Fn(Pin) -> bool) -> Result<Vec<Pin>, Malformed> {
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
        assert!(serde_json::to_vec(&succession).unwrap().len() < MAX_BYTES);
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
