//! Signed, expiring lists of the grids that a gateway vouches for or blocks.
//!
//! A gateway publishes one JSON document: its own list first, then the lists of the partners that it
//! vouches for, each still under its author's signature. A follower fetches from partners only.

use std::time::{Duration, SystemTime};

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use gridward_wire::{GridUrl, Malformed};
use ring::{digest, signature};
use serde::{Deserialize, Serialize};

use crate::{
    Level,
    policy::{Grid, Policy, Rule, Way},
};

/// How long a published list holds, so how long it outlives a publisher that cannot be reached.
pub const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
/// The largest document: over 100,000 entries.
pub const MAX_BYTES: usize = 16 << 20;
/// The most lists in one document, each of which costs a signature check.
const MAX_LISTS: usize = 256;
/// A list dated further ahead would shut out the ones that replace it.
const MAX_CLOCK_LEAD: Duration = Duration::from_secs(3600);

/// Signed with each list, so that no other signature by the same key can pass for one.
const CONTEXT: &[u8] = b"gridward list 1\n";
/// What comes before the point in the SubjectPublicKeyInfo of any P-256 key (RFC 5480).
const P256_PREFIX: &[u8] =
    b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";

/// A published document whose signatures all hold. [`Self::check`] says whether they are the right ones.
#[derive(Debug, Clone)]
pub struct Bundle {
    own: Signed,
    relayed: Vec<Signed>,
}

#[derive(Debug, Clone)]
pub(crate) struct Signed {
    pub(crate) list: List,
    pub(crate) pin: String,
    envelope: Envelope,
}

#[derive(Serialize, Deserialize)]
struct Document {
    lists: Vec<Envelope>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Envelope {
    /// The JSON of a [`List`], kept as text so that its bytes survive relaying.
    list: String,
    key: String,
    signature: String,
}

/// Times are seconds since 1970.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct List {
    publisher: GridUrl,
    issued: u64,
    pub(crate) expires: u64,
    pub(crate) entries: Vec<Entry>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Entry {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) grid: Option<GridUrl>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) host: Option<String>,
    #[serde(rename = "in", skip_serializing_if = "Option::is_none")]
    pub(crate) inbound: Option<Level>,
    #[serde(rename = "out", skip_serializing_if = "Option::is_none")]
    pub(crate) outbound: Option<Level>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) keys: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) expires: Option<u64>,
}

/// The document to publish: every grid and rule marked `publish`, without notes or messages.
///
/// `followed` are the documents that we hold from partners. `key` is our SubjectPublicKeyInfo, and
/// `sign` gives its ECDSA P-256 SHA-256 signature, in DER.
pub fn publish<E>(
    policy: &Policy,
    publisher: &GridUrl,
    followed: &[Bundle],
    now: SystemTime,
    key: &[u8],
    sign: impl FnOnce(&[u8]) -> Result<Vec<u8>, E>,
) -> Result<Vec<u8>, E> {
    let rules = policy.grids().iter().map(Grid::rule).chain(policy.rules());
    let published = rules.filter(|rule| rule.is_published() && rule.is_live(now));
    let list = List {
        publisher: publisher.clone(),
        issued: seconds(now),
        expires: seconds(now + LIFETIME),
        entries: published
            .flat_map(|rule| rule.present(now))
            .flat_map(|rule| entries(policy, &rule, now))
            .collect(),
    };
    let text = serde_json::json!(list).to_string();
    let signature = sign(&[CONTEXT, text.as_bytes()].concat())?;
    let mut lists =
        vec![Envelope { list: text, key: BASE64.encode(key), signature: BASE64.encode(signature) }];

    // Relaying a partner's list that we do not vouch for would only give the partnership away.
    let vouched: Vec<_> = followed
        .iter()
        .filter(|bundle| list.entries.iter().any(|entry| entry.keys.contains(&bundle.own.pin)))
        .collect();
    let nearest_first = vouched.iter().map(|b| &b.own).chain(vouched.iter().flat_map(|b| &b.relayed));
    let mut room = MAX_BYTES.saturating_sub(serde_json::json!(lists).to_string().len() + CONTEXT.len());
    for Signed { list, envelope, .. } in nearest_first {
        let size = serde_json::json!(envelope).to_string().len() + 1;
        let is_new = lists.iter().all(|held| held.key != envelope.key);
        if is_new && seconds(now) < list.expires && lists.len() < MAX_LISTS && size <= room {
            room -= size;
            lists.push(envelope.clone());
        }
    }
    Ok(serde_json::json!(Document { lists }).to_string().into_bytes())
}

impl Bundle {
    /// Reads a document and checks each signature against the key beside it.
    pub fn parse(bytes: &[u8]) -> Result<Self, Malformed> {
        if bytes.len() > MAX_BYTES {
            return Err(Malformed::new(format_args!("the list is larger than {MAX_BYTES} bytes")));
        }
        let Document { lists } = serde_json::from_slice(bytes).map_err(unreadable)?;
        if lists.len() > MAX_LISTS {
            return Err(Malformed::new(format_args!("the document holds more than {MAX_LISTS} lists")));
        }
        let mut lists = lists.into_iter().map(Signed::open);
        let own = lists.next().ok_or_else(|| Malformed::new("the document holds no list"))??;
        Ok(Self { own, relayed: lists.collect::<Result<_, _>>()? })
    }

    /// Whether this is `partner`'s list, and current.
    pub fn check(&self, partner: &Grid, now: SystemTime) -> Result<(), Malformed> {
        let Signed { list, pin, .. } = &self.own;
        let nickname = partner.nickname();
        if !partner.keys().contains(pin) {
            return Err(Malformed::new(format_args!(
                "the list is signed by {pin}, not by a key of {nickname}"
            )));
        }
        if !partner.answers_to(&list.publisher) {
            return Err(Malformed::new(format_args!(
                "the list is that of {}, not {nickname}",
                list.publisher
            )));
        }
        list.check_dates(now)
    }

    /// Whether it was issued before `other`, and so must not replace it.
    pub fn is_older_than(&self, other: &Self) -> bool {
        self.own.list.issued < other.own.list.issued
    }

    /// Whether it says just what `held` does, and is less than a day newer.
    pub fn repeats(&self, held: &Self) -> bool {
        const DAY: u64 = 24 * 3600;
        let repeats = |(new, old): (&Signed, &Signed)| {
            new.pin == old.pin
                && new.list.entries == old.list.entries
                && new.list.issued.abs_diff(old.list.issued) < DAY
        };
        self.relayed.len() == held.relayed.len()
            && self.relayed.iter().zip(&held.relayed).chain([(&self.own, &held.own)]).all(repeats)
    }

    pub(crate) fn own(&self) -> &Signed {
        &self.own
    }

    /// The current list of the grid that `entry` vouches for, under a key that `entry` names.
    pub(crate) fn list_of(&self, entry: &Entry, now: SystemTime) -> Option<&Signed> {
        self.relayed.iter().find(|Signed { list, pin, .. }| {
            entry.keys.contains(pin)
                && entry.grid.as_ref() == Some(&list.publisher)
                && list.check_dates(now).is_ok()
        })
    }
}

impl Signed {
    fn open(envelope: Envelope) -> Result<Self, Malformed> {
        let key = BASE64.decode(&envelope.key).map_err(unreadable)?;
        let claimed = BASE64.decode(&envelope.signature).map_err(unreadable)?;
        let point =
            key.strip_prefix(P256_PREFIX).ok_or_else(|| Malformed::new("a list's key is not P-256"))?;
        signature::UnparsedPublicKey::new(&signature::ECDSA_P256_SHA256_ASN1, point)
            .verify(&[CONTEXT, envelope.list.as_bytes()].concat(), &claimed)
            .map_err(|_| Malformed::new("a list does not match its signature"))?;
        Ok(Self {
            list: serde_json::from_str(&envelope.list).map_err(unreadable)?,
            pin: format!("sha256:{}", hex::encode(digest::digest(&digest::SHA256, &key))),
            envelope,
        })
    }
}

impl List {
    fn check_dates(&self, now: SystemTime) -> Result<(), Malformed> {
        if self.issued > seconds(now + MAX_CLOCK_LEAD) {
            return Err(Malformed::new("the list is dated in the future: one of the two clocks is wrong"));
        }
        if self.expires.saturating_sub(self.issued) > LIFETIME.as_secs() {
            return Err(Malformed::new("the list claims to hold for longer than a week"));
        }
        if self.expires <= seconds(now) {
            return Err(Malformed::new("the list has expired"));
        }
        Ok(())
    }
}

/// A named grid gives an entry for each of its URLs.
fn entries(policy: &Policy, rule: &Rule, now: SystemTime) -> Vec<Entry> {
    let Some(condition) = rule.only_grids() else { return Vec::new() };
    let entry = Entry {
        inbound: rule.level(Way::In),
        outbound: rule.level(Way::Out),
        expires: rule.expires.map(seconds),
        ..Entry::default()
    };
    let value = condition.to_string();
    if condition.key() == "host" {
        return vec![Entry { host: Some(value), ..entry }];
    }
    let Some(grid) = policy.grid_named(&value) else {
        return vec![Entry { grid: value.parse().ok(), ..entry }];
    };
    let keys = policy.partner_at(grid.url(), now).map(Grid::keys).unwrap_or_default();
    grid.urls().map(|url| Entry { grid: Some(url.clone()), keys: keys.to_vec(), ..entry.clone() }).collect()
}

fn seconds(moment: SystemTime) -> u64 {
    moment.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}

fn unreadable(error: impl std::fmt::Display) -> Malformed {
    Malformed::new(format_args!("the list cannot be read: {error}"))
}
