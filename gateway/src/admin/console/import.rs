//! Importing a list, with a preview first.

use anyhow::ensure;
use axum::{
    Form,
    response::{IntoResponse, Redirect, Response},
};
use gridward_trust::{
    Level,
    import::{self, Format},
    policy::Edit,
};
use gridward_wire::ini::Ini;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    Desk, Problem, change,
    parts::{self, choice, notice},
    trust::tab,
};
use crate::{cli::trust::import_edit, stock};

#[derive(Clone, Deserialize)]
pub(super) struct Pasted {
    text: String,
    source: String,
    level: Level,
    #[serde(default)]
    confirmed: bool,
}

pub(super) async fn page(desk: Desk) -> Markup {
    let blank =
        Pasted { text: String::new(), source: String::new(), level: Level::Blocked, confirmed: false };
    let content = match desk.is_operator() {
        true => form(&blank),
        false => notice("info", html! { "Only the operator's token can import." }),
    };
    tab(&desk, "/trust/import", content)
}

pub(super) async fn submit(desk: Desk, Form(pasted): Form<Pasted>) -> Result<Response, Problem> {
    let given = pasted.clone();
    let read = desk.with_policy(move |file, now| {
        let (edit, warnings) = given.read()?;
        Ok((edit.map(|edit| file.preview(&edit, now).map(|edited| (edit, edited))).transpose()?, warnings))
    });
    let preview = match read.await {
        Ok((Some((edit, _)), _)) if pasted.confirmed => {
            return desk.edit_policy(edit).await.map(|_| Redirect::to(change::CHANGED).into_response());
        }
        Ok((Some((_, edited)), warnings)) => html! {
            form.card #confirm method="post" action="/trust/import" {
                h2 { "Import this?" }
                (change::effects(&edited.changes, &[warnings, edited.warnings].concat()))
                input type="hidden" name="text" value=(pasted.text);
                input type="hidden" name="source" value=(pasted.source);
                input type="hidden" name="level" value=(pasted.level);
                input type="hidden" name="confirmed" value="true";
                (change::buttons(&desk, "Import the list"))
            }
            (change::last_week(&desk, &desk.rehearse(edited.policy).await?))
            h2.apart { "Adjust it" }
        },
        Ok((None, warnings)) => notice("bad", parts::lines(&warnings)),
        Err(problem) => notice("bad", parts::sentences(&problem.reason)),
    };
    Ok(tab(&desk, "/trust/import", html! { (preview) (form(&pasted)) }).into_response())
}

impl Pasted {
    /// Lines that cannot be read are left out, and the preview names them. An ini's includes are not followed.
    fn read(&self) -> anyhow::Result<(Option<Edit>, Vec<String>)> {
        let (text, source) = (&self.text, self.source.trim());
        ensure!(!source.is_empty(), "give the list a name");
        ensure!(self.level != Level::Partner, "a partner is known by key, which a list cannot give");
        // The other readers quote what they cannot read, and an ini file holds passwords.
        let is_ini = source.to_lowercase().split('.').skip(1).any(|part| part == "ini");
        let import = match if is_ini { Format::Ini } else { Format::of(text) } {
            Format::Policy => return Ok((Some(Edit::Merge(text.replace("\r\n", "\n"))), Vec::new())),
            Format::Ini => {
                let mut import = import::ini(&Ini::parse(source, text)?)?;
                import
                    .warnings
                    .extend([stock::STILL_ENFORCED.into(), "files that it includes were not read".into()]);
                import
            }
            Format::Csv => import::csv(text, self.level),
            Format::DreamGrid => import::dreamgrid(text, self.level),
            _ => import::plain(text, self.level),
        };
        Ok(import_edit(import, source, source.to_owned()))
    }
}

fn form(pasted: &Pasted) -> Markup {
    html! {
        form.card.stack method="post" action="/trust/import" {
            p.muted { "A plain list, CSV, a DreamGrid ban list, an OpenSimulator ini file or a Gridward export. Importing again \
                       under the same name replaces what came from it before." }
            label hidden { span { "Choose a file, or paste below" } input #file type="file"; }
            label { span { "The list" } textarea.id name="text" rows="8" required spellcheck="false" placeholder="spam.example\n203.0.113.0/24" { (pasted.text) } }
            div.fields.thirds {
                label { span { "Its name" } input name="source" value=(pasted.source) placeholder="bans.txt" required; }
                (choice("Level, where an entry gives none", "level", Some(pasted.level), &change::LEVELS))
                div.actions { button.primary { "Preview" } }
            }
        }
    }
}
