//! Cookies: one trip of one avatar, for a short time.
//!
//! A cookie carries its claims in the clear under an HMAC, so issuing stores nothing and every
//! refusal can name its own cause. It binds a trip; it does not prove who anyone is.

use std::time::{Duration, SystemTime};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use gridward_wire::GridUrl;
use uuid::Uuid;

use crate::audit::Direction;

mod consent;
mod framing;
mod keyring;
mod ticket;

pub use consent::CONSENT_TOKEN_CHARS;
pub use keyring::Keyring;
pub use ticket::Ticket;

/// From `get_region` to the agent's creation lie two calls that may each take 30 s.
pub const LIFETIME: Duration = Duration::from_secs(120);
/// How far the clock may have been put back since a cookie was issued.
const CLOCK_SLACK: Duration = Duration::from_secs(60);
/// Four of the longest host names, and the fixed fields, in base64.
const MAX_COOKIE_BYTES: usize = 1600;
const LABEL: &[u8] = b"gridward cookie 1";

/// What a cookie says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claims {
    /// The nonce, which is also the region id made for this trip.
    pub trip: Uuid,
    /// The grid whose gateway issued it.
    pub issuer: GridUrl,
    /// The partner that asked, when its key proved who it was. Only it may then use the cookie.
    pub asker: Option<GridUrl>,
    /// Which way the trip goes.
    pub direction: Direction,
    /// The traveller. Old simulators name none, and the first to use the cookie then takes it.
    pub avatar: Option<Uuid>,
    /// The traveller's home, if the asker named it.
    pub home: Option<GridUrl>,
    /// The target's grid.
    pub grid: GridUrl,
    /// The target region.
    pub region: Uuid,
    /// The transit region; `None` on the direct way.
    pub berth: Option<Berth>,
    /// Kept to the second.
    pub expires: SystemTime,
}

/// Which transit region a trip uses, and where the source was told that it stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Berth {
    /// Its place in the list of transit ports.
    pub slot: u8,
    /// Metres east.
    pub x: u32,
    /// Metres north.
    pub y: u32,
}

/// Who is trying to use a cookie, and for what.
#[derive(Debug, Clone, Copy)]
pub struct Attempt<'a> {
    /// The avatar named in the call.
    pub avatar: Uuid,
    /// Its home, if the call names one.
    pub home: Option<&'a GridUrl>,
    /// The region named in the call: the trip's own id, or the target's.
    pub region: Uuid,
}

/// Why a cookie is refused. `Display` words it for the traveller.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Rejection {
    #[error("This teleport's cookie has already been used. Please try again.")]
    Replayed,
    #[error("This teleport's cookie has expired. Please try again.")]
    Expired,
    #[error("This teleport's cookie has been altered.")]
    Altered,
    #[error("This teleport's cookie was issued for another avatar.")]
    OtherAvatar,
    #[error("This teleport's cookie was issued for another region.")]
    OtherRegion,
    #[error("This teleport's cookie belongs to another grid.")]
    OtherGrid,
}

impl Keyring {
    /// The cookie for `claims`, fit for a URL's path.
    pub fn issue(&self, claims: &Claims) -> String {
        let key = self.current();
        let mut bytes = key.id().to_vec();
        framing::write(claims, &mut bytes);
        bytes.extend(key.sign(LABEL, &bytes).as_ref());
        URL_SAFE_NO_PAD.encode(bytes)
    }

    /// The claims of a cookie that `issuer`'s gateway made, however old or spent: a trip under
    /// way still needs its path. [`Claims::check`] says whether it may begin one.
    pub fn open(&self, cookie: &str, issuer: &GridUrl) -> Result<Claims, Rejection> {
        let bytes = Some(cookie)
            .filter(|text| text.len() <= MAX_COOKIE_BYTES)
            .map(|text| URL_SAFE_NO_PAD.decode(text));
        let bytes = bytes.and_then(Result::ok).ok_or(Rejection::Altered)?;
        let (signed, tag) = bytes.split_last_chunk::<32>().ok_or(Rejection::Altered)?;
        let (key_id, claims) = signed.split_first_chunk().ok_or(Rejection::Altered)?;
        let claims = framing::read(claims).ok_or(Rejection::Altered)?;
        match (self.find(key_id), claims.issuer == *issuer) {
            (Some(key), true) if key.verify(LABEL, signed, tag) => Ok(claims),
            (Some(key), false) if key.verify(LABEL, signed, tag) => Err(Rejection::OtherGrid),
            (None, false) => Err(Rejection::OtherGrid),
            _ => Err(Rejection::Altered),
        }
    }
}

impl Claims {
    /// Whether the trip may begin. Whether the cookie is spent is the store's to say.
    pub fn check(&self, attempt: &Attempt, now: SystemTime) -> Result<(), Rejection> {
        if self.avatar.is_some_and(|avatar| avatar != attempt.avatar) {
            return Err(Rejection::OtherAvatar);
        }
        if ![self.trip, self.region].contains(&attempt.region) {
            return Err(Rejection::OtherRegion);
        }
        if self.home.as_ref().zip(attempt.home).is_some_and(|(named, shown)| named != shown) {
            return Err(Rejection::OtherGrid);
        }
        match self.expires.duration_since(now) {
            Ok(left) if left <= LIFETIME + CLOCK_SLACK => Ok(()),
            _ => Err(Rejection::Expired),
        }
    }

    /// Whether a caller, known by key as `partner` or not at all, may speak for the source.
    pub fn check_caller(&self, partner: Option<&GridUrl>) -> Result<(), Rejection> {
        match self.asker.is_none() || self.asker.as_ref() == partner {
            true => Ok(()),
            false => Err(Rejection::OtherGrid),
        }
    }
}

impl Rejection {
    /// A stable word for records and metrics.
    pub fn code(self) -> &'static str {
        match self {
            Self::Replayed => "cookie-replayed",
            Self::Expired => "cookie-expired",
            Self::Altered => "cookie-altered",
            Self::OtherAvatar => "cookie-other-avatar",
            Self::OtherRegion => "cookie-other-region",
            Self::OtherGrid => "cookie-other-grid",
        }
    }
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_secs())
}

fn from_seconds(seconds: u64) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
}

#[cfg(test)]
mod tests;
