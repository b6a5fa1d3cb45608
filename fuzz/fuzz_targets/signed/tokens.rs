//! Cookies, trip ids, consent tokens, invite codes, and the text of keys.

use std::sync::LazyLock;

use base64::{
    Engine,
    engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD},
};
use gridward_certs::Pin;
use gridward_fuzz::{accepted, now, url};
use gridward_trust::{
    audit::Direction,
    cookie::{Attempt, Berth, Claims, Keyring, Ticket},
};
use gridward_wire::GridUrl;
use ring::{digest, hmac};
use uuid::Uuid;

use gridward_certs::invite::Code;

const SECRET: [u8; 32] = [7; 32];
const AVATAR: Uuid = Uuid::from_u128(0xada);
const COOKIE_TAG_BYTES: usize = 32;

static KEYS: LazyLock<Keyring> = LazyLock::new(|| Keyring::new(SECRET));
static GRID: LazyLock<GridUrl> = LazyLock::new(|| url("a.test"));
static COOKIE: LazyLock<String> = LazyLock::new(|| {
    KEYS.issue(&Claims {
        trip: Uuid::max(),
        issuer: GRID.clone(),
        asker: Some(url("https://[::1]")),
        direction: Direction::Arrival,
        avatar: Some(AVATAR),
        home: None,
        grid: GRID.clone(),
        region: Uuid::max(),
        berth: Some(Berth { slot: 1, x: 256, y: 512 }),
        expires: now(),
    })
});
static CONSENT: LazyLock<String> = LazyLock::new(|| KEYS.consent_token(AVATAR, &GRID, now()));
static TRIP: LazyLock<Uuid> = LazyLock::new(|| {
    KEYS.trip_id(&Ticket { link: 1, slot: Some(1), expires: now(), nonce: [1; 3] }, Some(AVATAR), None)
});

pub fn seeds() -> Vec<Vec<u8>> {
    let mut unsigned = URL_SAFE_NO_PAD.decode(&*COOKIE).unwrap();
    unsigned.truncate(unsigned.len() - COOKIE_TAG_BYTES);
    let invite = Code { url: GRID.clone(), key: Pin::of(b"key"), secret: [7; 16] };
    let texts =
        [COOKIE.clone(), CONSENT.clone(), KEYS.to_secret_text(), invite.to_string(), invite.key.to_string()];
    let bytes = [unsigned, TRIP.as_bytes().to_vec(), [&[1; 48][..], b"http://a.test/"].concat()];
    texts.map(String::into_bytes).into_iter().chain(bytes).collect()
}

pub fn check(input: &[u8]) -> bool {
    let trip = Uuid::from_slice(input).ok().filter(|trip| KEYS.ticket(*trip, AVATAR, &GRID, now()).is_some());
    assert!(trip.is_none_or(|trip| trip == *TRIP));
    let text = str::from_utf8(input).is_ok_and(check_text);
    text | trip.is_some() | check_claims(input) | check_invite(&summed(input))
}

/// Only the very text that was issued opens: a second spelling would be a second, unspent cookie.
fn check_text(text: &str) -> bool {
    let cookie = KEYS.open(text, &GRID).inspect(|_| assert_eq!(text, *COOKIE));
    let consent = KEYS.open_consent_token(text, &GRID, now()).inspect(|_| assert_eq!(text, *CONSENT));
    let keys = accepted(text.parse::<Keyring>()).map(|keys| keys.to_secret_text());
    let keys = keys.inspect(|text| assert_eq!(text.parse::<Keyring>().unwrap().to_secret_text(), *text));
    let pin = text.parse::<Pin>().inspect(|pin| assert!(pin.to_string().eq_ignore_ascii_case(text)));
    cookie.is_ok() | consent.is_ok() | keys.is_some() | pin.is_ok() | check_invite(text)
}

fn check_claims(unsigned: &[u8]) -> bool {
    let tag =
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &SECRET), &[b"gridward cookie 1", unsigned].concat());
    let cookie = URL_SAFE_NO_PAD.encode([unsigned, tag.as_ref()].concat());
    let Ok(claims) = KEYS.open(&cookie, &GRID) else { return false };
    assert_eq!(KEYS.open(&KEYS.issue(&claims), &GRID).as_ref(), Ok(&claims));
    let good = claims.check(&Attempt { avatar: AVATAR, home: None, region: claims.trip }, now()).is_ok();
    assert!(!good || (claims.expires >= now() && claims.avatar.is_none_or(|avatar| avatar == AVATAR)));
    true
}

fn check_invite(text: &str) -> bool {
    let Ok(code) = text.parse::<Code>() else { return false };
    let again: Code = code.to_string().parse().unwrap();
    assert_eq!(
        (again.url.to_string(), again.key, again.secret),
        (code.url.to_string(), code.key, code.secret)
    );
    true
}

/// An invite code of these bytes.
fn summed(fields: &[u8]) -> String {
    let sum = digest::digest(&digest::SHA256, fields);
    format!("gridward1:{}", STANDARD_NO_PAD.encode([fields, &sum.as_ref()[..4]].concat()))
}
