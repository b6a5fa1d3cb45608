//! Which server a request to the proxy is meant for.

use gridward_wire::{GridUrl, Malformed};
use http::{HeaderValue, Method, Request, Uri, header};

use crate::refusal::Refusal;

/// The server in an absolute URL, or else in `Host`. It leaves the request as that server expects it.
pub(super) fn take<B>(request: &mut Request<B>) -> Result<GridUrl, Refusal> {
    // A tunnel would hide the calls that the gateway is here to see.
    if request.method() == Method::CONNECT {
        return Err(Refusal::NoTunnel);
    }
    let forwarded = request.headers_mut().remove("x-forwarded-proto");
    let url = std::mem::take(request.uri_mut()).into_parts();
    if let Some(authority) = &url.authority {
        let host = HeaderValue::try_from(authority.as_str()).map_err(Malformed::new)?;
        request.headers_mut().insert(header::HOST, host);
    }
    *request.uri_mut() = url.path_and_query.map(Uri::from).unwrap_or_default();

    let scheme = url.scheme.as_ref().map(|scheme| scheme.as_str());
    let scheme = scheme.or_else(|| forwarded.as_ref()?.to_str().ok()).unwrap_or("http");
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
    match host {
        Some(host) if matches!(scheme, "http" | "https") && !host.contains(['/', '@']) => {
            Ok(format!("{scheme}://{host}").parse()?)
        }
        _ => Err(Malformed::new("name an http or https server, in the URL or in Host").into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(method: &str, uri: &str, headers: &[(&str, &str)]) -> Result<String, &'static str> {
        let request = Request::builder().method(method).uri(uri);
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut request = request.body(()).unwrap();
        take(&mut request)
            .map(|server| format!("{server} {}", request.uri()))
            .map_err(|refusal| refusal.code())
    }

    #[test]
    fn an_absolute_url_comes_before_the_host_header() {
        let host = ("host", "b.example:8002");
        assert_eq!(read("GET", "https://a.example/x?y", &[host]).unwrap(), "https://a.example:443/ /x?y");
        assert_eq!(read("POST", "/", &[host]).unwrap(), "http://b.example:8002/ /");
        assert_eq!(
            read("POST", "/", &[host, ("x-forwarded-proto", "https")]).unwrap(),
            "https://b.example:8002/ /"
        );
    }

    #[test]
    fn what_names_no_web_server_is_refused() {
        assert_eq!(read("CONNECT", "a.example:443", &[]), Err("no-tunnel"));
        assert_eq!(read("GET", "/", &[]), Err("malformed"));
        assert_eq!(read("GET", "ftp://a.example/", &[]), Err("malformed"));
        assert_eq!(read("GET", "/", &[("host", "a.example/x")]), Err("malformed"));
        assert_eq!(read("GET", "http://user@a.example/", &[]), Err("malformed"));
    }
}
