//! Finds a person by what an operator types, among those who are here and on record.

use anyhow::{Result, bail};
use gridward_store::{Stay, TripFilter};
use gridward_trust::audit::{Direction, Trip};
use gridward_wire::{GridUrl, json::parse_id, text::printable};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::ops::{Operator, Unmet};

/// The latest trips that are searched for a name.
const MAX_TRIPS_BY_NAME: usize = 2000;
/// One avatar's latest trips that are searched for its device. An early refusal has none.
const MAX_TRIPS_BY_ID: usize = 20;
const MAX_NAMESAKES_SHOWN: usize = 10;

#[derive(Clone, Default, Serialize)]
pub(crate) struct Person {
    pub(crate) avatar: Uuid,
    pub(crate) name: Option<String>,
    pub(crate) home: Option<GridUrl>,
    /// As of the last arrival.
    #[serde(skip)]
    pub(crate) client: Client,
}

/// What a visitor's grid said of their viewer and their machine.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Client {
    pub(crate) address: Option<String>,
    pub(crate) viewer: Option<String>,
    pub(crate) mac: Option<String>,
    pub(crate) id0: Option<String>,
}

/// The ways of naming someone.
pub(super) enum Who {
    /// Alone, or at the start of a universal id.
    Id(Uuid),
    /// From `gridward who`. A visitor chooses its own name, and could choose another's number.
    Number(u32),
    /// `First Last` or `First.Last`, in lower case with a space, and what follows an `@`.
    Name(String, Option<String>),
}

impl Operator {
    /// An id needs no record. A name must be one person's.
    pub(crate) async fn find_person(&self, text: &str) -> Result<Person> {
        let who = Who::read(text);
        let mut found = match who {
            Who::Id(avatar) if avatar.is_nil() => bail!("the id of all zeros stands for nobody"),
            Who::Id(avatar) => vec![Person { avatar, ..Person::default() }],
            _ => self.matching(&who).await?,
        };
        if found.len() > 1 {
            let each = found.iter().take(MAX_NAMESAKES_SHOWN).map(|one| format!("\n{} is {one}", one.avatar));
            bail!("several people have that name; give an id instead{}", String::from_iter(each));
        }
        let mut person = found.pop().ok_or_else(|| {
            Unmet::Missing(format!(
                "`{}` is not here and has no trip on record; any other avatar is given by its id",
                printable(text.trim())
            ))
        })?;
        // A command must be able to ban an id while the database is down.
        if let Err(error) = self.complete(&mut person).await {
            tracing::warn!("cannot read the avatar's trips: {error:#}");
        }
        Ok(person)
    }

    /// What a trip's records say of the visitor's client.
    pub(crate) async fn client_on(&self, trip: &Trip) -> Result<Option<Client>> {
        let records =
            self.serving_store()?.story(trip.id).await?.map(|story| story.records).unwrap_or_default();
        Ok(records.iter().find_map(|event| Client::deserialize(event.entry.detail.get("client")?).ok()))
    }

    async fn matching(&self, who: &Who) -> Result<Vec<Person>> {
        if !self.has_log()? {
            return Ok(Vec::new());
        }
        let (store, grids) = (self.serving_store()?, self.grids()?);
        let stays = store.stays().await?;
        let mut people = Vec::from_iter(stays.iter().filter(|stay| who.may_be(stay)).map(Person::from));
        if let Who::Name(name, home) = who {
            let filter = TripFilter { name: Some(name.clone()), ..TripFilter::default() };
            let trips = store.trips(filter, None, MAX_TRIPS_BY_NAME).await?.trips;
            let is_named = |trip: &&Trip| trip.name.as_deref().is_some_and(|own| plain(own) == *name);
            people.extend(trips.iter().filter(is_named).filter_map(Person::of));
            let policy = grids.policy.load();
            let is_home = |own: &GridUrl, text: &str| {
                let named = policy.grid_at(own).filter(|grid| grid.nickname().eq_ignore_ascii_case(text));
                named.is_some()
                    || own.host().eq_ignore_ascii_case(text)
                    || text.parse::<GridUrl>().is_ok_and(|url| {
                        url.authority() == own.authority()
                            || policy.grid_at(own).is_some_and(|grid| grid.answers_to(&url))
                    })
            };
            people.retain(|person| {
                let own = person.home.as_ref().unwrap_or(&grids.config.public_url);
                home.as_ref().is_none_or(|home| is_home(own, home))
            });
        }
        people.sort_by_key(|person| person.avatar);
        people.dedup_by_key(|person| person.avatar);
        Ok(people)
    }

    async fn complete(&self, person: &mut Person) -> Result<()> {
        if !self.has_log()? {
            return Ok(());
        }
        let (store, avatar) = (self.serving_store()?, person.avatar);
        let filter = TripFilter { avatar: Some(avatar), ..TripFilter::default() };
        let trips = store.trips(filter, None, MAX_TRIPS_BY_ID).await?.trips;
        let stay = store.stays().await?.iter().find(|stay| stay.avatar == avatar).map(Person::from);
        if let Some(known) = stay.or_else(|| trips.iter().filter_map(Person::of).find(|it| it.name.is_some()))
        {
            *person = known;
        }
        if person.home.as_ref().is_some_and(|home| self.grids().is_ok_and(|grids| grids.config.is_us(home))) {
            person.home = None;
        }
        for trip in trips.iter().filter(|trip| trip.direction == Some(Direction::Arrival)) {
            if let Some(client) = self.client_on(trip).await? {
                person.client = client;
                break;
            }
        }
        Ok(())
    }
}

impl Who {
    pub(super) fn read(text: &str) -> Self {
        let text = text.trim();
        match (text.split(';').next().and_then(parse_id), text.parse(), text.split_once('@')) {
            (Some(avatar), ..) => Self::Id(avatar),
            (_, Ok(number), _) => Self::Number(number),
            (.., Some((name, home))) => Self::Name(plain(name), Some(home.trim().to_owned())),
            _ => Self::Name(plain(text), None),
        }
    }

    /// Whether it fits, leaving the home grid aside.
    pub(super) fn may_be(&self, stay: &Stay) -> bool {
        match self {
            Self::Id(avatar) => stay.avatar == *avatar,
            Self::Number(number) => stay.id == *number,
            Self::Name(name, _) => plain(&stay.avatar_name) == *name,
        }
    }
}

impl Person {
    fn of(trip: &Trip) -> Option<Self> {
        let home = trip.home.as_ref().and_then(|home| home.parse().ok());
        Some(Self { avatar: trip.avatar?, name: trip.name.clone(), home, client: Client::default() })
    }

    pub(crate) fn is_resident(&self) -> bool {
        self.name.is_some() && self.home.is_none()
    }
}

impl From<&Stay> for Person {
    fn from(stay: &Stay) -> Self {
        let name = Some(stay.avatar_name.clone());
        Self { avatar: stay.avatar, name, home: stay.home.clone(), client: Client::default() }
    }
}

/// Safe to print.
impl std::fmt::Display for Person {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.name.as_deref().map_or(self.avatar.to_string(), printable))?;
        self.home.iter().try_for_each(|home| write!(f, " @{}", home.authority()))
    }
}

impl Client {
    /// The `mac` and `id0` that can tell one machine from another.
    pub(crate) fn device(&self) -> Vec<(&'static str, &str)> {
        /// What viewers send when they cannot read the hardware: zeros, or the MD5 of nothing or of zeros.
        const SHARED: [&str; 3] = [
            "d41d8cd98f00b204e9800998ecf8427e",
            "7319468847d7b1aee40dbf5dd963c999",
            "cd9e459ea708a948d5c2f5a6ca8838cf",
        ];
        let is_telling = |digest: &&str| {
            digest.contains(|c: char| c.is_ascii_alphanumeric() && c != '0')
                && !SHARED.contains(&&*digest.to_ascii_lowercase())
        };
        let digests = [("mac", &self.mac), ("id0", &self.id0)].into_iter();
        let digests = digests.filter_map(|(key, digest)| Some((key, digest.as_deref().filter(is_telling)?)));
        digests
            .filter(|(key, digest)| gridward_trust::policy::Condition::parse(key, digest).is_ok())
            .collect()
    }
}

fn plain(name: &str) -> String {
    Vec::from_iter(name.replace('.', " ").split_whitespace()).join(" ").to_lowercase()
}
