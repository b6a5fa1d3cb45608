//! A trip's decisions that need no call and no clock.

use gridward_transit::{Failure, Outcome};
use gridward_trust::audit::Direction;
use gridward_wire::{Malformed, http::routes::AgentRoute};

/// What is known of a call that creates an agent.
#[derive(Clone, Copy)]
pub(super) struct AgentCall {
    pub(super) route: AgentRoute,
    /// Whether one of our own simulators makes it, for a departure that it has looked up.
    pub(super) is_planned_departure: bool,
    /// Whether the gatekeeper that it names is ours, if it names one.
    pub(super) is_for_our_grid: Option<bool>,
    pub(super) names_our_trip: bool,
}

/// Which way the call leads. `None` is a resident who leaves by no trip of ours.
pub(super) fn direction(call: AgentCall) -> Result<Option<Direction>, Malformed> {
    Ok(match (call.route, call.is_for_our_grid) {
        _ if call.is_planned_departure => Some(Direction::Departure),
        (AgentRoute::Foreign, _) => Some(Direction::Arrival),
        (AgentRoute::Home, None) => return Err(Malformed::new("gatekeeper_serveruri is missing")),
        (AgentRoute::Home, Some(true)) => Some(Direction::Homecoming),
        (AgentRoute::Home, Some(false)) => call.names_our_trip.then_some(Direction::Departure),
    })
}

/// The transit slot for an avatar. A viewer may still know its last transit region, and tells
/// regions apart by port, so it gets the next one.
pub(super) fn slot(last: Option<u8>, chance: u8, slots: u8) -> u8 {
    last.map_or(chance, |last| last.wrapping_add(1)) % slots.max(1)
}

/// Whether a resident is known to be at home after a trip that ended so.
pub(super) fn ends_at_home(direction: Direction, outcome: Outcome) -> bool {
    match outcome {
        Outcome::Arrived => direction == Direction::Homecoming,
        // After a newer trip has begun, where the resident is is that trip's to say.
        Outcome::Stayed(failure) => direction == Direction::Departure && failure != Failure::Superseded,
        Outcome::Returned(_) | Outcome::Ended(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOME: AgentCall = AgentCall {
        route: AgentRoute::Home,
        is_planned_departure: false,
        is_for_our_grid: Some(false),
        names_our_trip: false,
    };

    #[test]
    fn a_departure_is_known_by_its_trip_on_either_route() {
        let foreign = AgentCall { route: AgentRoute::Foreign, ..HOME };
        assert_eq!(
            direction(AgentCall { is_planned_departure: true, ..foreign }),
            Ok(Some(Direction::Departure))
        );
        assert_eq!(direction(AgentCall { names_our_trip: true, ..foreign }), Ok(Some(Direction::Arrival)));
        assert_eq!(direction(AgentCall { names_our_trip: true, ..HOME }), Ok(Some(Direction::Departure)));
        assert_eq!(direction(HOME), Ok(None));
    }

    #[test]
    fn a_home_call_for_our_grid_is_a_homecoming_and_one_for_no_grid_is_malformed() {
        assert_eq!(
            direction(AgentCall { is_for_our_grid: Some(true), ..HOME }),
            Ok(Some(Direction::Homecoming))
        );
        assert!(direction(AgentCall { is_for_our_grid: None, ..HOME }).is_err());
    }

    #[test]
    fn nobody_gets_the_same_slot_twice_running() {
        for slots in 2..=8 {
            assert!(
                (0..slots)
                    .all(|last| slot(Some(last), last, slots) != last && slot(None, 255, slots) < slots)
            );
        }
    }

    #[test]
    fn only_a_homecoming_that_arrives_or_a_departure_that_never_left_ends_at_home() {
        assert!(ends_at_home(Direction::Homecoming, Outcome::Arrived));
        assert!(ends_at_home(Direction::Departure, Outcome::Stayed(Failure::SourceGaveUp)));
        assert!(!ends_at_home(Direction::Departure, Outcome::Stayed(Failure::Superseded)));
        assert!(!ends_at_home(Direction::Homecoming, Outcome::Stayed(Failure::SourceGaveUp)));
        assert!(!ends_at_home(Direction::Departure, Outcome::Arrived));
    }
}
