//! Who is asking, and whether they may.

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::extract::FromRequestParts;
use http::{HeaderMap, Method, StatusCode, header, request::Parts, uri::Authority};
use quick_cache::sync::Cache;
use serde::Serialize;
use subtle::ConstantTimeEq;

use super::problem::Problem;
use crate::{gateway::Gateway, keys, net::listener::Peer};

const SESSION_LIFETIME: Duration = Duration::from_hours(12);
/// Only a token makes one. One that falls out costs a second sign-in.
const MAX_SESSIONS: usize = 1024;
const WRONG_TOKEN: &str = "admin-token";
const PROBES: [&str; 2] = ["/health", "/ready"];
const SIGN_IN_PATHS: [&str; 5] = ["/signin", "/signout", "/console.css", "/console.js", "/icon.svg"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Role {
    Operator,
    /// Reads everything and changes nothing.
    Auditor,
}

/// The gateway, as one request sees it.
#[derive(Clone)]
pub(super) struct Desk {
    pub(super) gateway: Arc<Gateway>,
    pub(super) peer: Peer,
    pub(super) role: Option<Role>,
    sessions: Arc<Sessions>,
    /// The id in the browser's cookie, unless a bearer token was shown.
    session: Option<String>,
}

/// Signed-in browsers. Each keeps the token that it showed, so a changed token ends its sessions.
pub(super) struct Sessions(Cache<String, (String, Instant)>);

impl Sessions {
    pub(super) fn new() -> Self {
        Self(Cache::new(MAX_SESSIONS))
    }

    fn token(&self, id: &str) -> Option<String> {
        self.0.get(id).filter(|(_, began)| began.elapsed() < SESSION_LIFETIME).map(|(token, _)| token)
    }
}

impl Desk {
    pub(super) fn new(
        gateway: Arc<Gateway>,
        sessions: Arc<Sessions>,
        peer: Peer,
        headers: &HeaderMap,
    ) -> Self {
        let bearer = bearer(headers);
        let session = cookie(headers, &cookie_name(&gateway)).filter(|_| bearer.is_none());
        let token = bearer.or_else(|| sessions.token(session.as_ref()?));
        let role = token.as_ref().and_then(|token| role_of(&gateway, token));
        if token.is_some() && session.is_none() && role.is_none() {
            gateway.journal.count(WRONG_TOKEN);
        }
        Self { gateway, peer, role, sessions, session }
    }

    /// Every check that stands between a request and its route.
    pub(super) fn admit(&self, request: &Parts) -> Result<(), Problem> {
        let (path, headers) = (request.uri.path(), &request.headers);
        let is_read = matches!(request.method, Method::GET | Method::HEAD);
        if !self.peer.tls && !self.peer.address.is_loopback() {
            return Err(forbidden("From another machine, use https."));
        }
        if PROBES.contains(&path) {
            return Ok(());
        }
        // Over TLS the browser has checked the name against our certificate.
        if !self.peer.tls && !text(headers, "host").is_none_or(|host| self.is_our_name(host)) {
            return Err(forbidden("Without https, call this listener by its IP address or as localhost."));
        }
        if !is_read && is_cross_site(headers) {
            return Err(forbidden("This request came from another site, so nothing was done."));
        }
        match self.role {
            _ if SIGN_IN_PATHS.contains(&path) => Ok(()),
            None => Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "Send the token in keys/admin.token as a bearer token.",
            )),
            Some(_) if is_read => Ok(()),
            Some(_) => self.require_operator(),
        }
    }

    pub(super) fn is_operator(&self) -> bool {
        self.role == Some(Role::Operator)
    }

    pub(super) fn require_operator(&self) -> Result<(), Problem> {
        self.is_operator()
            .then_some(())
            .ok_or_else(|| forbidden("The auditor's token cannot change anything."))
    }

    /// Opens a session, and gives its `Set-Cookie`. `None` if the token is not one of ours.
    pub(super) fn sign_in(&mut self, token: &str) -> anyhow::Result<Option<String>> {
        self.role = role_of(&self.gateway, token);
        if self.role.is_none() {
            self.gateway.journal.count(WRONG_TOKEN);
            return Ok(None);
        }
        let id = hex::encode(keys::random::<32>()?);
        self.sessions.0.insert(id.clone(), (token.to_owned(), Instant::now()));
        Ok(Some(self.set_cookie(&id, SESSION_LIFETIME)))
    }

    /// Ends the session, and gives the `Set-Cookie` that clears it.
    pub(super) fn sign_out(&self) -> String {
        self.session.iter().for_each(|id| drop(self.sessions.0.remove(id)));
        self.set_cookie("", Duration::ZERO)
    }

    fn set_cookie(&self, id: &str, lifetime: Duration) -> String {
        let (name, secure) = (cookie_name(&self.gateway), if self.peer.tls { "; Secure" } else { "" });
        format!("{name}={id}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax{secure}", lifetime.as_secs())
    }

    /// Any other name may be a stranger's, pointed at this machine to get at it through a browser.
    fn is_our_name(&self, host: &str) -> bool {
        host.parse::<Authority>().is_ok_and(|authority| {
            let name = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
            name == "localhost"
                || name.parse::<IpAddr>().is_ok()
                || name == self.gateway.config.public_url.host()
        })
    }
}

impl<S: Sync> FromRequestParts<S> for Desk {
    type Rejection = StatusCode;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        request.extensions.get().cloned().ok_or(StatusCode::INTERNAL_SERVER_ERROR)
    }
}

/// The files are read each time, so that replacing one shuts its holders out at once.
fn role_of(gateway: &Gateway, shown: &str) -> Option<Role> {
    let is = |token: anyhow::Result<String>| {
        token.is_ok_and(|token| token.as_bytes().ct_eq(shown.as_bytes()).into())
    };
    // The lesser first, should both files hold the same.
    let auditor = is(keys::auditor_token(&gateway.dir)).then_some(Role::Auditor);
    auditor.or_else(|| is(keys::admin_token(&gateway.dir)).then_some(Role::Operator))
}

/// `SameSite` does not tell ports apart, so the browser's own word is asked. A client that sends
/// neither header is no browser.
fn is_cross_site(headers: &HeaderMap) -> bool {
    match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some(site), _) => site != "same-origin",
        (None, Some(origin)) => {
            origin.split_once("://").is_none_or(|(_, host)| Some(host) != text(headers, "host"))
        }
        (None, None) => false,
    }
}

fn bearer(headers: &HeaderMap) -> Option<String> {
    let (scheme, token) = text(headers, "authorization")?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().to_owned())
}

/// Cookies do not tell ports apart either, and one machine may run several gateways.
fn cookie_name(gateway: &Gateway) -> String {
    format!("gridward-{}", gateway.config.listen.admin.port())
}

fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let jar = String::from_utf8_lossy(headers.get(header::COOKIE)?.as_bytes());
    jar.split(';').find_map(|pair| Some(pair.trim().strip_prefix(name)?.strip_prefix('=')?.to_owned()))
}

/// A header that is not ASCII counts as present and wrong.
fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn forbidden(reason: &str) -> Problem {
    Problem::new(StatusCode::FORBIDDEN, reason)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        config::{Config, Draft},
        policy_file::PolicyFile,
    };

    /// No socket is involved, so the peer can be any address.
    #[tokio::test]
    async fn another_machine_needs_tls_and_then_gets_a_secure_cookie() {
        let dir = tempfile::tempdir().unwrap();
        let [public_url, upstream] = ["127.0.0.1:1", "127.0.0.1:2"].map(|url| url.parse().unwrap());
        let config = Draft { public_url, aliases: vec![], upstream, private_url: None }.to_toml().unwrap();
        keys::create(dir.path()).unwrap();
        std::fs::write(PolicyFile::in_dir(dir.path()).path(), gridward_trust::policy::TEMPLATE).unwrap();
        let gateway = Arc::new(Gateway::open(dir.path(), Config::parse(&config).unwrap()).await.unwrap());

        let token = keys::admin_token(dir.path()).unwrap();
        let request = http::Request::get("/api/trips").header("authorization", format!("Bearer {token}"));
        let (request, ()) = request.body(()).unwrap().into_parts();
        let desk = |tls| {
            let peer = Peer { address: [203, 0, 113, 7].into(), tls, key: None };
            Desk::new(gateway.clone(), Arc::new(Sessions::new()), peer, &request.headers)
        };
        assert_eq!(desk(false).admit(&request).unwrap_err().reason, "From another machine, use https.");
        assert!(desk(true).admit(&request).is_ok());
        assert!(desk(true).sign_in(&token).unwrap().unwrap().ends_with("; Secure"));
    }
}
