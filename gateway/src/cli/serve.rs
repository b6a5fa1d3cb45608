//! `gridward serve`.

use std::{io::IsTerminal, path::Path, process::ExitCode};

use gridward_datadir::config::{Config, Listen};
use tracing::level_filters::LevelFilter;

use crate::serve::{Running, Sockets};

#[derive(clap::Args)]
pub(super) struct Args {
    /// How much to log on standard error: error, warn, info or debug
    #[arg(long, env = "GRIDWARD_LOG", default_value = "info", value_name = "LEVEL")]
    log: LevelFilter,
}

pub(super) async fn run(args: Args, dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    let log =
        tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(args.log).with_target(false);
    // It would report a log that cannot be written with `eprintln!`, which panics on a full disk.
    let log = log.log_internal_errors(false);
    match json {
        true => log.json().flatten_event(true).init(),
        false => log.with_ansi(std::io::stderr().is_terminal()).init(),
    }
    // The usual allowance of 1,024 open files is less than one busy grid's connections.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    until(stop_signal, dir).await.map(|()| ExitCode::SUCCESS)
}

/// Serves until a first signal, and then waits for the trips under way or for a second one.
pub(super) async fn until<Signal: Future<Output = ()>>(
    stop_signal: impl Fn() -> std::io::Result<Signal>,
    dir: &Path,
) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    let config = Config::load(dir)?;
    let sockets = Sockets::bind(&config.listen).await?;
    let mut running = Running::start(dir, config, sockets).await?;
    #[cfg(unix)]
    reload_on_hangup(running.reload.clone())?;

    let config = &running.gateway.config;
    let Listen { public, departures, transit, admin } = &config.listen;
    tracing::info!(%public, %departures, ?transit, %admin, upstream = %config.upstream, "serving {}", config.public_url);
    let failure = tokio::select! {
        () = stop => None,
        failure = running.failure() => Some(failure),
    };
    tracing::info!(
        trips = running.gateway.travel.trips.len(),
        "stopping once the trips under way have ended"
    );
    tokio::select! {
        () = running.stop() => {}
        () = stop_signal()? => tracing::warn!("stopping at once"),
    }
    failure.map_or(Ok(()), Err)
}

#[cfg(unix)]
fn reload_on_hangup(reload: std::sync::Arc<tokio::sync::Notify>) -> std::io::Result<()> {
    let mut hangups = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?;
    gridward_net::task::spawn(async move {
        while hangups.recv().await.is_some() {
            reload.notify_one();
        }
    });
    Ok(())
}

/// Listens from the call on, so that a signal during start-up is not lost.
#[cfg(unix)]
pub(super) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
pub(super) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}
