//! The link to a trip's report, which only its traveller is sent.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use gridward_datadir::keys;
use ring::hmac;
use subtle::ConstantTimeEq;
use uuid::Uuid;

use super::Travel;

const TAG_BYTES: usize = 16;
/// What a viewer's instant message holds.
const MAX_MESSAGE_BYTES: usize = 1023;

/// A vetting notice with the link to its trip's report. The words give way, should both not fit.
pub(crate) fn append(travel: &Travel, trip: Uuid, notice: &str) -> String {
    let Some(token) = token(travel, trip) else { return notice.to_owned() };
    let link = format!(" Your report: {}travel/{token}", travel.config.public_url);
    let room = notice.floor_char_boundary(MAX_MESSAGE_BYTES.saturating_sub(link.len()));
    format!("{}{link}", notice.get(..room).unwrap_or_default())
}

/// The trip's id and a tag. The key comes from the gateway's identity, since cookie keys last only days.
fn token(travel: &Travel, trip: Uuid) -> Option<String> {
    let key = hmac::Key::new(hmac::HMAC_SHA256, keys::identity(&travel.dir).ok()?.to_pem().as_bytes());
    let tag = hmac::sign(&key, &[b"gridward trip report 1\0".as_slice(), trip.as_bytes()].concat());
    Some(URL_SAFE_NO_PAD.encode([trip.as_bytes(), tag.as_ref().get(..TAG_BYTES)?].concat()))
}

/// The trip that a whole token names, and whether the present key made the token.
pub(crate) fn open(travel: &Travel, shown: &str) -> Option<(Uuid, bool)> {
    let bytes = URL_SAFE_NO_PAD.decode(shown).ok()?;
    let (trip, _) = bytes.split_first_chunk().filter(|(_, tag)| tag.len() == TAG_BYTES)?;
    let trip = Uuid::from_bytes(*trip);
    Some((trip, token(travel, trip)?.as_bytes().ct_eq(shown.as_bytes()).into()))
}
