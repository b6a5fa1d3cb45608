//! More comings and goings for a demo that stays up, so that its consoles have something to show.
//! Every one is a real trip.

use anyhow::{Context, ensure};
use gridward_datadir::{keys, policy_file::PolicyFile};
use gridward_net::client::local_url;
use gridward_practice::{Builder, Grid, Kind, Traveller};
use gridward_trust::policy::{Edit, Target};

use super::{Demo, Site};

/// The further grids, which have no gateway, and the visitors who stay on.
pub(crate) struct Neighbours {
    _grids: [Grid; 3],
    _visitors: Vec<Traveller>,
}

impl Demo {
    pub(crate) async fn invite_neighbours(&self) -> anyhow::Result<Neighbours> {
        let Self { alpha, beta } = self;
        let stock = |region| Builder::new(Kind::Robust)?.region((region, 3000, 3000)).start();
        let (harbour, bazaar, spam) = (stock("Quay")?, stock("Night Market")?, stock("Landing")?);
        alpha.name("harbour", &harbour, "trusted")?;
        alpha.name("bazaar", &bazaar, "untrusted")?;
        alpha.name("spamland", &spam, "blocked")?;
        beta.name("bazaar", &bazaar, "untrusted")?;
        let plaza = alpha.grid.address("Alpha Plaza");

        for number in 1..=5 {
            let trip = log_in(&spam, "Spam", &format!("Sample{number}")).await?.teleport(&plaza).await;
            ensure!(trip.is_err(), "a visitor from a blocked grid came in");
        }
        let mut visitors = Vec::new();
        for (home, last) in [(&harbour, "Sailor"), (&harbour, "Pilot"), (&bazaar, "Merchant")] {
            let mut visitor = log_in(home, "Test", last).await?;
            visitor.teleport(&plaza).await.context("a visit")?;
            visitors.push(visitor);
        }
        harbour.strip_state_from_leavers();
        alpha.round_trip(("Test", "Rambler"), &harbour.address("Quay")).await?;
        alpha.round_trip(("Test", "Builder"), &beta.grid.address("Beta Docks")).await?;
        let mut explorer = log_in(&alpha.grid, "Test", "Explorer").await?;
        explorer.teleport(&beta.grid.address("Beta Docks")).await.context("a trip to beta")?;
        visitors.push(explorer);
        // Beta's console shows that names stay text.
        bazaar.plant_on_leavers("<img src=x onerror=alert(1)>");
        beta.round_trip(("<b>Markup</b>", "<script>Tester"), &bazaar.address("Night Market")).await?;
        bazaar.plant_on_leavers("Tip Jar");
        alpha.round_trip(("Test", "Shopper"), &bazaar.address("Night Market")).await?;
        for site in [alpha, beta] {
            site.running.gateway.store.flush().await?;
        }
        Ok(Neighbours { _grids: [harbour, bazaar, spam], _visitors: visitors })
    }
}

impl Site {
    /// Opens the console, signed in.
    pub(crate) fn console_link(&self) -> anyhow::Result<String> {
        let admin = local_url(self.running.gateway.config.listen.admin)?;
        Ok(format!("{admin}signin?token={}", keys::admin_token(self.dir.path())?))
    }

    fn name(&self, nickname: &str, grid: &Grid, level: &str) -> anyhow::Result<()> {
        let settings = vec![("url", vec![grid.url().to_string()]), ("level", vec![level.to_owned()])];
        let edit = Edit::Set(Target::Grid(nickname.to_owned()), settings);
        let edited = PolicyFile::in_dir(self.dir.path()).edit(|_| Ok(edit), std::time::SystemTime::now())?;
        self.running.gateway.policy.install(edited.policy, &edited.text);
        Ok(())
    }

    async fn round_trip(&self, (first, last): (&str, &str), place: &str) -> anyhow::Result<()> {
        let mut traveller = log_in(&self.grid, first, last).await?;
        traveller.teleport(place).await.with_context(|| format!("a trip to {place}"))?;
        traveller.teleport_home().await.with_context(|| format!("the way home from {place}"))?;
        Ok(traveller.logout().await?)
    }
}

async fn log_in(grid: &Grid, first: &str, last: &str) -> anyhow::Result<Traveller> {
    Ok(Traveller::login(grid.url(), &grid.add_resident(first, last)).await?)
}
