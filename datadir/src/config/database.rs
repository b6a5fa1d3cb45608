//! The URL of a PostgreSQL database.

use std::{error::Error, fmt};

use anyhow::{anyhow, bail, ensure};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};

/// Takes the place of a password in the URL.
pub const PASSWORD_VARIABLE: &str = "GRIDWARD_DATABASE_PASSWORD";

/// The config's `database`. It prints without its password.
///
/// It is checked only after the file is read, because an error in reading quotes the line.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct DatabaseUrl(String);

pub struct Parsed {
    pub config: Config,
    pub check: Check,
    pub authority: Option<String>,
}

/// What must be right about the server's certificate.
#[derive(Clone, Copy, PartialEq)]
pub enum Check {
    Nothing,
    Issuer,
    IssuerAndName,
}

impl DatabaseUrl {
    pub fn check(&self) -> anyhow::Result<()> {
        self.parse().map(drop)
    }

    /// No error quotes the URL: where it is malformed, any part might be the password.
    pub fn parse(&self) -> anyhow::Result<Parsed> {
        let url = self.0.trim();
        ensure!(
            url.starts_with("postgresql://") || url.starts_with("postgres://"),
            "database must be a URL like postgresql://user@host/name; leave it out to use SQLite"
        );
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        ensure!(
            base.matches('@').count() <= 1 && !query.contains('@'),
            "database: write an @ or ? in the user or password as %40 or %3F, or set {PASSWORD_VARIABLE}"
        );
        // The client library knows every parameter but those that check a certificate.
        let (mut mode, mut authority, mut others) = (None, None, Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", file)) => {
                    authority = Some(percent_decode_str(file).decode_utf8()?.into())
                }
                _ => others.push(parameter),
            }
        }
        let mut config: Config =
            format!("{base}?{}", others.join("&")).parse().map_err(|error: tokio_postgres::Error| {
                anyhow!("database: {}", error.source().unwrap_or(&error))
            })?;
        ensure!(!config.get_hosts().is_empty(), "database names no host");

        // As in PostgreSQL's own client, naming an authority turns the check on.
        let if_named = if authority.is_some() { Check::Issuer } else { Check::Nothing };
        let (mode, check) = match mode.unwrap_or("prefer") {
            _ if authority.as_deref() == Some("system") => (SslMode::Require, Check::IssuerAndName),
            "disable" => (SslMode::Disable, Check::Nothing),
            "allow" | "prefer" => (SslMode::Prefer, if_named),
            "require" => (SslMode::Require, if_named),
            "verify-ca" if authority.is_none() => bail!("database: sslmode=verify-ca needs sslrootcert"),
            "verify-ca" => (SslMode::Require, Check::Issuer),
            "verify-full" => (SslMode::Require, Check::IssuerAndName),
            _ => bail!("database: sslmode must be disable, prefer, require, verify-ca or verify-full"),
        };
        config.ssl_mode(mode);
        Ok(Parsed { config, check, authority: authority.filter(|file| file != "system") })
    }
}

impl From<String> for DatabaseUrl {
    fn from(url: String) -> Self {
        Self(url)
    }
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Ok(Parsed { config, .. }) = self.parse() else { return f.write_str("the PostgreSQL database") };
        let name = config.get_dbname().or(config.get_user()).unwrap_or_default();
        write!(f, "the PostgreSQL database {name:?}")?;
        match config.get_hosts().first() {
            Some(Host::Tcp(host)) => write!(f, " at {host}:{}", config.get_ports().first().unwrap_or(&5432)),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Cuts a database's URL out of a message that quotes lines of the config.
pub(crate) fn hide_passwords(message: impl fmt::Display) -> anyhow::Error {
    let hide = |line: &str| match ["postgresql://", "postgres://"].iter().find_map(|at| line.split_once(at)) {
        Some((before, _)) => format!("{before}postgresql://…"),
        None => line.to_owned(),
    };
    anyhow!(message.to_string().lines().map(hide).collect::<Vec<_>>().join("\n"))
}
