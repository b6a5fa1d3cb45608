//! Importing a list, with a preview first.

use anyhow::ensure;
use axum::{
    Form,
    response::{IntoResponse, Redirect, Response},
};
use gridward_trust::{Level, policy::Edit};
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    Problem, User, change, parts,
    parts::{choice, notice},
    trust::tab,
};
use crate::ops::policy::import::{Import, Input};

#[derive(Clone, Deserialize)]
pub(super) struct Pasted {
    text: String,
    source: String,
    level: Level,
    #[serde(default)]
    confirmed: bool,
}

pub(super) async fn page(user: User) -> Markup {
    let blank =
        Pasted { text: String::new(), source: String::new(), level: Level::Blocked, confirmed: false };
    let content = match user.is_operator() {
        true => form(&blank),
        false => notice("info", html! { "Only the operator's token can import." }),
    };
    tab(&user, "/trust/import", content)
}

pub(super) async fn submit(user: User, Form(pasted): Form<Pasted>) -> Result<Response, Problem> {
    let (given, ops) = (pasted.clone(), user.ops());
    let read = async {
        let (edit, warnings) = ops.on_policy(|_, _| given.read()).await?;
        Ok::<_, Problem>(match edit {
            Some(edit) if pasted.confirmed => ops.edit_policy(|_, _| Ok(edit), false).await.map(|_| None)?,
            Some(edit) => Some((Some(ops.preview(|_, _| Ok(edit)).await?), warnings)),
            None => Some((None, warnings)),
        })
    };
    let Some(read) = read.await.transpose() else { return Ok(Redirect::to(change::CHANGED).into_response()) };
    let preview = match read {
        Ok((Some(edited), warnings)) => html! {
            form.card #confirm method="post" action="/trust/import" {
                h2 { "Import this?" }
                (change::effects(&edited.changes, &[warnings, edited.warnings].concat()))
                input type="hidden" name="text" value=(pasted.text);
                input type="hidden" name="source" value=(pasted.source);
                input type="hidden" name="level" value=(pasted.level);
                input type="hidden" name="confirmed" value="true";
                (change::buttons(&user, "Import the list"))
            }
            (change::last_week(&user, &user.ops().replay(edited.policy).await?))
            h2.apart { "Adjust it" }
        },
        Ok((None, warnings)) => notice("bad", parts::lines(&warnings)),
        Err(problem) => notice("bad", parts::sentences(&problem.reason)),
    };
    Ok(tab(&user, "/trust/import", html! { (preview) (form(&pasted)) }).into_response())
}

impl Pasted {
    /// Lines that cannot be read are left out, and the preview names them.
    fn read(self) -> anyhow::Result<(Option<Edit>, Vec<String>)> {
        let source = self.source.trim().to_owned();
        ensure!(!source.is_empty(), "give the list a name");
        Import {
            input: Input::Pasted(self.text),
            source,
            format: None,
            level: self.level,
            skip_unreadable: true,
        }
        .read()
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
