//! `gridward move-database`: from SQLite to PostgreSQL, which is also how a backup is restored there.

use std::{path::Path, process::ExitCode};

use anyhow::Context;
use gridward_datadir::{config, config::Config};
use serde_json::json;

pub(crate) fn run(dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let url = Config::database_in(dir)?.with_context(|| {
        let config = dir.join(config::FILE_NAME);
        format!("first name the new database in {}, as database = \"postgresql://…\"", config.display())
    })?;
    let moved =
        gridward_store::move_to_postgres(dir, &url).with_context(|| format!("cannot move into {url}"))?;

    let log = match moved.log.intact {
        true => "The audit log is intact.",
        false => "The audit log had faults before, and has the same ones now: see `gridward audit verify`.",
    };
    let text = format!(
        "Moved {} rows into {url}. {log}\n\
         The old file is {}. Delete it once the gateway serves again.",
        moved.rows.values().sum::<i64>(),
        moved.kept_as.display()
    );
    let value = json!({ "rows": moved.rows, "log": moved.log, "kept_as": moved.kept_as.to_string_lossy() });
    super::print(json, &value, text)?;
    Ok(super::exit(moved.log.intact))
}
