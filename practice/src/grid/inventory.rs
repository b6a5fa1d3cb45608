//! `/xinventory` (`XInventoryService`), and its public face (`HGSuitcaseInventoryService`).

use std::collections::HashMap;

use gridward_wire::llsd::Llsd;
use uuid::Uuid;

use super::{
    books::{Books, OBJECT, SCRIPT},
    forms::{Form, leaf, list, response},
};
use crate::{outfit::Attachment, web::Reply};

const ROOT: i32 = 8;
const TRASH: i32 = 14;
const CURRENT_OUTFIT: i32 = 46;
const SUITCASE: i32 = 100;
/// Bounds the walk up from a folder, since a caller can make parents form a loop.
const MAX_FOLDER_DEPTH: usize = 64;
const NIL: &str = "00000000-0000-0000-0000-000000000000";

/// An item's members in the order of a reply, with the values of the recorded hat.
#[rustfmt::skip]
const ITEM: [(&str, &str); 21] = [
    ("AssetID", NIL), ("AssetType", "6"), ("BasePermissions", "581647"), ("CreationDate", "1798200455"),
    ("CreatorId", NIL), ("CreatorData", ""), ("CurrentPermissions", "581647"), ("Description", ""),
    ("EveryOnePermissions", "0"), ("Flags", "0"), ("Folder", NIL), ("GroupID", NIL), ("GroupOwned", "False"),
    ("GroupPermissions", "0"), ("ID", NIL), ("InvType", "6"), ("Name", ""), ("NextPermissions", "532480"),
    ("Owner", NIL), ("SalePrice", "0"), ("SaleType", "0"),
];
/// What `UpdateItem` keeps, whatever the caller sends.
const FIXED: [&str; 6] = ["InvType", "AssetType", "Folder", "CreatorId", "CreatorData", "Owner"];

#[derive(Default)]
pub(super) struct Inventory {
    folders: HashMap<Uuid, Folder>,
    items: HashMap<Uuid, Item>,
}

struct Folder {
    id: Uuid,
    parent: Uuid,
    owner: Uuid,
    kind: i32,
    name: String,
}

struct Item(HashMap<&'static str, String>);

impl Books {
    pub(super) fn inventory_service(&mut self, form: &Form, public: bool) -> Reply {
        let done = |done: Option<()>| leaf("RESULT", if done.is_some() { "True" } else { "False" });
        response(&match form.text("METHOD") {
            "ADDITEM" => done(self.add_item(form, public)),
            "UPDATEITEM" => done(self.update_item(form, public)),
            "MOVEITEMS" => done(self.move_items(form, public)),
            "ADDFOLDER" => done(self.add_folder(form, public)),
            "DELETEITEMS" => done((!public).then(|| {
                form.all("ITEMS[]")
                    .filter_map(|id| id.parse().ok())
                    .for_each(|id| drop(self.inventory.items.remove(&id)));
            })),
            method if method.starts_with("GET") => self.look_up(method, form, public).unwrap_or_default(),
            _ => done(None),
        })
    }

    fn look_up(&self, method: &str, form: &Form, public: bool) -> Option<String> {
        let inventory = &self.inventory;
        let owner = form.id("PRINCIPAL").unwrap_or_default();
        let top = || {
            inventory
                .folders
                .values()
                .find(|f| f.owner == owner && f.kind == if public { SUITCASE } else { ROOT })
        };
        let open =
            |id: Uuid| inventory.folders.get(&id).filter(|folder| self.is_open(folder.owner, id, public));
        let items = |folder: &Folder| {
            let inside = inventory.items.values().filter(|item| item.id("Folder") == folder.id);
            list(
                "ITEMS",
                &inside.enumerate().map(|(n, item)| item.write(&format!("item_{n}"))).collect::<String>(),
            )
        };
        Some(match method {
            "GETROOTFOLDER" => top()?.write("folder"),
            "GETFOLDER" => open(form.id("ID")?)?.write("folder"),
            "GETFOLDERFORTYPE" => match form.text("TYPE").parse().ok()? {
                CURRENT_OUTFIT => {
                    inventory.folders.values().find(|f| f.owner == owner && f.kind == CURRENT_OUTFIT)
                }
                kind => inventory.children(top()?.id).find(|folder| folder.kind == kind),
            }?
            .write("folder"),
            "GETFOLDERITEMS" => items(open(form.id("FOLDER")?)?),
            "GETFOLDERCONTENT" => {
                let folder = open(form.id("FOLDER")?)?;
                let inside =
                    inventory.children(folder.id).enumerate().map(|(n, f)| f.write(&format!("folder_{n}")));
                leaf("FID", folder.id)
                    + &leaf("VERSION", 1)
                    + &list("FOLDERS", &inside.collect::<String>())
                    + &items(folder)
            }
            "GETITEM" => self.visible_item(form.id("ID")?, public)?.write("item"),
            "GETMULTIPLEITEMS" => {
                let one = |(n, id): (usize, &str)| match id
                    .parse()
                    .ok()
                    .and_then(|id| self.visible_item(id, public))
                {
                    Some(item) => item.write(&format!("item_{n}")),
                    None => leaf(&format!("item_{n}"), "NULL"),
                };
                form.text("ITEMS").split(',').enumerate().map(one).collect()
            }
            _ => return None,
        })
    }

    /// Only the claimed folder is checked, so an add can replace any item at all.
    fn add_item(&mut self, form: &Form, public: bool) -> Option<()> {
        let item = self.claimed_item(form, public)?;
        self.inventory.items.insert(item.id("ID"), item);
        Some(())
    }

    /// Claiming a Suitcase folder is enough to rewrite a worn item that lies outside it.
    fn update_item(&mut self, form: &Form, public: bool) -> Option<()> {
        let mut item = self.claimed_item(form, public)?;
        let stored = self.visible_item(item.id("ID"), public)?;
        item.0.extend(FIXED.map(|name| (name, stored.text(name).to_owned())));
        self.inventory.items.insert(item.id("ID"), item);
        Some(())
    }

    fn move_items(&mut self, form: &Form, public: bool) -> Option<()> {
        let check = |(id, to): (&str, &str)| {
            let (item, to) = (self.inventory.items.get(&id.parse().ok()?)?, to.parse().ok()?);
            let allowed =
                [item.id("Folder"), to].iter().all(|folder| self.is_open(item.id("Owner"), *folder, public));
            allowed.then_some((item.id("ID"), to))
        };
        let moves: Vec<_> =
            form.all("IDLIST[]").zip(form.all("DESTLIST[]")).map(check).collect::<Option<_>>()?;
        for (id, to) in moves {
            self.inventory.items.get_mut(&id)?.0.insert("Folder", to.to_string());
        }
        Some(())
    }

    fn add_folder(&mut self, form: &Form, public: bool) -> Option<()> {
        let (id, parent, owner) = (form.id("ID")?, form.id("ParentID")?, form.id("Owner")?);
        let folder = Folder {
            id,
            parent,
            owner,
            kind: form.text("Type").parse().ok()?,
            name: form.text("Name").into(),
        };
        (self.is_open(owner, parent, public) && !self.inventory.folders.contains_key(&id))
            .then(|| drop(self.inventory.folders.insert(id, folder)))
    }

    fn claimed_item(&self, form: &Form, public: bool) -> Option<Item> {
        form.id("ID")?;
        self.is_open(form.id("Owner")?, form.id("Folder")?, public)
            .then(|| Item(ITEM.iter().map(|(name, _)| (*name, form.text(name).to_owned())).collect()))
    }

    fn visible_item(&self, id: Uuid, public: bool) -> Option<&Item> {
        let item = self.inventory.items.get(&id)?;
        let worn =
            self.accounts.get(&item.id("Owner")).into_iter().flat_map(|account| &account.outfit.objects);
        let is_worn = worn.into_iter().any(|object| object.summary.item == id);
        (is_worn || self.is_open(item.id("Owner"), item.id("Folder"), public)).then_some(item)
    }

    /// `IsWithinSuitcaseTree`, which takes in Current Outfit. The private port is open throughout.
    fn is_open(&self, owner: Uuid, folder: Uuid, public: bool) -> bool {
        let folders = &self.inventory.folders;
        let upward = std::iter::successors(folders.get(&folder), |folder| folders.get(&folder.parent));
        let opens = |(depth, folder): (usize, &Folder)| {
            folder.owner == owner
                && (folder.kind == SUITCASE || (depth == 0 && folder.kind == CURRENT_OUTFIT))
        };
        !public || upward.take(MAX_FOLDER_DEPTH).enumerate().any(opens)
    }
}

impl Inventory {
    /// Makes a new account's folders.
    pub(super) fn furnish(&mut self, owner: Uuid) {
        let mut add = |parent, kind, name: &str| {
            let id = Uuid::new_v4();
            self.folders.insert(id, Folder { id, parent, owner, kind, name: name.to_owned() });
            id
        };
        let root = add(Uuid::nil(), ROOT, "My Inventory");
        add(root, CURRENT_OUTFIT, "Current Outfit");
        for parent in [root, add(root, SUITCASE, "My Suitcase")] {
            for (kind, name) in [(OBJECT, "Objects"), (SCRIPT, "Scripts"), (TRASH, "Trash")] {
                add(parent, kind, name);
            }
        }
    }

    /// Files a worn object under Objects, outside the Suitcase.
    pub(super) fn add_object(&mut self, owner: Uuid, worn: &Attachment, asset: Uuid) {
        let folder =
            self.children(self.root(owner)).find(|folder| folder.kind == OBJECT).map(|folder| folder.id);
        let ids = [
            ("ID", worn.item),
            ("AssetID", asset),
            ("Owner", owner),
            ("CreatorId", owner),
            ("Folder", folder.unwrap_or_default()),
        ];
        let mut item = Item(ITEM.map(|(name, text)| (name, text.to_owned())).into());
        item.0.extend(ids.map(|(name, id)| (name, id.to_string())));
        item.0.insert("Name", worn.name.clone());
        self.items.insert(worn.item, item);
    }

    /// The root folder, and every folder as a login reply lists them.
    pub(super) fn skeleton(&self, owner: Uuid) -> (Uuid, Llsd) {
        let entry = |folder: &Folder| {
            Llsd::map([
                ("folder_id", Llsd::Uuid(folder.id)),
                ("parent_id", Llsd::Uuid(folder.parent)),
                ("name", Llsd::String(folder.name.clone())),
                ("type_default", Llsd::Integer(folder.kind)),
                ("version", Llsd::Integer(1)),
            ])
        };
        (
            self.root(owner),
            Llsd::Array(self.folders.values().filter(|f| f.owner == owner).map(entry).collect()),
        )
    }

    fn root(&self, owner: Uuid) -> Uuid {
        self.children(Uuid::nil())
            .find(|folder| folder.owner == owner)
            .map(|root| root.id)
            .unwrap_or_default()
    }

    fn children(&self, parent: Uuid) -> impl Iterator<Item = &Folder> {
        self.folders.values().filter(move |folder| folder.parent == parent)
    }
}

impl Folder {
    fn write(&self, tag: &str) -> String {
        let members = [
            leaf("ParentID", self.parent),
            leaf("Type", self.kind),
            leaf("Version", 1),
            leaf("Name", &self.name),
            leaf("Owner", self.owner),
            leaf("ID", self.id),
        ];
        list(tag, &members.concat())
    }
}

impl Item {
    fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn id(&self, name: &str) -> Uuid {
        self.text(name).parse().unwrap_or_default()
    }

    fn write(&self, tag: &str) -> String {
        list(tag, &ITEM.map(|(name, _)| leaf(name, self.text(name))).concat())
    }
}
