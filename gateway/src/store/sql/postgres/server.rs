//! Which server, and how to reach it.

use std::{
    env,
    path::Path,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio_postgres::Config;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls;
use crate::datadir::config::{
    DatabaseUrl,
    database::{PASSWORD_VARIABLE, Parsed},
};

/// After a server has let a caller wait in vain, those who queued meanwhile are refused at once.
const LEAVE_ALONE: Duration = Duration::from_secs(1);
/// Finds a server that vanished during a long statement.
const KEEPALIVE: Duration = Duration::from_secs(10);
/// For each address, so that the next one gets its chance.
const MAX_TCP_CONNECT: Duration = Duration::from_secs(2);

pub(in crate::store) struct Server {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
    last_silent: Mutex<Option<Instant>>,
}

impl Server {
    /// A relative `sslrootcert` starts at `dir`.
    pub(in crate::store) fn new(url: &DatabaseUrl, dir: &Path) -> anyhow::Result<Self> {
        let Parsed { mut config, check, authority } = url.parse()?;
        if let Some(password) = env::var_os(PASSWORD_VARIABLE).filter(|password| !password.is_empty()) {
            config.password(password.as_encoded_bytes());
        }
        if config.get_application_name().is_none() {
            config.application_name("gridward");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(MAX_TCP_CONNECT);
        }
        config.keepalives_idle(KEEPALIVE).keepalives_interval(KEEPALIVE);
        let tls = tls::client(check, authority.map(|file| dir.join(file)).as_deref())?;
        Ok(Self { config, tls: MakeRustlsConnect::new(tls), last_silent: Mutex::default() })
    }

    pub(super) fn note_silence(&self) {
        *self.last_silent.lock() = Some(Instant::now());
    }

    pub(super) fn was_silent(&self) -> bool {
        self.last_silent.lock().is_some_and(|at| at.elapsed() < LEAVE_ALONE)
    }
}
