//! The changes that this listener makes. Each is the commands' own operation, and leaves a record.

use std::{sync::Arc, time::SystemTime};

use gridward_trust::{
    audit::{Entry, Kind},
    policy::{Edit, Edited, Policy},
};
use http::StatusCode;
use ring::digest::{SHA256, digest};
use serde_json::json;
use tokio::sync::Mutex;
use uuid::Uuid;

use super::{access::Desk, problem::Problem};
use crate::{
    policy_file::{self, PolicyFile},
    store::{Change, Erased, Held},
};

/// Of one act. An import's thousands are in the policy's history.
const MAX_RECORDED_CHANGES: usize = 50;
/// Makes a policy change, its taking effect and its record one step.
static EDITING: Mutex<()> = Mutex::const_new(());

/// What taking back the last edit would do.
pub(super) struct Undo {
    pub(super) policy: Policy,
    pub(super) changes: Vec<String>,
    /// Names the file as it stands, so that a form sent twice cannot take back two edits.
    pub(super) mark: String,
}

impl Desk {
    /// Runs work that reads or writes the policy file, away from the threads that serve sockets.
    pub(super) async fn with_policy<T: Send + 'static>(
        &self,
        work: impl FnOnce(&PolicyFile, SystemTime) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, Problem> {
        let file = PolicyFile::in_dir(&self.gateway.dir);
        let done = tokio::task::spawn_blocking(move || work(&file, SystemTime::now())).await;
        Ok(done.map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))??)
    }

    /// Edits the policy. It is in force when this returns.
    pub(super) async fn edit_policy(&self, edit: Edit) -> Result<Edited, Problem> {
        self.clone()
            .see_through(async move |desk| {
                let _turn = EDITING.lock().await;
                let edited = desk.with_policy(move |file, now| file.edit(&edit, now)).await?;
                desk.policy_changed("edit-policy", &edited.changes).await.map(|()| edited)
            })
            .await
    }

    pub(super) async fn undoable(&self) -> Result<Option<Undo>, Problem> {
        self.with_policy(|file, _| {
            let Some(earlier) = file.earlier()? else { return Ok(None) };
            let (text, policy) = (file.text()?, file.parse(&earlier)?);
            // A broken file is the best reason to go back.
            let changes = file.parse(&text).map(|current| differences(&current, &policy)).unwrap_or_default();
            Ok(Some(Undo { policy, changes, mark: hex::encode(digest(&SHA256, text.as_bytes())) }))
        })
        .await
    }

    /// Takes back the last edit; with a `mark`, only if the file is still as it was then.
    pub(super) async fn undo(&self, mark: Option<String>) -> Result<Vec<String>, Problem> {
        let conflict = |reason| Problem::new(StatusCode::CONFLICT, reason);
        self.clone()
            .see_through(async move |desk| {
                let _turn = EDITING.lock().await;
                let undo = desk.undoable().await?.ok_or_else(|| conflict("There is no edit to undo."))?;
                if mark.is_some_and(|mark| mark != undo.mark) {
                    return Err(conflict(
                        "The policy has changed since that page was shown, so nothing was undone.",
                    ));
                }
                desk.with_policy(|file, _| file.undo()).await?;
                desk.policy_changed("undo-policy", &undo.changes).await.map(|()| undo.changes)
            })
            .await
    }

    pub(super) async fn release(&self, number: i64) -> Result<Held, Problem> {
        let held = self.gateway.store.release(SystemTime::now(), number).await?;
        held.ok_or_else(|| Problem::missing("object in quarantine"))
    }

    pub(super) async fn erase(&self, avatar: Uuid) -> Result<Erased, Problem> {
        if avatar.is_nil() {
            return Err(Problem::bad("The id of all zeros stands for nobody."));
        }
        Ok(self.gateway.store.erase(SystemTime::now(), avatar).await?)
    }

    /// Puts an act on record, with the token's role and the address that it came from.
    pub(super) async fn record(&self, code: &str, changes: &[String]) -> Result<(), Problem> {
        let mut listed = Vec::from_iter(changes.iter().take(MAX_RECORDED_CHANGES).cloned());
        listed.extend(
            (changes.len() > listed.len()).then(|| format!("and {} more", changes.len() - listed.len())),
        );
        let detail = json!({ "role": self.role, "address": self.peer.address, "changes": listed });
        let entry = Entry { kind: Kind::Operator, code: Some(code.into()), detail, ..Entry::default() };
        tracing::info!(code, caller = %self.peer.address, "an act on the admin listener");
        let written = self.gateway.store.commit(SystemTime::now(), vec![Change::Record(entry)]).await;
        written.map_err(|error| {
            Problem::new(
                StatusCode::SERVICE_UNAVAILABLE,
                format_args!("That was done, but is not on record: {error}."),
            )
        })
    }

    /// Takes the file up now, rather than at the next look for changes.
    pub(super) async fn policy_changed(&self, code: &str, changes: &[String]) -> Result<(), Problem> {
        let recorded = self.record(code, changes).await;
        let dir = self.gateway.dir.clone();
        self.gateway.policy.store(Arc::new(self.with_policy(move |_, _| policy_file::load(&dir)).await?));
        recorded
    }

    /// A caller who hangs up halfway must not leave a change without its record.
    pub(super) async fn see_through<
        T: Send + 'static,
        F: Future<Output = Result<T, Problem>> + Send + 'static,
    >(
        self,
        act: impl FnOnce(Self) -> F,
    ) -> Result<T, Problem> {
        tokio::spawn(act(self))
            .await
            .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))?
    }
}

fn differences(before: &Policy, after: &Policy) -> Vec<String> {
    use std::collections::BTreeSet;

    use gridward_trust::policy::{Grid, Rule, Way};
    let lines = |policy: &Policy| {
        let (inward, outward) = (policy.default_level(Way::In), policy.default_level(Way::Out));
        let rules = policy.grids().iter().map(Grid::rule).chain(policy.rules()).map(Rule::summary);
        BTreeSet::from_iter(rules.chain([format!("the default: {inward} coming in, {outward} going out")]))
    };
    let (before, after) = (lines(before), lines(after));
    let removed = before.difference(&after).map(|line| format!("removed {line}"));
    removed.chain(after.difference(&before).map(|line| format!("restored {line}"))).collect()
}
