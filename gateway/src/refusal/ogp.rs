//! The refusals that only OGP has.

use http::StatusCode;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("This capability is unknown, has been used, or has expired.")]
    NoCapability,
    #[error("This resource takes {0}.")]
    WrongMethod(&'static str),
    #[error("This capability was granted for another agent or login.")]
    OtherAgent,
    #[error("This capability leads to another rez_avatar/rez than the one named.")]
    OtherRez,
    #[error("Every entity must be owned by the agent that brings it.")]
    OtherOwner,
    #[error(
        "A stock OpenSimulator region cannot be told to derez an avatar. Teleport or log out in the viewer."
    )]
    CannotDerez,
    #[error("A stock OpenSimulator region takes exactly one avatar: no spectator, and no other entities.")]
    OneAvatarOnly,
    #[error(
        "This grid cannot be asked for the avatar's saved look, and a placement without it would overwrite it. \
         Enter by the login's own start region."
    )]
    NoSavedLook,
    #[error("This agent is already being moved. Please wait for that to end.")]
    Moving,
    #[error("This avatar is in a region that it did not enter by OGP. Teleport or log out in the viewer.")]
    InWorld,
    #[error("This agent is in a region, which has its entities now.")]
    Placed,
    #[error("This agent is in no region.")]
    NotPlaced,
    #[error("The region that the avatar is in sent no avatar data.")]
    NothingSent,
}

impl Fault {
    /// A stable code for records and metrics, and the HTTP status.
    pub(crate) fn sort(self) -> (&'static str, StatusCode) {
        match self {
            Self::NoCapability => ("no-capability", StatusCode::NOT_FOUND),
            Self::WrongMethod(_) => ("wrong-method", StatusCode::METHOD_NOT_ALLOWED),
            Self::OtherAgent => ("other-agent", StatusCode::FORBIDDEN),
            Self::OtherRez => ("other-rez", StatusCode::FORBIDDEN),
            Self::OtherOwner => ("other-owner", StatusCode::FORBIDDEN),
            Self::CannotDerez => ("cannot-derez", StatusCode::CONFLICT),
            Self::OneAvatarOnly => ("one-avatar-only", StatusCode::CONFLICT),
            Self::NoSavedLook => ("no-saved-look", StatusCode::CONFLICT),
            Self::Moving => ("moving", StatusCode::CONFLICT),
            Self::InWorld => ("in-world", StatusCode::CONFLICT),
            Self::Placed => ("placed", StatusCode::CONFLICT),
            Self::NotPlaced => ("not-placed", StatusCode::CONFLICT),
            Self::NothingSent => ("nothing-sent", StatusCode::BAD_GATEWAY),
        }
    }
}
