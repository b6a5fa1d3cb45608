//! Vetted Derez and Vetted Rez: what came home, compared with what left.
//!
//! The gateway stores the [`AvatarData`] of a departure. At the homecoming it looks up the
//! [`wanted_items`] at home, calls [`homecoming`], and forwards [`Vetted::avatar`]. Visitors have
//! no snapshot and go through [`visitor`].

mod aspects;
pub mod entities;
mod inventory;
mod looks;
mod newcomers;
mod notice;
mod objects;
mod pairing;
mod quarantine;
mod report;
mod residents;
mod screening;
mod visitors;

use gridward_wire::avatar::AvatarData;

pub use self::{
    inventory::{Inventory, Item, Scripts, wanted_items},
    notice::by_outcome,
    quarantine::{Export, Held, Released, export, release},
    report::{Class, Finding, Outcome, Report, Verdict},
    visitors::{Manifest, Worn, manifest},
};
use crate::{Limits, Mode};

/// The outcome of vetting one arrival.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Vetted {
    /// What to forward. Unless the mode is off, nothing in it can be read two ways.
    pub avatar: AvatarData,
    /// What was found.
    pub report: Report,
    /// What was taken out, whole.
    pub held: Vec<Held>,
    /// What to tell the traveller, in under 900 bytes.
    pub notice: Option<String>,
}

/// Compares two avatars with nothing else known, so any new attachment is suspicious.
pub fn compare(before: &AvatarData, after: &AvatarData) -> Report {
    let mut inventory = Inventory::default();
    wanted_items(Some(before), after).into_iter().for_each(|item| inventory.insert(item, Item::Hidden));
    residents::vet(Some(before), after, &inventory, Mode::Report).report
}

/// Vets a resident coming home. `before` is the snapshot of the departure, if there is one.
///
/// Without a snapshot, `after` is taken at its word about whose it is: bind it to the trip first.
pub fn homecoming(
    before: Option<&AvatarData>,
    after: AvatarData,
    inventory: &Inventory,
    mode: Mode,
) -> Vetted {
    match mode {
        Mode::Off => Vetted::unchecked(after),
        Mode::Report | Mode::Restore => residents::vet(before, &after, inventory, mode),
    }
}

/// Vets a visitor against `limits`. With nothing to compare, the verdict is never "clean".
pub fn visitor(after: AvatarData, limits: Limits, mode: Mode) -> Vetted {
    match mode {
        Mode::Off => Vetted::unchecked(after),
        Mode::Report | Mode::Restore => visitors::vet(&after, limits, mode),
    }
}

impl Vetted {
    /// The same findings, with `sent` forwarded untouched, nothing held and nobody told.
    #[must_use]
    pub fn only_observed(mut self, sent: AvatarData) -> Self {
        for finding in &mut self.report.findings {
            finding.outcome = finding.outcome.map(|_| Outcome::StillWorn);
        }
        Self { avatar: sent, report: self.report, held: Vec::new(), notice: None }
    }

    fn unchecked(avatar: AvatarData) -> Self {
        let report = Report { verdict: Verdict::NoBaseline, findings: Vec::new() };
        Self { avatar, report, held: Vec::new(), notice: None }
    }
}
