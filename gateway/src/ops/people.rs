//! Acts on people.

mod ban;
mod find;

use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use gridward_store::{Erased, Stay};
use gridward_trust::policy::{Crossing, Policy, Way};
use serde_json::json;
use uuid::Uuid;

use self::find::Who;
pub(crate) use self::{
    ban::{Ban, Banned},
    find::{Client, Person},
};
use super::Operator;
use crate::directory::{self, Kicked};

const SENT_HOME: &str = "This grid no longer admits you. Log in again to return to your own grid.";

impl Operator {
    /// It calls the grid itself, so the gateway need not be running.
    pub(crate) async fn kick(&self, whom: String, reason: String) -> Result<Kicked> {
        self.see_through(async move |this| {
            let (who, stays) = (Who::read(&whom), this.serving_store()?.stays().await?);
            let whom = match (&who, &Vec::from_iter(stays.iter().filter(|stay| who.may_be(stay)))[..]) {
                (Who::Id(avatar), _) => avatar.to_string(),
                (Who::Name(_, Some(_)), [_, ..]) => this.find_person(&whom).await?.avatar.to_string(),
                (Who::Name(_, None), [only]) => only.id.to_string(),
                (Who::Name(name, None), [_, _, ..]) => name.clone(),
                _ => whom,
            };
            Ok(directory::kick(&*this.grids()?, this.serving_store()?, &whom, &reason, json!(this.actor))
                .await?)
        })
        .await
    }

    /// The visitors who are here, and whom the policy would not let in now.
    pub(crate) async fn blocked_here(&self) -> Result<Vec<Person>> {
        let visitors = self.visitors().await?;
        Ok(if visitors.is_empty() { Vec::new() } else { refused(&self.grids()?.policy.load(), &visitors) })
    }

    /// The same under another policy.
    pub(crate) async fn blocked_by(&self, policy: Policy) -> Result<Vec<Person>> {
        let visitors = self.visitors().await?;
        self.on_policy(move |file, now| Ok(refused(&file.add_lists(policy, now).policy, &visitors))).await
    }

    /// Logs out everyone in [`Self::blocked_here`]. A stock grid has no way to teleport them.
    pub(crate) async fn send_home(&self, reason: Option<String>) -> Result<Vec<Kicked>> {
        self.see_through(async move |this| {
            let (reason, mut kicked) = (reason.unwrap_or(SENT_HOME.to_owned()), Vec::new());
            for person in this.blocked_here().await? {
                kicked.push(this.kick(person.avatar.to_string(), reason.clone()).await?);
            }
            Ok(kicked)
        })
        .await
    }

    async fn visitors(&self) -> Result<Vec<Stay>> {
        let stays = if self.has_log()? { self.serving_store()?.stays().await? } else { Vec::new() };
        Ok(stays.into_iter().filter(|stay| stay.home.is_some()).collect())
    }

    pub(crate) async fn erase(&self, avatar: Uuid) -> Result<Erased> {
        ensure!(!avatar.is_nil(), "The id of all zeros stands for nobody.");
        self.see_through(async move |this| {
            let erased = this.store()?.erase(SystemTime::now(), avatar).await;
            let erased = erased.context("the erasure is not complete, and can safely be run again")?;
            if erased.records + erased.other > 0 {
                this.record("erase", &[]).await?;
            }
            Ok(erased)
        })
        .await
    }
}

/// The crossing is left incomplete, so nobody is named whom a rule on their viewer or address may admit.
fn refused(policy: &Policy, visitors: &[Stay]) -> Vec<Person> {
    let is_refused = |stay: &&Stay| {
        let crossing = Crossing {
            grid: stay.home.as_ref(),
            avatar: Some(stay.avatar),
            consented: true,
            ..Crossing::new(Way::In)
        };
        policy.decide(&Crossing { region: stay.region.as_deref(), ..crossing }, SystemTime::now()).is_err()
    };
    visitors.iter().filter(is_refused).map(Person::from).collect()
}
