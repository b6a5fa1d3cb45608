//! Visitors: the policy's limits, and an account of what they wear.

use std::collections::{HashMap, HashSet};

use gridward_wire::avatar::{Attachment, AvatarData, ScriptState};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Held, Scripts, Vetted, inventory, notice,
    report::{Class, Finding, Findings, Outcome, Verdict, short},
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
    /// Which they are. It is not recorded.
    #[serde(skip)]
    pub script_assets: Scripts,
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
    let (mut attachments, mut held, mut controllers) = (Vec::new(), Vec::new(), HashMap::new());
    screening::ambiguities(avatar, &mut findings);
    for entry in avatar.attachments() {
        let mut refuse = |finding: Finding| {
            held.push(Held::new(entry, screening::name_of(entry), &finding));
            findings.push(finding.ending(Outcome::Held));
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
                attachments.push(if restoring {
                    let states = harmless_states(&worn, avatar.agent(), &mut controllers, &mut findings);
                    entry.revised(None, &states, entry.modified())
                } else {
                    entry.clone()
                });
            }
        }
        let outcome = if restoring { Outcome::Held } else { Outcome::StillWorn };
        objection.into_iter().for_each(|finding| findings.push(finding.ending(outcome)));
    }

    let gone: HashSet<_> = held.iter().map(|held| held.item).filter(|&item| !taken.has(item)).collect();
    let mut listed = avatar.appearance().unwrap_or_default().listed;
    listed.retain(|listed| !gone.contains(&listed.item));
    let holder = |script| Some((*controllers.get(&script)?, script));
    let avatar = match restoring {
        true => avatar.without_privileges().moving_like(avatar).controlled_like(avatar, holder),
        false => avatar.clone(),
    };
    Vetted {
        avatar: avatar.wearing(attachments, &listed),
        report: findings.into_report(Verdict::NoBaseline),
        notice: notice::for_visitor(&held),
        held,
    }
}

/// The states that a visitor's scripts go on from. `controllers` gets the prim of each that holds controls.
fn harmless_states<'a>(
    worn: &Readable<'a>,
    wearer: Uuid,
    controllers: &mut HashMap<Uuid, Uuid>,
    findings: &mut Findings,
) -> Vec<ScriptState<'a>> {
    let states: HashMap<_, _> = worn.states.iter().map(|state| (state.script, state)).collect();
    let mut kept = Vec::new();
    for (prim, script) in worn.object.prims().flat_map(|prim| prim.contents.iter().map(move |it| (prim, it)))
    {
        let Some(state) = states.get(&script.id).filter(|_| script.is_script()) else { continue };
        if state.asset == Some(script.asset()) && state.is_harmless_for(wearer) {
            controllers.extend(state.grant.takes_controls().then_some((script.id, prim.id)));
            kept.push(state.pared(script.id));
        } else {
            let what = format_args!(
                "has a script that starts afresh: '{}' came with more than plain values and its wearer's own permissions",
                short(&script.name())
            );
            findings.push(worn.finding(Class::Lost, "state-dropped", what));
        }
    }
    kept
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
                script_assets: inventory::scripts(&object),
            },
            Err(_) => Self {
                item,
                name: screening::name_of(entry),
                point: None,
                prims: 0,
                scripts: 0,
                script_assets: Scripts::new(),
            },
        }
    }
}
