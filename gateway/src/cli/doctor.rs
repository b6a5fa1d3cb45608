//! `gridward doctor`.

use std::{path::Path, process::ExitCode, sync::Arc};

use anstyle::{AnsiColor, Style};
use gridward_datadir::{config::Config, policy_file::LivePolicy};
use gridward_trust::policy::{Policy, TEMPLATE};

use crate::{
    grids::Grids,
    ops::{
        doctor,
        doctor::{Doctor, Outcome, Report, Step},
    },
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
    let live = match LivePolicy::open(dir) {
        // In our own set-up, a broken policy is one finding among others.
        Err(_) if text.is_empty() => LivePolicy::new(dir, Policy::parse(TEMPLATE)?, TEMPLATE),
        live => live?,
    };
    let (policy, grids) = (live.load_full(), Grids::new(dir, config.clone(), live)?);
    let doctor = Doctor { dir, config: &config, policy: &policy, grids: &grids };
    let report = match text.is_empty() {
        true => doctor.own().await,
        false => doctor.far(&doctor::address(&text, &policy)?).await,
    };
    super::print(json, &report, describe(&report))?;
    Ok(super::exit(report.good))
}

pub(crate) fn describe(report: &Report) -> String {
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
