//! What the demo's traveller does. Each step checks what it tells.

use anyhow::{Context, bail, ensure};
use gridward_net::client::Call;
use gridward_practice::{Error, Hop, Traveller};
use gridward_store::TripFilter;
use gridward_wire::{
    agent::{AccessQuery, Answer},
    region::CELL,
};
use http::Method;
use serde::Serialize;

use super::{Demo, Site};

const PLANTED: &str = "Free Gift";

/// One part of the story, and whether it went as told.
#[derive(Serialize)]
pub(crate) struct Step {
    pub(crate) name: &'static str,
    pub(crate) held: bool,
    /// What happened, or what went wrong.
    pub(crate) text: String,
}

impl Demo {
    /// The steps up to the first that fails.
    pub(crate) async fn tell_story(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        let mut tell = |name, result: anyhow::Result<String>| {
            steps.push(Step {
                name,
                held: result.is_ok(),
                text: result.as_ref().map_or_else(|e| format!("{e:#}"), Clone::clone),
            });
            result.ok().map(drop)
        };
        let resident = self.alpha.grid.add_resident("Test", "Traveller");
        let _ = async {
            let mut traveller = match Traveller::login(self.alpha.grid.url(), &resident).await {
                Ok(traveller) => traveller,
                Err(error) => return tell("login", Err(error.into())),
            };
            tell("login", self.logged_in(&traveller))?;
            tell("same coordinates", self.jump(&mut traveller).await)?;
            tell("replayed cookie", self.replay(&traveller).await)?;
            tell("planted script", self.come_home(&mut traveller).await)?;
            tell("blocked grid", self.block(&mut traveller).await)?;
            tell("audit", self.audit(&mut traveller).await)
        }
        .await;
        steps
    }

    fn logged_in(&self, traveller: &Traveller) -> anyhow::Result<String> {
        let here = traveller.region().context("the traveller is nowhere")?;
        Ok(format!(
            "Test Traveller logs in to {}, wearing {}.",
            place(&here),
            wearing(&self.alpha, traveller)?.join(" and ")
        ))
    }

    async fn jump(&self, traveller: &mut Traveller) -> anyhow::Result<String> {
        let (start, outfit) =
            (traveller.region().context("the traveller is nowhere")?, wearing(&self.alpha, traveller)?);
        let hops = traveller.teleport(&self.beta.grid.address("Beta Twin")).await?;
        let [transit, end] = hops.as_slice() else { bail!("expected two hops, and made {hops:?}") };
        ensure!(end.handle == start.handle, "{} is not at the coordinates of {}", place(end), place(&start));
        ensure!(wearing(&self.beta, traveller)? == outfit, "the outfit changed on the way");
        Ok(format!(
            "{} → {} → {}, a jump that stock OpenSimulator refuses. The outfit came along.",
            place(&start),
            place(transit),
            place(end)
        ))
    }

    /// Uses the last trip's cookie again, as anyone who saw its seed URL could.
    async fn replay(&self, traveller: &Traveller) -> anyhow::Result<String> {
        let transit = traveller.hops().into_iter().rev().nth(1).context("there was no trip")?;
        let (path, _) = transit.seed.split_once("CAPS/").context("the seed has no cookie")?;
        let url = format!("{path}agent/{}/{}/", traveller.avatar(), transit.id);
        let query = AccessQuery::new(self.alpha.grid.url(), [128.0, 128.0, 30.0]).to_json();
        let call = Call::new(Method::from_bytes(b"QUERYACCESS")?, url).body("application/json", query);
        // Beta's client, since alpha's own goes round alpha's gateway.
        let answer = Answer::parse(&self.beta.running.gateway.grids.own().client.fetch(call).await?)?;
        ensure!(!answer.success && answer.reason.contains("already been used"), "the answer was {answer:?}");
        Ok(format!("That trip's cookie is sent again: \"{}\"", answer.reason))
    }

    async fn come_home(&self, traveller: &mut Traveller) -> anyhow::Result<String> {
        let outfit = wearing(&self.beta, traveller)?;
        self.beta.grid.plant_on_leavers(PLANTED);
        let trip = traveller.teleport_home().await;
        self.beta.grid.edit_leavers(|_| {});
        trip?;
        let now = wearing(&self.alpha, traveller)?;
        ensure!(now == outfit, "the traveller came home wearing {now:?}");
        let notice = traveller.hear(PLANTED).await.context("the traveller was not told")?;
        Ok(format!(
            "Beta slips a scripted '{PLANTED}' into the avatar going home. The traveller reads: \"{notice}\""
        ))
    }

    async fn block(&self, traveller: &mut Traveller) -> anyhow::Result<String> {
        self.alpha.treat(&self.beta, "blocked").await?;
        let trip = traveller.teleport(&self.beta.grid.address("Beta Docks")).await;
        self.alpha.treat(&self.beta, "partner").await?;
        let Err(Error::TeleportFailed(reason)) = trip else { bail!("expected a refusal, and got {trip:?}") };
        ensure!(
            reason.contains(&self.beta.grid.url().authority()),
            "the refusal does not name the grid: {reason}"
        );
        Ok(format!("Alpha blocks beta, without a restart. The next teleport there: \"{reason}\""))
    }

    async fn audit(&self, traveller: &mut Traveller) -> anyhow::Result<String> {
        traveller.logout().await?;
        let store = &self.alpha.running.gateway.store;
        store.flush().await?;
        let mut trips = Vec::new();
        for trip in store.trips(TripFilter::default(), None, 10).await?.trips.into_iter().rev() {
            let direction = trip.direction.map(|direction| direction.to_string()).unwrap_or_default();
            let verdict = trip.verdict.map(|verdict| format!(" ({verdict})")).unwrap_or_default();
            trips.push(format!("{direction} {}{verdict}", trip.outcome));
        }
        let expected = [
            "departure arrived",
            "departure refused",
            "homecoming arrived (suspicious)",
            "departure refused",
        ];
        ensure!(trips == expected, "alpha recorded {trips:?}");
        Ok(format!("Alpha's record has it all: {}.", trips.join(", ")))
    }
}

fn place(hop: &Hop) -> String {
    format!("{} ({},{})", hop.region, (hop.handle >> 32) as u32 / CELL, hop.handle as u32 / CELL)
}

fn wearing(site: &Site, traveller: &Traveller) -> anyhow::Result<Vec<String>> {
    let found = site
        .grid
        .whereabouts(traveller.avatar())
        .with_context(|| format!("the avatar is not on {}", site.name))?;
    Ok(found.wearing().into_iter().map(str::to_owned).collect())
}
