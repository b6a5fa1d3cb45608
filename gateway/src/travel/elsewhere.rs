//! What this node does for a traveller whose call has reached another. See [`crate::nodes`].

use gridward_wire::GridUrl;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{admission, turned_away::Heard};
use crate::gateway::Gateway;

/// Each does here what its sender has just done in its own memory.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Word {
    /// The login is beginning another trip.
    Supersede {
        session: Uuid,
    },
    /// `visitor_of` is the home of someone arriving.
    Admitted {
        avatar: Uuid,
        slot: Option<u8>,
        visitor_of: Option<GridUrl>,
    },
    /// A far grid has called `verify_agent`.
    Inquired {
        session: Uuid,
        heard: Heard,
    },
    /// Did a call from this node lead to this token?
    Verified {
        session: Uuid,
        token: String,
    },
    /// A login whose reply is still to come has gone straight to `grid`.
    Early {
        session: Uuid,
        grid: GridUrl,
    },
    /// `grid` is asked to admit this login, and has not seen it arrive until `Finished`.
    Unfinished {
        session: Uuid,
        grid: GridUrl,
    },
    Finished {
        session: Uuid,
        grid: GridUrl,
    },
    /// Is the agent domain sending this login to `grid`?
    LeadsTo {
        session: Uuid,
        grid: GridUrl,
    },
}

pub(crate) async fn hear(gateway: &Gateway, word: Word) -> bool {
    let travel = &gateway.travel;
    match word {
        Word::Verified { session, token } => return travel.launches.verified(session, &token),
        Word::LeadsTo { session, grid } => return travel.passages.lead_to(session, Some(&grid)),
        Word::Supersede { session } => admission::supersede_here(gateway, session).await,
        Word::Admitted { avatar, slot, visitor_of } => {
            slot.into_iter().for_each(|slot| travel.last_slots.insert(avatar, slot));
            visitor_of.iter().for_each(|home| travel.arrivals.count(home));
        }
        Word::Inquired { session, heard } => travel.inquiries.note(session, heard),
        Word::Early { session, grid } => travel.launches.early.insert(session, grid),
        Word::Unfinished { session, grid } => travel.launches.unfinished.insert((session, grid), ()),
        Word::Finished { session, grid } => drop(travel.launches.unfinished.remove(&(session, grid))),
    }
    true
}
