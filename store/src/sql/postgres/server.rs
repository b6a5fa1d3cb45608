//! Which server, and how to reach it.

use std::{
    env,
    path::Path,
    time::{Duration, Instant},
};

use gridward_datadir::config::{
    DatabaseUrl,
    database::{PASSWORD_VARIABLE, Parsed},
};
use parking_lot::Mutex;
use tokio_postgres::{Config, config::Host};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls;

/// After the server has let a caller wait in vain, readers are refused at once for this long, or until
/// the writer reaches it. A homecoming makes several reads, and cannot wait for each.
const LEAVE_ALONE: Duration = Duration::from_secs(15);
/// Finds a server that vanished during a long statement.
const KEEPALIVE: Duration = Duration::from_secs(10);
/// For each address, so that the next one gets its chance.
const MAX_TCP_CONNECT: Duration = Duration::from_secs(2);

pub(crate) struct Server {
    /// One for each host, so that one that hangs does not use up the others' time.
    pub(super) hosts: Vec<Config>,
    pub(super) tls: MakeRustlsConnect,
    last_silent: Mutex<Option<Instant>>,
}

impl Server {
    /// A relative `sslrootcert` starts at `dir`.
    pub(crate) fn new(url: &DatabaseUrl, dir: &Path) -> anyhow::Result<Self> {
        let Parsed { mut config, check, authority } = url.parse()?;
        if let Some(password) = env::var_os(PASSWORD_VARIABLE).filter(|password| !password.is_empty()) {
            config.password(password.as_encoded_bytes());
        }
        let hosts = (0..config.get_hosts().len()).map(|place| for_host(&config, place)).collect();
        let tls = tls::client(check, authority.map(|file| dir.join(file)).as_deref())?;
        Ok(Self { hosts, tls: MakeRustlsConnect::new(tls), last_silent: Mutex::default() })
    }

    pub(super) fn note_silence(&self, is_silent: bool) {
        *self.last_silent.lock() = is_silent.then(Instant::now);
    }

    pub(super) fn was_silent(&self) -> bool {
        self.last_silent.lock().is_some_and(|at| at.elapsed() < LEAVE_ALONE)
    }
}

/// `all` with just one of its hosts. tokio-postgres has no way to take the others out.
fn for_host(all: &Config, place: usize) -> Config {
    let mut one = Config::new();
    match all.get_hosts().get(place) {
        Some(Host::Tcp(name)) => _ = one.host(name),
        #[cfg(unix)]
        Some(Host::Unix(folder)) => _ = one.host_path(folder),
        None => {}
    }
    all.get_hostaddrs().get(place).map(|address| one.hostaddr(*address));
    all.get_ports().get(place).or(all.get_ports().first()).map(|port| one.port(*port));
    all.get_user().map(|user| one.user(user));
    all.get_password().map(|password| one.password(password));
    all.get_dbname().map(|name| one.dbname(name));
    all.get_options().map(|options| one.options(options));
    one.application_name(all.get_application_name().unwrap_or("gridward"))
        .connect_timeout(all.get_connect_timeout().copied().unwrap_or(MAX_TCP_CONNECT))
        .keepalives_idle(KEEPALIVE)
        .keepalives_interval(KEEPALIVE)
        .ssl_mode(all.get_ssl_mode())
        .ssl_negotiation(all.get_ssl_negotiation())
        .channel_binding(all.get_channel_binding())
        .target_session_attrs(all.get_target_session_attrs());
    one
}
