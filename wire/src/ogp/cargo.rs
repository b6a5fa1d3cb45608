//! `avatar_data`, which the draft leaves open: everything of an agent's that crosses with it.

use std::{collections::HashSet, sync::Arc};

use uuid::Uuid;

use super::fields::Fields;
use crate::{Malformed, llsd::Llsd};

const VERSION: u32 = 1;
const AVATAR: &str = "avatar";
/// A fleet in a strategy game.
const MAX_ENTITIES: usize = 256;
const MAX_ACTIONS: usize = 64;
/// For a kind, a name or an action.
const MAX_WORD_BYTES: usize = 64;

/// One agent's `avatar_data`. Cloning is cheap.
#[derive(Clone, PartialEq, Eq)]
pub struct Cargo {
    /// Whose it is.
    pub agent: Uuid,
    /// What the agent controls.
    pub entities: Entities,
    /// OpenSimulator's `AgentData`, gzipped. `None` if no region has had the avatar yet.
    pub agent_data: Option<Arc<[u8]>>,
}

/// What an agent controls. A spectator has nothing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entities {
    list: Arc<[Entity]>,
    active: Option<Uuid>,
}

/// Something in the world that an agent can control.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entity {
    /// Its id.
    pub id: Uuid,
    /// `avatar` for the one that the `AgentData` describes; otherwise any word.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// The agent that controls it.
    pub owner: Uuid,
    /// What it can be told to do.
    pub actions: Vec<String>,
}

impl Cargo {
    /// One avatar, of which nothing is known.
    pub fn bare(agent: Uuid) -> Self {
        let avatar =
            Entity { id: agent, kind: AVATAR.into(), name: String::new(), owner: agent, actions: Vec::new() };
        Self { agent, entities: Entities::new(vec![avatar], None), agent_data: None }
    }

    /// Reads the body of a rez. Deployed OGP sent no avatar data at all, which gives `None`.
    pub fn read(body: &Llsd) -> Result<Option<Self>, Malformed> {
        // The draft spells it both ways.
        let data = match Fields::of(body)?.0.get("avatar_data") {
            Llsd::Undef => body.get("avatar data"),
            data => data,
        };
        if *data == Llsd::Undef || *data == Llsd::Map(Vec::new()) {
            return Ok(None);
        }
        let fields = Fields::of(data).map_err(|_| Malformed::new("avatar_data is not a map"))?;
        match fields.required(&["version"])? {
            VERSION => Ok(Some(Self {
                agent: fields.required(&["agent_id"])?,
                entities: Entities::read(data)?,
                agent_data: fields.optional::<Vec<u8>>(&["agent_data"])?.map(Arc::from),
            })),
            other => Err(Malformed::new(format_args!("avatar_data has version {other}, and not {VERSION}"))),
        }
    }

    /// The body of a rez.
    pub fn write(&self) -> Llsd {
        let head = [("version", Llsd::Integer(VERSION.cast_signed())), ("agent_id", Llsd::Uuid(self.agent))];
        let data = self.agent_data.as_ref().map(|packed| ("agent_data", Llsd::Binary(packed.to_vec())));
        Llsd::map([("avatar_data", Llsd::map(head.into_iter().chain(self.entities.members()).chain(data)))])
    }
}

impl Entities {
    /// If `active` is none of `list`, the first is active.
    pub fn new(list: Vec<Entity>, active: Option<Uuid>) -> Self {
        let active =
            list.iter().find(|entity| Some(entity.id) == active).or(list.first()).map(|entity| entity.id);
        Self { list: list.into(), active }
    }

    /// Reads `entities` and `active` from a map.
    pub fn read(map: &Llsd) -> Result<Self, Malformed> {
        let list =
            items(map, "entities", MAX_ENTITIES)?.iter().map(Entity::read).collect::<Result<Vec<_>, _>>()?;
        let (ids, active) = (list.iter().map(|entity| entity.id), Fields(map).optional(&["active"])?);
        let ids: HashSet<_> = ids.collect();
        if ids.len() < list.len() {
            return Err(Malformed::new("two entities have the same id"));
        }
        if list.iter().filter(|entity| entity.kind == AVATAR).count() > 1 {
            return Err(Malformed::new("more than one entity is of the kind avatar"));
        }
        if active.is_some_and(|active| !ids.contains(&active)) {
            return Err(Malformed::new("active is none of the entities"));
        }
        Ok(Self::new(list, active))
    }

    /// `entities` and `active`.
    pub fn members(&self) -> [(&'static str, Llsd); 2] {
        [
            ("entities", Llsd::Array(self.list.iter().map(Entity::write).collect())),
            ("active", self.active.map_or(Llsd::Undef, Llsd::Uuid)),
        ]
    }

    /// All of them.
    pub fn list(&self) -> &[Entity] {
        &self.list
    }

    /// The one that takes the user's input.
    pub fn active(&self) -> Option<Uuid> {
        self.active
    }

    /// Whether one of them is an avatar.
    pub fn has_avatar(&self) -> bool {
        self.list.iter().any(|entity| entity.kind == AVATAR)
    }

    /// Whether this is all that a stock region can hold.
    pub fn is_single_avatar(&self) -> bool {
        self.list.len() == 1 && self.has_avatar()
    }
}

impl Entity {
    fn read(value: &Llsd) -> Result<Self, Malformed> {
        let fields = Fields::of(value).map_err(|_| Malformed::new("an entity is not a map"))?;
        let actions =
            if *value.get("actions") == Llsd::Undef { &[] } else { items(value, "actions", MAX_ACTIONS)? };
        Ok(Self {
            id: fields.required(&["id"])?,
            kind: word(value.get("kind"), "kind")?,
            name: if *value.get("name") == Llsd::Undef {
                String::new()
            } else {
                word(value.get("name"), "name")?
            },
            owner: fields.required(&["owner"])?,
            actions: actions.iter().map(|action| word(action, "action")).collect::<Result<_, _>>()?,
        })
    }

    fn write(&self) -> Llsd {
        Llsd::map([
            ("id", Llsd::Uuid(self.id)),
            ("kind", Llsd::String(self.kind.clone())),
            ("name", Llsd::String(self.name.clone())),
            ("owner", Llsd::Uuid(self.owner)),
            ("actions", Llsd::Array(self.actions.iter().cloned().map(Llsd::String).collect())),
        ])
    }
}

fn items<'a>(map: &'a Llsd, key: &str, most: usize) -> Result<&'a [Llsd], Malformed> {
    match map.get(key) {
        Llsd::Array(items) if items.len() <= most => Ok(items),
        _ => Err(Malformed::new(format_args!("{key} is not a list of up to {most}"))),
    }
}

/// Without control characters, which XML would change on the way.
fn word(value: &Llsd, what: &str) -> Result<String, Malformed> {
    let word = value.text().filter(|text| text.len() <= MAX_WORD_BYTES && !text.contains(char::is_control));
    let wrong =
        || Malformed::new(format_args!("an entity's {what} is not a line of up to {MAX_WORD_BYTES} bytes"));
    word.map(str::to_owned).ok_or_else(wrong)
}
