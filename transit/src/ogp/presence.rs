//! Where an agent is, and the one move that it may have under way.

/// `P` is what is known of a placement.
pub struct Presence<P> {
    at: Option<P>,
    moving: Option<Move>,
}

/// Where a move leads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Move {
    /// A login or a teleport.
    ToRegion,
    /// A logout.
    Out,
}

/// Another move is under way.
#[derive(Debug, PartialEq, Eq)]
pub struct Moving;

/// The draft's four states.
#[derive(Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are the draft's")]
pub enum Status<'a, P> {
    Offline,
    PendingLogin,
    /// During a teleport this is the region being left.
    Online(&'a P),
    PendingLogoff,
}

impl<P: Clone> Presence<P> {
    /// In no region.
    pub fn offline() -> Self {
        Self { at: None, moving: None }
    }

    /// What `agent/session` reports.
    pub fn status(&self) -> Status<'_, P> {
        match (&self.at, self.moving) {
            (None, Some(Move::ToRegion)) => Status::PendingLogin,
            (None, _) => Status::Offline,
            (Some(_), Some(Move::Out)) => Status::PendingLogoff,
            (Some(at), _) => Status::Online(at),
        }
    }

    /// Where the move starts. It must end in [`Self::succeed`] or [`Self::fail`].
    pub fn begin(&mut self, what: Move) -> Result<Option<P>, Moving> {
        if self.moving.is_some() {
            return Err(Moving);
        }
        self.moving = Some(what);
        Ok(self.at.clone())
    }

    /// The move has left the agent `at` this placement, or at none.
    pub fn succeed(&mut self, at: Option<P>) {
        *self = Self { at, moving: None };
    }

    /// The agent stays where it was.
    pub fn fail(&mut self) {
        self.moving = None;
    }

    /// The avatar has been found to have left the placement that `is_it` picks, by another way.
    pub fn lose(&mut self, is_it: impl FnOnce(&P) -> bool) {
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
        assert_eq!(presence.begin(Move::Out), Err(Moving));
        presence.fail();
        presence.lose(|at| *at == "an earlier region");
        assert_eq!(presence.begin(Move::Out), Ok(Some("Plaza")));
    }
}
