//! What the API and the console are asked, turned into the requests of [`crate::ops`].

use std::{fmt::Display, str::FromStr, time::SystemTime};

use gridward_store::{Cursor, TripFilter};
use gridward_trust::{
    audit::{Direction, Outcome},
    policy::{Edit, Policy},
};
use gridward_wire::GridUrl;
use serde::{Deserialize, Deserializer, de::Error};

use super::problem::Problem;
use crate::ops::{
    Operator,
    policy::{change::Subject, explain},
    search,
    trips::Query,
};

pub(super) const VERDICTS: [&str; 3] = ["suspicious", "clean", "no baseline"];
const USUAL_PAGE: usize = 50;
const BY_ID: &str = "an avatar is given by its id, which each of its trips shows";

/// Which trips, as `audit list` takes it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Search {
    /// An id, the start of one, or part of a name.
    #[serde(deserialize_with = "typed")]
    pub(super) avatar: Option<String>,
    /// A URL or a nickname.
    #[serde(deserialize_with = "typed")]
    pub(super) grid: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(super) verdict: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(super) outcome: Option<Outcome>,
    #[serde(deserialize_with = "typed")]
    pub(super) direction: Option<Direction>,
    #[serde(deserialize_with = "typed")]
    pub(super) since: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(super) until: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(super) after: Option<Cursor>,
    #[serde(deserialize_with = "typed")]
    limit: Option<usize>,
}

/// Where a page of numbered things starts.
#[derive(Deserialize)]
pub(super) struct Older {
    pub(super) before: Option<i64>,
}

/// One change to the policy: `trust set`, or with `remove`, `trust remove`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Amendment {
    pub(super) who: String,
    /// Further conditions, one on each line.
    pub(super) and: String,
    pub(super) remove: bool,
    #[serde(deserialize_with = "typed")]
    pub(super) level: Option<String>,
    /// `in` or `out`; both if left out.
    #[serde(deserialize_with = "typed")]
    pub(super) way: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(super) url: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(super) expires: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(super) note: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(super) message: Option<String>,
    /// Whether a note or a message that is left out is cleared. A form that shows the present ones says so.
    pub(super) clear_blank: bool,
    /// Whether to log out the visitors whom the policy then refuses.
    pub(super) send_home: bool,
}

/// A crossing to ask the policy about, as `trust explain` takes it.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Question {
    pub(super) grid: String,
    #[serde(deserialize_with = "typed")]
    pub(super) way: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(super) avatar: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(super) region: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(super) address: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(super) viewer: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(super) mac: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(super) id0: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(super) user_level: Option<String>,
}

impl Search {
    pub(super) async fn filter(&self, operator: &Operator) -> Result<TripFilter, Problem> {
        let verdict = self.verdict.as_ref().map(|verdict| verdict.replace('-', " "));
        if verdict.as_deref().is_some_and(|verdict| !VERDICTS.contains(&verdict)) {
            return Err(Problem::bad("A verdict is suspicious, clean or no baseline."));
        }
        let time = |key, text: &Option<String>| {
            text.as_deref()
                .map(search::moment)
                .transpose()
                .map_err(|cause| Problem::bad(format!("`{key}`: {cause}")))
        };
        let (since, until) = (time("since", &self.since)?, time("until", &self.until)?);
        let (who, grid, outcome, direction) =
            (self.avatar.clone(), self.grid.clone(), self.outcome, self.direction);
        Ok(operator.trip_filter(Query { who, grid, since, until, verdict, outcome, direction }).await?)
    }

    pub(super) fn limit(&self) -> usize {
        self.limit.unwrap_or(USUAL_PAGE)
    }
}

impl Amendment {
    /// Whether it says what to do, and not only to whom.
    pub(super) fn is_stated(&self) -> bool {
        let settings = [&self.level, &self.url, &self.expires, &self.note, &self.message];
        self.remove || self.clear_blank || settings.iter().any(|setting| setting.is_some())
    }

    pub(super) fn subject(&self) -> anyhow::Result<Subject> {
        let who = self.who.trim();
        anyhow::ensure!(!who.is_empty(), "say whom the change is for");
        // Only a condition, such as `region:Old Plaza`, has a space.
        anyhow::ensure!(
            who.contains(':') || !who.contains(' '),
            "a nickname is one word, and {BY_ID}. Who is here bans by name"
        );
        let and = self.and.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned);
        Ok(Subject { who: who.to_owned(), and: and.collect() })
    }

    pub(super) fn edit(self, policy: &Policy, now: SystemTime) -> anyhow::Result<Edit> {
        let subject = self.subject()?;
        let Self { remove, level, way, url, expires, note, message, clear_blank, .. } = self;
        let [note, message] = [note, message].map(|text| text.or(clear_blank.then(String::new)));
        if remove {
            return subject.removal();
        }
        let way =
            is_outward(way.as_deref())?.map_or("level", |is_outward| if is_outward { "out" } else { "in" });
        let url = url.map(|url| url.parse::<GridUrl>()).transpose()?.map(|url| url.to_string());
        let settings =
            [(way, level), ("note", note), ("message", message), ("url", url), ("expires", expires)];
        subject.set(settings.map(|(key, value)| (key, Vec::from_iter(value))).into(), policy, now)
    }
}

impl Question {
    pub(super) async fn answer(self, ops: &Operator) -> anyhow::Result<explain::Answer> {
        let Self { grid, way, avatar, region, address, viewer, mac, id0, user_level } = self;
        let address =
            address.map(|text| text.parse().map_err(|_| anyhow::anyhow!("`{text}` is not an IP address")));
        let user_level =
            user_level.map(|text| text.parse().map_err(|_| anyhow::anyhow!("`{text}` is not a user level")));
        let question = explain::Question {
            is_leaving: is_outward(way.as_deref())? == Some(true),
            grid: grid.trim().to_owned(),
            addresses: Vec::from_iter(address.transpose()?),
            user_level: user_level.transpose()?,
            avatar,
            region,
            viewer,
            mac,
            id0,
            ..Default::default()
        };
        ops.explain(question).await
    }
}

fn is_outward(way: Option<&str>) -> anyhow::Result<Option<bool>> {
    anyhow::ensure!(matches!(way, None | Some("in" | "out")), "`way` is `in` or `out`");
    Ok(way.map(|way| way == "out"))
}

/// A field as people fill it in: spaces around it do not count, and a blank one is not set.
pub(super) fn typed<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    let text = Option::<String>::deserialize(field)?.unwrap_or_default();
    Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse).transpose().map_err(D::Error::custom)
}
