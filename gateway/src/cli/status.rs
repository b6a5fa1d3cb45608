//! `gridward status`.

use std::{path::Path, process::ExitCode};

use http::Method;
use serde_json::json;

use crate::{
    admin::Status,
    config::Config,
    keys,
    net::client::{Call, Clients, local_url},
};

pub(super) async fn run(dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let config = Config::load(dir)?;
    let clients = Clients::new(&config, keys::identity(dir)?.certificate(config.public_url.host())?)?;
    let admin = local_url(config.listen.admin)?;
    let admin = admin.at(admin.port(), admin.ip().is_some_and(|address| !address.is_loopback()));
    let call = Call::new(Method::GET, format!("{admin}api/status"))
        .header("authorization", &format!("Bearer {}", keys::admin_token(dir)?))
        .wait(std::time::Duration::from_secs(15));

    let status: Status = match clients.own.fetch(call).await {
        Ok(reply) => serde_json::from_slice(&reply)?,
        Err(error) => {
            let problem =
                format!("The gateway is not running: its admin port {} {error}.", admin.authority());
            super::print(json, &json!({ "running": false, "problems": [problem] }), &problem)?;
            return Ok(super::exit(false));
        }
    };
    let Status { version, public_url, trips_under_way, problems } = &status;
    let summary =
        format!("Gridward {version} is serving {public_url} with {trips_under_way} trips under way.");
    let text = problems.iter().fold(summary, |text, problem| format!("{text}\n{problem}"));
    let mut value = json!(status);
    value.as_object_mut().map(|value| value.insert("running".into(), true.into()));
    super::print(json, &value, text)?;
    Ok(super::exit(problems.is_empty()))
}
