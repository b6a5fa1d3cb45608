//! More connections than the gateway has room for.
#![cfg(unix)]

use std::process::Command;

use gridward_practice::Kind;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{http::connect, *};

const OPEN_FILES: usize = 256;

#[tokio::test(flavor = "multi_thread")]
async fn a_traveller_gets_through_a_crowd_that_fills_every_open_file() {
    let (mut site, far) = (Site::start(Kind::Robust).await, stock(Kind::Robust));
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        &format!("ulimit -n {OPEN_FILES} && exec \"$@\""),
        "sh",
        env!("CARGO_BIN_EXE_gridward"),
    ]);
    limited.args(["serve", "--dir"]).arg(site.dir.path());
    site.restart_as(limited).await;
    let mut own = connect(site.grid.url(), site.ip).await;

    let mut crowd = Vec::new();
    let slow_body = "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9000\r\n\r\n<";
    for opening in ["", "GET /hel", "\x16\x03", "GET /nothing HTTP/1.1\r\nHost: x\r\n\r\n", slow_body] {
        // This process has a limit too.
        crowd.clear();
        for from in [(); OPEN_FILES / 8].map(|()| address()) {
            for _ in 0..10 {
                let mut stream = connect(site.grid.url(), from).await;
                let _ = stream.write_all(opening.as_bytes()).await;
                crowd.push(stream);
            }
        }
        let mut visitor = traveller(&far).await;
        let hops = visitor.teleport(&site.grid.address("Plaza")).await.unwrap();
        assert_eq!(route(&hops).last(), Some(&"Plaza"), "{opening:?}");
        own.write_all(b"HEAD /nothing HTTP/1.1\r\nHost: x\r\n\r\n").await.unwrap();
        assert_ne!(own.read(&mut [0; 1024]).await.unwrap(), 0, "our own host was shed for {opening:?}");
    }
    let token = format!("Bearer {}", site.admin_token());
    let metrics =
        http::request("GET", &site.admin_url("metrics")).header("Authorization", &token).send().await;
    assert!(metrics.text.contains("connection-shed"), "{}", metrics.text);
}
