//! `[webhook]` in the config.

use std::num::NonZeroU32;

use gridward_wire::GridUrl;
use serde::{Deserialize, Deserializer, de::Error};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    #[serde(deserialize_with = "endpoint")]
    pub url: (GridUrl, String),
    pub secret: Option<String>,
    pub refusals: Option<NonZeroU32>,
}

/// A chat service's URL is its password, so only the host is shown.
impl std::fmt::Debug for Webhook {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Webhook({})", self.url.0)
    }
}

fn endpoint<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(GridUrl, String), D::Error> {
    let url = String::deserialize(deserializer)?.trim().to_owned();
    if !url.parse::<http::Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https"))) {
        return Err(D::Error::custom("write a whole URL, starting with https:// or http://"));
    }
    Ok((GridUrl::split(&url).map_err(D::Error::custom)?.0, url))
}
