//! `gridward init`.

use std::{path::Path, process::ExitCode};

use anyhow::ensure;
use gridward_trust::policy;
use gridward_wire::GridUrl;
use serde_json::json;

use crate::{
    config::{self, Config, Draft},
    files, keys,
    policy_file::PolicyFile,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The grid's GatekeeperURI, whose port the gateway takes over
    #[arg(long, value_name = "URL")]
    public_url: GridUrl,
    /// Where OpenSimulator's public services will listen instead
    #[arg(long, value_name = "URL")]
    upstream: GridUrl,
    /// Robust's private port
    #[arg(long, value_name = "URL")]
    private_url: Option<GridUrl>,
}

pub(super) fn run(args: Args, dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let Args { public_url, upstream, private_url } = args;
    let config =
        write(dir, &Draft { public_url, aliases: Vec::new(), upstream, private_url }, policy::TEMPLATE)?;
    let (key, listen) = (keys::identity(dir)?.pin().to_string(), &config.listen);
    let udp: Vec<_> = listen.transit.iter().map(|address| address.port().to_string()).collect();
    let text = format!(
        "Wrote keys, {} and policy.toml in {}.\nThis gateway's key is {key}\n\n\
         Next:\n  1. Move OpenSimulator from port {} to {}.\n  2. Open TCP port {} and UDP ports {} beside port {}.\n  \
         3. Run: gridward serve --dir {}",
        config::FILE_NAME,
        dir.display(),
        listen.public.port(),
        config.upstream.port(),
        listen.departures.port(),
        udp.join(" and "),
        listen.public.port(),
        dir.display(),
    );
    let value = json!({ "dir": dir, "key": key, "public_url": config.public_url, "listen": listen });
    super::print(json, &value, text)?;
    Ok(ExitCode::SUCCESS)
}

/// Nothing is written unless the config is sound, and no key or policy that is there is replaced.
fn write(dir: &Path, draft: &Draft, policy: &str) -> anyhow::Result<Config> {
    let path = dir.join(config::FILE_NAME);
    ensure!(
        !path.exists(),
        "{} exists already; edit it, or remove it to start again with the same keys",
        path.display()
    );
    let text = draft.to_toml()?;
    let config = Config::parse(&text)?;
    keys::create(dir)?;
    let policy_path = PolicyFile::in_dir(dir).path();
    if !policy_path.exists() {
        files::write_private(&policy_path, policy.as_bytes())?;
    }
    files::write_private(&path, text.as_bytes())?;
    Ok(config)
}
