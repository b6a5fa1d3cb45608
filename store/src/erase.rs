//! Erasure: removes all that is kept about one avatar.

pub(super) mod marks;

use std::{collections::BTreeSet, time::SystemTime};

use gridward_net::task;
use gridward_trust::audit::{Entry, Kind, Timestamp};
use serde::Serialize;
use uuid::Uuid;

use super::{
    Store, StoreError, log,
    log::Log,
    removal,
    removal::Plan,
    scrub,
    sql::{Row, Transaction},
};

/// The tables with an `avatar` column, each with a column that tells one avatar's rows apart.
const TABLES: &[(&str, &str)] = &[
    ("logins", "session"),
    ("quarantine", "number"),
    ("written_outside", "item"),
    ("chosen_scripts", "item"),
    ("unchecked_items", "item"),
    ("always_vet", "avatar"),
    ("consents", "home"),
    ("stays", "id"),
];
const SELECT_MENTIONS: &str = "SELECT seq, entry, (SELECT avatar FROM trips WHERE id = trip) FROM records";
/// Records that one read searches.
const MAX_SEARCHED: i64 = 2000;
/// Trips and single records that one signed removal lists.
const MAX_LISTED: usize = 1000;

/// What erasing one person removed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Erased {
    pub records: usize,
    pub trips: usize,
    /// Logins, snapshots, quarantined objects, choices and the like, and all that was in moved files.
    pub other: usize,
    /// Other people's records that mention the avatar's id, as an object's creator for one. They
    /// are kept, or a visitor could have others' trips erased by choosing an id that occurs in them.
    pub mentions_kept: usize,
}

/// Trips sort first, so a record that is still there after them belongs to none of them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Item {
    Trip(Uuid),
    Record(i64),
}

/// A record in which the avatar's id occurs.
struct Mention {
    seq: i64,
    trip: Option<Uuid>,
    /// Whom the record is about.
    subject: Option<Uuid>,
}

impl Store {
    /// Removes all that is kept about one avatar. On `Ok` it is gone from the files too, those that a
    /// move left behind included. An error may leave part of it undone, and calling again completes it.
    pub async fn erase(&self, now: SystemTime, avatar: Uuid) -> Result<Erased, StoreError> {
        if avatar.is_nil() {
            return Err(StoreError::Other(
                "the id of all zeros stands for nobody, and cannot be erased".into(),
            ));
        }
        // In a task of its own, so that an operator who closes the page does not leave it half done.
        let store = self.clone();
        let erasure = task::spawn(async move {
            let mut erased = store.erase_here(now.into(), avatar).await?;
            erased.other += store.erase_in_moved_files(now.into(), avatar).await?;
            Ok(erased)
        });
        erasure.await?
    }

    pub(super) async fn erase_here(&self, now: Timestamp, avatar: Uuid) -> Result<Erased, StoreError> {
        self.flush().await?;
        // What waits in memory would be written after the erasure.
        self.fault().filter(|_| self.waiting_commits() > 0).map_or(Ok(()), Err)?;
        self.ensure_none_unwritten()?;
        self.0.memory.forget(avatar);
        let own = move |db: &Transaction| {
            db.all("SELECT id FROM trips WHERE avatar = ?", [avatar], |row| row.get(0).map(Item::Trip))
        };
        let (mut items, mut others) = (BTreeSet::from_iter(self.read_step(own).await?), Vec::new());
        for mention in self.mentions(avatar).await? {
            if mention.subject.is_some_and(|subject| subject != avatar) {
                others.push(mention.seq);
            } else {
                items.insert(Item::Record(mention.seq));
                items.extend(mention.trip.map(Item::Trip));
            }
        }

        let mut erased = Erased::default();
        for items in Vec::from_iter(items).chunks(MAX_LISTED) {
            let (plan, items) = (Plan::new(Kind::Erasure, now, self.0.signer.clone()), items.to_vec());
            let (mut plan, items) = self.read_step(move |db| check(db, plan, items)).await?;
            others.retain(|&seq| !plan.covers(seq));
            let trips = Vec::from_iter(items.iter().filter_map(Item::trip));
            erased.trips += trips.len();
            // Before the records, since a second run finds the trips only through them.
            erased.other += self.in_steps(trips, delete_snapshot).await?;
            erased.records +=
                self.in_steps(items, move |db, item| remove(db, &mut plan, now, avatar, item)).await?;
        }
        self.in_steps(vec![avatar], move |db, avatar| marks::mark_logins(db, now, avatar)).await?;
        for &table in TABLES {
            erased.other += self.delete_in_steps(table, "avatar = ?1", avatar, |_| Ok(())).await?;
        }
        erased.mentions_kept = others.len();

        // An erasure that found no record goes on the log too.
        let mut unlisted = (erased.records == 0 && erased.other > 0)
            .then(|| Plan::new(Kind::Erasure, now, self.0.signer.clone()));
        let finish = move |db: &Transaction, ()| {
            unlisted.iter_mut().try_for_each(|plan| plan.sign(db))?;
            // Even with nothing deleted here: rows deleted in the ordinary way, at a logout say, linger too.
            scrub::require(db).map(|()| 0)
        };
        self.in_steps(vec![()], finish).await?;
        self.scrub().await.map(|()| erased)
    }

    /// Records from before the index of mentions are searched one by one, until retention has removed them.
    async fn mentions(&self, avatar: Uuid) -> Result<Vec<Mention>, StoreError> {
        let indexed = move |db: &Transaction| {
            let sql = format!("{SELECT_MENTIONS} JOIN mentions USING (seq) WHERE mentions.avatar = ?");
            let unindexed = "SELECT seq FROM mentions WHERE avatar = ?";
            Ok((db.all(&sql, [avatar], read_mention)?, db.first(unindexed, [Uuid::nil()], |row| row.get(0))?))
        };
        let (mut mentions, mut next) = self.read_step(indexed).await?;
        while let Some(last) = next {
            let found;
            (found, next) = self.read_step(move |db| search(db, avatar, last)).await?;
            mentions.extend(found);
        }
        Ok(mentions)
    }
}

impl Item {
    fn trip(&self) -> Option<Uuid> {
        if let Self::Trip(id) = *self { Some(id) } else { None }
    }
}

/// Searches backwards from the record `last`, and says where the next search starts.
fn search(db: &Transaction, avatar: Uuid, last: i64) -> Result<(Vec<Mention>, Option<i64>), StoreError> {
    let first = last.saturating_sub(MAX_SEARCHED);
    let sql =
        format!("{SELECT_MENTIONS} WHERE seq BETWEEN ? AND ? AND entry {} ?", db.either("LIKE", "ILIKE"));
    let mentions = db.all(&sql, (first, last, format!("%{avatar}%")), read_mention)?;
    Ok((mentions, db.one("SELECT max(seq) FROM records WHERE seq < ?", [first], |row| row.get(0))?))
}

fn read_mention(row: &Row) -> Result<Mention, StoreError> {
    let entry: Entry = serde_json::from_str(&row.get::<String>(1)?).unwrap_or_default();
    Ok(Mention { seq: row.get(0)?, trip: entry.trip, subject: entry.avatar.or(row.get(2)?) })
}

/// Plans the removal of `items`, and gives those that are left to remove.
fn check(db: &Transaction, mut plan: Plan, items: Vec<Item>) -> Result<(Plan, Vec<Item>), StoreError> {
    let mut left = Vec::new();
    for item in items {
        let is_left = match item {
            Item::Trip(id) => plan.add_trip(db, id).map(|()| true)?,
            Item::Record(seq) => !plan.covers(seq) && plan.add_record(db, seq)?,
        };
        left.extend(is_left.then_some(item));
    }
    Ok((plan, left))
}

fn remove(
    db: &Transaction,
    plan: &mut Plan,
    now: Timestamp,
    avatar: Uuid,
    item: Item,
) -> Result<usize, StoreError> {
    plan.sign(db)?;
    match item {
        Item::Trip(id) => marks::mark_trip(db, now, id).and_then(|_| plan.remove_trip(db, id, i64::MIN)),
        Item::Record(seq) => copy_the_rest(db, now, avatar, seq).and_then(|()| removal::empty(db, seq)),
    }
}

/// A record cannot be edited. So a list of changes that names the avatar, such as an imported ban
/// list, is written again without those lines. One that was tampered with gets no such copy.
fn copy_the_rest(db: &Transaction, now: Timestamp, avatar: Uuid, seq: i64) -> Result<(), StoreError> {
    let sql = format!("{} WHERE seq = ? AND trip IS NULL", log::SELECT_RECORDS);
    let record = db.first(&sql, [seq], |row| Ok(log::read_record(row).ok()))?.flatten();
    let copy = record.and_then(|record| record.entry()?.without(avatar, (record.seq, record.at)));
    copy.map_or(Ok(()), |mut copy| Log::open(db)?.append(now, &mut copy))
}

fn delete_snapshot(db: &Transaction, trip: Uuid) -> Result<usize, StoreError> {
    db.execute("DELETE FROM snapshots WHERE trip = ?", [trip])
}
