use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Instant,
};

use gridward_wire::GridUrl;
use http_body_util::BodyExt;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use super::*;
use crate::{full, idle::MAX_IDLE};

/// A server that answers each request with the bytes that `script` has for its path. It closes the
/// connection after a path that ends in `/close`.
struct Scripted {
    pool: Arc<Pool>,
    server: Server,
    connections: Arc<AtomicUsize>,
    closed: Arc<AtomicUsize>,
}

impl Scripted {
    async fn start(script: fn(&str) -> Vec<u8>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url: GridUrl = listener.local_addr().unwrap().to_string().parse().unwrap();
        let (connections, closed) = (Arc::<AtomicUsize>::default(), Arc::<AtomicUsize>::default());
        let (opening, closing) = (connections.clone(), closed.clone());
        tokio::spawn(async move {
            loop {
                let (mut stream, closing) =
                    (BufReader::new(listener.accept().await.unwrap().0), closing.clone());
                opening.fetch_add(1, Ordering::Relaxed);
                tokio::spawn(async move {
                    let mut head = String::new();
                    while stream.read_line(&mut head).await.unwrap_or(0) > 0 {
                        if head.ends_with("\r\n\r\n") {
                            let path = head.split(' ').nth(1).unwrap();
                            if stream.write_all(&script(path)).await.is_err() || path.ends_with("/close") {
                                break;
                            }
                            head.clear();
                        }
                    }
                    drop(stream);
                    closing.fetch_add(1, Ordering::Relaxed);
                });
            }
        });
        let tls = Arc::new(gridward_certs::stranger_client(false).unwrap());
        let pool = Pool::new(Connector {
            detours: Arc::default(),
            allowed: None,
            tls,
            always_tls: false,
            shunned: None,
        });
        Self { pool, server: url.into(), connections, closed }
    }

    async fn begin(&self, path: &str) -> Result<Reply, CallError> {
        let request = http::Request::get(path).body(full("")).unwrap();
        Ok(self.pool.send(&self.server, request).await?.into_body())
    }

    async fn get(&self, path: &str) -> Result<Bytes, CallError> {
        Ok(self.begin(path).await?.collect().await?.to_bytes())
    }

    async fn until_closed(&self, count: usize) {
        while self.closed.load(Ordering::Relaxed) < count {
            sleep(Duration::from_millis(1)).await;
        }
        // One more turn of the runtime, in which it learns of the closing.
        sleep(Duration::from_millis(1)).await;
    }
}

fn replies(path: &str) -> Vec<u8> {
    let sized = |declared: usize, sent: usize| {
        [format!("HTTP/1.1 200 OK\r\ncontent-length: {declared}\r\n\r\n").into_bytes(), vec![b'a'; sent]]
            .concat()
    };
    match path.trim_end_matches("/close") {
        "/empty" => sized(0, 0),
        "/small" => sized(5, 5),
        "/large" => sized(4 << 20, 4 << 20),
        "/short" => sized(10, 5),
        "/chunked" => {
            b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\naa\r\n1\r\na\r\n0\r\n\r\n".into()
        }
        _ => Vec::new(),
    }
}

#[tokio::test]
async fn one_connection_carries_replies_of_every_shape() {
    let server = Scripted::start(replies).await;
    for (path, length) in [("/empty", 0), ("/small", 5), ("/large", 4 << 20), ("/chunked", 3)].repeat(50) {
        assert_eq!(server.get(path).await.unwrap().len(), length);
    }
    assert_eq!(server.connections.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn a_reply_left_unread_never_reaches_the_next_caller() {
    let server = Scripted::start(replies).await;
    drop(server.begin("/large").await.unwrap());
    assert_eq!(server.get("/small").await.unwrap(), "aaaaa");
    assert_eq!(server.connections.load(Ordering::Relaxed), 2);
}

#[tokio::test]
async fn a_connection_that_the_server_closed_while_idle_is_replaced() {
    let server = Scripted::start(replies).await;
    assert_eq!(server.get("/small/close").await.unwrap(), "aaaaa");
    server.until_closed(1).await;
    assert_eq!(server.get("/small").await.unwrap(), "aaaaa");
}

#[tokio::test]
async fn a_reply_cut_short_is_an_error_and_its_request_is_not_repeated() {
    let server = Scripted::start(replies).await;
    server.get("/small").await.unwrap();
    assert!(matches!(server.get("/nothing/close").await, Err(CallError::Broken(_))));
    assert_eq!(server.connections.load(Ordering::Relaxed), 1);
    assert!(matches!(server.get("/short/close").await, Err(CallError::Broken(_))));
}

#[tokio::test]
async fn a_connection_is_closed_once_it_has_idled_too_long() {
    let server = Scripted::start(replies).await;
    server.get("/small").await.unwrap();
    assert_eq!(server.pool.idle.close_stale(Instant::now() + MAX_IDLE / 2), 1);
    assert_eq!(server.pool.idle.close_stale(Instant::now() + MAX_IDLE), 0);
    server.until_closed(1).await;
}
