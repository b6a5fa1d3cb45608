//! One trip in one row.

use serde::Serialize;
use uuid::Uuid;

use super::{Direction, Entry, Kind, Outcome, Timestamp};

/// What a trip's entries add up to. The fields mean what they do in [`Entry`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub struct Trip {
    pub id: Uuid,
    /// The time of its first entry.
    pub began: Timestamp,
    /// The time of its last entry.
    pub updated: Timestamp,
    pub avatar: Option<Uuid>,
    pub name: Option<String>,
    pub home: Option<String>,
    pub direction: Option<Direction>,
    pub from: Option<String>,
    pub to: Option<String>,
    pub region: Option<String>,
    pub outcome: Outcome,
    pub verdict: Option<String>,
    pub rule: Option<String>,
    pub code: Option<String>,
    pub reason: Option<String>,
    pub visited: Vec<String>,
}

impl Trip {
    /// An open trip of which nothing is known yet.
    pub fn new(id: Uuid, began: Timestamp) -> Self {
        Self { id, began, updated: began, ..Self::default() }
    }

    /// The grid at the other end.
    pub fn far_grid(&self) -> Option<&str> {
        let far = if self.direction == Some(Direction::Departure) { &self.to } else { &self.from };
        far.as_deref().or(self.home.as_deref())
    }

    /// Takes in the trip's next entry: each field that the entry fills replaces the one before.
    pub fn fold(&mut self, at: Timestamp, entry: &Entry) {
        let implied = (entry.kind == Kind::Refusal).then_some(Outcome::Refused);
        self.updated = at;
        self.avatar = entry.avatar.or(self.avatar);
        self.direction = entry.direction.or(self.direction);
        self.outcome = entry.outcome.or(implied).unwrap_or(self.outcome);
        if !entry.visited.is_empty() {
            self.visited.clone_from(&entry.visited);
        }
        for (field, later) in [
            (&mut self.name, &entry.name),
            (&mut self.home, &entry.home),
            (&mut self.from, &entry.from),
            (&mut self.to, &entry.to),
            (&mut self.region, &entry.region),
            (&mut self.verdict, &entry.verdict),
            (&mut self.rule, &entry.rule),
            (&mut self.code, &entry.code),
            (&mut self.reason, &entry.reason),
        ] {
            if later.as_ref().is_some_and(|text| !text.is_empty()) {
                field.clone_from(later);
            }
        }
    }
}
