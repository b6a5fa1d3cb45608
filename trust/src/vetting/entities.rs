//! Vets what an OGP agent controls besides what its avatar wears.

use std::collections::BTreeSet;

use gridward_wire::ogp::Entities;
use gridward_wire::ogp::Entity;
use uuid::Uuid;

use super::{Class, Finding};
use crate::Mode;

/// The outcome of vetting an agent's entities.
pub struct Vetted {
    /// What to let through.
    pub entities: Entities,
    /// What was found, in the form of any other finding.
    pub findings: Vec<Finding>,
}

/// `before` is what the agent left with. Without it, only ownership can be checked.
pub fn vet(agent: Uuid, before: Option<&Entities>, after: Entities, mode: Mode) -> Vetted {
    let (mut findings, mut kept) = (Vec::new(), Vec::new());
    for entity in after.list() {
        let earlier = before.and_then(|before| before.list().iter().find(|earlier| earlier.id == entity.id));
        let found = compare(agent, earlier, entity, before.is_some());
        kept.extend(if found.is_empty() { Some(entity) } else { earlier }.cloned());
        findings.extend(found);
    }
    for earlier in before.iter().flat_map(|before| before.list()) {
        if !after.list().iter().any(|entity| entity.id == earlier.id) {
            findings.push(finding(
                Class::Lost,
                "entity-lost",
                earlier,
                "is gone",
                [Some(earlier.kind.clone()), None],
            ));
            kept.push(earlier.clone());
        }
    }
    match mode {
        Mode::Off => Vetted { entities: after, findings: Vec::new() },
        Mode::Report => Vetted { entities: after, findings },
        Mode::Restore => Vetted { entities: Entities::new(kept, after.active()), findings },
    }
}

fn compare(agent: Uuid, earlier: Option<&Entity>, entity: &Entity, has_baseline: bool) -> Vec<Finding> {
    let mut found = Vec::new();
    let mut suspect = |kind, text, before, after| {
        found.push(finding(Class::Suspicious, kind, entity, text, [before, Some(after)]));
    };
    if entity.owner != agent {
        suspect("entity-owner", "has another owner", Some(agent.to_string()), entity.owner.to_string());
    }
    let actions = |entity: &Entity| BTreeSet::from_iter(entity.actions.clone());
    match earlier {
        None if has_baseline => suspect("entity-added", "was not there before", None, entity.kind.clone()),
        None => {}
        Some(earlier) => {
            if earlier.kind != entity.kind {
                suspect("entity-kind", "is of another kind", Some(earlier.kind.clone()), entity.kind.clone());
            }
            if actions(earlier) != actions(entity) {
                let [before, after] = [earlier, entity].map(|entity| entity.actions.join(", "));
                suspect("entity-actions", "has other actions", Some(before), after);
            }
        }
    }
    found
}

fn finding(
    class: Class,
    kind: &str,
    entity: &Entity,
    text: &str,
    [before, after]: [Option<String>; 2],
) -> Finding {
    let (path, text) =
        (format!("entities/{}", entity.id), format!("The {} '{}' {text}", entity.kind, entity.name));
    Finding::new(class, kind, path, text).values(before, after)
}

#[cfg(test)]
mod tests {
    use gridward_wire::llsd::Llsd;
    use serde_json::Value;
    use serde_json::json;

    use super::*;

    const ADA: Uuid = Uuid::from_u128(0xada);

    fn fleet(boats: &[(u128, Uuid, &[&str])]) -> Entities {
        let boat = |(id, owner, actions): &(u128, Uuid, &[&str])| json!({ "id": Uuid::from_u128(*id), "kind": "boat", "owner": owner, "actions": actions });
        let map = json!({ "entities": boats.iter().map(boat).collect::<Value>() });
        Entities::read(&Llsd::parse_json(map.to_string().as_bytes()).unwrap()).unwrap()
    }

    fn kinds(vetted: &Vetted) -> Vec<&str> {
        vetted.findings.iter().map(|finding| &*finding.kind).collect()
    }

    #[test]
    fn each_entity_is_put_back_as_it_left() {
        let before = fleet(&[(1, ADA, &["row"]), (2, ADA, &["row"]), (3, ADA, &[])]);
        let after = fleet(&[(1, Uuid::max(), &["row"]), (2, ADA, &["row", "pay"]), (4, ADA, &[])]);
        let vetted = vet(ADA, Some(&before), after.clone(), Mode::Restore);
        assert_eq!(kinds(&vetted), ["entity-owner", "entity-actions", "entity-added", "entity-lost"]);
        assert_eq!(vetted.entities, before);
        assert_eq!(vet(ADA, Some(&before), after.clone(), Mode::Report).entities, after);
    }

    #[test]
    fn the_order_of_actions_is_noise() {
        let [before, after] = [["row", "sail"], ["sail", "row"]].map(|actions| fleet(&[(1, ADA, &actions)]));
        assert!(vet(ADA, Some(&before), after, Mode::Restore).findings.is_empty());
    }

    #[test]
    fn a_visitor_keeps_only_what_it_owns() {
        let vetted = vet(ADA, None, fleet(&[(1, Uuid::max(), &[]), (2, ADA, &[])]), Mode::Restore);
        assert_eq!((kinds(&vetted), &vetted.entities), (vec!["entity-owner"], &fleet(&[(2, ADA, &[])])));
    }
}
