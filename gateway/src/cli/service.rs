//! `gridward service`: the gateway as a Windows service.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::OnceLock,
    time::Duration,
};

use anyhow::Context;
use gridward_datadir::{LOG_FOLDER, acl, config::Config, keys};
use serde_json::json;
use tokio::{runtime::Handle, sync::Notify};
use tracing::level_filters::LevelFilter;
use tracing_appender::rolling::{RollingFileAppender, Rotation};
use windows_service::{
    service::{
        ServiceAccess, ServiceAction, ServiceActionType, ServiceControl, ServiceControlAccept,
        ServiceErrorControl, ServiceExitCode, ServiceFailureActions, ServiceFailureResetPeriod, ServiceInfo,
        ServiceStartType, ServiceState, ServiceStatus, ServiceType,
    },
    service_control_handler::{self, ServiceControlHandlerResult},
    service_dispatcher,
    service_manager::{ServiceManager, ServiceManagerAccess},
};

/// The gateway gives the trips under way 75 s to end.
const MAX_STOP_WAIT: Duration = Duration::from_secs(90);
const RESTART_DELAY: Duration = Duration::from_secs(10);
const MAX_LOG_DAYS: usize = 14;

/// Windows calls [`service_main`] on a thread of its own, and passes it nothing of ours.
static LAUNCH: OnceLock<(Handle, String, PathBuf)> = OnceLock::new();
static STOP: Notify = Notify::const_new();

#[derive(clap::Args)]
pub(super) struct Args {
    /// The service's name; each gateway on a machine needs its own
    #[arg(long, global = true, default_value = "gridward")]
    name: String,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Have Windows run this program on this directory at every start, and again after a failure
    Install(Log),
    /// Stop the service and remove it. The directory stays
    Uninstall,
    /// What Windows runs
    #[command(hide = true)]
    Run(Log),
}

#[derive(clap::Args)]
struct Log {
    /// How much to log in the directory's folder `logs`: error, warn, info or debug
    #[arg(long, default_value = "info", value_name = "LEVEL")]
    log: LevelFilter,
}

pub(super) fn run(Args { name, action }: Args, dir: &Path, json: bool) -> anyhow::Result<ExitCode> {
    // A service starts in the system's folder.
    let dir = std::path::absolute(dir)?;
    let cannot = |verb| format!("cannot {verb} the service {name}, which only an administrator may do");
    match action {
        Action::Install(Log { log }) => {
            Config::load(&dir)?;
            keys::check(&dir)?;
            // A directory that was copied here has the permissions of its new place.
            acl::make_private(&dir.join(keys::FOLDER))?;
            install(&name, &dir, log).with_context(|| cannot("install"))?;
            let logs = dir.join(LOG_FOLDER);
            let text = format!("Installed. It logs in {}.\nStart it: net start {name}", logs.display());
            super::print(json, &json!({ "installed": name, "dir": dir, "logs": logs }), text)?;
        }
        Action::Uninstall => {
            uninstall(&name).with_context(|| cannot("remove"))?;
            let text = "Removed. A running gateway stops once the trips under way have ended.";
            super::print(json, &json!({ "uninstalled": name }), text)?;
        }
        Action::Run(Log { log }) => {
            log_to_files(&dir, log)?;
            LAUNCH.get_or_init(|| (Handle::current(), name.clone(), dir));
            service_dispatcher::start(name, service_main)
                .context("only Windows runs this command; use `gridward serve`")?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn install(name: &str, dir: &Path, log: LevelFilter) -> anyhow::Result<()> {
    let arguments =
        ["service", "run", "--name", name, "--log", &log.to_string(), "--dir"].map(OsString::from);
    let info = ServiceInfo {
        name: name.into(),
        display_name: name.into(),
        service_type: ServiceType::OWN_PROCESS,
        start_type: ServiceStartType::AutoStart,
        error_control: ServiceErrorControl::Normal,
        executable_path: std::env::current_exe()?,
        launch_arguments: arguments.into_iter().chain([dir.into()]).collect(),
        dependencies: Vec::new(),
        account_name: None,
        account_password: None,
    };
    // Asking for restarts takes the right to start.
    let service = ServiceManager::local_computer(None::<&str>, ServiceManagerAccess::CREATE_SERVICE)?
        .create_service(&info, ServiceAccess::CHANGE_CONFIG | ServiceAccess::START)?;
    service.set_description("Gridward, a Hypergrid federation gateway")?;
    service.set_preshutdown_timeout(MAX_STOP_WAIT)?;
    Ok(service.update_failure_actions(ServiceFailureActions {
        reset_period: ServiceFailureResetPeriod::Never,
        reboot_msg: None,
        command: None,
        // Windows repeats the last action.
        actions: Some(vec![ServiceAction { action_type: ServiceActionType::Restart, delay: RESTART_DELAY }]),
    })?)
}

fn uninstall(name: &str) -> anyhow::Result<()> {
    let service = ServiceManager::local_computer(None::<&str>, ServiceManagerAccess::CONNECT)?
        .open_service(name, ServiceAccess::STOP | ServiceAccess::DELETE)?;
    service.delete()?;
    // Fails for a service that has stopped or is stopping.
    _ = service.stop();
    Ok(())
}

fn log_to_files(dir: &Path, level: LevelFilter) -> anyhow::Result<()> {
    let folder = dir.join(LOG_FOLDER);
    std::fs::create_dir_all(&folder)?;
    let files = RollingFileAppender::builder()
        .rotation(Rotation::DAILY)
        .filename_prefix("gridward")
        .filename_suffix("log")
        .max_log_files(MAX_LOG_DAYS)
        .build(folder)?;
    let log = tracing_subscriber::fmt().with_writer(files).with_max_level(level);
    log.with_target(false).with_ansi(false).log_internal_errors(false).init();
    // A service has no standard error.
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    Ok(())
}

extern "system" fn service_main(_: u32, _: *mut *mut u16) {
    if let Some((runtime, name, dir)) = LAUNCH.get()
        && let Err(error) = runtime.block_on(serve(name, dir))
    {
        tracing::error!("{error:#}");
        // Windows restarts a service that ends without saying that it has stopped.
        std::process::exit(super::COULD_NOT_RUN.into());
    }
}

async fn serve(name: &str, dir: &Path) -> anyhow::Result<()> {
    let windows = service_control_handler::register(name, |control| match control {
        ServiceControl::Stop | ServiceControl::Preshutdown => {
            STOP.notify_one();
            ServiceControlHandlerResult::NoError
        }
        ServiceControl::Interrogate => ServiceControlHandlerResult::NoError,
        _ => ServiceControlHandlerResult::NotImplemented,
    })?;
    windows.set_service_status(status(ServiceState::Running))?;
    let stop_request = || {
        Ok(async {
            STOP.notified().await;
            _ = windows.set_service_status(status(ServiceState::StopPending));
        })
    };
    super::serve::until(stop_request, dir).await?;
    Ok(windows.set_service_status(status(ServiceState::Stopped))?)
}

fn status(state: ServiceState) -> ServiceStatus {
    let is_stopping = state == ServiceState::StopPending;
    ServiceStatus {
        service_type: ServiceType::OWN_PROCESS,
        current_state: state,
        controls_accepted: match state {
            // SHUTDOWN would leave the trips only a few seconds.
            ServiceState::Running => ServiceControlAccept::STOP | ServiceControlAccept::PRESHUTDOWN,
            _ => ServiceControlAccept::empty(),
        },
        exit_code: ServiceExitCode::NO_ERROR,
        checkpoint: is_stopping.into(),
        wait_hint: if is_stopping { MAX_STOP_WAIT } else { Duration::ZERO },
        process_id: None,
    }
}
