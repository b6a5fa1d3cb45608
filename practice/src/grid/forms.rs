//! Robust's form-in, XML-out services (`ServerUtils`), and the two that track who is online.

use quick_xml::escape::escape;
use uuid::Uuid;

use super::books::{Books, GridUser, Presence};
use crate::web::{self, Reply};

pub(super) struct Form(Vec<(String, String)>);

impl Form {
    pub(super) fn read(body: &[u8]) -> Self {
        Self(form_urlencoded::parse(body).into_owned().collect())
    }

    /// The last of its name wins.
    pub(super) fn text(&self, name: &str) -> &str {
        self.0.iter().rfind(|(known, _)| known == name).map_or("", |(_, value)| value)
    }

    pub(super) fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// A visitor's id is followed by `;home;name`.
    pub(super) fn id(&self, name: &str) -> Option<Uuid> {
        self.text(name).split(';').next()?.parse().ok()
    }
}

impl Books {
    /// `PresenceServerPostHandler`.
    pub(super) fn presence_service(&mut self, form: &Form) -> Reply {
        let row = |name: &str, presence: &Presence| {
            list(name, &(leaf("UserID", presence.avatar) + &leaf("RegionID", presence.region)))
        };
        let null = || leaf("result", "null");
        response(&match (form.text("METHOD"), form.id("SessionID")) {
            ("getagent", Some(session)) => {
                self.presences.get(&session).map_or_else(null, |found| row("result", found))
            }
            ("getagents", _) => {
                let wanted: Vec<Uuid> = form.all("uuids[]").filter_map(|id| id.parse().ok()).collect();
                let found = self.presences.values().filter(|presence| wanted.contains(&presence.avatar));
                let rows: String =
                    found.enumerate().map(|(n, found)| row(&format!("presence{n}"), found)).collect();
                if rows.is_empty() { null() } else { rows }
            }
            ("logout", Some(session)) => success(self.presences.remove(&session).is_some()),
            _ => success(false),
        })
    }

    /// `GridUserServerPostHandler`.
    pub(super) fn grid_user_service(&mut self, form: &Form) -> Reply {
        let row = |user: &GridUser| {
            let members = [
                leaf("UserID", form.text("UserID")),
                leaf("LastRegionID", user.last_region),
                leaf("Online", if user.online { "True" } else { "False" }),
            ];
            list("result", &members.concat())
        };
        response(&match (form.text("METHOD"), form.id("UserID"), form.id("RegionID")) {
            ("getgriduserinfo", Some(avatar), _) => {
                self.grid_users.get(&avatar).map_or_else(|| success(false), row)
            }
            ("loggedin", Some(avatar), _) => {
                self.grid_user(avatar).online = true;
                row(self.grid_user(avatar))
            }
            ("loggedout", Some(avatar), Some(last_region)) => {
                *self.grid_user(avatar) = GridUser { online: false, last_region };
                success(true)
            }
            _ => success(false),
        })
    }
}

pub(super) fn response(members: &str) -> Reply {
    let root = match members {
        "" => "<ServerResponse />".to_owned(),
        _ => format!("<ServerResponse>{members}</ServerResponse>"),
    };
    web::ok("application/xml", format!(r#"<?xml version="1.0"?>{root}"#))
}

pub(super) fn list(name: &str, members: &str) -> String {
    format!(r#"<{name} type="List">{members}</{name}>"#)
}

pub(super) fn leaf(name: &str, text: impl ToString) -> String {
    format!("<{name}>{}</{name}>", escape(text.to_string()))
}

fn success(success: bool) -> String {
    leaf("result", if success { "Success" } else { "Failure" })
}
