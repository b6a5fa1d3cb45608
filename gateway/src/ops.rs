//! Each thing that an operator can do, once. The command line, the console and the API all call it.

pub(crate) mod backup;
pub(crate) mod doctor;
pub(crate) mod erasure;
pub(crate) mod hook;
pub(crate) mod lookup;
pub(crate) mod pairing;
pub(crate) mod people;
pub(crate) mod policy;
pub(crate) mod quarantine;
pub(crate) mod quarantine_list;
pub(crate) mod replay;
pub(crate) mod search;
pub(crate) mod setup;
pub(crate) mod status;
pub(crate) mod story;
pub(crate) mod trips;

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::SystemTime,
};

use anyhow::{Context, Result, ensure};
use gridward_datadir::{config, config::Config, policy_file::LivePolicy};
use gridward_net::task;
use gridward_store::{Change, Store};
use gridward_trust::audit::{Entry, Kind};
use serde::Serialize;
use serde_json::json;

use crate::grids::Grids;

/// Of one act. An import's thousands are in the policy's history.
const MAX_RECORDED_CHANGES: usize = 50;

/// Who acts, as the log names them.
#[derive(Clone, Serialize)]
pub(crate) struct Actor {
    pub(crate) role: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) address: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) user: Option<String>,
}

/// Someone acting on one gateway's directory. A command opens only what its action needs.
#[derive(Clone)]
pub(crate) struct Operator {
    pub(crate) dir: PathBuf,
    actor: Actor,
    store: Arc<OnceLock<Store>>,
    /// Those of the gateway that this process runs, if it runs one.
    serving: Option<Arc<Grids>>,
}

/// A failure that the API tells apart from a bad request.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unmet {
    #[error("{0}")]
    Missing(String),
    #[error("{0}")]
    Conflict(&'static str),
}

impl Operator {
    pub(crate) fn at_command_line(dir: &Path) -> Self {
        let user = ["SUDO_USER", "USER", "USERNAME"].into_iter().find_map(|name| std::env::var(name).ok());
        let actor = Actor { role: "command line", address: None, user };
        Self { dir: dir.to_owned(), actor, store: Arc::default(), serving: None }
    }

    pub(crate) fn in_gateway(dir: &Path, actor: Actor, store: Store, grids: Arc<Grids>) -> Self {
        Self { dir: dir.to_owned(), actor, store: Arc::new(store.into()), serving: Some(grids) }
    }

    /// Never starts a store in a directory that is not a gateway's. A backup's own file is opened,
    /// whichever database its config names.
    pub(crate) fn store(&self) -> Result<&Store> {
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        let dir = &self.dir;
        let cannot_read = || format!("cannot read {}", dir.display());
        let has_file = gridward_store::has_file(dir).with_context(cannot_read)?;
        ensure!(
            has_file || dir.join(config::FILE_NAME).try_exists().with_context(cannot_read)?,
            "{} is not a gateway's directory: name one with --dir, or make one with `gridward init`",
            dir.display()
        );
        let mut url = Config::database_in(dir)?;
        if let Some(url) = url.take_if(|_| has_file) {
            anstream::eprintln!(
                "Using {}, which has not been moved into {url}.",
                dir.join(gridward_store::FILE_NAME).display()
            );
        }
        let store =
            Store::open(dir, url.as_ref()).with_context(|| gridward_store::cannot_open(dir, url.as_ref()))?;
        Ok(self.store.get_or_init(|| store))
    }

    /// The store of the gateway that serves the grid. An act that calls the grid must not go by a backup.
    fn serving_store(&self) -> Result<&Store> {
        if self.store.get().is_none()
            && let Some(url) = Config::database_in(&self.dir)?
        {
            let store = Store::open(&self.dir, Some(&url))
                .with_context(|| gridward_store::cannot_open(&self.dir, Some(&url)))?;
            self.store.get_or_init(|| store);
        }
        self.store()
    }

    pub(crate) fn grids(&self) -> Result<Arc<Grids>> {
        let open = || {
            Ok(Grids::new(&self.dir, Config::load(&self.dir)?.into(), LivePolicy::open(&self.dir)?)?.into())
        };
        self.serving.clone().map_or_else(open, Ok)
    }

    /// Puts an act on record, with its actor. Before the gateway's first start there is no log to put it in.
    pub(crate) async fn record(&self, code: &str, changes: &[String]) -> Result<()> {
        if !self.has_log()? {
            return Ok(());
        }
        let mut detail = json!(self.actor);
        detail.as_object_mut().map(|detail| detail.insert("changes".into(), for_the_record(changes).into()));
        let entry = Entry { kind: Kind::Operator, code: Some(code.into()), detail, ..Entry::default() };
        tracing::info!(code, caller = self.actor.address.map(tracing::field::display), "an operator's act");
        let written = async {
            Ok::<_, anyhow::Error>(
                self.store()?.commit(SystemTime::now(), vec![Change::Record(entry)]).await?,
            )
        };
        written.await.context("That was done, but is not on record")
    }

    /// Goes on with a log that has lost records, and puts that on record. False if it has lost none.
    pub(crate) async fn accept_loss(&self) -> Result<bool> {
        let Some(loss) = self.store()?.loss().await? else { return Ok(false) };
        self.record("accept-loss", &Vec::from_iter(loss.split(". ").next().map(str::to_owned))).await?;
        self.store()?.forget_head()?;
        Ok(true)
    }

    fn has_log(&self) -> Result<bool> {
        Ok(self.store.get().is_some()
            || gridward_store::has_file(&self.dir)?
            || Config::database_in(&self.dir).is_ok_and(|url| url.is_some()))
    }

    /// Runs `act` to its end, so that a caller who hangs up cannot leave a change without its record.
    async fn see_through<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        act: impl FnOnce(Self) -> F,
    ) -> Result<T> {
        task::spawn(act(self.clone())).await?
    }
}

/// As many of `changes` as one record holds.
pub(crate) fn for_the_record(changes: &[String]) -> Vec<String> {
    let more = changes.len().checked_sub(MAX_RECORDED_CHANGES).filter(|more| *more > 0);
    changes
        .iter()
        .take(MAX_RECORDED_CHANGES)
        .cloned()
        .chain(more.map(|more| format!("and {more} more")))
        .collect()
}
