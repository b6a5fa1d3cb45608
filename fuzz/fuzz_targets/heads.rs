//! The requests and replies that the express lane copies.
#![no_main]

use gridward_wire::http::heads::{FORWARDED_FOR, Head, Start, is_hop_by_hop, is_withheld};
use httparse::{EMPTY_HEADER, Request, Response, Status};

gridward_fuzz::target!(seeds, check);

fn seeds() -> Vec<&'static str> {
    vec![
        "GET /assets/1?a=b HTTP/1.1\r\nHost: a.example\r\nConnection: Keep-Alive\r\nForwarded: for=b\r\n\r\n",
        "POST / HTTP/1.1\r\nContent-Type: text/xml; charset=utf-8\r\nContent-Length: 2\r\n\r\nhi",
        "HTTP/1.1 200 OK\r\nContent-Length: 9\r\nKeep-Alive:timeout=30\r\nConnection: close\r\n\r\nhello",
    ]
}

fn check(input: &[u8]) -> bool {
    Head::read(input).map(check_request).or_else(|| Start::read(input, false).map(check_reply)).is_some()
}

fn check_request(get: Head) {
    let (target, is_post) = (get.uri.to_string(), get.body.is_some());
    let (head, mut room) = (get.into_request("192.0.2.1", b"grid.example", b""), [EMPTY_HEADER; 64]);
    let mut sent = Request::new(&mut room);
    assert_eq!((sent.parse(&head), sent.path), (Ok(Status::Complete(head.len())), Some(&*target)));
    assert_lines_end_plainly(&head);
    let names = sent.headers.iter().filter(|it| is_withheld(it.name.as_bytes(), it.value)).map(|it| it.name);
    assert_eq!(Vec::from_iter(names), [FORWARDED_FOR, "host"]);
    assert!(sent.headers.iter().all(|it| it.name == it.name.to_lowercase()));
    let lengths = sent.headers.iter().filter(|it| it.name == "content-length").map(|it| it.value);
    assert_eq!(Vec::from_iter(lengths), Vec::from_iter(is_post.then_some(b"0")));
}

fn check_reply(Start { piece, bytes_to_come, is_last: _is_last }: Start) {
    let mut room = [EMPTY_HEADER; 64];
    let mut sent = Response::new(&mut room);
    let end = sent.parse(&piece).unwrap().unwrap();
    assert_lines_end_plainly(&piece[..end]);
    assert!(sent.headers.iter().all(|it| !is_hop_by_hop(it.name.to_lowercase().as_bytes())));
    let lengths = sent.headers.iter().filter(|it| it.name.eq_ignore_ascii_case("content-length"));
    let lengths = lengths.map(|it| str::from_utf8(it.value).unwrap().parse::<u64>().unwrap());
    assert_eq!(Vec::from_iter(lengths), [(piece.len() - end) as u64 + bytes_to_come]);
}

/// Parsers disagree about a lone CR or LF.
fn assert_lines_end_plainly(head: &[u8]) {
    assert!(head.array_windows().all(|[one, next]| (*one == b'\r') == (*next == b'\n')));
}
