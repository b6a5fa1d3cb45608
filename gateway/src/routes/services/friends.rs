//! `/hgfriends`, on which a block covers whatever can be traced to its grid.

use gridward_net::{Caller, Request, Response, body, streamed};
use gridward_wire::{GridUrl, form::Form, json::parse_id};
use uuid::Uuid;

use super::{FORM, MAX_FORM_BYTES, Services, grid_in_name, inventory::read_form};
use crate::refusal::Refusal;

pub(crate) async fn handle(
    services: &Services,
    caller: &Caller,
    request: Request,
) -> Result<Response, Refusal> {
    let (head, incoming) = request.into_parts();
    let text = body::read_plain(&head.headers, incoming, MAX_FORM_BYTES).await?;
    let form = read_form(&text)?;
    // Ending a friendship is always let through.
    if form.text("METHOD") != "deletefriendship" {
        let (avatar, grid) = sender(&form);
        services.may_contact(caller, grid.as_ref(), avatar)?;
    }
    Ok(services.upstream.resend(caller.address, head, FORM, form.to_body()).await?.map(streamed))
}

fn sender(form: &Form) -> (Option<Uuid>, Option<GridUrl>) {
    match form.text("METHOD") {
        "friendship_offered" => (form.id("FromID").ok(), grid_in_name(form.text("FromName"))),
        // `<uuid>;<home>;<name>;<secret>`
        "newfriendship" => {
            let mut friend = form.text("Friend").split(';');
            (friend.next().and_then(parse_id), friend.next().and_then(|home| home.parse().ok()))
        }
        _ => (form.id("userID").ok(), None),
    }
}
