//! Stands between a store and the test server, to play the network and the server's TLS.

use std::net::SocketAddr;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
    sync::watch,
};
use tokio_postgres::config::{Config, Host};
use tokio_rustls::LazyConfigAcceptor;

use super::*;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Weather {
    Fair,
    /// Every connection is closed.
    Down,
    /// Connections stay open, and nothing gets through.
    Silent,
}

pub(super) struct Relay {
    address: SocketAddr,
    weather: watch::Sender<Weather>,
    /// The PEM of the authority behind its certificate, which is for `db.example`.
    pub(super) authority: String,
}

impl Relay {
    pub(super) async fn before(server: &Scratch, offers_tls: bool) -> Self {
        let config: Config = server.url.parse().unwrap();
        let Host::Tcp(host) = &config.get_hosts()[0] else { panic!("the test server must be on TCP") };
        let target = (host.clone(), config.get_ports()[0]);
        let (listener, (authority, tls)) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), certificates());
        let (address, (weather, now)) = (listener.local_addr().unwrap(), watch::channel(Weather::Fair));
        let tls = offers_tls.then(|| Arc::new(tls));
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (mut now, mut relaying) =
                    (now.clone(), Box::pin(relay(client, target.clone(), tls.clone())));
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        _ = now.wait_for(|weather| *weather != Weather::Fair) => {}
                        _ = &mut relaying => return,
                    }
                    drop(now.wait_for(|weather| *weather != Weather::Silent).await);
                });
            }
        });
        Self { address, weather, authority }
    }

    pub(super) fn set(&self, weather: Weather) {
        self.weather.send_replace(weather);
    }

    /// The server's URL by way of this relay, which goes by the name `host`.
    pub(super) fn url(&self, server: &Scratch, host: &str, parameters: &str) -> DatabaseUrl {
        let ((login, _), port) = (server.url.split_once('@').unwrap(), self.address.port());
        format!("{login}@{host}:{port}/{}?hostaddr=127.0.0.1&{parameters}", server.name).into()
    }
}

async fn relay(
    mut client: TcpStream,
    target: (String, u16),
    tls: Option<Arc<gridward_certs::ServerTls>>,
) -> std::io::Result<(u64, u64)> {
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    // The first message asks for TLS.
    client.read_exact(&mut [0; 8]).await?;
    client.write_all(if tls.is_some() { b"S" } else { b"N" }).await?;
    let Some(tls) = tls else { return copy_bidirectional(&mut client, &mut server).await };
    let hello = LazyConfigAcceptor::new(Default::default(), client).await?;
    let mut config = rustls::ServerConfig::clone(&tls.for_hello(&hello.client_hello()));
    config.alpn_protocols.clear();
    copy_bidirectional(&mut hello.into_stream(config.into()).await?, &mut server).await
}

pub(super) fn certificates() -> (String, gridward_certs::ServerTls) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "Test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new(["db.example".into()]).unwrap().signed_by(&key, &authority).unwrap();
    let leaf = gridward_certs::Certificate::from_pem(&leaf.pem(), &key.serialize_pem()).unwrap();
    (authority.pem(), gridward_certs::ServerTls::new(&leaf, &leaf).unwrap())
}
