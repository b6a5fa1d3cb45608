//! A sealed site whose gateway reaches its grid through cables.

use std::cell::OnceCell;

use gridward_practice::{Builder, Kind};

use super::{Site, cable::Cable};

pub(crate) struct Wired {
    pub(crate) site: Site,
    pub(crate) robust: Cable,
    pub(crate) simulator: Cable,
}

impl Wired {
    pub(crate) async fn start() -> Self {
        let cables = OnceCell::new();
        let wire = |builder: Builder, ip| {
            let (robust, simulator) = (builder.inner_url().clone(), builder.inner_simulator_url());
            cables.get_or_init(|| (ip, Cable::to(&robust), Cable::to(simulator), robust));
            builder.simulator_url(format!("{ip}:9000").parse().unwrap())
        };
        let config = |config: String| {
            let (ip, robust, simulator, inner) = cables.get().unwrap();
            format!(
                "{}[[simulators]]\nurl = \"{ip}:9000\"\nlisten = \"{ip}:9000\"\nupstream = \"{}\"\n",
                config.replace(&inner.to_string(), &robust.url.to_string()),
                simulator.url
            )
        };
        let site = Site::start_with(Kind::Robust, wire, config).await;
        let (_, robust, simulator, _) = cables.into_inner().unwrap();
        Self { site, robust, simulator }
    }

    /// A URL on the simulator's sealed port; `path` has no slash before it.
    pub(crate) fn sealed_url(&self, path: &str) -> String {
        format!("http://{}:9000/{path}", self.site.ip)
    }
}
