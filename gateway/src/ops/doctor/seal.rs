//! Tries to go round the gateway, as a hostile grid would.

use futures_util::future::join_all;
use gridward_net::client::{Call, CallError};
use gridward_wire::GridUrl;
use http::{Method, StatusCode};

use super::{
    Doctor,
    probes::listed,
    report::{Finding, failure, warning},
};
use crate::refusal::Refusal;

const MAX_SIMULATORS: usize = 200;

/// `default` is the simulator of the default region.
pub(super) async fn examine(doctor: &Doctor<'_>, default: &GridUrl) -> Finding {
    let mut simulators = match doctor.grids.robust() {
        Some(robust) => robust.simulators().await.unwrap_or_default(),
        None => Vec::new(),
    };
    simulators.truncate(MAX_SIMULATORS);
    for named in doctor.config.simulators.iter().map(|sealed| &sealed.url).chain([default]) {
        simulators.extend((!simulators.contains(named)).then(|| named.clone()));
    }
    let answers = join_all(simulators.iter().map(|simulator| is_sealed(doctor, simulator))).await;
    let those = |wanted: Option<bool>| {
        let found =
            simulators.iter().zip(&answers).filter(|(_, answer)| answer.as_ref().ok() == wanted.as_ref());
        Some(listed(found.map(|(simulator, _)| simulator.authority()))).filter(|text| !text.is_empty())
    };
    if let Some(open) = those(Some(false)) {
        return Err(failure(
            "not-sealed",
            format!("An outsider's call got through at {open}, so a hostile grid can go round the gateway."),
            "Start that simulator with the line that `gridward init` gives. If it has that line, the hook could not \
             take hold, and its console says why: then give the gateway that port, by `sealed` or [[simulators]].",
        ));
    }
    match those(None) {
        Some(silent) => Err(warning(
            "seal-unknown",
            format!("From this machine, {silent} does not answer, so the way round could not be tried."),
            "See that the simulator runs, and that this machine reaches it by that name.",
        )),
        None => Ok(format!("An outsider's call is refused by each simulator, {} in all.", simulators.len())),
    }
}

/// Whether the hook, or the gateway, refuses an outsider at `server`.
pub(super) async fn is_sealed(doctor: &Doctor<'_>, server: &GridUrl) -> Result<bool, CallError> {
    // With this header both take us for an outsider.
    let call = Call::new(Method::GET, format!("{server}region/")).header("via", "1.1 gridward");
    let reply = doctor.grids.own().client.without_detours().exchange(call).await?;
    Ok(reply.status() == StatusCode::FORBIDDEN && *reply.body() == format!("{}\n", Refusal::NotOurSimulator))
}
