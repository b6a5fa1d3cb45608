//! Every way in which a body can be broken.

use gridward_wire::gzip;

use super::routes::{Reads, Route};
use crate::support::http::Request;

/// Compressed once, and repeated: gzip members may follow one another.
const BLOCK_BYTES: usize = 64 << 10;

pub(crate) enum Damage {
    Body(&'static [u8]),
    /// A beginning, and a unit that repeats for as long as the route allows.
    Filled(&'static str, &'static [u8]),
    /// Attachments that a simulator could have sent, and then no end.
    UnfinishedOutfit,
    /// Inflates to twice the limit.
    Bomb,
    CutGzip,
    NotGzip,
    /// With no body to follow, so a server that waited for it would answer 408.
    DeclaresTooMuch,
    ChunksTooMuch,
    BrokenChunk,
    HangsUp,
}

pub(crate) const ALL: [(&str, Damage); 24] = [
    ("nothing", Damage::Body(b"")),
    ("cut JSON", Damage::Body(b"{\"agent_id\":\"2222")),
    ("cut XML", Damage::Body(b"<methodCall><methodName>get_region</methodName><params><par")),
    ("a repeated key", Damage::Body(b"{\"position\":[],\"position\":1}")),
    ("a repeated field", Damage::Body(b"METHOD=GETITEM&METHOD=ADDITEM")),
    ("the wrong shape", Damage::Body(b"[\"wrong\"]")),
    (
        "an entity",
        Damage::Body(b"<!DOCTYPE llsd [<!ENTITY e 'x'>]><llsd><array><string>&e;</string></array></llsd>"),
    ),
    ("deep JSON", Damage::Filled("{\"a\":", b"[")),
    ("deep XML", Damage::Filled("<llsd>", b"<array>")),
    ("many values", Damage::Filled("{\"a\":[", b"[0],")),
    ("many tags", Damage::Filled("<llsd><array>", b"<a><a/></a>")),
    ("many fields", Damage::Filled("", b"a[]&")),
    ("one endless text", Damage::Filled("{\"a\":\"", b"text ")),
    ("only spaces", Damage::Filled("", b" ")),
    ("control characters", Damage::Filled("", b"\x01")),
    ("bytes that are no text", Damage::Filled("METHOD=GETITEM&a=", b"\xff")),
    ("an outfit with no end", Damage::UnfinishedOutfit),
    ("a gzip bomb", Damage::Bomb),
    ("cut gzip", Damage::CutGzip),
    ("gzip in name only", Damage::NotGzip),
    ("too large a length", Damage::DeclaresTooMuch),
    ("too many chunks", Damage::ChunksTooMuch),
    ("a broken chunk", Damage::BrokenChunk),
    ("a hang-up halfway", Damage::HangsUp),
];

impl Damage {
    /// A body that is only passed on can be wrong only in its size and framing.
    pub(crate) fn applies_to(&self, route: &Route) -> bool {
        match (route.reads, self) {
            (_, Self::DeclaresTooMuch | Self::ChunksTooMuch | Self::BrokenChunk | Self::HangsUp) => true,
            (Reads::Nothing, _) | (Reads::IfAny, Self::Body(b"")) => false,
            _ => true,
        }
    }

    /// `request` with this body. What fills a route stops at `most` bytes.
    pub(crate) fn inflict(&self, request: Request, route: &Route, most: usize) -> Request {
        let typed = |request: Request| request.header("Content-Type", route.content_type);
        let chunked = |request| typed(request).header("Transfer-Encoding", "chunked");
        let zipped = |request: Request, body: Vec<u8>| {
            request.header("X-Content-Encoding", "gzip").body(route.content_type, body)
        };
        let fill = |request: Request, beginning: &str, unit: &[u8]| {
            let size = route.limit.min(most) - beginning.len();
            match route.reads {
                Reads::Gzip => zipped(request, packed(beginning, unit, size)),
                _ => {
                    let units = unit.repeat(size.min(16 << 20) / unit.len());
                    request.body(route.content_type, [beginning.as_bytes(), &units].concat())
                }
            }
        };
        match self {
            Self::Body(body) => request.body(route.content_type, *body),
            Self::Filled(beginning, unit) => fill(request, beginning, unit),
            Self::UnfinishedOutfit => {
                let attachment = format!("{{\"sog\":\"{}\"}},", "part ".repeat(route.limit.min(most) / 200));
                fill(request, "{\"message_type\":\"AgentData\",\"attach_objects\":[", attachment.as_bytes())
            }
            Self::Bomb => zipped(request, packed("{\"a\":\"", b"a", 2 * route.limit)),
            Self::CutGzip => zipped(request, gzip::deflate(b"{\"agent_id\":\"2222\"}")[..20].into()),
            Self::NotGzip => zipped(request, b"not gzip".into()),
            Self::DeclaresTooMuch => typed(request).header("Content-Length", &(route.limit + 1).to_string()),
            Self::ChunksTooMuch => {
                let size = route.limit.min(8 << 20) + 1;
                // Anywhere but in its data, an asset would be found too long much sooner.
                let chunk = format!("<Data>{}", "a".repeat(size));
                chunked(request).raw(format!("{:x}\r\n{chunk}\r\n0\r\n\r\n", chunk.len()))
            }
            Self::BrokenChunk => chunked(request).raw("1\r\n{\r\nnot a size\r\n"),
            Self::HangsUp => typed(request).header("Content-Length", "100").raw("{\"a\":").hanging_up(),
        }
    }
}

/// Gzip that inflates to `beginning` and nearly `size` bytes of `unit`s.
fn packed(beginning: &str, unit: &[u8], size: usize) -> Vec<u8> {
    let block = unit.repeat((BLOCK_BYTES.min(size) / unit.len()).max(1));
    [gzip::deflate(beginning.as_bytes()), gzip::deflate(&block).repeat(size / block.len())].concat()
}
