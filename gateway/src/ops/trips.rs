//! Finds trips by what an operator types.

use std::{sync::Arc, time::SystemTime};

use anyhow::Result;
use gridward_datadir::{config::Config, policy_file::PolicyFile};
use gridward_store::{Cursor, MAX_COUNTED_MATCHES, Page, TripFilter};
use gridward_trust::{
    audit::{Direction, Outcome, Timestamp, Trip},
    policy::Policy,
};
use gridward_wire::GridUrl;
use serde::Serialize;
use uuid::Uuid;

use super::{Operator, policy::explain};

/// Fewer would make short names, such as Ada, match strangers' ids.
const MIN_ID_DIGITS: usize = 4;

/// Every condition that is set must hold.
pub(crate) struct Query {
    /// Part of a name, or an avatar's or a trip's id, or the start of one.
    pub(crate) who: Option<String>,
    /// A nickname, or any of the grid's URLs.
    pub(crate) grid: Option<String>,
    pub(crate) since: Option<Timestamp>,
    pub(crate) until: Option<Timestamp>,
    pub(crate) verdict: Option<String>,
    pub(crate) outcome: Option<Outcome>,
    pub(crate) direction: Option<Direction>,
}

#[derive(Serialize)]
pub(crate) struct Found {
    #[serde(flatten)]
    pub(crate) page: Page,
    /// On all pages, up to [`MAX_COUNTED_MATCHES`].
    matches: usize,
}

impl Operator {
    pub(crate) async fn trip_filter(&self, query: Query) -> Result<TripFilter> {
        let Query { who, grid, since, until, verdict, outcome, direction } = query;
        let grid = grid.map(|grid| self.urls_of(grid.trim())).transpose()?.unwrap_or_default();
        let mut filter =
            TripFilter { grid, since, until, verdict, outcome, direction, ..TripFilter::default() };
        let Some(who) = who.as_deref().map(str::trim) else { return Ok(filter) };
        match Uuid::try_parse(who) {
            Ok(id) if self.store()?.trips_between(id, id).await?.is_empty() => filter.avatar = Some(id),
            Ok(id) => filter.ids = Some([id; 2]),
            Err(_) => {
                // The console calls someone whose name it lacks "Avatar 3fa85f64".
                let start = who.trim_start_matches("Avatar ");
                filter.ids = ids_starting(start).filter(|_| start.replace('-', "").len() >= MIN_ID_DIGITS);
                // Other grids show a visitor as `First.Last @grid`.
                let (name, home) = who.split_once(" @").unwrap_or((who, ""));
                if filter.grid.is_empty() && !home.is_empty() {
                    filter.grid = self.urls_of(home).unwrap_or_default();
                }
                filter.name =
                    Some(if name.contains(' ') { name.to_owned() } else { name.replacen('.', " ", 1) });
            }
        }
        Ok(filter)
    }

    pub(crate) async fn find_trips(
        &self,
        filter: TripFilter,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<Found> {
        let page = self.store()?.trips(filter.clone(), after, limit).await?;
        let is_whole = after.is_none() && page.next.is_none();
        let matches = if is_whole { page.trips.len() } else { self.store()?.count_trips(filter).await? };
        Ok(Found { page, matches })
    }

    /// For its names of grids. `None` if it cannot be read, which must not stop a search.
    pub(crate) fn policy_at_hand(&self) -> Option<Arc<Policy>> {
        let on_disk = || Some(PolicyFile::in_dir(&self.dir).load(SystemTime::now()).ok()?.policy.into());
        self.serving.as_ref().map(|grids| grids.policy.load_full()).or_else(on_disk)
    }

    /// Every URL under which the grid that `text` names may be on record, `text`'s own first.
    fn urls_of(&self, text: &str) -> Result<Vec<GridUrl>> {
        let policy = self.policy_at_hand();
        let url = match &policy {
            Some(policy) => explain::place(policy, text)?.0,
            None => text.parse()?,
        };
        let named = policy.as_ref().and_then(|policy| policy.grid_at(&url));
        let named = named.into_iter().flat_map(|grid| grid.aliases().iter().chain([grid.url()]).cloned());
        let ours = Config::load(&self.dir).ok().filter(|config| config.is_us(&url));
        let ours = ours.into_iter().flat_map(|config| config.aliases.into_iter().chain([config.public_url]));
        let mut urls = Vec::new();
        for url in [url].into_iter().chain(named).chain(ours) {
            // The policy takes ports 80 and 443 for one.
            let twins = [80, 443].into_iter().filter(|_| [80, 443].contains(&url.port()));
            for url in [url.port()].into_iter().chain(twins).map(|port| url.at(port, false)) {
                if !urls.contains(&url) {
                    urls.push(url);
                }
            }
        }
        Ok(urls)
    }
}

impl Found {
    /// Such as "3 trips match".
    pub(crate) fn count(&self) -> String {
        match self.matches {
            1 => "1 trip matches".into(),
            MAX_COUNTED_MATCHES.. => format!("{MAX_COUNTED_MATCHES} or more trips match"),
            matches => format!("{matches} trips match"),
        }
    }
}

/// The first and the last id that begin with these digits.
pub(crate) fn ids_starting(start: &str) -> Option<[Uuid; 2]> {
    let digits = start.replace('-', "");
    Some([format!("{digits:0<32}").parse().ok()?, format!("{digits:f<32}").parse().ok()?])
}

/// The URL by which the policy knows a grid, whichever of its aliases this is.
pub(crate) fn main_url(policy: Option<&Policy>, url: GridUrl) -> GridUrl {
    policy.and_then(|policy| policy.grid_at(&url)).map_or(url, |grid| grid.url().clone())
}

/// Each grid among `urls` once, in order.
pub(crate) fn distinct<'a>(policy: Option<&Policy>, urls: impl IntoIterator<Item = &'a str>) -> Vec<GridUrl> {
    let mut grids = Vec::new();
    for grid in urls.into_iter().filter_map(|url| url.parse().ok()).map(|url| main_url(policy, url)) {
        if !grids.contains(&grid) {
            grids.push(grid);
        }
    }
    grids
}

/// The grids that could have changed this avatar: the one at the other end, and any visited before it.
pub(crate) fn sources(policy: Option<&Policy>, trip: &Trip) -> Vec<GridUrl> {
    distinct(policy, trip.visited.iter().map(String::as_str).chain(trip.far_grid()))
}
