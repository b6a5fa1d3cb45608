//! A TCP relay that a test can watch, hold up and cut.

use std::{net::SocketAddr, sync::Arc};

use gridward_wire::GridUrl;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpSocket, TcpStream},
    sync::watch,
    task::JoinSet,
};

pub(crate) struct Cable {
    /// The near end.
    pub(crate) url: GridUrl,
    line: Arc<Line>,
    relay: JoinSet<()>,
}

struct Line {
    server: SocketAddr,
    /// Everything that callers have sent, passed on or not.
    heard: Mutex<Vec<u8>>,
    /// Requests that start like this wait.
    held: watch::Sender<Option<&'static str>>,
}

impl Cable {
    pub(crate) fn to(server: &GridUrl) -> Self {
        let line = Line { server: socket(server), heard: Mutex::default(), held: watch::Sender::new(None) };
        let url = format!("{}:8002", super::address()).parse().unwrap();
        let mut cable = Self { url, line: Arc::new(line), relay: JoinSet::new() };
        cable.mend();
        cable
    }

    /// Closes every connection and refuses new ones, as a server that has stopped does.
    pub(crate) async fn cut(&mut self) {
        self.relay.shutdown().await;
    }

    pub(crate) fn mend(&mut self) {
        let listener = TcpSocket::new_v4().unwrap();
        listener.set_reuseaddr(true).unwrap();
        listener.bind(socket(&self.url)).unwrap();
        self.relay.spawn(accept(listener.listen(1024).unwrap(), self.line.clone()));
    }

    /// Keeps requests that start with `beginning` waiting, or with `None` lets them go.
    pub(crate) fn hold(&self, beginning: impl Into<Option<&'static str>>) {
        self.line.held.send_replace(beginning.into());
    }

    /// How often callers have sent `text`.
    pub(crate) fn heard(&self, text: &str) -> usize {
        String::from_utf8_lossy(&self.line.heard.lock()).matches(text).count()
    }

    pub(crate) fn forget(&self) {
        self.line.heard.lock().clear();
    }
}

async fn accept(listener: TcpListener, line: Arc<Line>) {
    let mut calls = JoinSet::new();
    while let Ok((caller, _)) = listener.accept().await {
        while calls.try_join_next().is_some() {}
        calls.spawn(relay(caller, line.clone()));
    }
}

async fn relay(mut caller: TcpStream, line: Arc<Line>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(line.server).await?;
    caller.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut requests, mut to_caller), (mut replies, mut to_server)) = (caller.split(), server.split());
    let ask = async {
        let mut bytes = Vec::with_capacity(64 << 10);
        while requests.read_buf(&mut bytes).await? > 0 {
            line.heard.lock().extend(&bytes);
            let may_pass = |held: &Option<&str>| held.is_none_or(|held| !bytes.starts_with(held.as_bytes()));
            drop(line.held.subscribe().wait_for(may_pass).await);
            to_server.write_all(&bytes).await?;
            bytes.clear();
        }
        Ok(())
    };
    tokio::select! {
        asked = ask => asked,
        answered = tokio::io::copy(&mut replies, &mut to_caller) => answered.map(drop),
    }
}

fn socket(url: &GridUrl) -> SocketAddr {
    SocketAddr::new(url.ip().unwrap(), url.port())
}
