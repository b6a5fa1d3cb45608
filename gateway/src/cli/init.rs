//! `gridward init`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    time::SystemTime,
};

use anyhow::{Context, ensure};
use gridward_trust::policy;
use gridward_wire::GridUrl;
use serde_json::json;

use crate::{
    datadir::{
        config,
        config::{Config, Draft},
        files, keys,
        policy_file::PolicyFile,
    },
    ops::{hook, setup, setup::Installation},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Read it all from a Robust.HG.ini or a standalone's OpenSim.ini, which is left as it is
    #[arg(long, value_name = "INI", conflicts_with_all = ["public_url", "upstream", "private_url"])]
    from: Option<PathBuf>,
    /// The grid's GatekeeperURI, whose port the gateway takes over
    #[arg(long, value_name = "URL", requires = "upstream")]
    public_url: Option<GridUrl>,
    /// Where OpenSimulator's public services will listen instead
    #[arg(long, value_name = "URL", requires = "public_url")]
    upstream: Option<GridUrl>,
    /// Robust's private port
    #[arg(long, value_name = "URL")]
    private_url: Option<GridUrl>,
}

pub(super) fn run(args: Args, dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    if dir.join(config::FILE_NAME).exists() {
        return renew_hook(&args, dir, json);
    }
    let had_policy = PolicyFile::in_dir(dir).path().exists();
    let mut stock = args.from.as_deref().map(|ini| setup::read(ini, SystemTime::now())).transpose()?;
    if let Some(stock) = stock.as_mut().filter(|stock| had_policy && !stock.imported.is_empty()) {
        stock.imported.clear();
        stock.warnings.push(
            "policy.toml was there already and is kept: add the ini's rules with `gridward trust import`"
                .into(),
        );
    }
    let config = write(
        dir,
        &draft(args, stock.as_ref())?,
        stock.as_ref().map_or(policy::TEMPLATE, |stock| &stock.policy),
    )?;
    if let Some(login) = stock.as_ref().and_then(|stock| stock.private_login.as_ref()) {
        files::write_private(&keys::path(dir, keys::PRIVATE_LOGIN), format!("{login}\n").as_bytes())?;
    }
    let hook = hook::install(dir, &config)?;
    let key = keys::identity(dir)?.pin().to_string();

    let mut lines = vec![
        format!("Wrote keys, {}, policy.toml and the hook in {}.", config::FILE_NAME, dir.display()),
        format!("This gateway's key is {key}"),
    ];
    if let Some(Installation { imported, warnings, .. }) = &stock {
        lines.extend(imported.iter().cloned());
        lines.extend(warnings.iter().map(|warning| format!("note: {warning}")));
    }
    lines.push(next_steps(dir, &config, &hook, stock.as_ref()));
    let value = json!({ "dir": dir, "key": key, "public_url": config.public_url, "listen": config.listen, "stock": stock, "hook": hook });
    super::print(json, &value, lines.join("\n"))?;
    Ok(ExitCode::SUCCESS)
}

/// The hook follows the binary and the config, and is all that a second `init` writes.
fn renew_hook(args: &Args, dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let hook = hook::install(dir, &Config::load(dir)?)?;
    ensure!(
        args.from.is_none() && args.public_url.is_none() && args.private_url.is_none(),
        "{} exists already; edit it, or remove it to start again with the same keys. Only the hook was written",
        dir.join(config::FILE_NAME).display()
    );
    let text =
        format!("Wrote the hook in {}, and left the rest as it is.\n\nNext:\n  1. {hook}", dir.display());
    super::print(json, &json!({ "dir": dir, "hook": hook }), text)?;
    Ok(ExitCode::SUCCESS)
}

fn draft(args: Args, stock: Option<&Installation>) -> anyhow::Result<Draft> {
    let Some(Installation { public_url, aliases, upstream, private_url, extras, region_ports, .. }) = stock
    else {
        let (public_url, upstream) =
            args.public_url.zip(args.upstream).context("give --from, or --public-url and --upstream")?;
        return Ok(Draft { private_url: args.private_url, ..Draft::new(public_url, upstream) });
    };
    Ok(Draft {
        public_url: public_url.clone(),
        aliases: aliases.clone(),
        upstream: upstream.clone(),
        private_url: private_url.clone(),
        extras: extras.clone(),
        region_ports: region_ports.clone(),
    })
}

fn next_steps(dir: &Path, config: &Config, hook: &hook::Installed, stock: Option<&Installation>) -> String {
    let public = config.listen.public.port();
    let udp: Vec<_> = config.listen.transit.iter().map(|address| address.port().to_string()).collect();
    let first = match stock.map(|stock| stock.changes.as_slice()) {
        None => format!("Move OpenSimulator from port {public} to {}.", config.upstream.port()),
        Some([]) => format!("Leave port {public} free; OpenSimulator's files need no change."),
        Some(changes) => {
            changes.iter().fold("Change these lines, and restart OpenSimulator.".into(), |text, change| {
                format!("{text}\n     {}", change.to_string().replace('\n', "\n     "))
            })
        }
    };
    format!(
        "\nNext:\n  1. {first}\n  2. {hook}\n  3. Open UDP ports {udp} beside TCP port {public}.\n  \
         4. Run: gridward serve --dir {dir}\n  5. Test it: gridward doctor --dir {dir}",
        udp = udp.join(" and "),
        dir = dir.display(),
    )
}

/// Nothing is written unless the config is sound, and no key or policy that is there is replaced.
fn write(dir: &Path, draft: &Draft, policy: &str) -> anyhow::Result<Config> {
    let text = draft.to_toml()?;
    let config = Config::parse(&text)?;
    keys::create(dir)?;
    let policy_path = PolicyFile::in_dir(dir).path();
    if !policy_path.exists() {
        files::write_private(&policy_path, policy.as_bytes())?;
    }
    files::write_private(&dir.join(config::FILE_NAME), text.as_bytes())?;
    Ok(config)
}
