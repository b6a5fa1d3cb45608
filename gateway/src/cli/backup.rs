//! `gridward backup`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use serde_json::json;

use crate::ops::Operator;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A new or empty directory. To restore, serve from it with --dir, or move it into place
    dest: PathBuf,
}

pub(crate) async fn run(args: Args, dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let (dest, files) = Operator::at_command_line(dir).back_up(&args.dest).await?;
    let text = format!("Copied {files} files to {}. It holds the gateway's private keys.", dest.display());
    super::print(json, &json!({ "backup": dest.to_string_lossy(), "files": files }), text)?;
    Ok(ExitCode::SUCCESS)
}
