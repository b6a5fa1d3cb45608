//! `gridward init`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    time::SystemTime,
};

use anyhow::{Context, ensure};
use gridward_datadir::{
    config,
    config::{Config, Draft},
    files, keys,
    policy_file::PolicyFile,
};
use gridward_trust::policy;
use gridward_wire::{GridUrl, text::printable};
use serde_json::json;

use crate::ops::{
    hook, setup,
    setup::{
        Installation,
        apply::{self, Applied},
    },
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// Read it all from a Robust.HG.ini or a standalone's OpenSim.ini, which only --apply changes
    #[arg(long, value_name = "INI", conflicts_with_all = ["public_url", "upstream", "private_url"])]
    from: Option<PathBuf>,
    /// Change those ini files, and have OpenSimulator load the hook
    #[arg(long, requires = "from")]
    apply: bool,
    /// Take back all that --apply changed
    #[arg(long, conflicts_with_all = ["from", "public_url", "upstream", "private_url"])]
    undo: bool,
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
    if args.undo {
        return undo(dir, json);
    }
    let ini_to_change = args.from.clone().filter(|_| args.apply);
    if dir.join(config::FILE_NAME).exists() {
        if let Some(ini) = ini_to_change {
            return apply_later(&ini, dir, json);
        }
        return renew_hook(&args, dir, json);
    }
    let had_policy = PolicyFile::in_dir(dir).path().exists();
    let mut stock = args.from.as_deref().map(|ini| setup::read(ini, SystemTime::now())).transpose()?;
    if let Some(stock) = stock.as_mut().filter(|stock| had_policy && stock.policy != policy::TEMPLATE) {
        stock.imported.clear();
        stock.warnings.push(
            "policy.toml was there already and is kept, so it alone says who may come and go: add the ini's rules with `gridward trust import`"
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
    let applied = ini_to_change
        .zip(stock.as_ref())
        .map(|(ini, stock)| apply::apply(dir, &ini, stock, &config))
        .transpose()?;
    let key = keys::identity(dir)?.pin().to_string();

    let mut lines = vec![
        format!("Wrote keys, {}, policy.toml and the hook in {}.", config::FILE_NAME, dir.display()),
        format!("This gateway's key is {key}"),
    ];
    if let Some(Installation { imported, warnings, .. }) = &stock {
        lines.extend(imported.iter().cloned());
        lines.extend(warnings.iter().map(|warning| format!("note: {warning}")));
    }
    lines.push(next_steps(dir, &config, &hook, stock.as_ref(), applied.as_ref()));
    let value = json!({ "dir": dir, "key": key, "public_url": config.public_url, "listen": config.listen, "stock": stock, "hook": hook, "applied": applied });
    super::print(json, &value, lines.join("\n"))?;
    Ok(ExitCode::SUCCESS)
}

/// For an operator who has first read what `init --from` would change.
fn apply_later(ini: &Path, dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let (config, stock) = (Config::load(dir)?, setup::read(ini, SystemTime::now())?);
    ensure!(
        config.public_url == stock.public_url && config.upstream.port() == stock.upstream.port(),
        "{} was written for another grid or another inner port; remove it to start again with the same keys",
        dir.join(config::FILE_NAME).display()
    );
    let (hook, applied) = (hook::install(dir, &config)?, apply::apply(dir, ini, &stock, &config)?);
    let text = next_steps(dir, &config, &hook, Some(&stock), Some(&applied));
    super::print(json, &json!({ "dir": dir, "hook": hook, "applied": applied }), text.trim_start())?;
    Ok(ExitCode::SUCCESS)
}

fn undo(dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let undone = apply::undo(dir)?;
    let text = format!(
        "Put back {}.\n\nNext:\n  1. Stop the gateway. Its policy then bans nobody any more.\n  2. Wherever you named the hook yourself, take DOTNET_STARTUP_HOOKS or STARTUP_HOOKS out.\n  \
         3. Restart OpenSimulator.\n\
         The keys, policy and records stay in {}.",
        names(&undone),
        dir.display()
    );
    super::print(json, &json!({ "dir": dir, "undone": undone }), text)?;
    Ok(ExitCode::SUCCESS)
}

fn names(applied: &Applied) -> String {
    Vec::from_iter(applied.files.iter().map(|file| printable(&file.path.display().to_string()))).join(", ")
}

/// The hook follows the binary and the config, and is all that a second `init` writes.
fn renew_hook(args: &Args, dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let config = Config::load(dir)?;
    let hook = hook::install(dir, &config)?;
    apply::load(dir)?.map(|applied| hook::install_in(&applied.hook, &config)).transpose()?;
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

fn next_steps(
    dir: &Path,
    config: &Config,
    hook: &hook::Installed,
    stock: Option<&Installation>,
    applied: Option<&Applied>,
) -> String {
    let public = config.listen.public.port();
    let udp: Vec<_> = config.listen.transit.iter().map(|address| address.port().to_string()).collect();
    let first = match stock.map(|stock| stock.changes.as_slice()) {
        _ if let Some(applied) = applied => {
            format!(
                "Restart OpenSimulator. Changed: {}.\n     `gridward init --undo` takes that back.",
                names(applied)
            )
        }
        None => format!("Move OpenSimulator from port {public} to {}.", config.upstream.port()),
        Some([]) => format!("Leave port {public} free; OpenSimulator's files need no change."),
        Some(changes) => {
            changes.iter().fold("Change these lines, and restart OpenSimulator.".into(), |text, change| {
                format!("{text}\n     {}", change.to_string().replace('\n', "\n     "))
            })
        }
    };
    let hook = match applied.filter(|applied| applied.loads_hook) {
        Some(applied) => format!(
            "What starts from that folder loads the hook in {}. Any other simulator needs it too: `gridward init` gives the line.",
            applied.hook.display()
        ),
        None => hook.to_string(),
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
