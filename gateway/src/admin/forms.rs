//! What the API and the console are asked, turned into the requests of [`crate::ops`].

use std::{fmt::Display, net::IpAddr, str::FromStr, time::SystemTime};

use gridward_trust::{
    audit::{Direction, Outcome},
    policy::{Edit, Policy},
};
use gridward_wire::GridUrl;
use serde::{Deserialize, Deserializer, de::Error};
use uuid::Uuid;

use super::problem::Problem;
use crate::{
    datadir::policy_file::PolicyFile,
    ops::policy::{change::Subject, explain},
    ops::{Operator, search, trips::Query},
    store::{Cursor, TripFilter},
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
}

/// A crossing to ask the policy about, as `trust explain` takes it.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Question {
    pub(super) grid: String,
    #[serde(deserialize_with = "typed")]
    pub(super) way: Option<String>,
    #[serde(deserialize_with = "avatar_id")]
    pub(super) avatar: Option<Uuid>,
    #[serde(deserialize_with = "typed")]
    pub(super) region: Option<String>,
    #[serde(deserialize_with = "typed")]
    pub(super) address: Option<IpAddr>,
    #[serde(deserialize_with = "typed")]
    pub(super) viewer: Option<String>,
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
        self.remove || settings.iter().any(|setting| setting.is_some())
    }

    pub(super) fn edit(self, policy: &Policy, now: SystemTime) -> anyhow::Result<Edit> {
        let Self { who, and, remove, level, way, url, expires, note, message } = self;
        anyhow::ensure!(!who.trim().is_empty(), "say whom the change is for");
        // Only a condition, such as `region:Old Plaza`, has a space.
        anyhow::ensure!(
            who.contains(':') || !who.trim().contains(' '),
            "a nickname is one word, and {BY_ID}"
        );
        let and = and.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect();
        let subject = Subject { who: who.trim().to_owned(), and };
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
    /// Visitors are taken to have given consent, which is theirs to give.
    pub(super) fn answer(self, file: &PolicyFile, now: SystemTime) -> anyhow::Result<explain::Answer> {
        let Self { grid, way, avatar, region, address, viewer } = self;
        let question = explain::Question {
            is_leaving: is_outward(way.as_deref())? == Some(true),
            grid: grid.trim().to_owned(),
            addresses: Vec::from_iter(address),
            consented: true,
            avatar,
            region,
            viewer,
            ..Default::default()
        };
        question.answer(&file.load(now)?, now)
    }
}

fn is_outward(way: Option<&str>) -> anyhow::Result<Option<bool>> {
    anyhow::ensure!(matches!(way, None | Some("in" | "out")), "`way` is `in` or `out`");
    Ok(way.map(|way| way == "out"))
}

fn avatar_id<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Uuid>, D::Error> {
    typed(field).map_err(|_| D::Error::custom(BY_ID))
}

/// A field as people fill it in: spaces around it do not count, and a blank one is not set.
pub(super) fn typed<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    let text = Option::<String>::deserialize(field)?.unwrap_or_default();
    Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse).transpose().map_err(D::Error::custom)
}
