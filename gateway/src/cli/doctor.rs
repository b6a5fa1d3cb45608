//! `gridward doctor`.

use std::{path::Path, process::ExitCode, sync::Arc, time::SystemTime};

use anstyle::{AnsiColor, Style};
use arc_swap::ArcSwap;
use gridward_trust::policy::{Policy, TEMPLATE};

use crate::{
    config::Config,
    doctor::{self, Doctor, Outcome, Report, Step},
    grids::Grids,
    policy_file::PolicyFile,
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A far grid, such as grid.example:8002:Old Plaza, or a nickname and perhaps a region. Left
    /// out, this grid is checked
    #[arg(value_name = "ADDRESS")]
    words: Vec<String>,
}

pub(super) async fn run(args: Args, dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let (config, text) = (Arc::new(Config::load(dir)?), args.words.join(" "));
    let policy = Arc::new(match PolicyFile::in_dir(dir).load(SystemTime::now()) {
        // In our own set-up, a broken policy is one finding among others.
        Err(_) if text.is_empty() => Policy::parse(TEMPLATE)?,
        loaded => loaded?.policy,
    });
    let grids = Grids::new(dir, config.clone(), Arc::new(ArcSwap::new(policy.clone())))?;
    let doctor = Doctor { dir, config: &config, policy: &policy, grids: &grids };
    let report = match text.is_empty() {
        true => doctor.own().await,
        false => doctor.far(&doctor::address(&text, &policy)?).await,
    };
    super::print(json, &report, describe(&report))?;
    Ok(super::exit(report.good))
}

fn describe(report: &Report) -> String {
    let width = report.steps.iter().map(|step| step.name.len()).max().unwrap_or(0);
    let mut lines = Vec::new();
    for Step { name, outcome, text, mend, .. } in &report.steps {
        let (word, colour) = match outcome {
            Outcome::Ok => ("ok", AnsiColor::Green),
            Outcome::Warning => ("warning", AnsiColor::Yellow),
            Outcome::Failed => ("FAILED", AnsiColor::Red),
        };
        let style = Style::new().fg_color(Some(colour.into()));
        lines.push(format!("{style}{word:7}{style:#}  {name:width$}  {text}"));
        lines.extend(mend.iter().map(|mend| format!("{:7}  {:width$}  → {mend}", "", "")));
    }
    lines.join("\n")
}
