//! Warns before the erasure of someone who is travelling.

use axum::extract::{Path, Query};
use maud::html;
use serde::Deserialize;
use uuid::Uuid;

use super::{
    Page, User, confirm, frame,
    parts::{heading, notice},
};

#[derive(Deserialize)]
pub(super) struct View {
    #[serde(default)]
    warned: bool,
}

pub(super) async fn ask(user: User, Path(avatar): Path<Uuid>, Query(View { warned }): Query<View>) -> Page {
    user.require_operator()?;
    let warnings = user.ops().erasure_warnings(avatar).await?;
    if warned || warnings.is_empty() {
        return confirm::ask_erase(user, Path(avatar)).await;
    }
    let title = "This person is travelling";
    let content = html! {
        (heading(title, ""))
        section.card.narrow {
            @for warning in warnings { (notice("warn", html! { (warning) })) }
            p { "If it can wait, erase them once they have logged out." }
            div.actions {
                a.button.danger href="?warned=true" { "Go on anyway" }
                a.button href={ "/trips?avatar=" (avatar) } { "Cancel" }
            }
        }
    };
    Ok(frame(&user, "/trips", title, content))
}
