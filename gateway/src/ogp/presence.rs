//! Where an agent is, and the one move that it may have under way.

use crate::refusal::Fault;

/// `P` is what is known of a placement.
pub(super) struct Presence<P> {
    at: Option<P>,
    moving: Option<Move>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Move {
    ToRegion,
    Out,
}

/// The draft's four states.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Status<'a, P> {
    Offline,
    PendingLogin,
    /// During a teleport this is the region being left.
    Online(&'a P),
    PendingLogoff,
}

impl<P: Clone> Presence<P> {
    pub(super) fn offline() -> Self {
        Self { at: None, moving: None }
    }

    pub(super) fn status(&self) -> Status<'_, P> {
        match (&self.at, self.moving) {
            (None, Some(Move::ToRegion)) => Status::PendingLogin,
            (None, _) => Status::Offline,
            (Some(_), Some(Move::Out)) => Status::PendingLogoff,
            (Some(at), _) => Status::Online(at),
        }
    }

    /// Where the move starts. It must end in [`Self::succeed`] or [`Self::fail`].
    pub(super) fn begin(&mut self, what: Move) -> Result<Option<P>, Fault> {
        if self.moving.is_some() {
            return Err(Fault::Moving);
        }
        self.moving = Some(what);
        Ok(self.at.clone())
    }

    pub(super) fn succeed(&mut self, at: Option<P>) {
        *self = Self { at, moving: None };
    }

    pub(super) fn fail(&mut self) {
        self.moving = None;
    }

    /// The avatar has been found to have left the placement that `is_it` picks, by another way.
    pub(super) fn lose(&mut self, is_it: impl FnOnce(&P) -> bool) {
        self.at.take_if(|at| is_it(at));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_passes_through_all_four_states() {
        let mut presence = Presence::offline();
        assert_eq!((presence.begin(Move::ToRegion), presence.status()), (Ok(None), Status::PendingLogin));
        presence.succeed(Some("Plaza"));
        assert_eq!(presence.status(), Status::Online(&"Plaza"));
        assert_eq!(
            (presence.begin(Move::Out), presence.status()),
            (Ok(Some("Plaza")), Status::PendingLogoff)
        );
        presence.succeed(None);
        assert_eq!(presence.status(), Status::Offline);
    }

    #[test]
    fn a_failed_move_changes_nothing_and_a_second_waits_its_turn() {
        let mut presence = Presence::offline();
        presence.succeed(Some("Plaza"));
        presence.begin(Move::ToRegion).unwrap();
        assert_eq!(presence.begin(Move::Out), Err(Fault::Moving));
        presence.fail();
        presence.lose(|at| *at == "an earlier region");
        assert_eq!(presence.begin(Move::Out), Ok(Some("Plaza")));
    }
}
