//! `gridward demo`.

mod folder;
mod sites;

use std::{fmt::Write, path::Path, process::ExitCode};

use anstyle::{AnsiColor, Style};
use serde_json::json;

use self::sites::{Demo, Step};

const INTRODUCTION: &str = "Two practice grids, alpha and beta, each behind a gateway. They imitate OpenSimulator on \
    the wire;\nthe gateways are the real thing. Everything runs on loopback.\n";

#[derive(clap::Args)]
pub(super) struct Args {
    /// Stay up afterwards, and first print one JSON line that says how to reach the grids. With --dir,
    /// the gateways' files are in DIR/alpha and DIR/beta, and stay there
    #[arg(long)]
    keep: bool,
}

pub(super) async fn run(args: Args, dir: Option<&Path>, json: bool) -> anyhow::Result<ExitCode> {
    let stop = super::serve::stop_signal()?;
    let demo = Demo::start(dir.filter(|_| args.keep)).await?;
    let steps = demo.tell_story().await;
    let held = steps.iter().all(|step| step.held);
    let keep = args.keep && held;
    let _neighbours = if keep { Some(demo.invite_neighbours().await?) } else { None };
    if keep {
        super::print(true, &demo.describe().await?, "")?;
    }
    let told = super::print(json, &json!({ "held": held, "steps": steps }), tell(&steps));
    if keep {
        // A program that wanted only the first line may have closed the pipe.
        let (alpha, beta) = (demo.alpha.console_link()?, demo.beta.console_link()?);
        let text =
            format!("\nAlpha's console: {alpha}\nBeta's console:  {beta}\n\nThe grids stay up until Ctrl-C.");
        let _ = super::print(json, &json!({ "kept": true, "consoles": [alpha, beta] }), text);
        stop.await;
    } else {
        told?;
    }
    demo.stop().await;
    Ok(super::exit(held))
}

fn tell(steps: &[Step]) -> String {
    steps.iter().fold(INTRODUCTION.to_owned(), |mut story, Step { name, held, text }| {
        let (colour, mark) = if *held { (AnsiColor::Green, "ok") } else { (AnsiColor::Red, "FAILED") };
        let (colour, bold) = (colour.on_default(), Style::new().bold());
        let _ = write!(story, "\n{colour}{mark}{colour:#}  {bold}{name}{bold:#}\n    {text}");
        story
    })
}
