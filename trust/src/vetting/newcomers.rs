//! An attachment that the snapshot does not have, for which only the inventory can vouch.

use gridward_wire::avatar::{Attachment, Object};
use uuid::Uuid;

use super::{
    inventory::{self, Standing, fresh_id},
    objects::{self, Baseline},
    report::{Class, Finding, Findings, Outcome},
    screening::Readable,
};

const ADDED: &str = "attachment-added";
const FROM_ABROAD: &str = "attachment-from-abroad";

/// What is done with a newcomer, unless a finding against it is suspicious.
pub(super) enum Newcomer {
    /// It is never saved over its item.
    Worn {
        entry: Attachment,
        /// The scripts that may keep the controls they have taken, each with its new prim and id.
        controllers: Vec<(Uuid, (Uuid, Uuid))>,
    },
    TakenOff {
        outcome: Outcome,
        /// Why it is held too: no item is known to have it.
        only_copy: Option<Finding>,
    },
}

/// `is_foreign` says that another grid wrote the item's asset.
pub(super) fn judge(
    worn: &Readable,
    agent: Uuid,
    (standing, is_foreign): (Standing, bool),
    has_snapshot: bool,
    findings: &mut Findings,
) -> Newcomer {
    let scripts = inventory::scripts(&worn.object);
    let mut note = |class, kind, what: &str| {
        let finding = worn.finding(class, kind, what).after(&worn.name);
        findings.push(finding.clone());
        finding
    };
    let held = |finding| Newcomer::TakenOff { outcome: Outcome::Held, only_copy: Some(finding) };
    let (mut states, mut controllers) = (Vec::new(), Vec::new());
    match (standing, standing.asset()) {
        _ if worn.item.is_nil() && scripts.is_empty() => {
            _ = note(Class::Ordinary, ADDED, "was put on abroad")
        }
        _ if worn.item.is_nil() => {
            return held(note(
                Class::Ordinary,
                FROM_ABROAD,
                "is a temporary attachment from abroad, with scripts",
            ));
        }
        (Standing::Refuted(doubt), _) => {
            return held(note(Class::Suspicious, ADDED, &unvouched(worn, doubt)));
        }
        _ if is_foreign && scripts.is_empty() && !matches!(standing, Standing::FromAbroad { .. }) => {
            note(Class::Ordinary, ADDED, "was got or changed abroad");
        }
        (Standing::FromAbroad { object }, _) => {
            let stored = object.and_then(|xml| Object::parse_asset(xml).ok());
            // An asset may still be on its way from the other grid.
            if stored.is_some() || !scripts.is_empty() {
                let finding =
                    note(Class::Ordinary, FROM_ABROAD, "was got or changed abroad, and has scripts");
                let is_stored = stored.is_some_and(|stored| scripts.is_subset(&inventory::scripts(&stored)));
                return Newcomer::TakenOff {
                    outcome: Outcome::InSuitcase,
                    only_copy: (!is_stored).then_some(finding),
                };
            }
            note(Class::Ordinary, ADDED, "was got or changed abroad");
        }
        (_, Some(asset)) => {
            if has_snapshot {
                note(Class::Ordinary, ADDED, "was put on from the home inventory");
            }
            let baseline = if has_snapshot { Baseline::Asset } else { Baseline::LaggingAsset };
            let comparison = objects::compare(&asset, &[], worn, baseline);
            findings.append(comparison.findings);
            // The scripts go on from where the inventory has them, as they would if it were worn again.
            for state in asset.saved_states().into_iter().filter(|state| state.is_harmless_for(agent)) {
                let Some(&(prim, script)) = comparison.scripts.get(&state.script) else { continue };
                let ids = (fresh_id(worn.item, prim), fresh_id(worn.item, script));
                controllers.extend(state.grant.takes_controls().then_some((script, ids)));
                states.push(state.pared(ids.1));
            }
        }
        _ if !scripts.is_empty() => {
            let finding =
                note(Class::Lost, "attachment-unchecked", "has scripts that could not be checked at home");
            return Newcomer::TakenOff { outcome: Outcome::TakenOff, only_copy: Some(finding) };
        }
        _ if has_snapshot => _ = note(Class::Ordinary, ADDED, "was put on abroad"),
        _ => {}
    }
    let object = worn.object.edited(inventory::fresh_ids(&worn.object, worn.item));
    Newcomer::Worn { entry: worn.entry.revised(object, &states, false), controllers }
}

fn unvouched(worn: &Readable, doubt: &str) -> String {
    let scripts = match worn.object.scripts().count() {
        0 => String::new(),
        1 => " with a script".to_owned(),
        count => format!(" with {count} scripts"),
    };
    format!("is a new attachment{scripts}, and {doubt}")
}
