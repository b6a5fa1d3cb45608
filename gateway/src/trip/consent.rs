//! Asks a first-time visitor to agree to the terms.

use std::time::SystemTime;

use gridward_trust::policy::Denial;
use gridward_wire::{agent::CircuitData, text::printable};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::Travel;
use crate::refusal::Refusal;

/// The brackets of an IPv6 address, which a viewer would take for the end of the link.
const BRACKETS: &AsciiSet = &CONTROLS.add(b'[').add(b']');

/// The refusal with a link. Whoever gets it can consent, so the visitor's home must have vouched.
pub(crate) fn ask(travel: &Travel, circuit: &CircuitData, denial: Denial) -> Refusal {
    let (avatar, home) = (circuit.login().avatar, circuit.home());
    travel.asked.insert((avatar, home.clone()), printable(&circuit.name()));
    let token = travel.cookies.load().consent_token(avatar, home, SystemTime::now());
    let home = utf8_percent_encode(&home.authority(), BRACKETS).to_string();
    Refusal::Consent(denial, format!("{}consent/{home}/{token}", travel.config.public_url))
}
