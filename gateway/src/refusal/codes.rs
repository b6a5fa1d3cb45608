//! Every code that is counted, so that each counter can start at 0.

#[rustfmt::skip]
pub(crate) const CODES: &[&str] = &[
    "abroad", "arrival-rate", "at-home", "bad-answer", "busy", "cannot-derez", "connection-refused",
    "connection-shed", "consent-link", "consent-needed", "cookie-altered", "cookie-expired",
    "cookie-other-avatar", "cookie-other-grid", "cookie-other-region", "cookie-replayed", "delivery-quota",
    "dns", "from-script", "grid-down", "identity", "in-world", "malformed", "may-not-locate", "moving",
    "namesakes", "needs-direct-way", "no-capability", "no-export", "no-proxy-header", "no-route",
    "no-saved-look", "no-trip", "no-tunnel", "node-lost", "not-a-grid", "not-a-node", "not-a-partner",
    "not-abroad", "not-listed", "not-logged-in", "not-our-simulator", "not-placed", "not-the-holder",
    "nothing-sent", "one-avatar-only", "other-agent", "other-avatars-login", "other-owner", "other-rez",
    "outside-write", "own-files", "pairing", "placed", "policy", "private-address", "report-link",
    "resident-as-visitor", "shutting-down", "store", "target-refused", "timeout", "tls", "too-large",
    "too-many-connections", "too-slow", "unknown-login", "unknown-region", "would-refuse-contact",
    "wrong-method",
];
