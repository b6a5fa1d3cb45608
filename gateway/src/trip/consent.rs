//! Asks a visitor to agree to the terms, the first time and whenever they have changed.

use std::time::SystemTime;

use gridward_datadir::terms::Terms;
use gridward_trust::policy::Denial;
use gridward_wire::{GridUrl, agent::CircuitData, text::printable};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use uuid::Uuid;

use super::Travel;
use crate::refusal::Refusal;

/// The brackets of an IPv6 address, which a viewer would take for the end of the link.
const BRACKETS: &AsciiSet = &CONTROLS.add(b'[').add(b']');

/// While the terms cannot be read, any earlier agreement holds.
pub(super) async fn is_given(travel: &Travel, avatar: Uuid, home: &GridUrl) -> Result<bool, Refusal> {
    let agreed = travel.store.agreed_terms(avatar, home.clone()).await?;
    Ok(agreed.is_some_and(|hash| Terms::load(&travel.dir).map_or(true, |terms| terms.hash == hash)))
}

/// The refusal with a link. Whoever gets it can consent, so the visitor's home must have vouched.
pub(crate) fn ask(travel: &Travel, circuit: &CircuitData, denial: Denial, now: SystemTime) -> Refusal {
    let (avatar, home) = (circuit.login().avatar, circuit.home());
    travel.asked.insert((avatar, home.clone()), printable(&circuit.name()));
    let token = travel.cookies.load().consent_token(avatar, home, now);
    let home = utf8_percent_encode(&home.authority(), BRACKETS).to_string();
    Refusal::Consent(denial, format!("{}consent/{home}/{token}", travel.config.public_url))
}
