//! Every route that takes a body, with its limit as `docs/faults.md` gives it.

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const XML: &str = "text/xml";
const LLSD: &str = "application/llsd+xml";
const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

pub(crate) struct Route {
    pub(crate) place: Place,
    /// A method, and a path below the place. `ID` stands for any id.
    pub(crate) line: &'static str,
    pub(crate) content_type: &'static str,
    pub(crate) limit: usize,
    pub(crate) reads: Reads,
}

/// Where a route's path starts, and what its caller must have to get that far.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Public,
    PublicTls,
    /// The same, with a partner's key.
    Partner,

    Departures,
    Sealed,
    Admin,
    /// The same, with the token.
    Operator,
    /// The path of a cookie that has not been used.
    Cookie,
    /// The path of an admitted trip. `CAPS_PATH` stands for its viewer's secret.
    Trip,
    /// The caller's own entry.
    Directory,
    OgpRequest,
    OgpSeed,
    OgpRez,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reads {
    /// Plain bodies too.
    Gzip,
    Plain,
    /// Plain, and it may be left out.
    IfAny,
    Nothing,
}

pub(crate) fn all() -> Vec<Route> {
    let public = |place| {
        [
            (place, "POST ", XML, MIB, Reads::Gzip),
            (place, "POST ", LLSD, MIB, Reads::Gzip),
            (place, "POST ", "application/json-rpc", MIB, Reads::Gzip),
            (place, "POST homeagent/ID/", JSON, 256 * KIB, Reads::Gzip),
            (place, "POST foreignagent/ID/", JSON, 256 * KIB, Reads::Gzip),
            (place, "POST xinventory", FORM, 8 * MIB, Reads::Gzip),
            (place, "POST hgfriends", FORM, 8 * MIB, Reads::Gzip),
            (place, "POST assets/", XML, 100 * MIB, Reads::Plain),
            (place, "POST get_assets_exist", XML, 8 * MIB, Reads::Nothing),
            (place, "GET assets/ID", XML, 0, Reads::Nothing),
            (place, "POST federation/confirm", JSON, 16 * KIB, Reads::Plain),
            (place, "POST federation/join", JSON, 16 * KIB, Reads::Plain),
            (place, "POST federation/keys", JSON, 16 * KIB, Reads::Plain),
            (place, "POST ogp/login", LLSD, 2 * MIB, Reads::Gzip),
            (place, "POST ogp/login", JSON, 2 * MIB, Reads::Gzip),
        ]
    };
    let others = [
        (Place::Cookie, "QUERYACCESS agent/ID/ID/", JSON, 64 * KIB, Reads::Gzip),
        (Place::Trip, "PUT agent/ID/", JSON, 128 * MIB, Reads::Gzip),
        (Place::Trip, "POST CAPS/CAPS_PATH0000/", LLSD, 64 * KIB, Reads::Gzip),
        (Place::Trip, "POST CE/CAPS_PATH", LLSD, 64 * KIB, Reads::Gzip),
        (Place::Directory, "PUT /description", JSON, 32 * KIB, Reads::Plain),
        (Place::OgpRequest, "POST ", LLSD, 2 * MIB, Reads::Gzip),
        (Place::OgpSeed, "POST ", LLSD, 2 * MIB, Reads::Gzip),
        (Place::OgpRez, "POST ", LLSD, 20 * MIB, Reads::Gzip),
        (Place::Departures, "POST ", XML, MIB, Reads::Gzip),
        (Place::Departures, "POST foreignagent/ID/", JSON, 256 * KIB, Reads::Gzip),
        (Place::Sealed, "POST ", XML, MIB, Reads::Gzip),
        (Place::Sealed, "POST CAPS/ID0000/", LLSD, 256 * MIB, Reads::Nothing),
        (Place::Admin, "POST signin", FORM, 4 * KIB, Reads::Plain),
        (Place::Operator, "POST api/policy/edit", JSON, 4 * MIB, Reads::Plain),
        (Place::Operator, "POST trust/change", FORM, 4 * MIB, Reads::Plain),
        (Place::Operator, "POST trust/import", FORM, 4 * MIB, Reads::Plain),
        (Place::Operator, "POST trust/undo", FORM, 4 * MIB, Reads::Plain),
        (Place::Operator, "POST trust/partners/invite", FORM, 4 * MIB, Reads::IfAny),
        (Place::Operator, "POST trust/partners/accept", FORM, 4 * MIB, Reads::Plain),
        (Place::Operator, "POST doctor", FORM, 4 * MIB, Reads::IfAny),
        (Place::Operator, "POST avatars/ID/kick", FORM, 4 * MIB, Reads::Plain),
        (Place::Partner, "POST federation/probe", JSON, 16 * KIB, Reads::Plain),
    ];
    let rows = public(Place::Public).into_iter().chain(public(Place::PublicTls)).chain(others);
    rows.map(|(place, line, content_type, limit, reads)| Route { place, line, content_type, limit, reads })
        .collect()
}

impl std::fmt::Display for Route {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:?} `{}` as {}", self.place, self.line.trim(), self.content_type)
    }
}
