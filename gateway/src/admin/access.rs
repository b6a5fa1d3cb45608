//! Who is asking, and whether they may.

use std::{net::IpAddr, sync::Arc, time::Duration};

use axum::extract::FromRequestParts;
use gridward_datadir::keys;
use gridward_net::listener::Peer;
use headers::{Authorization, HeaderMapExt, authorization::Bearer};
use http::{HeaderMap, Method, StatusCode, request::Parts, uri::Authority};
use serde::Serialize;
use subtle::ConstantTimeEq;

use super::{Admin, problem::Problem, sessions::Sessions};
use crate::ops::{Actor, Operator};

/// Longer than a session, so that a browser can be told that its session has ended.
const COOKIE_LIFETIME: Duration = Duration::from_hours(30 * 24);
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

/// Whoever makes one request.
#[derive(Clone)]
pub(super) struct User {
    pub(super) admin: Arc<Admin>,
    pub(super) peer: Peer,
    pub(super) role: Option<Role>,
    sessions: Arc<Sessions>,
    /// The id in the browser's cookie, unless a bearer token was shown.
    session: Option<String>,
}

impl User {
    pub(super) fn new(admin: Arc<Admin>, sessions: Arc<Sessions>, peer: Peer, headers: &HeaderMap) -> Self {
        let bearer =
            headers.typed_get::<Authorization<Bearer>>().map(|bearer| bearer.token().trim().to_owned());
        let session = cookie(headers, &cookie_name(&admin)).filter(|_| bearer.is_none());
        let token = bearer.or_else(|| sessions.token(&admin.dir, session.as_ref()?));
        let role = token.as_ref().and_then(|token| role_of(&admin, token));
        if token.is_some() && session.is_none() && role.is_none() {
            admin.journal.count(WRONG_TOKEN);
        }
        Self { admin, peer, role, sessions, session }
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

    /// The user, as someone who acts.
    pub(super) fn ops(&self) -> Operator {
        let Admin { dir, store, grids, .. } = &*self.admin;
        let role = if self.is_operator() { "operator" } else { "auditor" };
        Operator::in_gateway(
            dir,
            Actor { role, address: Some(self.peer.address), user: None },
            store.clone(),
            grids.clone(),
        )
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
        self.role = role_of(&self.admin, token);
        let Some(role) = self.role else {
            self.admin.journal.count(WRONG_TOKEN);
            return Ok(None);
        };
        // The browser is about to lose the old id, and could never sign that session out.
        self.sign_out();
        Ok(Some(self.set_cookie(&self.sessions.begin(&self.admin.dir, token, role)?, COOKIE_LIFETIME)))
    }

    /// Ends the session, and gives the `Set-Cookie` that clears it.
    pub(super) fn sign_out(&self) -> String {
        self.session.iter().for_each(|id| self.sessions.end(id));
        self.set_cookie("", Duration::ZERO)
    }

    /// Whether the browser showed a session's id, live or not.
    pub(super) fn has_cookie(&self) -> bool {
        self.session.is_some()
    }

    fn set_cookie(&self, id: &str, lifetime: Duration) -> String {
        let (name, secure) = (cookie_name(&self.admin), if self.peer.tls { "; Secure" } else { "" });
        format!("{name}={id}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax{secure}", lifetime.as_secs())
    }

    /// Any other name may be a stranger's, pointed at this machine to get at it through a browser.
    fn is_our_name(&self, host: &str) -> bool {
        host.parse::<Authority>().is_ok_and(|authority| {
            let name = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
            name == "localhost"
                || name.parse::<IpAddr>().is_ok()
                || name == self.admin.config.public_url.host()
        })
    }
}

impl<S: Sync> FromRequestParts<S> for User {
    type Rejection = StatusCode;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        request.extensions.get().cloned().ok_or(StatusCode::INTERNAL_SERVER_ERROR)
    }
}

/// The files are read each time, so that replacing one shuts its holders out at once.
fn role_of(admin: &Admin, shown: &str) -> Option<Role> {
    let is = |token: anyhow::Result<String>| {
        token.is_ok_and(|token| token.as_bytes().ct_eq(shown.as_bytes()).into())
    };
    // The lesser first, should both files hold the same.
    let auditor = is(keys::auditor_token(&admin.dir)).then_some(Role::Auditor);
    auditor.or_else(|| is(keys::admin_token(&admin.dir)).then_some(Role::Operator))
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

/// Cookies do not tell ports apart either, and one machine may run several gateways.
fn cookie_name(admin: &Admin) -> String {
    format!("gridward-{}", admin.config.listen.admin.port())
}

/// Another program on this host may have set a cookie that is not ASCII, for which the `headers`
/// crate drops them all.
fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let jar = String::from_utf8_lossy(headers.get(http::header::COOKIE)?.as_bytes());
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
    use gridward_datadir::{
        config::{Config, Draft},
        policy_file::PolicyFile,
    };

    use super::*;
    use crate::serve::gateway::Gateway;

    /// No socket is involved, so the peer can be any address.
    #[tokio::test]
    async fn another_machine_needs_tls_and_then_gets_a_secure_cookie() {
        let dir = tempfile::tempdir().unwrap();
        let [public_url, upstream] = ["127.0.0.1:1", "127.0.0.1:2"].map(|url| url.parse().unwrap());
        let config = Draft::new(public_url, upstream).to_toml().unwrap();
        keys::create(dir.path()).unwrap();
        std::fs::write(PolicyFile::in_dir(dir.path()).path(), gridward_trust::policy::TEMPLATE).unwrap();
        let gateway = Gateway::open(dir.path(), Config::parse(&config).unwrap(), Vec::new()).await.unwrap();
        let admin = Arc::new(gateway.admin());

        let token = keys::admin_token(dir.path()).unwrap();
        let request = http::Request::get("/api/trips").header("authorization", format!("Bearer {token}"));
        let (request, ()) = request.body(()).unwrap().into_parts();
        let user = |tls| {
            let peer = Peer { address: [203, 0, 113, 7].into(), tls, key: None };
            User::new(admin.clone(), Arc::new(Sessions::new()), peer, &request.headers)
        };
        assert_eq!(user(false).admit(&request).unwrap_err().reason, "From another machine, use https.");
        assert!(user(true).admit(&request).is_ok());
        assert!(user(true).sign_in(&token).unwrap().unwrap().ends_with("; Secure"));
    }
}
