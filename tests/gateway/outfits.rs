//! What other grids write to the Suitcase and Current Outfit, and what is worn because of it.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use gridward_practice::{Grid, Kind, Traveller};
use gridward_wire::{form::Form, xml::Element};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    arrivals::{inventory, suitcase},
    support::{BOTH_KINDS, Site, eventually, http::request, last_body, stock, traveller},
};

const FORM: &str = "application/x-www-form-urlencoded";

/// The items in a folder, as the grid itself has them.
async fn items_in(site: &Site, owner: Uuid, folder: &str) -> Vec<Element> {
    let form = format!("METHOD=GETFOLDERITEMS&PRINCIPAL={owner}&FOLDER={folder}");
    let reply = request("POST", &format!("{}xinventory", site.inner)).body(FORM, form).send().await;
    Element::parse(reply.text.as_bytes()).unwrap().child("ITEMS").unwrap().children.clone()
}

pub(crate) async fn names_in(site: &Site, owner: Uuid, folder: &str) -> Vec<String> {
    let items = items_in(site, owner, folder).await;
    let mut names = Vec::from_iter(items.iter().map(|item| item.child("Name").unwrap().text.clone()));
    names.sort();
    names
}

/// A resident on a far grid, whose simulator the test plays.
struct Journey {
    site: Site,
    far: Grid,
    resident: Traveller,
    suitcase: String,
    outfit: String,
    /// The entries of the hat, which has no script, and of the HUD, which has one.
    worn: [Value; 2],
}

impl Journey {
    async fn begin(kind: Kind) -> Self {
        let (site, far) = (Site::start(kind).await, stock(Kind::Robust));
        let mut resident = traveller(&site.grid).await;
        resident.teleport(&far.address("Plaza")).await.unwrap();
        let worn = serde_json::from_value(last_body(&far, "PUT /agent")["attach_objects"].clone()).unwrap();
        let suitcase = suitcase(&site, resident.avatar()).await;
        let journey = Self { site, far, resident, outfit: Uuid::new_v4().to_string(), suitcase, worn };
        let folder =
            Form::default().with("ID", &journey.outfit).with("ParentID", &journey.suitcase).with("Type", 46);
        assert!(journey.write("ADDFOLDER", folder).await);
        journey
    }

    async fn write(&self, method: &str, form: Form) -> bool {
        let form = form.with("METHOD", method).with("Owner", self.resident.avatar());
        inventory(&self.site, form.to_body()).await.child("RESULT").unwrap().text == "True"
    }

    /// A new object like the hat or the HUD, with ids of its own, and its asset.
    async fn make(&self, name: &str, scripted: bool) -> (String, Uuid) {
        let mut sog = self.worn[usize::from(scripted)]["sog"].as_str().unwrap().to_owned();
        let ids = Vec::from_iter(sog.split(['<', '>']).filter_map(|text| text.parse::<Uuid>().ok()));
        for id in ids.iter().filter(|id| !id.is_nil() && **id != self.resident.avatar()) {
            sog = sog.replace(&id.to_string(), &Uuid::new_v4().to_string());
        }
        let (sog, id) =
            (sog.replace(">Hat<", &format!(">{name}<")).replace("Counter HUD", name), Uuid::new_v4());
        let asset = format!(
            "<AssetBase><Data>{}</Data><ID>{id}</ID><Type>6</Type></AssetBase>",
            STANDARD.encode(&sog)
        );
        assert_eq!(
            request("POST", &self.site.url("assets/")).body("text/xml", asset).send().await.status,
            200
        );
        (sog, id)
    }

    fn item(&self, id: Uuid, name: &str, asset: Uuid) -> Form {
        let item = Form::default().with("ID", id).with("Name", name).with("AssetID", asset);
        item.with("AssetType", 6).with("InvType", 6).with("Folder", &self.suitcase)
    }

    async fn link(&self, name: &str, target: Uuid) {
        let link = self.item(Uuid::new_v4(), name, target).with("AssetType", 24).with("Folder", &self.outfit);
        assert!(self.write("ADDITEM", link).await);
    }

    /// Puts a new object into the Suitcase, and links it. Returns it as it is worn.
    async fn buy(&self, name: &str, scripted: bool) -> Value {
        let ((sog, asset), item) = (self.make(name, scripted).await, Uuid::new_v4());
        assert!(self.write("ADDITEM", self.item(item, name, asset)).await);
        self.link(name, item).await;
        json!({ "sog": sog, "extra": format!("<ExtraFromItemID>{item}</ExtraFromItemID>") })
    }

    fn wear_home(&self, entries: Vec<Value>) {
        let entries = Arc::new(entries);
        self.far.edit_leavers(move |avatar| {
            avatar["attach_objects"].as_array_mut().unwrap().extend(entries.to_vec())
        });
    }

    fn wearing(&self) -> Vec<String> {
        let here = self.site.grid.whereabouts(self.resident.avatar()).unwrap();
        here.wearing().into_iter().map(str::to_owned).collect()
    }

    async fn outfit_becomes(&self, names: &[&str]) {
        let owner = self.resident.avatar();
        eventually("the outfit", async || {
            (names_in(&self.site, owner, &self.outfit).await == names).then_some(())
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn hair_stays_on_and_a_watch_waits_in_the_suitcase_without_alarm() {
    for kind in BOTH_KINDS {
        let mut journey = Journey::begin(kind).await;
        journey.wear_home(vec![journey.buy("Hair", false).await, journey.buy("Watch", true).await]);
        journey.resident.teleport_home().await.unwrap();

        assert_eq!(journey.wearing(), ["Hat", "Counter HUD", "Hair"]);
        let notice = journey.resident.hear("Watch").await.unwrap();
        assert!(notice.starts_with("'Watch': taken off") && notice.contains("My Suitcase"), "{notice}");
        journey.outfit_becomes(&["Hair"]).await;
        let Journey { site, resident, suitcase, .. } = &journey;
        assert_eq!(names_in(site, resident.avatar(), suitcase).await, ["Hair", "Watch"]);
        let trip = site.recorded("homecoming", "arrived").await;
        assert_eq!(trip["verdict"], "clean");
        assert_eq!(site.run(&["audit", "show", trip["id"].as_str().unwrap()]).1["held"], json!([]));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_link_to_unchosen_scripts_does_not_outlive_a_logout_abroad() {
    for kind in BOTH_KINDS {
        let journey = Journey::begin(kind).await;
        journey.buy("Watch", true).await;
        journey.buy("Hair", false).await;
        let folder =
            Form::default().with("ID", Uuid::new_v4()).with("ParentID", &journey.outfit).with("Type", -1);
        assert!(!journey.write("ADDFOLDER", folder).await, "a viewer wears what is in such a folder too");
        let Journey { site, resident, outfit, .. } = journey;
        let owner = resident.avatar();
        let mut resident = resident;
        resident.logout().await.unwrap();
        eventually("the outfit", async || (names_in(&site, owner, &outfit).await == ["Hair"]).then_some(()))
            .await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_link_to_nothing_cannot_be_filled_later() {
    for kind in BOTH_KINDS {
        let (mut journey, target) = (Journey::begin(kind).await, Uuid::new_v4());
        journey.link("Trap", target).await;
        journey.buy("Watch", true).await;
        journey.resident.teleport_home().await.unwrap();
        // A standalone hides most items, so there the link stays and its id is barred.
        journey.outfit_becomes(if kind == Kind::Robust { &[] } else { &["Trap"] }).await;
        journey.resident.teleport(&journey.far.address("Plaza")).await.unwrap();
        let filling = journey.item(target, "Trap", journey.make("Trap", true).await.1);
        assert_eq!(journey.write("ADDITEM", filling).await, kind == Kind::Robust);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_worn_item_that_is_given_scripts_gets_its_own_asset_back_and_a_renamed_one_is_left() {
    for kind in BOTH_KINDS {
        let mut journey = Journey::begin(kind).await;
        let (owner, hair) = (journey.resident.avatar(), journey.buy("Hair", false).await);
        journey.wear_home(vec![hair]);
        journey.resident.teleport_home().await.unwrap();
        journey.resident.teleport(&journey.far.address("Plaza")).await.unwrap();
        journey.wear_home(Vec::new());

        let ids = |item: &Element| {
            ["ID", "AssetID"].map(|name| item.child(name).unwrap().text.parse::<Uuid>().unwrap())
        };
        let [item, own] = ids(&items_in(&journey.site, owner, &journey.suitcase).await[0]);
        assert!(journey.write("UPDATEITEM", journey.item(item, "Curls", own)).await);
        assert!(
            journey
                .write("UPDATEITEM", journey.item(item, "Curls", journey.make("Curls", true).await.1))
                .await
        );
        journey.resident.teleport_home().await.unwrap();

        assert!(journey.resident.hear("Curls").await.unwrap().contains("has its own scripts again"));
        assert_eq!(
            names_in(&journey.site, owner, &journey.suitcase).await,
            ["Curls", "Curls (changed abroad)"]
        );
        assert!(
            items_in(&journey.site, owner, &journey.suitcase).await.iter().any(|it| ids(it) == [item, own])
        );
        assert_eq!(journey.wearing(), ["Hat", "Counter HUD", "Hair"]);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn observe_only_forwards_even_keyframes() {
    let mut journey = Journey::begin(Kind::Robust).await;
    journey
        .site
        .set_policy("version = 1\nobserve_only = true\n[default]\nin = 'untrusted'\nout = 'untrusted'\n")
        .await;
    let mut watch = journey.buy("Watch", true).await;
    let end = "<KeyframeMotion>AAEC</KeyframeMotion></SceneObjectGroup>";
    watch["sog"] = watch["sog"].as_str().unwrap().replace("</SceneObjectGroup>", end).into();
    journey.wear_home(vec![watch.clone()]);
    journey.resident.teleport_home().await.unwrap();
    assert_eq!(last_body(&journey.site.grid, "PUT /agent")["attach_objects"][2], watch);
    assert_eq!(journey.site.recorded("homecoming", "arrived").await["verdict"], "suspicious");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_link_to_the_residents_own_scripts_stays_and_an_object_typed_as_a_texture_is_held() {
    let mut journey = Journey::begin(Kind::Robust).await;
    let hud = journey.worn[1]["extra"].as_str().unwrap().split(['<', '>']).nth(2).unwrap().parse().unwrap();
    journey.link("Counter HUD", hud).await;
    journey.buy("Watch", true).await;
    let ((sog, asset), item) = (journey.make("Picture", false).await, Uuid::new_v4());
    assert!(
        journey
            .write("ADDITEM", journey.item(item, "Picture", asset).with("AssetType", 0).with("InvType", 0))
            .await
    );
    journey.wear_home(vec![
        json!({ "sog": sog, "extra": format!("<ExtraFromItemID>{item}</ExtraFromItemID>") }),
    ]);
    journey.resident.teleport_home().await.unwrap();
    journey.outfit_becomes(&["Counter HUD"]).await;
    assert_eq!(journey.wearing(), ["Hat", "Counter HUD"]);
}
