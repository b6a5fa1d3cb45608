//! The token in a link to the consent page.
//!
//! A viewer shows at most 254 bytes of a refusal, so it is 40 characters: the avatar (16 bytes),
//! the expiry (4, in minutes) and a tag (10) that also covers the avatar's home.

use std::time::{Duration, SystemTime};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use gridward_wire::GridUrl;
use subtle::ConstantTimeEq;
use uuid::Uuid;

use super::{Keyring, Rejection, keyring::Key, seconds};

const LABEL: &[u8] = b"gridward consent 1";
/// Long enough to come back to after reading.
const LIFETIME: Duration = Duration::from_secs(24 * 3600);
const TAG_BYTES: usize = 10;
/// The length of every consent token.
pub const CONSENT_TOKEN_CHARS: usize = 40;

impl Keyring {
    /// A token with which this visitor can consent for a day, fit for a URL's path.
    pub fn consent_token(&self, avatar: Uuid, home: &GridUrl, now: SystemTime) -> String {
        URL_SAFE_NO_PAD.encode(seal(self.current(), avatar, home, minutes(now + LIFETIME)))
    }

    /// The visitor from `home` for whom `token` was made.
    pub fn open_consent_token(
        &self,
        token: &str,
        home: &GridUrl,
        now: SystemTime,
    ) -> Result<Uuid, Rejection> {
        let bytes = URL_SAFE_NO_PAD.decode(token).map_err(|_| Rejection::Altered)?;
        let (avatar, rest) = bytes.split_first_chunk().ok_or(Rejection::Altered)?;
        let expires = u32::from_be_bytes(*rest.first_chunk().ok_or(Rejection::Altered)?);
        let avatar = Uuid::from_bytes(*avatar);
        if !self.keys().any(|key| seal(key, avatar, home, expires).ct_eq(&bytes).into()) {
            return Err(Rejection::Altered);
        }
        if minutes(now) < expires { Ok(avatar) } else { Err(Rejection::Expired) }
    }
}

fn seal(key: &Key, avatar: Uuid, home: &GridUrl, expires: u32) -> Vec<u8> {
    let mut bytes = [&avatar.as_bytes()[..], &expires.to_be_bytes()].concat();
    let tag = key.sign(LABEL, &[&bytes, home.authority().as_bytes()].concat());
    bytes.extend(tag.as_ref().iter().take(TAG_BYTES));
    bytes
}

fn minutes(time: SystemTime) -> u32 {
    (seconds(time) / 60).try_into().unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_holds_for_one_visitor_for_a_day_and_across_a_rotation() {
        let (keys, avatar, now) = (Keyring::new([1; 32]), Uuid::from_u128(7), SystemTime::UNIX_EPOCH);
        let [home, other] = ["a.example:8002", "b.example:8002"].map(|url| url.parse().unwrap());
        let token = keys.consent_token(avatar, &home, now);
        assert_eq!(token.len(), CONSENT_TOKEN_CHARS);
        assert_eq!(keys.rotated([2; 32]).open_consent_token(&token, &home, now + LIFETIME / 2), Ok(avatar));
        assert_eq!(keys.open_consent_token(&token, &home, now + LIFETIME), Err(Rejection::Expired));
        assert_eq!(keys.open_consent_token(&token, &other, now), Err(Rejection::Altered));
        assert_eq!(Keyring::new([2; 32]).open_consent_token(&token, &home, now), Err(Rejection::Altered));
        for place in 0..token.len() {
            let mut altered = token.clone().into_bytes();
            altered[place] = if altered[place] == b'A' { b'B' } else { b'A' };
            let altered = String::from_utf8(altered).unwrap();
            assert_eq!(keys.open_consent_token(&altered, &home, now), Err(Rejection::Altered), "{place}");
        }
    }
}
