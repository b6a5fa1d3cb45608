//! What says where a call goes and whose it is: its path, a balancer's header, another node's word.
#![no_main]

use std::{
    net::IpAddr,
    pin::pin,
    task::{Context, Poll, Waker},
};

use gridward_certs::origin::Origin;
use gridward_wire::http::{
    proxy_protocol,
    routes::{self, Route},
};
use http::{Method, Uri};

/// OpenSimulator matches some of these by bare prefix, and in any case of letters.
const PRIVATE: &[&str] =
    &["accounts", "agent", "auth", "avatar", "estates", "friends", "grid", "object", "presence", "region"];

gridward_fuzz::target!(seeds, check);

fn seeds() -> Vec<&'static [u8]> {
    vec![
        b"GET /assets/51491d0f-a348-452a-975d-c9dca257defa/metadata",
        b"GET /map/51491d0f-a348-452a-975d-c9dca257defa/map-1-1000-1000-objects.jpg",
        b"GET /index.php?method=regionImage91ec29858fdd4b3c8c831cd14be1a628",
        b"GET http://a.example/users/First_Last",
        b"POST /foreignagent/51491d0f-a348-452a-975d-c9dca257defa/",
        b"POST /wifi/login?a=b",
        b"PROXY TCP6 ::ffff:192.0.2.7 ::1 5000 8002\r\nGET",
        b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x10\xc0\0\x02\x07\x0a\0\0\x01\x01\x01\x02\x02\x04\0\x01\0GET",
        b"public 2001:db8::7",
        b"public 192.0.2.7 sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef",
    ]
}

fn check(input: &[u8]) -> bool {
    check_path(input).or_else(|| check_header(input)).or_else(|| check_origin(input)).is_some()
}

fn check_path(input: &[u8]) -> Option<()> {
    let (method, target) = str::from_utf8(input).ok()?.split_once(' ')?;
    let (method, uri): (Method, Uri) = (method.parse().ok()?, target.parse().ok()?);
    let is_the_gateways_own = matches!(
        routes::find(&method, &uri, &["/wifi".into()])?,
        Route::Trip(_)
            | Route::Sim(_)
            | Route::Federation(_)
            | Route::Consent(_)
            | Route::Directory(_)
            | Route::Travellers(_)
            | Route::Ogp(_)
    );
    if !is_the_gateways_own {
        let path = percent_encoding::percent_decode_str(&uri.path()[1..]).decode_utf8_lossy().to_lowercase();
        assert!(!path.contains(['%', '\\']) && !path.starts_with('/'), "{uri}");
        assert!(path.split('/').all(|segment| segment != "." && segment != ".."), "{uri}");
        assert!(PRIVATE.iter().all(|private| !path.starts_with(private)), "{uri}");
        assert!(method == Method::GET || method == Method::HEAD || !path.starts_with("map"), "{uri}");
    }
    Some(())
}

fn check_header(input: &[u8]) -> Option<()> {
    let (address, rest) = read_header(input)?;
    let header = &input[..input.len() - rest.len()];
    assert_eq!(read_header(header), Some((address, &[][..])), "what follows a header has a say");
    assert_eq!(read_header(&header[..header.len() - 1]), None, "more than the header was read");
    Some(())
}

fn read_header(mut input: &[u8]) -> Option<(IpAddr, &[u8])> {
    let read = pin!(proxy_protocol::caller(&mut input)).poll(&mut Context::from_waker(Waker::noop()));
    let Poll::Ready(address) = read else { panic!("a slice is always ready") };
    Some((address.ok()?, input))
}

fn check_origin(input: &[u8]) -> Option<()> {
    let origin = Origin::parse(str::from_utf8(input).ok()?)?;
    let again = Origin::parse(&origin.to_string()).unwrap();
    assert_eq!(
        (again.address, again.key, again.to_string()),
        (origin.address, origin.key, origin.to_string())
    );
    Some(())
}
