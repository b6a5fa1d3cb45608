//! The console: pages rendered here, with one style sheet and one small script that none of them needs.
//!
//! A `GET` changes nothing. Each act has a page that says what it will do, and a `POST` that does it.

mod ban;
mod change;
mod charts;
mod confirm;
mod doctor;
mod erase;
mod explain;
mod here;
pub(crate) mod import;
pub(crate) mod log;
mod overview;
mod partners;
mod parts;
mod quarantine;
mod sign_in;
mod trip;
mod trips;
mod trust;

use axum::{Router, routing::MethodRouter};
use http::{StatusCode, header};
use maud::{DOCTYPE, Markup, html};

pub(super) use self::sign_in::Intent;
use super::{
    access::User,
    methods::{form, get, post},
    problem::Problem,
};

type Page = Result<Markup, Problem>;

/// Each section's path, its name, and its icon as a path in a square of 24.
const SECTIONS: [(&str, &str, &str); 7] = [
    ("/", "Overview", "M4 4h6v8H4zM14 4h6v4h-6zM14 12h6v8h-6zM4 16h6v4H4z"),
    ("/trips", "Trips", "M4 8h15M15 4l4 4-4 4M20 16H5M9 12l-4 4 4 4"),
    ("/quarantine", "Quarantine", "M3 5h18v4H3zM5 9v11h14V9M10 13h4"),
    ("/trust", "Trust", "M12 3l8 3v6c0 4.5-3.5 7.5-8 9-4.5-1.5-8-4.5-8-9V6zM9 12l2 2 4-4"),
    ("/here", "Who is here", "M12 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM4 21c0-4 3.5-6 8-6s8 2 8 6"),
    ("/doctor", "Doctor", "M3 12h4l3-7 4 14 3-7h4"),
    ("/log", "Log", "M6 3h12v18H6zM9 8h6M9 12h6M9 16h3"),
];

pub(super) fn router() -> Router {
    Router::new()
        .route("/", get(overview::page))
        .route("/live", get(overview::live))
        .route("/signin", form(sign_in::by_link, sign_in::by_form))
        .route("/signout", post(sign_in::out))
        .route("/trips", get(trips::page))
        .route("/trips.csv", get(trips::csv))
        .route("/trips.jsonl", get(trips::json_lines))
        .route("/trips/{id}", get(trip::page))
        .route("/quarantine", get(quarantine::page))
        .route("/quarantine/{number}/dismiss", form(quarantine::ask_dismiss, quarantine::dismiss))
        .route("/quarantine/{number}/object.xml", get(confirm::object))
        .route("/quarantine/{number}/release", form(confirm::ask_release, confirm::release))
        .route("/avatars/{id}/erase", form(erase::ask, confirm::erase))
        .route("/trust", get(trust::page))
        .route("/trust/explain", get(explain::page))
        .route("/trust/rule/{trip}", get(explain::rule_of_trip))
        .route("/trust/change", form(change::preview, change::apply))
        .route("/trust/undo", form(change::ask_undo, change::undo))
        .route("/trust/import", form(import::page, import::submit))
        .route("/trust/import/retract", form(import::ask_retract, import::retract))
        .route("/trust/partners", get(partners::page))
        .route("/trust/partners/invite", post(partners::invite))
        .route("/trust/partners/accept", post(partners::accept))
        .route("/trust/partners/withdraw", post(partners::withdraw))
        .route("/doctor", form(doctor::page, doctor::examine))
        .route("/here", get(here::page))
        .route("/here/send-home", post(here::send_home))
        .route("/ban", form(ban::ask, ban::ban))
        .route("/avatars/{id}/kick", form(here::ask_kick, here::kick))
        .route("/log", get(log::page))
        .route("/console.css", asset("text/css; charset=utf-8", include_str!("console/console.css")))
        .route("/console.js", asset("text/javascript; charset=utf-8", include_str!("console/console.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("console/icon.svg")))
}

/// The page for a request that failed.
pub(super) fn failure(user: &User, intent: &Intent, status: StatusCode, reason: &str) -> Markup {
    if status == StatusCode::UNAUTHORIZED {
        return sign_in::instead(user, intent);
    }
    let title = match status {
        StatusCode::NOT_FOUND => "Not found",
        StatusCode::FORBIDDEN => "Not allowed",
        _ if status.is_client_error() => "That cannot be done",
        _ => "Something went wrong",
    };
    let content = html! {
        section.card.narrow {
            (parts::notice("bad", parts::sentences(reason)))
            @if status == StatusCode::BAD_REQUEST { p.muted { "Your browser's Back button returns to the form." } }
            a.button href="/" { "Go to the overview" }
        }
    };
    match user.role {
        Some(_) => frame(user, "", title, html! { (parts::heading(title, "")) (content) }),
        None => document(title, html! { main.lone { h1 { (title) } p { (reason) } } }),
    }
}

/// A page of the section at `section`.
fn frame(user: &User, section: &str, title: &str, content: Markup) -> Markup {
    let body = html! {
        a.skip href="#main" { "Skip to the page" }
        header.side {
            a.brand href="/" {
                img src="/icon.svg" alt="" width="30" height="30";
                span { b { "Gridward" } small { (user.admin.config.public_url.authority()) } }
            }
            nav aria-label="Sections" {
                @for (path, name, icon) in SECTIONS {
                    a href=(path) aria-current=[(path == section).then_some("page")] {
                        svg.icon viewBox="0 0 24 24" aria-hidden="true" { path d=(icon) {} }
                        (name)
                    }
                }
            }
            form.leave method="post" action="/signout" {
                span { @if user.is_operator() { "Operator" } @else { "Auditor, read-only" } }
                button.plain { "Sign out" }
            }
        }
        main #main tabindex="-1" { (content) }
    };
    document(title, body)
}

fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Gridward" }
                link rel="stylesheet" href="/console.css";
                link rel="icon" href="/icon.svg";
                script src="/console.js" defer {}
            }
            body { (body) }
        }
    }
}

fn asset(content_type: &'static str, text: &'static str) -> MethodRouter {
    get(([(header::CONTENT_TYPE, content_type)], text))
}
