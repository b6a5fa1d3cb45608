//! `gridward status`.

use std::{path::Path, process::ExitCode};

use gridward_datadir::config::Config;
use gridward_net::client::local_url;
use serde_json::json;

use crate::ops::status::Status;

pub(super) async fn run(dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let config = Config::load(dir)?;
    let admin = local_url(config.listen.admin)?;
    let status = match Status::ask(dir, &config).await? {
        Ok(status) => status,
        Err(error) => {
            let problem =
                format!("The gateway is not running: its admin port {} {error}.", admin.authority());
            super::print(json, &json!({ "running": false, "problems": [problem] }), &problem)?;
            return Ok(super::exit(false));
        }
    };
    let Status { version, public_url, trips_under_way, problems, snapshots, unrouted, nodes } = &status;
    let summary =
        format!("Gridward {version} is serving {public_url} with {trips_under_way} trips under way.");
    let nodes = nodes.iter().flat_map(|nodes| &nodes.serving).map(ToString::to_string);
    let coverage =
        std::iter::once(snapshots.to_string()).chain(snapshots.unhooked.iter().map(ToString::to_string));
    let text = nodes
        .chain(coverage)
        .chain(unrouted.iter().cloned())
        .chain(problems.iter().cloned())
        .fold(summary, |text, line| format!("{text}\n{line}"));
    let mut value = json!(status);
    value.as_object_mut().map(|value| value.insert("running".into(), true.into()));
    super::print(json, &value, text)?;
    Ok(super::exit(problems.is_empty()))
}
