//! The profile service's JSON-RPC, which stock answers for anyone, notes and email address included.

use gridward_net::{Caller, Response, client, client::Call, reply, streamed};
use gridward_wire::json::{self, parse_id};
use http::{Method, StatusCode, request::Parts};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::Services;
use crate::refusal::Refusal;

/// Preferences are four short members.
const MAX_PREFERENCES_BYTES: usize = 64 << 10;
/// Residents abroad, the latest to leave, among whom the owner of a pick is looked for.
const MAX_OWNERS_TRIED: u32 = 64;
pub(crate) const JSON_RPC: &str = "application/json-rpc";
const EMAIL: &str = "EMail";

/// Whose business a method is.
enum Owner {
    Anyone,
    /// The resident in this parameter.
    Named(&'static str),
    /// Whoever has the entry whose id is in this parameter, in the list that this method gives.
    Holder {
        id: &'static str,
        list: &'static str,
    },
}

fn owner(method: &str) -> Owner {
    match method {
        "picks_update" | "classified_update" => Owner::Named("CreatorId"),
        "avatarnotesrequest"
        | "avatar_notes_update"
        | "avatar_properties_update"
        | "avatar_interests_update"
        | "user_preferences_request"
        | "user_preferences_update"
        | "user_data_request"
        | "user_data_update" => Owner::Named("UserId"),
        "picks_delete" => Owner::Holder { id: "pickId", list: "avatarpicksrequest" },
        "classified_delete" => Owner::Holder { id: "classifiedId", list: "avatarclassifiedsrequest" },
        _ => Owner::Anyone,
    }
}

pub(crate) async fn handle(
    services: &Services,
    caller: &Caller,
    head: Parts,
    body: &[u8],
) -> Result<Response, Refusal> {
    let mut call = json::object(body)?;
    let method = call.get("method").and_then(Value::as_str).unwrap_or("").to_owned();
    let is_private = !matches!(owner(&method), Owner::Anyone)
        && !services.policy.load().observe_only()
        && !services.is_simulator(caller).await;
    let allowed = async {
        services.may_contact(caller, None, None)?;
        if is_private && !is_for_someone_abroad(services, &method, &call).await? {
            return Err(Refusal::AtHome);
        }
        Ok(())
    };
    if let Err(refusal) = allowed.await {
        services.journal.count(refusal.code());
        let error = json!({ "code": -32600, "message": refusal.to_string() });
        let answer = json!({ "jsonrpc": "2.0", "id": call.get("id"), "error": error });
        return Ok(reply::json(StatusCode::OK, answer.to_string()));
    }

    if is_private {
        keep_to_own_entries(services, &method, &mut call).await?;
    }
    // Left empty in a call, the address is taken from the account. Offline messages go to it.
    let hides_email = is_private && method.starts_with("user_preferences");
    if hides_email {
        blank_email(&mut call, "params");
    }
    let answer =
        services.upstream.resend(caller.address, head, JSON_RPC, Value::from(call).to_string()).await?;
    if !hides_email {
        return Ok(answer.map(streamed));
    }
    let answer =
        client::read_reply(answer.into_body(), MAX_PREFERENCES_BYTES).await.map_err(Refusal::GridDown)?;
    let mut answer = json::object(&answer).map_err(|error| Refusal::GridDown(error.into()))?;
    blank_email(&mut answer, "result");
    Ok(reply::json(StatusCode::OK, Value::from(answer).to_string()))
}

/// The grid writes a pick over any that has its id, whoever made that. So an entry that its
/// creator does not have yet gets an id that the caller could not choose.
async fn keep_to_own_entries(
    services: &Services,
    method: &str,
    call: &mut Map<String, Value>,
) -> Result<(), Refusal> {
    let (name, list) = match method {
        "picks_update" => ("PickId", "avatarpicksrequest"),
        "classified_update" => ("ClassifiedId", "avatarclassifiedsrequest"),
        _ => return Ok(()),
    };
    let Some(Value::Object(params)) = call.get_mut("params") else { return Ok(()) };
    let id = |name| params.get(name).and_then(Value::as_str).and_then(parse_id).unwrap_or_default();
    let (creator, id) = (id("CreatorId"), id(name));
    if !holds(services, creator, list, id).await? {
        params.insert(
            name.into(),
            gridward_trust::derived_id(format!("entry {creator} {id}")).to_string().into(),
        );
    }
    Ok(())
}

fn blank_email(message: &mut Map<String, Value>, part: &str) {
    if let Some(email) = message.get_mut(part).and_then(|part| part.get_mut(EMAIL)) {
        *email = "".into();
    }
}

async fn is_for_someone_abroad(
    services: &Services,
    method: &str,
    call: &Map<String, Value>,
) -> Result<bool, Refusal> {
    let parameter = |name: &str| call.get("params").and_then(|params| parse_id(params.get(name)?.as_str()?));
    match owner(method) {
        Owner::Anyone => Ok(true),
        Owner::Named(name) => Ok(services.store.abroad(parameter(name).unwrap_or_default()).await?.is_some()),
        Owner::Holder { id, list } => {
            let Some(id) = parameter(id) else { return Ok(false) };
            for avatar in services.store.all_abroad(MAX_OWNERS_TRIED).await? {
                if holds(services, avatar, list, id).await? {
                    return Ok(true);
                }
            }
            Ok(false)
        }
    }
}

async fn holds(services: &Services, avatar: Uuid, list: &str, id: Uuid) -> Result<bool, Refusal> {
    let own = services.grids.own();
    let call = json!({ "jsonrpc": "2.0", "id": id, "method": list, "params": { "creatorId": avatar } });
    let answer = own.client.fetch(Call::new(Method::POST, &own.url).body(JSON_RPC, call.to_string())).await;
    let answer = json::object(&answer.map_err(Refusal::GridDown)?).map_err(|error| own.failed(error))?;
    let mut entries = answer.get("result").and_then(Value::as_array).into_iter().flatten();
    let id_of = |entry: &Value| parse_id(entry.get("pickuuid").or(entry.get("classifieduuid"))?.as_str()?);
    Ok(entries.any(|entry| id_of(entry) == Some(id)))
}
