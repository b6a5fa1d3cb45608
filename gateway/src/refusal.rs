//! Every way in which the gateway says no. One value gives the traveller's message, the audit
//! record and the HTTP status.

mod codes;
mod journal;
mod ogp;

use gridward_net::{HttpError, client::CallError, task::Stopped};
use gridward_store::StoreError;
use gridward_trust::{
    audit::{Entry, Kind},
    cookie::Rejection,
    policy::Denial,
};
use gridward_wire::{GridUrl, Malformed, text::printable};
use http::StatusCode;

pub(crate) use self::{codes::CODES, journal::Journal, ogp::Fault};

#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{}", .0.message())]
    Policy(Denial),
    /// With the link. Nothing follows it, since a viewer would take that for part of it.
    #[error("{} Do so here, then teleport again: {}", .0.message(), .1)]
    Consent(Denial, String),
    #[error("Too many visitors are arriving from your grid. Please try again in a minute.")]
    TooManyArrivals,
    #[error(transparent)]
    Cookie(#[from] Rejection),
    #[error("Please teleport again. This grid now knows which way suits your viewer.")]
    NeedsDirectWay,
    #[error("This arrival belongs to no teleport that this grid knows of. Please try again.")]
    NoTrip,
    #[error("Your home grid has no record of this login. Please log out and log in again.")]
    UnknownLogin,
    #[error("Your home grid has no record that you left it. Please log out and log in again.")]
    NotAbroad,
    #[error("Another grid may ask that only while the resident is abroad.")]
    AtHome,
    #[error("This sender has delivered as much as one may in a day.")]
    OverQuota,
    #[error("This login belongs to another avatar.")]
    OtherAvatarsLogin,
    #[error("This avatar lives on this grid, and can only come back by way of its own home service.")]
    ResidentAsVisitor,
    #[error("Unable to verify identity: {0}.")]
    Identity(String),
    #[error("Only this grid's own simulators may make this call.")]
    NotOurSimulator,
    #[error("A script's request may not use this proxy.")]
    FromScript,
    #[error("This proxy opens no tunnels. Send the request itself, with an https URL.")]
    NoTunnel,
    #[error("This is a proxy, and not a grid. Search the map for the far grid's own address.")]
    NotAGrid,
    #[error("Only a partner, known by its key, may make this call.")]
    NotAPartner,
    #[error("This grid does not take that write: {0}.")]
    Write(&'static str),
    #[error("This grid does not export assets to you.")]
    NoExport,
    #[error("This needs the session id of a live login, sent from the address that logged in.")]
    NotLoggedIn,
    #[error("This grid's policy does not let you look people up.")]
    MayNotLocate,
    #[error("The directory has no such entry. It may have been released, or have expired.")]
    NotListed,
    #[error("Only the holder of this id may change or release it.")]
    NotTheHolder,
    #[error("Several people have that name; give the id instead.")]
    Namesakes,
    #[error("This resident is on {}, and only that grid can end the visit.", .0.authority())]
    Abroad(GridUrl),
    #[error("Not paired: {}.", printable(.0))]
    Pairing(String),
    #[error(transparent)]
    Ogp(#[from] Fault),
    #[error("{} has no such region.", .0.authority())]
    UnknownRegion(GridUrl),
    /// The target's own message.
    #[error("{}", printable(.0))]
    Target(String),
    #[error("{} {}.", .0.authority(), .1)]
    Unreachable(GridUrl, CallError),
    /// Like `Unreachable`, but without giving away an inner address.
    #[error("The grid behind this gateway {0}.")]
    GridDown(CallError),
    #[error("This grid cannot keep its records just now: {}.", .0.for_strangers())]
    Store(StoreError),
    #[error("This grid's gateway has trouble with its own files; its log says what.")]
    OwnFiles,
    #[error("This grid's gateway is too busy. Please try again shortly.")]
    Busy,
    #[error("This grid's gateway is restarting. Please try again shortly.")]
    ShuttingDown,
    #[error("The gateway that held this teleport has stopped. Please try again.")]
    NodeLost,
    #[error("Only this grid's other nodes, known by their key, may call this port.")]
    NotANode,
    #[error("There is no such route here.")]
    NoRoute,
    #[error("The request cannot be read: {0}.")]
    Malformed(#[from] Malformed),
    #[error("The request's body is larger than the {0} bytes that this route takes.")]
    TooLarge(usize),
    #[error("The request's body came too slowly.")]
    TooSlow,
}

impl Refusal {
    /// Whether a region that gave this is not running, or is still starting.
    pub(crate) fn means_asleep(&self) -> bool {
        /// What OpenSimulator says, in turn, while a region starts.
        const STARTING: [&str; 4] = [
            "Communications failure",
            "Error authorizing agent",
            "Destination region not found",
            "Logins to this region are disabled",
        ];
        match self {
            Self::Unreachable(..) => true,
            Self::Target(reason) => STARTING.iter().any(|start| reason.starts_with(start)),
            _ => false,
        }
    }

    /// A stable code for records and metrics.
    pub(crate) fn code(&self) -> &'static str {
        self.sort().0
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.sort().1
    }

    /// Whether the request itself is at fault, rather than what it asks for.
    pub(crate) fn is_bad_request(&self) -> bool {
        matches!(self, Self::NoRoute | Self::Malformed(_) | Self::TooLarge(_) | Self::TooSlow)
    }

    pub(crate) fn to_json(&self) -> serde_json::Value {
        serde_json::json!({ "error": self.code(), "reason": self.to_string() })
    }

    /// The audit record, with what `about` says of who was refused.
    pub(crate) fn to_entry(&self, about: Entry) -> Entry {
        let (rule, reason) = match self {
            // Without the link, which is for the traveller alone.
            Self::Policy(denial) | Self::Consent(denial, _) => {
                (Some(denial.rule().into()), denial.to_string())
            }
            _ => (None, self.to_string()),
        };
        Entry { kind: Kind::Refusal, rule, code: Some(self.code().into()), reason: Some(reason), ..about }
    }

    fn sort(&self) -> (&'static str, StatusCode) {
        let forbidden = |code| (code, StatusCode::FORBIDDEN);
        match self {
            Self::Policy(_) => forbidden("policy"),
            Self::Consent(..) => forbidden("consent-needed"),
            Self::TooManyArrivals => ("arrival-rate", StatusCode::TOO_MANY_REQUESTS),
            Self::Cookie(rejection) => forbidden(rejection.code()),
            Self::NeedsDirectWay => ("needs-direct-way", StatusCode::CONFLICT),
            Self::NoTrip => ("no-trip", StatusCode::NOT_FOUND),
            Self::UnknownLogin => forbidden("unknown-login"),
            Self::NotAbroad => forbidden("not-abroad"),
            Self::AtHome => forbidden("at-home"),
            Self::OverQuota => ("delivery-quota", StatusCode::TOO_MANY_REQUESTS),
            Self::OtherAvatarsLogin => forbidden("other-avatars-login"),
            Self::ResidentAsVisitor => forbidden("resident-as-visitor"),
            Self::Identity(_) => forbidden("identity"),
            Self::NotOurSimulator => forbidden("not-our-simulator"),
            Self::FromScript => forbidden("from-script"),
            Self::NoTunnel => ("no-tunnel", StatusCode::METHOD_NOT_ALLOWED),
            Self::NotAGrid => ("not-a-grid", StatusCode::NOT_FOUND),
            Self::NotAPartner => forbidden("not-a-partner"),
            Self::Write(_) => forbidden("outside-write"),
            Self::NoExport => forbidden("no-export"),
            Self::NotLoggedIn => ("not-logged-in", StatusCode::UNAUTHORIZED),
            Self::MayNotLocate => forbidden("may-not-locate"),
            Self::NotListed => ("not-listed", StatusCode::NOT_FOUND),
            Self::NotTheHolder => forbidden("not-the-holder"),
            Self::Namesakes => ("namesakes", StatusCode::CONFLICT),
            Self::Abroad(_) => ("abroad", StatusCode::CONFLICT),
            Self::Pairing(_) => forbidden("pairing"),
            Self::Ogp(fault) => fault.sort(),
            Self::UnknownRegion(_) => ("unknown-region", StatusCode::NOT_FOUND),
            Self::Target(_) => forbidden("target-refused"),
            Self::Unreachable(_, error @ (CallError::Private(_) | CallError::OwnAdminPort)) => {
                forbidden(error.code())
            }
            Self::Unreachable(_, error) => (error.code(), StatusCode::BAD_GATEWAY),
            Self::GridDown(_) => ("grid-down", StatusCode::BAD_GATEWAY),
            Self::Store(_) => ("store", StatusCode::SERVICE_UNAVAILABLE),
            Self::OwnFiles => ("own-files", StatusCode::SERVICE_UNAVAILABLE),
            Self::Busy => ("busy", StatusCode::SERVICE_UNAVAILABLE),
            Self::ShuttingDown => ("shutting-down", StatusCode::SERVICE_UNAVAILABLE),
            // Tells a viewer to stop polling.
            Self::NodeLost => ("node-lost", StatusCode::NOT_FOUND),
            Self::NotANode => forbidden("not-a-node"),
            Self::NoRoute => ("no-route", StatusCode::NOT_FOUND),
            Self::Malformed(_) => ("malformed", StatusCode::BAD_REQUEST),
            Self::TooLarge(_) => ("too-large", StatusCode::PAYLOAD_TOO_LARGE),
            Self::TooSlow => ("too-slow", StatusCode::REQUEST_TIMEOUT),
        }
    }
}

impl From<Denial> for Refusal {
    fn from(denial: Denial) -> Self {
        Self::Policy(denial)
    }
}

impl From<HttpError> for Refusal {
    fn from(error: HttpError) -> Self {
        match error {
            HttpError::Malformed(cause) => Self::Malformed(cause),
            HttpError::TooLarge(limit) => Self::TooLarge(limit),
            HttpError::TooSlow => Self::TooSlow,
            HttpError::Busy => Self::Busy,
            HttpError::Upstream(error) => Self::GridDown(error),
        }
    }
}

impl From<Stopped> for Refusal {
    fn from(_: Stopped) -> Self {
        Self::ShuttingDown
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::AlreadySpent => Rejection::Replayed.into(),
            StoreError::LoginMismatch => Self::OtherAvatarsLogin,
            error => {
                tracing::debug!(%error, "refusing for want of the database");
                Self::Store(error)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_traveller_does_not_read_the_databases_own_words() {
        let refusal = Refusal::from(StoreError::Unavailable("no entry for host 10.0.0.11".into()));
        assert_eq!(
            refusal.to_string(),
            "This grid cannot keep its records just now: the database cannot be reached."
        );
    }
}
