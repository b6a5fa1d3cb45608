//! Which way a trip leads, and where it leaves a resident.

use gridward_trust::audit::Direction;
use gridward_wire::Malformed;
use gridward_wire::http::routes::AgentRoute;

use crate::{Failure, Outcome};

/// What is known of a call that creates an agent.
#[derive(Clone, Copy)]
pub struct AgentCall {
    /// Where it was sent.
    pub route: AgentRoute,
    /// Whether one of our own simulators makes it, for a departure that it has looked up.
    pub is_planned_departure: bool,
    /// Whether the gatekeeper that it names is ours, if it names one.
    pub is_for_our_grid: Option<bool>,
    /// Whether its destination is a trip id that this grid made for this traveller.
    pub names_our_trip: bool,
}

impl AgentCall {
    /// Which way the call leads. `None` is a resident who leaves by no trip of ours.
    pub fn direction(self) -> Result<Option<Direction>, Malformed> {
        Ok(match (self.route, self.is_for_our_grid) {
            _ if self.is_planned_departure => Some(Direction::Departure),
            (AgentRoute::Foreign, _) => Some(Direction::Arrival),
            (AgentRoute::Home, None) => return Err(Malformed::new("gatekeeper_serveruri is missing")),
            (AgentRoute::Home, Some(true)) => Some(Direction::Homecoming),
            (AgentRoute::Home, Some(false)) => self.names_our_trip.then_some(Direction::Departure),
        })
    }
}

/// Whether a resident is known to be at home after a trip that ended so.
pub fn ends_at_home(direction: Direction, outcome: Outcome) -> bool {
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
            AgentCall { is_planned_departure: true, ..foreign }.direction(),
            Ok(Some(Direction::Departure))
        );
        assert_eq!(AgentCall { names_our_trip: true, ..foreign }.direction(), Ok(Some(Direction::Arrival)));
        assert_eq!(AgentCall { names_our_trip: true, ..HOME }.direction(), Ok(Some(Direction::Departure)));
        assert_eq!(HOME.direction(), Ok(None));
    }

    #[test]
    fn a_home_call_for_our_grid_is_a_homecoming_and_one_for_no_grid_is_malformed() {
        assert_eq!(
            AgentCall { is_for_our_grid: Some(true), ..HOME }.direction(),
            Ok(Some(Direction::Homecoming))
        );
        assert!(AgentCall { is_for_our_grid: None, ..HOME }.direction().is_err());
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
