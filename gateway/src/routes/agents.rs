//! `/homeagent/` and `/foreignagent/`, which create an agent.

use std::{sync::Arc, time::SystemTime};

use bytes::Bytes;
use gridward_net::{Caller, Request, Response, body, reply, task};
use gridward_wire::{
    agent::{Answer, CircuitData},
    http::routes::AgentRoute,
};
use http::{StatusCode, request::Parts};

use crate::{
    refusal::Refusal,
    trip::{
        Now, Travel,
        agents::{enter, names_our_trip},
    },
};

/// Circuit data is about 4 KB, and 20 KB at a login in a full outfit.
pub(crate) const MAX_CIRCUIT_BYTES: usize = 256 << 10;

pub(crate) async fn create_agent(
    travel: &Arc<Travel>,
    caller: &Caller,
    route: AgentRoute,
    request: Request,
) -> Result<Response, Refusal> {
    let (head, incoming) = request.into_parts();
    let text = body::read_plain(&head.headers, incoming, MAX_CIRCUIT_BYTES).await?;
    let circuit = CircuitData::parse(&text)?;
    create(travel, caller, route, head, text, circuit).await
}

/// `text` is the call's body, and `circuit` what it says.
pub(crate) async fn create(
    travel: &Arc<Travel>,
    caller: &Caller,
    route: AgentRoute,
    head: Parts,
    text: Bytes,
    circuit: CircuitData,
) -> Result<Response, Refusal> {
    let holder = travel.cluster.holder(&head.extensions, circuit.destination());
    if let Some(holder) = holder.filter(|_| names_our_trip(travel, &circuit, SystemTime::now())) {
        let passed = Box::pin(holder.resend(caller, head, "application/json", text)).await;
        return Ok(passed.unwrap_or_else(|refusal| not_passed(travel, refusal)));
    }
    // The work outlives a caller who hangs up, and so must its place in the memory budget.
    let (travel, caller) = (travel.clone(), caller.clone());
    let work = async move { (enter(&travel, &caller, route, circuit, Now::read()).await, drop(text)).0 };
    Ok(answer(task::spawn(work).await??))
}

/// A refusal goes with status 200: after any other, a simulator repeats the call and then shows
/// the traveller its own words instead of ours.
pub(crate) fn answer(result: Result<(), Refusal>) -> Response {
    let reason = result.as_ref().map_or_else(Refusal::to_string, |()| "Authorized".into());
    reply::json(StatusCode::OK, Answer { success: result.is_ok(), reason }.to_json())
}

/// The answer to a call that another node was to take, and did not.
pub(super) fn not_passed(travel: &Travel, refusal: Refusal) -> Response {
    travel.journal.count(refusal.code());
    answer(Err(refusal))
}
