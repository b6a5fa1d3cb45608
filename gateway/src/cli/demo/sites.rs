//! Two practice grids, each behind a gateway that runs the same code as `serve`.

mod neighbours;
mod ogp;
mod story;

use std::{net::Ipv4Addr, path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use gridward_datadir::{
    config::{Config, Listen},
    files, keys,
    policy_file::PolicyFile,
};
use gridward_net::client::local_url;
use gridward_practice::{Builder, Grid, Kind, Resident};
use serde_json::{Value, json};

pub(crate) use self::story::Step;
use super::folder::Folder;
use crate::serve::{Running, Sockets};

/// Far longer than a gateway takes to notice a changed policy.
const RELOAD_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct Demo {
    /// Where the story's traveller lives.
    pub(crate) alpha: Site,
    pub(crate) beta: Site,
}

/// A practice grid and its gateway.
pub(crate) struct Site {
    pub(crate) name: &'static str,
    pub(crate) regions: &'static [(&'static str, u32, u32)],
    pub(crate) grid: Grid,
    /// An account that the story leaves alone, for whoever tries the demo afterwards.
    pub(crate) guest: Resident,
    pub(crate) running: Running,
    /// Last, so that it is removed after the gateway has let go of it.
    dir: Folder,
}

impl Demo {
    pub(crate) async fn start(parent: Option<&Path>) -> anyhow::Result<Self> {
        let alpha = Site::start(
            parent,
            "alpha",
            Kind::Robust,
            &[("Alpha Plaza", 1000, 1000), ("Alpha Hills", 1010, 1000)],
        );
        let beta = Site::start(
            parent,
            "beta",
            Kind::Standalone,
            &[("Beta Docks", 2000, 2000), ("Beta Twin", 1000, 1000)],
        );
        let demo = Self { alpha: alpha.await?, beta: beta.await? };
        tokio::try_join!(demo.alpha.treat(&demo.beta, "partner"), demo.beta.treat(&demo.alpha, "partner"))?;
        Ok(demo)
    }

    /// What a program needs in order to use the grids that are kept up.
    pub(crate) async fn describe(&self) -> anyhow::Result<Value> {
        Ok(json!({ "grids": [self.alpha.describe().await?, self.beta.describe().await?] }))
    }

    pub(crate) async fn stop(self) {
        tokio::join!(self.alpha.running.stop(), self.beta.running.stop());
    }
}

impl Site {
    async fn start(
        parent: Option<&Path>,
        name: &'static str,
        kind: Kind,
        regions: &'static [(&str, u32, u32)],
    ) -> anyhow::Result<Self> {
        let any = (Ipv4Addr::LOCALHOST, 0).into();
        let sockets =
            Sockets::bind(&Listen { public: any, departures: any, transit: vec![any; 2], admin: any })
                .await?;
        let listen = sockets.addresses()?;
        let public_url = local_url(listen.public)?;
        let builder = regions.iter().fold(Builder::new(kind)?, |builder, region| builder.region(*region));

        let dir = Folder::new(parent, name)?;
        let mut config = json!({
            "public_url": public_url,
            "upstream": builder.inner_url(),
            "private_url": builder.private_url(),
            "allow_private": ["127.0.0.1"],
            "listen": listen,
            "transit": { "always": true },
        });
        // TOML has no null.
        config.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
        files::write_private(
            &dir.path().join(gridward_datadir::config::FILE_NAME),
            toml::to_string(&config)?.as_bytes(),
        )?;
        files::write_private(
            &PolicyFile::in_dir(dir.path()).path(),
            gridward_trust::policy::TEMPLATE.as_bytes(),
        )?;
        keys::create(dir.path())?;
        crate::ops::hook::install(dir.path(), &Config::load(dir.path())?)?;

        let grid = builder.public_url(public_url).with_ogp().start()?;
        grid.set_hook(Some(local_url(listen.departures)?));
        let running = Running::start(dir.path(), Config::load(dir.path())?, sockets).await?;
        Ok(Self { name, regions, guest: grid.add_resident("Test", "Guest"), grid, running, dir })
    }

    /// Edits the policy as an operator would, and waits for the running gateway to notice.
    /// Strangers stay admitted, and even a partner's avatar data is vetted.
    async fn treat(&self, other: &Self, level: &str) -> anyhow::Result<()> {
        let (name, url, key) = (other.name, other.grid.url(), keys::identity(other.dir.path())?.pin());
        let entry = format!(
            "\n[grids.{name}]\nurl = \"{url}\"\nlevel = \"{level}\"\nkeys = [\"{key}\"]\n\
             vetting = \"restore\"\n"
        );
        let policy = &self.running.gateway.policy;
        let before = policy.load_full();
        let text = format!("{}{entry}", gridward_trust::policy::TEMPLATE);
        files::write_private(&PolicyFile::in_dir(self.dir.path()).path(), text.as_bytes())?;
        let noticed = async {
            while Arc::ptr_eq(&before, &policy.load()) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(RELOAD_WAIT, noticed).await.context("the gateway did not take up its new policy")
    }

    async fn describe(&self) -> anyhow::Result<Value> {
        let config = &self.running.gateway.config;
        // Without a final slash, so that a path can be added.
        let base = |url: gridward_wire::GridUrl| format!("http://{}", url.authority());
        Ok(json!({
            "name": self.name,
            "public_url": base(config.public_url.clone()),
            "departures_url": base(config.departures_url()),
            "admin_url": base(local_url(config.listen.admin)?),
            "admin_token": keys::admin_token(self.dir.path())?,
            "dir": self.dir.path(),
            "regions": self.regions.iter().map(|(name, ..)| name).collect::<Vec<_>>(),
            "ogp": self.describe_ogp().await?,
            "resident": { "id": self.guest.id, "first": self.guest.first, "last": self.guest.last },
        }))
    }
}
