//! Bans a person and logs them out, in one step.

use anyhow::{Result, ensure};
use gridward_trust::policy::{Edit, Policy, moment};
use serde::{Deserialize, Serialize};

use super::Person;
use crate::{
    directory,
    ops::{
        Operator,
        policy::{Changed, change::Subject},
    },
};

const FAREWELL: &str = "You have been banned from this grid.";

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Ban {
    /// As [`Operator::find_person`] takes it.
    pub(crate) who: String,
    /// A span or a date. Here and below, blank is not given.
    #[serde(rename = "for")]
    pub(crate) length: String,
    pub(crate) note: String,
    /// What they are told, now and when they try again.
    pub(crate) message: String,
    /// Whether to ban the MAC and ID0 of their last arrival too.
    pub(crate) device: bool,
}

#[derive(Serialize)]
pub(crate) struct Banned {
    #[serde(flatten)]
    pub(crate) person: Person,
    #[serde(flatten)]
    pub(crate) changed: Changed,
    pub(crate) kicked: bool,
    /// Whether a device is on record that this ban leaves out.
    pub(crate) has_device: bool,
}

impl Operator {
    /// The ban is one edit, so one undo lifts it. It stands even if the grid cannot be told to kick.
    pub(crate) async fn ban(&self, ban: Ban) -> Result<Banned> {
        self.see_through(async move |this| {
            let person = this.find_person(&ban.who).await?;
            let (asked, whom) = (ban.clone(), person.clone());
            let mut changed = this.change_policy("ban", Box::new(move |policy, now| asked.edit(&whom, policy, now))).await?;
            let farewell = given(&ban.message).pop().unwrap_or(FAREWELL.to_owned());
            let kicked = this.kick_if_here(&person, farewell).await.unwrap_or_else(|error| {
                changed.warnings.push(format!("the ban is in force, but they were not logged out: {error:#}"));
                false
            });
            let has_device = !person.client.device().is_empty();
            let notes = [
                (ban.device && !has_device, "no device is on record for them, so none was banned"),
                (
                    person.is_resident(),
                    "this stops a resident's trips to other grids; to stop their logins, disable the account in OpenSimulator",
                ),
            ];
            changed.warnings.extend(notes.iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_string()));
            Ok(Banned { person, changed, kicked, has_device: has_device && !ban.device })
        })
        .await
    }

    async fn kick_if_here(&self, person: &Person, reason: String) -> Result<bool> {
        if !self.has_log()? {
            return Ok(false);
        }
        let stays = self.serving_store()?.stays().await?;
        let is_here = match stays.iter().find(|stay| stay.avatar == person.avatar) {
            Some(stay) => stay.abroad_at.is_none(),
            None => directory::is_present(&*self.grids()?, None, person.avatar).await,
        };
        Ok(is_here && self.kick(person.avatar.to_string(), reason).await?.was_present)
    }
}

impl Ban {
    fn edit(&self, person: &Person, policy: &Policy, now: std::time::SystemTime) -> Result<Edit> {
        let is_over = moment(&self.length).is_ok_and(|end| end <= now);
        ensure!(!is_over, "that date has passed, so nobody would be banned");
        let devices = person.client.device().into_iter().filter(|_| self.device);
        // Residents may share a machine with someone who is banned, and can still go out.
        let subjects = devices.map(|(key, digest)| (format!("{key}:{digest}"), "in"));
        let edits = [(person.avatar.to_string(), "level")].into_iter().chain(subjects).map(|(who, way)| {
            let subject = Subject { who, and: Vec::new() };
            // A list of ids says little without names.
            let has_note = policy.rule_for(&subject.target()?).is_some_and(|rule| rule.note().is_some());
            let name = person.name.as_ref().map(|_| person.to_string());
            // An erasure finds what the log says of a device by the id beside it.
            let name = if way == "in" {
                Some(format!("{} {}", name.unwrap_or_default(), person.avatar).trim().to_owned())
            } else {
                name
            };
            let note = match (name, given(&self.note).pop()) {
                (Some(name), Some(note)) => Some(format!("{name}: {note}")),
                (name, note) => note.or(name.filter(|_| !has_note)),
            };
            let settings = vec![
                (way, vec!["blocked".to_owned()]),
                ("expires", given(&self.length)),
                ("note", Vec::from_iter(note)),
                ("message", given(&self.message)),
            ];
            subject.set(settings, policy, now)
        });
        Ok(Edit::All(edits.collect::<Result<_>>()?))
    }
}

fn given(text: &str) -> Vec<String> {
    Vec::from_iter(Some(text.trim().to_owned()).filter(|text| !text.is_empty()))
}
