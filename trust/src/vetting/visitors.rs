//! Visitors: the policy's limits, and an account of what they wear.

use std::collections::HashSet;

use gridward_wire::avatar::{Attachment, AvatarData};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Held, Vetted, notice,
    report::{Class, Finding, Findings, Verdict, short},
    screening::{self, Readable, Taken},
};
use crate::{Limits, Mode};

/// A short account of what someone wears.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// Each object.
    pub attachments: Vec<Worn>,
    /// Prims, over all attachments.
    pub prims: usize,
    /// Scripts, over all attachments.
    pub scripts: usize,
    /// Body parts and clothes.
    pub wearables: usize,
}

/// One attachment in a [`Manifest`]. One that cannot be read has no prims.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Worn {
    /// The inventory item that it claims.
    pub item: Uuid,
    /// Its name, printable.
    pub name: String,
    /// Its attachment point.
    pub point: Option<u8>,
    /// How many prims it has.
    pub prims: usize,
    /// How many scripts it has.
    pub scripts: usize,
}

/// What `avatar` wears, to be recorded on the way in and on the way out.
pub fn manifest(avatar: &AvatarData) -> Manifest {
    let attachments: Vec<_> = avatar.attachments().iter().map(Worn::new).collect();
    Manifest {
        prims: attachments.iter().map(|worn| worn.prims).sum(),
        scripts: attachments.iter().map(|worn| worn.scripts).sum(),
        wearables: avatar.appearance().unwrap_or_default().wearables.len(),
        attachments,
    }
}

pub(super) fn vet(avatar: &AvatarData, limits: Limits, mode: Mode) -> Vetted {
    let restoring = mode == Mode::Restore;
    let (mut findings, mut taken, mut allowance) =
        (Findings::default(), Taken::default(), Allowance::new(limits));
    let (mut attachments, mut held) = (Vec::new(), Vec::new());
    screening::ambiguities(avatar, &mut findings);
    for entry in avatar.attachments() {
        let mut refuse = |finding| {
            held.push(Held::new(entry, screening::name_of(entry), &finding));
            findings.push(finding);
        };
        let worn = match Readable::new(entry) {
            Ok(worn) => worn,
            Err(cause) => {
                refuse(screening::unreadable(entry, &screening::name_of(entry), &cause));
                continue;
            }
        };
        if let Some(finding) = worn.unfit(avatar.agent(), None) {
            refuse(finding);
            continue;
        }
        worn.check_states(None, &mut findings);
        let objection = taken.clash(&worn).or_else(|| allowance.spend(&worn));
        match &objection {
            Some(finding) if restoring => held.push(Held::new(entry, worn.name.clone(), finding)),
            _ => {
                taken.add(&worn);
                // Script state carries permissions, and a visitor has no departure to take it from.
                attachments.push(if restoring {
                    entry.revised(None, &[], entry.modified())
                } else {
                    entry.clone()
                });
            }
        }
        objection.into_iter().for_each(|finding| findings.push(finding));
    }

    let gone: HashSet<_> = held.iter().map(|held| held.item).filter(|&item| !taken.has(item)).collect();
    let mut listed = avatar.appearance().unwrap_or_default().listed;
    listed.retain(|listed| !gone.contains(&listed.item));
    let avatar = if restoring { avatar.without_privileges() } else { avatar.clone() };
    Vetted {
        avatar: avatar.wearing(attachments, &listed),
        report: findings.into_report(Verdict::NoBaseline),
        notice: notice::for_visitor(&held),
        held,
    }
}

/// For attachments, prims and scripts: the noun, the limit, and how many are already worn.
struct Allowance([(&'static str, Option<u32>, usize); 3]);

impl Allowance {
    fn new(limits: Limits) -> Self {
        Self([
            ("attachments", limits.attachments, 0),
            ("prims", limits.prims, 0),
            ("scripts", limits.scripts, 0),
        ])
    }

    /// Objects to an attachment that does not fit. That spends nothing, so a smaller one still may.
    fn spend(&mut self, worn: &Readable) -> Option<Finding> {
        let costs = [1, worn.object.prims().count(), worn.object.scripts().count()];
        for (&(what, limit, spent), cost) in self.0.iter().zip(costs) {
            if let Some(limit) = limit.filter(|&limit| spent + cost > limit as usize) {
                let what = format_args!("goes over this grid's limit on {what} ({limit})");
                return Some(
                    worn.finding(Class::Suspicious, "over-limit", what).before(limit).after(spent + cost),
                );
            }
        }
        self.0.iter_mut().zip(costs).for_each(|((.., spent), cost)| *spent += cost);
        None
    }
}

impl Worn {
    fn new(entry: &Attachment) -> Self {
        let item = entry.item().unwrap_or_default();
        match entry.object() {
            Ok(object) => Self {
                item,
                name: short(&object.name()),
                point: object.attachment_point(),
                prims: object.prims().count(),
                scripts: object.scripts().count(),
            },
            Err(_) => Self { item, name: screening::name_of(entry), point: None, prims: 0, scripts: 0 },
        }
    }
}
