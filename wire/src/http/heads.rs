//! Which headers are passed on, and the heads that the express lane reads and writes.

use std::mem::MaybeUninit;

use http::Uri;
use httparse::{Header, ParserConfig, Status};

/// The header in which the grid is told who called.
pub const FORWARDED_FOR: &str = "x-forwarded-for";

/// A simulator sends 4, and a viewer or a browser up to 20.
const MAX_HEADERS: usize = 32;

/// The head of a `GET`, or of a `POST` with a plain body of known length.
pub struct Head {
    /// What is asked for.
    pub uri: Uri,
    /// Whether the caller wants the connection closed afterwards.
    pub is_last: bool,
    /// Of the head as it came.
    pub length: usize,
    /// The type and length of a `POST`'s body.
    pub body: Option<(Media, usize)>,
    /// The head to send on, but for the headers that the gateway adds.
    head: Vec<u8>,
}

/// The two types of body that Hypergrid services take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Media {
    /// `text/xml`.
    XmlRpc,
    /// `application/x-www-form-urlencoded`.
    Form,
}

impl Media {
    /// The name without parameters.
    pub const fn name(self) -> &'static str {
        match self {
            Self::XmlRpc => "text/xml",
            Self::Form => "application/x-www-form-urlencoded",
        }
    }
}

/// A reply of known length, as far as it has come.
pub struct Start {
    /// The head as it is sent on, and the body so far.
    pub piece: Vec<u8>,
    /// Of the body.
    pub bytes_to_come: u64,
    /// Whether the grid will close the connection afterwards.
    pub is_last: bool,
}

/// Whether a header concerns only one connection.
pub fn is_hop_by_hop(name: &[u8]) -> bool {
    matches!(
        name,
        b"connection" | b"keep-alive" | b"transfer-encoding" | b"te" | b"trailer" | b"upgrade" | b"expect"
    ) || name.starts_with(b"proxy-")
}

/// Whether a caller's header must not reach the grid.
pub fn is_withheld(name: &[u8], value: &[u8]) -> bool {
    // The last two are pseudo-headers in which OpenSimulator tells its own handlers who called.
    let is_forwarding = name.starts_with(b"x-forwarded-")
        || matches!(name, b"forwarded" | b"via" | b"x-real-ip" | b"remote_addr" | b"remote_port");
    // It rejects a request that has an empty header. It also joins the host to the path before it
    // routes (`HttpRequest.AddHeader`), so the caller's own could name any route.
    is_hop_by_hop(name) || is_forwarding || value.is_empty() || name == b"host"
}

impl Head {
    /// `None` unless `bytes` begin with the whole of such a head.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let method = [&b"GET /"[..], b"POST /"]
            .into_iter()
            .find(|start| bytes.starts_with(start))?
            .strip_suffix(b"/")?;
        let (mut request, mut room) = (httparse::Request::new(&mut []), [MaybeUninit::uninit(); MAX_HEADERS]);
        let parsed = request.parse_with_uninit_headers(bytes, &mut room);
        let (Ok(Status::Complete(length)), Some(1)) = (parsed, request.version) else { return None };
        let (uri, is_post) = (request.path?.parse::<Uri>().ok()?, method == b"POST ");
        let (mut is_last, mut media, mut size) = (false, None, None);
        let mut head = Vec::with_capacity(bytes.len() + 256);
        append(&mut head, [method, uri.path_and_query()?.as_str().as_bytes(), b" HTTP/1.1\r\n"]);
        copy_headers(request.headers, &mut head, |name, value| {
            match name {
                b"content-length" if is_post && size.is_none() => size = Some(number(value)?),
                b"content-type" if is_post => {
                    let named = value.split(|byte| *byte == b';').next()?.trim_ascii();
                    let known =
                        [Media::XmlRpc, Media::Form].into_iter().find(|it| it.name().as_bytes() == named);
                    media = Some(known.filter(|_| media.is_none())?);
                }
                b"content-length" | b"transfer-encoding" | b"expect" | b"upgrade" => return None,
                b"content-encoding" | b"x-content-encoding" if is_post => return None,
                b"connection" => is_last |= closes(value)?,
                _ => return Some(!is_withheld(name, value)),
            }
            Some(false)
        })?;
        let body = if is_post { Some((media?, size?.try_into().ok()?)) } else { None };
        Some(Self { uri, is_last, length, body, head })
    }

    /// The request to send to the grid, which knows itself as `host`. A `GET` takes no `body`.
    pub fn into_request(mut self, caller: &str, host: &[u8], body: &[u8]) -> Vec<u8> {
        append(&mut self.head, [FORWARDED_FOR.as_bytes(), b": ", caller.as_bytes(), b"\r\nhost: ", host]);
        match self.body {
            Some((media, _)) => {
                append(
                    &mut self.head,
                    [b"\r\ncontent-type: ", media.name().as_bytes(), b"\r\ncontent-length: "],
                );
                append(&mut self.head, [body.len().to_string().as_bytes(), b"\r\n\r\n", body]);
            }
            None => append(&mut self.head, [b"\r\n\r\n"]),
        }
        self.head
    }
}

impl Start {
    /// `None` unless the reply's head is whole and gives one length.
    pub fn read(bytes: &[u8], is_callers_last: bool) -> Option<Self> {
        let (mut reply, mut room) = (httparse::Response::new(&mut []), [MaybeUninit::uninit(); MAX_HEADERS]);
        let parsed = ParserConfig::default().parse_response_with_uninit_headers(&mut reply, bytes, &mut room);
        let (Ok(Status::Complete(end)), Some(1)) = (parsed, reply.version) else { return None };
        // With some other statuses, no body follows whatever the length says.
        let status: &[u8] = match reply.code? {
            200 => b"200 OK",
            404 => b"404 Not Found",
            _ => return None,
        };
        let (mut piece, mut length, mut is_last) = (Vec::with_capacity(bytes.len() + 64), None, false);
        append(&mut piece, [b"HTTP/1.1 ", status, b"\r\n"]);
        copy_headers(reply.headers, &mut piece, |name, value| {
            match name {
                b"content-length" if length.is_none() => length = Some(number(value)?),
                b"content-length" | b"transfer-encoding" => return None,
                b"connection" => is_last |= closes(value)?,
                _ => {}
            }
            Some(!is_hop_by_hop(name))
        })?;
        let body = bytes.get(end..)?;
        append(&mut piece, [if is_callers_last { b"connection: close\r\n\r\n" } else { b"\r\n" }, body]);
        Some(Self { piece, bytes_to_come: length?.checked_sub(body.len() as u64)?, is_last })
    }
}

/// Writes each header, its name in lower case, of which `keeps` says `true`. Gives up at a `None`.
fn copy_headers(
    headers: &[Header],
    head: &mut Vec<u8>,
    mut keeps: impl FnMut(&[u8], &[u8]) -> Option<bool>,
) -> Option<()> {
    for Header { name, value } in headers {
        let start = head.len();
        head.extend_from_slice(name.as_bytes());
        let name = head.get_mut(start..)?;
        name.make_ascii_lowercase();
        match keeps(name, value)? {
            true => append(head, [b": ", value, b"\r\n"]),
            false => head.truncate(start),
        }
    }
    Some(())
}

fn number(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok().filter(|_| digits.iter().all(u8::is_ascii_digit))?.parse().ok()
}

fn append<const N: usize>(head: &mut Vec<u8>, parts: [&[u8]; N]) {
    parts.into_iter().for_each(|part| head.extend_from_slice(part));
}

/// What a `Connection` header says, if it says only one of the two usual things.
fn closes(connection: &[u8]) -> Option<bool> {
    let closes = connection.eq_ignore_ascii_case(b"close");
    (closes || connection.eq_ignore_ascii_case(b"keep-alive")).then_some(closes)
}
