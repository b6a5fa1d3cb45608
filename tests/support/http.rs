//! HTTP written by hand, so that tests can send what a well-behaved client would not.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use gridward_wire::{
    GridUrl,
    xmlrpc::{Call, Struct},
};
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
};
use uuid::Uuid;

pub(crate) struct Request {
    method: String,
    server: GridUrl,
    path: String,
    headers: String,
    body: Vec<u8>,
    from: Ipv4Addr,
    tls: Option<rustls::ClientConfig>,
    hangs_up: bool,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) head: String,
    pub(crate) text: String,
}

/// The path goes out exactly as it is written.
pub(crate) fn request(method: &str, url: &str) -> Request {
    let (server, path) = GridUrl::split(url).unwrap();
    let (method, path) = (method.to_owned(), path.to_owned());
    Request {
        method,
        server,
        path,
        headers: String::new(),
        body: Vec::new(),
        from: Ipv4Addr::LOCALHOST,
        tls: None,
        hangs_up: false,
    }
}

pub(crate) fn xmlrpc(url: &str, method: &str, params: &[(&str, &dyn ToString)]) -> Request {
    let params =
        params.iter().fold(Struct::default(), |all, (name, value)| all.with(name, value.to_string()));
    request("POST", url).body("text/xml", Call::new(method, params).to_xml())
}

/// An instant message, with every member that a grid insists on.
pub(crate) fn message(grid: &GridUrl, to: Uuid, from_name: &str, text: &str) -> Request {
    let (sender, zero) = (Uuid::max(), "AA==");
    let mut params: Vec<(&str, &dyn ToString)> = vec![
        ("to_agent_id", &to),
        ("from_agent_name", &from_name),
        ("message", &text),
        ("from_group", &"FALSE"),
    ];
    params.extend(["from_agent_id", "im_session_id", "region_id"].map(|name| (name, &sender as _)));
    params.extend(["dialog", "offline", "binary_bucket"].map(|name| (name, &zero as _)));
    params.extend(
        ["timestamp", "parent_estate_id", "position_x", "position_y", "position_z"]
            .map(|name| (name, &0 as _)),
    );
    xmlrpc(&grid.to_string(), "grid_instant_message", &params)
}

pub(crate) async fn connect(server: &GridUrl, from: Ipv4Addr) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((from, 0).into()).unwrap();
    socket.connect(SocketAddr::new(server.ip().unwrap(), server.port())).await.unwrap()
}

impl Request {
    pub(crate) fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub(crate) fn body(self, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        let length = body.len().to_string();
        Self { body, ..self }.header("Content-Type", content_type).header("Content-Length", &length)
    }

    pub(crate) fn json(self, body: &Value) -> Self {
        self.body("application/json", body.to_string())
    }

    /// A body that its headers need not describe.
    pub(crate) fn raw(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Closes its own half of the connection after the body, and listens on.
    pub(crate) fn hanging_up(self) -> Self {
        Self { hangs_up: true, ..self }
    }

    /// Sends it to a forward proxy, with an absolute URL.
    pub(crate) fn by_way_of(self, proxy: &str) -> Self {
        let path = format!("{}{}", self.server, self.path.trim_start_matches('/'));
        Self { path, server: proxy.parse().unwrap(), ..self }
    }

    pub(crate) fn from(self, from: Ipv4Addr) -> Self {
        Self { from, ..self }
    }

    pub(crate) fn tls(self, config: rustls::ClientConfig) -> Self {
        Self { tls: Some(config), ..self }
    }

    pub(crate) async fn send(self) -> Reply {
        self.try_send().await.unwrap()
    }

    pub(crate) async fn try_send(self) -> std::io::Result<Reply> {
        let Self { method, server, path, headers, body, from, tls, hangs_up } = self;
        let host = if headers.contains("Host: ") {
            String::new()
        } else {
            format!("Host: {}\r\n", server.authority())
        };
        let head = format!("{method} {path} HTTP/1.1\r\n{host}Connection: close\r\n{headers}\r\n");
        let (bytes, stream) = ([head.as_bytes(), &body].concat(), connect(&server, from).await);
        let Some(tls) = tls else { return exchange(stream, &bytes, hangs_up).await };
        let name = server.host().to_owned().try_into().unwrap();
        exchange(
            tokio_rustls::TlsConnector::from(Arc::new(tls)).connect(name, stream).await?,
            &bytes,
            hangs_up,
        )
        .await
    }
}

impl Reply {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    pub(crate) fn xmlrpc(&self) -> Struct {
        Struct::from_response(self.text.as_bytes()).unwrap_or_else(|_| panic!("not XML-RPC: {self:?}"))
    }
}

async fn exchange(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    request: &[u8],
    hangs_up: bool,
) -> std::io::Result<Reply> {
    // A server may refuse, and close, before it has read everything.
    let _ = stream.write_all(request).await;
    let _ = stream.flush().await;
    if hangs_up {
        let _ = stream.shutdown().await;
    }
    let mut reply = Vec::new();
    let ended = stream.read_to_end(&mut reply).await;
    let reply = String::from_utf8_lossy(&reply);
    let Some((head, text)) = reply.split_once("\r\n\r\n") else {
        return Err(ended.err().unwrap_or(std::io::ErrorKind::UnexpectedEof.into()));
    };
    Ok(Reply {
        status: head.split(' ').nth(1).unwrap().parse().unwrap(),
        head: head.to_owned(),
        text: text.to_owned(),
    })
}
