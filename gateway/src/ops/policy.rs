//! Reading and changing the policy. Every edit by an operator goes through [`Operator::change_policy`].

pub(crate) mod change;
pub(crate) mod describe;
pub(crate) mod explain;
pub(crate) mod import;
pub(crate) mod sources;

use std::{
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::Result;
use gridward_datadir::{
    config::Config,
    policy_file::{EDITING, Loaded, PolicyFile},
};
use gridward_net::task;
use gridward_trust::policy::{Edit, Edited, Policy};
use ring::digest::{SHA256, digest};
use serde::Serialize;

use super::{Operator, Unmet, people::Person};
use crate::cluster::shared;

/// Makes an edit from the policy as it stands.
pub(crate) type Plan = Box<dyn FnOnce(&Policy, SystemTime) -> Result<Edit> + Send>;

/// What an edit did, or would do.
#[derive(Default, Serialize)]
pub(crate) struct Changed {
    pub(crate) changes: Vec<String>,
    /// What holds once an end date has passed.
    pub(crate) afterwards: Vec<String>,
    pub(crate) warnings: Vec<String>,
    /// The visitors who are here, and whom the changed policy would not let in.
    pub(crate) blocked_here: Vec<Person>,
    pub(crate) dry_run: bool,
    /// Names the file as the edit left it.
    #[serde(skip)]
    pub(crate) mark: String,
}

/// What taking back the last edit would do.
pub(crate) struct Undo {
    pub(crate) policy: Policy,
    pub(crate) changes: Vec<String>,
    /// Names the file as it stands, so that a form sent twice cannot take back two edits.
    pub(crate) mark: String,
    text: String,
}

impl Operator {
    /// Runs work that reads or writes the policy file, away from the threads that serve sockets.
    pub(crate) async fn on_policy<T: Send + 'static>(
        &self,
        work: impl FnOnce(&PolicyFile, SystemTime) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let file = PolicyFile::in_dir(&self.dir);
        task::blocking(move || work(&file, SystemTime::now())).await?
    }

    pub(crate) async fn preview(&self, plan: Plan) -> Result<Edited> {
        self.on_policy(|file, now| file.preview(|policy| plan(policy, now), now)).await
    }

    pub(crate) async fn edit_policy(&self, plan: Plan, dry_run: bool) -> Result<Changed> {
        if dry_run {
            let Edited { changes, afterwards, warnings, policy, text, .. } = self.preview(plan).await?;
            let blocked_here = self.blocked_by(policy).await.unwrap_or_default();
            return Ok(Changed { changes, afterwards, warnings, blocked_here, dry_run, mark: mark(&text) });
        }
        let changed =
            self.see_through(async move |this| this.change_policy("edit-policy", plan).await).await?;
        Ok(Changed { blocked_here: self.blocked_here().await.unwrap_or_default(), ..changed })
    }

    /// Names the file as it stands.
    pub(crate) async fn policy_mark(&self) -> Result<String> {
        self.on_policy(|file, _| Ok(mark(&file.text()?))).await
    }

    /// In the gateway's own process, the change is in force when this returns.
    pub(super) async fn change_policy(&self, code: &str, plan: Plan) -> Result<Changed> {
        let (_turn, this) = (EDITING.lock().await, self.clone());
        let edit = move |file: &PolicyFile, now| {
            let edited = shared::together(&this.dir, || file.edit(|policy| plan(policy, now), now))?;
            let Edited { changes, afterwards, warnings, policy, text, .. } = edited;
            this.install(policy, &text);
            Ok(Changed { changes, afterwards, warnings, mark: mark(&text), ..Changed::default() })
        };
        let mut changed = self.on_policy(edit).await?;
        if !changed.changes.is_empty() {
            changed.warnings.extend(self.record_change(code, &changed.changes).await?);
        }
        Ok(changed)
    }

    pub(crate) async fn undoable(&self) -> Result<Option<Undo>> {
        self.on_policy(|file, now| {
            let Some(text) = file.earlier()? else { return Ok(None) };
            let (current, policy) = (file.text().unwrap_or_default(), file.parse(&text)?);
            // A broken file is the best reason to go back.
            let changes =
                file.parse(&current).map(|current| current.difference(&policy, now)).unwrap_or_default();
            Ok(Some(Undo { policy, changes, mark: mark(&current), text }))
        })
        .await
    }

    /// Takes back the last edit; with a `mark`, only if the file is still as it was then. Gives what
    /// changed, and where the replaced file is kept.
    pub(crate) async fn undo(&self, mark: Option<String>) -> Result<(Vec<String>, PathBuf)> {
        self.see_through(async move |this| {
            let _turn = EDITING.lock().await;
            let undo = this.undoable().await?.ok_or(Unmet::Conflict("there is no edit to undo"))?;
            if mark.is_some_and(|mark| mark != undo.mark) {
                Err(Unmet::Conflict(
                    "The policy has changed since that page was shown, so nothing was undone.",
                ))?;
            }
            let operator = this.clone();
            let go_back = move |file: &PolicyFile, _| {
                let kept = shared::together(&operator.dir, || file.undo())?;
                operator.install(undo.policy, &undo.text);
                Ok(kept)
            };
            let kept = this.on_policy(go_back).await?;
            this.record_change("undo-policy", &undo.changes).await?;
            Ok((undo.changes, kept))
        })
        .await
    }

    fn install(&self, policy: Policy, text: &str) {
        if let Some(grids) = &self.serving {
            grids.policy.install(policy, text);
        }
    }

    /// A command must be able to block a grid while the database is down, so it gets a warning instead.
    pub(super) async fn record_change(&self, code: &str, changes: &[String]) -> Result<Option<String>> {
        match self.record(code, changes).await {
            Err(error) if self.serving.is_none() => Ok(Some(format!("{error:#}"))),
            recorded => recorded.map(|()| None),
        }
    }
}

/// The policy, with a warning too if this grid cannot apply all of it.
pub(crate) fn load(dir: &Path, now: SystemTime) -> Result<Loaded> {
    const NO_LEVELS: &str = "rules with user_level match nobody here, since only Robust tells a resident's \
        level: set private_url, or write them without it";
    let mut loaded = PolicyFile::in_dir(dir).load(now)?;
    let Ok(config) = Config::load(dir) else { return Ok(loaded) };
    if loaded.policy.uses_user_levels() && config.private_url.is_none() {
        loaded.warnings.push(NO_LEVELS.to_owned());
    }
    for url in loaded.policy.grid_urls().filter(|url| config.shares_host_with(url)) {
        if loaded.policy.contact_denial(Some(&url), None, config.listen.public.ip(), now).is_some() {
            loaded.warnings.push(format!(
                "{} is blocked, but is on this grid's own host: its travellers and messages are refused, and its \
                 calls that name no grid pass as this grid's own",
                url.authority()
            ));
        }
    }
    Ok(loaded)
}

/// A short name for a text, which no other text has.
pub(crate) fn mark(text: &str) -> String {
    hex::encode(digest(&SHA256, text.as_bytes()))
}
