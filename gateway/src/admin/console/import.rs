//! Importing a list, with a preview first, and taking an import back.

use axum::{
    Form,
    extract::Query,
    response::{IntoResponse, Redirect, Response},
};
use gridward_trust::{Level, policy::Edit};
use gridward_wire::text::count;
use http::StatusCode;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    Page, Problem, User, change,
    change::Previewed,
    parts,
    parts::{choice, link, notice, said},
    trust::tab,
};
use crate::{
    admin::once,
    ops::policy::{
        import::{Import, Input},
        sources::Imported,
    },
};

#[derive(Clone, Deserialize)]
pub(super) struct Pasted {
    text: String,
    source: String,
    level: Level,
    #[serde(default)]
    confirmed: bool,
}

#[derive(Deserialize)]
pub(super) struct Named {
    name: String,
}

pub(super) async fn page(user: User) -> Page {
    let blank =
        Pasted { text: String::new(), source: String::new(), level: Level::Blocked, confirmed: false };
    let content = html! {
        @if user.is_operator() { form method="post" action="/trust/import" { (form(&blank)) } }
        @else { (notice("info", html! { "Only the operator's token can import." })) }
        (listing(&user, &user.ops().imports().await?))
    };
    Ok(tab(&user, "/trust/import", content))
}

/// Imports only the list that was previewed. Any other is previewed in its turn.
pub(super) async fn submit(
    user: User,
    Query(Previewed { seen }): Query<Previewed>,
    Form(pasted): Form<Pasted>,
) -> Result<Response, Problem> {
    let alone = |above| {
        let content = html! { (above) form method="post" action="/trust/import" { (form(&pasted)) } };
        tab(&user, "/trust/import", content)
    };
    let failed = |status, what| Ok((status, alone(notice("bad", what))).into_response());
    if pasted.source.trim().is_empty() {
        return failed(StatusCode::BAD_REQUEST, html! { "Give the list a name." });
    }
    let asked = format!("{}\n{}\n{}", pasted.level, pasted.source.trim(), pasted.text.trim());
    let (ops, asked) = (user.ops(), change::seen(&user, &asked).await?);
    let (edited, notes) = match ops.preview_import(pasted.to_import()).await.map_err(Problem::from) {
        Ok((Some(edited), notes)) => (edited, notes),
        Ok((None, notes)) => return failed(StatusCode::BAD_REQUEST, change::all_lines(&notes)),
        Err(problem) => return failed(problem.status, parts::sentences(&problem.reason)),
    };
    if pasted.confirmed && seen.is_none_or(|seen| seen == asked) {
        return Ok(change::done(&ops.import(pasted.to_import(), false).await?).into_response());
    }
    let effects = html! { (change::effects(&edited)) (change::remarks(&[], &notes)) };
    if edited.changes.is_empty() {
        return Ok(alone(html! { section.card #confirm { (effects) } }).into_response());
    }
    let content = html! {
        @if pasted.confirmed { (change::not_as_previewed()) }
        form.stack method="post" action=(once::action(&format!("/trust/import?seen={asked}"))) {
            section.card #confirm {
                h2 { "Import this?" }
                (effects)
                div.actions {
                    button.primary name="confirmed" value="true" { "Import the list" }
                    a.button href="/trust" { "Cancel" }
                    span.muted { "It takes effect at once, and can be undone." }
                }
            }
            (change::last_week(&user, &ops.replay(edited.policy).await?))
            h2.apart { "Adjust it" }
            (form(&pasted))
        }
    };
    Ok(tab(&user, "/trust/import", content).into_response())
}

pub(super) async fn ask_retract(user: User, Query(Named { name }): Query<Named>) -> Page {
    let (ops, edit) = (user.ops(), Edit::Retract(name.clone()));
    if ops.imports().await?.iter().all(|import| import.name != name) {
        let content = notice("info", html! { "The policy holds nothing from " (said(&name)) "." });
        return Ok(tab(&user, "/trust/import", content));
    }
    let edited = ops.preview(Box::new(|_, _| Ok(edit))).await?;
    let content = html! {
        form.card #confirm method="post" action=(once::action("/trust/import/retract")) {
            h2 { "Take back " (said(&name)) "?" }
            (change::effects(&edited))
            input type="hidden" name="name" value=(name);
            (change::buttons(&user, "Take it back"))
        }
        (change::last_week(&user, &ops.replay(edited.policy).await?))
    };
    Ok(tab(&user, "/trust/import", content))
}

pub(super) async fn retract(user: User, Form(Named { name }): Form<Named>) -> Result<Redirect, Problem> {
    Ok(change::done(&user.ops().retract(name, false).await?))
}

impl Pasted {
    /// Lines that cannot be read are left out, and the preview names them.
    fn to_import(&self) -> Import {
        let (input, source) = (Input::Pasted(self.text.clone()), self.source.trim().to_owned());
        Import { input, source, format: None, level: self.level, skip_unreadable: true }
    }
}

fn listing(user: &User, imports: &[Imported]) -> Markup {
    html! {
        section.card #imports {
            h2 { "Imports" }
            @if imports.is_empty() { (parts::empty("Nothing is imported", "Each list is shown here, and can be taken back at any time.")) }
            @for Imported { name, rules, closes_default, added, left_out } in imports {
                div.held {
                    div {
                        b { (said(name)) }
                        small {
                            a href={ (link("/trust", &[("find", name)])) "#rules" } { (count(rules, "rule")) }
                            @if *closes_default { ", and closes the default for coming in" }
                            @if let Some(date) = added { ", added " (said(date)) }
                        }
                        @if !left_out.is_empty() {
                            details { summary { (count(left_out.len(), "line")) " left out or remarked on" } (change::all_lines(left_out)) }
                        }
                    }
                    @if user.is_operator() { a.button href=(link("/trust/import/retract", &[("name", name)])) { "Take back" } }
                }
            }
        }
    }
}

fn form(pasted: &Pasted) -> Markup {
    html! {
        div.card.stack {
            p.muted { "A plain list, CSV, a DreamGrid ban list, an OpenSimulator ini file or a Gridward export. Importing again \
                       under the same name replaces what came from it before." }
            label hidden { span { "Choose a file, or paste below" } input #file type="file"; }
            label { span { "The list" } textarea.id name="text" rows="8" required spellcheck="false" placeholder="spam.example\n203.0.113.0/24" { (pasted.text) } }
            div.fields.thirds {
                label { span { "Its name" } input name="source" value=(pasted.source) placeholder="bans.txt" required; }
                (choice("Level, where an entry gives none", "level", Some(pasted.level), &change::LEVELS))
                div.actions { button.primary formaction="/trust/import" { "Preview" } }
            }
        }
    }
}
