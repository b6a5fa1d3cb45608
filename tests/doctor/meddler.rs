//! A port that misbehaves, alone or in front of a practice grid.

use std::{convert::Infallible, net::Ipv4Addr};

use bytes::Bytes;
use gridward_wire::{GridUrl, gzip};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket};

use crate::support::{address, http};

pub(crate) type Answer = hyper::Response<Full<Bytes>>;

/// A request, with its body inflated.
pub(crate) struct Seen {
    pub(crate) path: String,
    pub(crate) body: String,
    head: hyper::http::request::Parts,
}

/// A port that is ours, and refuses connections until it is served.
pub(crate) struct Port {
    pub(crate) url: GridUrl,
    socket: TcpSocket,
}

impl Port {
    pub(crate) fn new() -> Self {
        Self::at(address(), 0)
    }

    pub(crate) fn at(ip: Ipv4Addr, port: u16) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind((ip, port).into()).unwrap();
        Self { url: socket.local_addr().unwrap().to_string().parse().unwrap(), socket }
    }

    /// Takes connections for as long as the result lives, and says nothing.
    pub(crate) fn listen(self) -> TcpListener {
        self.socket.listen(64).unwrap()
    }

    pub(crate) fn serve<F>(self, handle: impl Fn(Seen) -> F + Clone + Send + 'static) -> GridUrl
    where
        F: Future<Output = Answer> + Send,
    {
        let (url, listener) = (self.url.clone(), self.listen());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let handle = handle.clone();
                let service = service_fn(move |request| {
                    let handle = handle.clone();
                    async move {
                        let seen = Seen::read(request).await;
                        Ok::<_, Infallible>(handle(seen).await)
                    }
                });
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        url
    }

    /// Passes everything on to `server`, but for what `meddle` answers itself.
    pub(crate) fn before(
        self,
        server: &GridUrl,
        meddle: impl Fn(&Seen) -> Option<Answer> + Clone + Send + 'static,
    ) -> GridUrl {
        let server = server.clone();
        self.serve(move |seen| {
            let (own, server) = (meddle(&seen), server.clone());
            async move {
                match own {
                    Some(answer) => answer,
                    None => seen.pass(&server).await,
                }
            }
        })
    }
}

impl Seen {
    async fn read(request: hyper::Request<Incoming>) -> Self {
        let (head, body) = request.into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        let body = gzip::inflate(&body, 1 << 20).unwrap_or(body.into());
        Self { path: head.uri.to_string(), body: String::from_utf8(body).unwrap(), head }
    }

    /// Like a careless proxy, it keeps no header but the content type.
    pub(crate) async fn pass(self, server: &GridUrl) -> Answer {
        let content_type =
            self.head.headers.get("content-type").map_or("text/plain", |text| text.to_str().unwrap());
        let request =
            http::request(self.head.method.as_str(), &format!("{}{}", server.authority(), self.path));
        let reply = request.body(&content_type.replace("x-gzip", "json"), self.body).send().await;
        answer(reply.status, reply.text)
    }
}

pub(crate) fn answer(status: u16, body: impl Into<Bytes>) -> Answer {
    hyper::Response::builder().status(status).body(Full::new(body.into())).unwrap()
}

/// A gatekeeper's "no such region" to `method`.
pub(crate) fn not_found(seen: &Seen, method: &str) -> Option<Answer> {
    let no = gridward_wire::xmlrpc::Struct::default().with("result", "False");
    seen.body.contains(method).then(|| answer(200, no.to_response()))
}
