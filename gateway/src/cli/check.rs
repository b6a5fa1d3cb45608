//! `gridward check`.

use std::{path::Path, process::ExitCode, time::SystemTime};

use anyhow::Context;
use gridward_datadir::{certificates, config, config::Config, keys, policy_file::Loaded, terms::Terms};
use serde_json::json;

use crate::ops::policy::{describe::plain_words, load};

const INVENTORY: &str = "While a resident is abroad, other grids can do what this grid's [HGInventoryService] allows: \
    add to and change the Suitcase (HGSuitcaseInventoryService), or read, change and delete in the whole \
    inventory (HGInventoryService, XInventoryService).";

const UNGUARDED: &str = "serves inventory or assets to other grids past the gateway, so no rule applies there and \
    nothing written there is vetted: name it under [services]";

pub(super) fn run(dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let config = match Config::load(dir) {
        // Not a gateway's directory, so there is nothing to find fault with.
        Err(error) if !dir.join(config::FILE_NAME).exists() => return Err(error),
        config => config,
    };
    let now = SystemTime::now();
    let policy = load(dir, now);
    let (words, mut warnings) = match &policy {
        Ok(Loaded { policy, warnings }) => (plain_words(policy, now), warnings.clone()),
        Err(_) => Default::default(),
    };
    warnings.extend(
        config
            .iter()
            .flat_map(Config::unguarded_services)
            .map(|url| format!("{} {UNGUARDED}", url.authority())),
    );
    let faults = [
        config.and_then(|config| certificates::server_tls(dir, &config)).err(),
        keys::cookies(dir).err(),
        keys::admin_token(dir).err(),
        keys::private_login(dir).err(),
        Terms::load(dir).context("visitors cannot be shown the terms").err(),
        policy.err(),
    ];
    let problems: Vec<_> = faults.iter().flatten().map(|error| format!("{error:#}")).collect();

    let mut lines = words.clone();
    lines.extend((!words.is_empty()).then(|| INVENTORY.to_owned()));
    lines.extend(warnings.iter().map(|warning| format!("note: {warning}")));
    lines.extend(problems.iter().map(|problem| format!("problem: {problem}")));
    let good = problems.is_empty();
    let value = json!({ "good": good, "words": words, "warnings": warnings, "problems": problems });
    super::print(json, &value, lines.join("\n"))?;
    Ok(super::exit(good))
}
