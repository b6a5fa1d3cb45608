//! Signed-in browsers.

use std::{
    fs::Metadata,
    path::Path,
    time::{Duration, Instant, SystemTime},
};

use gridward_datadir::keys;
use quick_cache::sync::Cache;

use super::access::Role;

const LIFETIME: Duration = Duration::from_hours(12);
/// Only a token makes one. One that falls out costs a second sign-in.
const MAX_SESSIONS: usize = 1024;

pub(super) struct Sessions(Cache<String, Session>);

#[derive(Clone)]
struct Session {
    token: String,
    role: Role,
    /// Of the token's file. A token that was changed and changed back has another.
    written: Written,
    began: Instant,
}

type Written = Option<(SystemTime, i64, i64)>;

impl Sessions {
    pub(super) fn new() -> Self {
        Self(Cache::new(MAX_SESSIONS))
    }

    /// Gives the new session's id.
    pub(super) fn begin(&self, dir: &Path, token: &str, role: Role) -> anyhow::Result<String> {
        let id = hex::encode(keys::random::<32>()?);
        let session =
            Session { token: token.to_owned(), role, written: written(dir, role), began: Instant::now() };
        self.0.insert(id.clone(), session);
        Ok(id)
    }

    /// The token that a session was begun with, unless the session has ended.
    pub(super) fn token(&self, dir: &Path, id: &str) -> Option<String> {
        let session = self.0.get(id)?;
        (session.began.elapsed() < LIFETIME && session.written == written(dir, session.role))
            .then_some(session.token)
    }

    pub(super) fn end(&self, id: &str) {
        self.0.remove(id);
    }
}

fn written(dir: &Path, role: Role) -> Written {
    let name = if role == Role::Operator { keys::ADMIN_TOKEN } else { keys::AUDITOR_TOKEN };
    let file = keys::path(dir, name).metadata().ok()?;
    let (seconds, nanoseconds) = changed(&file);
    Some((file.modified().ok()?, seconds, nanoseconds))
}

/// A file that was moved away and back keeps its time of modification, but not this one.
#[cfg(unix)]
fn changed(file: &Metadata) -> (i64, i64) {
    use std::os::unix::fs::MetadataExt;
    (file.ctime(), file.ctime_nsec())
}

#[cfg(not(unix))]
fn changed(_: &Metadata) -> (i64, i64) {
    (0, 0)
}
