//! What this node does for a traveller whose call has reached another. See [`crate::cluster`].

use std::time::Instant;

use super::{Travel, admission};
use crate::cluster::messages::TripMessage;

pub(crate) async fn hear(travel: &Travel, message: TripMessage, now: Instant) -> bool {
    match message {
        TripMessage::Verified { session, token } => return travel.home_calls.verified(session, &token),
        TripMessage::LeadsTo { session, grid } => return travel.ogp_moves.lead_to(session, Some(&grid)),
        TripMessage::Supersede { session } => admission::supersede_here(travel, session).await,
        TripMessage::Admitted { avatar, slot, visitor_of } => {
            travel.history.update(avatar, |known| known.slot = slot.or(known.slot));
            visitor_of.iter().for_each(|home| _ = travel.arrivals.lock().reserve(home, u32::MAX, now));
        }
        TripMessage::Inquired { session, heard } => travel.inquiries.note(session, heard),
        TripMessage::Early { session, grid } => travel.home_calls.early.insert(session, grid),
        TripMessage::Unfinished { session, grid } => travel.home_calls.unfinished.insert((session, grid), ()),
        TripMessage::Finished { session, grid } => {
            drop(travel.home_calls.unfinished.remove(&(session, grid)))
        }
    }
    true
}
