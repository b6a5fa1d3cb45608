//! Why a stock grid told one of our residents "Unable to verify identity".
//!
//! That grid gives no cause. But it checks the token's address first and then calls our
//! `verify_agent` (`GatekeeperService.Authenticate`), so whether that call came tells much.

use gridward_wire::{Address, GridUrl, agent::CircuitData, xmlrpc::Struct};
use quick_cache::sync::Cache;
use uuid::Uuid;

use super::Travel;
use crate::{cluster::messages::Heard, refusal::Refusal};

const STOCK_WORDS: &str = "Unable to verify identity";
/// Far above the departures that are under way at once.
const MAX_WATCHED: usize = 32_768;

/// What each login that is leaving has been asked about, by session.
pub(super) struct Inquiries(Cache<Uuid, Heard>);

pub(super) fn heard(answer: &Result<Struct, Refusal>) -> Heard {
    match answer {
        Ok(answer) if answer.is_true("result") => Heard::Confirmed,
        Ok(_) => Heard::Denied,
        Err(_) => Heard::GridDown,
    }
}

impl Inquiries {
    pub(super) fn new() -> Self {
        Self(super::cache(MAX_WATCHED))
    }

    /// Notes our grid's answer to a `verify_agent`.
    pub(super) fn note(&self, session: Uuid, heard: Heard) {
        // Fails for a login that is not being watched, so a stranger's calls add nothing.
        let _ = self.0.replace(session, heard, false);
    }
}

/// Runs `launch`, which sends `circuit` to `far`, and puts a cause to stock's refusal.
pub(super) async fn explained(
    travel: &Travel,
    circuit: &CircuitData,
    far: &GridUrl,
    launch: impl Future<Output = Result<(), Refusal>>,
) -> Result<(), Refusal> {
    // A visitor's home is asked, and not ours.
    if !travel.config.is_us(circuit.home()) {
        return launch.await;
    }
    let (Inquiries(watched), session) = (&travel.inquiries, circuit.login().session);
    watched.insert(session, Heard::Nothing);
    let launched = launch.await;
    match (launched, watched.remove(&session)) {
        (Err(Refusal::Target(words)), Some((_, heard))) if words == STOCK_WORDS => {
            Err(Refusal::Identity(cause(travel, circuit, far, heard).await))
        }
        (launched, _) => launched,
    }
}

async fn cause(travel: &Travel, circuit: &CircuitData, far: &GridUrl, heard: Heard) -> String {
    let (they, home) = (far.authority(), circuit.home().authority());
    match heard {
        Heard::Confirmed => {
            format!("{they} asked your home grid, which confirmed you, but it refused all the same")
        }
        Heard::Denied => {
            format!("{they} asked your home grid about a token that it did not issue for this login")
        }
        Heard::GridDown => format!("{they} asked your home grid, which did not answer"),
        Heard::Nothing => match own_name(travel, far).await.filter(|name| name != far) {
            Some(name) => {
                format!(
                    "you went to {they}, but that grid calls itself {}; use that address",
                    name.authority()
                )
            }
            None => format!(
                "{they} never asked your home grid. It cannot reach {home}, or your home has no IP address for \
                 this login"
            ),
        },
    }
}

/// A gatekeeper's `GatekeeperURI`, with which it begins each region's external name.
async fn own_name(travel: &Travel, far: &GridUrl) -> Option<GridUrl> {
    let asked = Struct::default().with("region_name", "");
    let answer = travel.grids.stranger(far).rpc("link_region", asked).await.ok()?;
    Some(answer.parsed::<Address>("external_name").ok()?.grid)
}
