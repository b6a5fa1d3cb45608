//! Replies that the gateway makes itself.

use bytes::Bytes;
use gridward_wire::{llsd, llsd::Llsd, xmlrpc::Struct};
use http::{HeaderValue, StatusCode, header};

use super::{Response, full};

pub fn with_body(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(full(body));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    // Replies quote their requests, and a browser must not find a page in that.
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

pub fn text(status: StatusCode, text: impl ToString) -> Response {
    with_body(status, "text/plain; charset=utf-8", text.to_string())
}

pub fn json(status: StatusCode, body: impl Into<Bytes>) -> Response {
    with_body(status, "application/json", body)
}

pub fn llsd(status: StatusCode, value: &Llsd) -> Response {
    with_body(status, llsd::CONTENT_TYPE, value.to_xml())
}

pub fn xmlrpc(answer: &Struct) -> Response {
    with_body(StatusCode::OK, "text/xml", answer.to_response())
}
