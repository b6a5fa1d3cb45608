//! What the snapshot and the inventory vouch for, and what is worn in the end.

use gridward_trust::{
    Mode,
    vetting::{
        Class, Inventory, Item, Outcome, Report, Scripts, Verdict, Vetted, compare, export, homecoming,
        release, wanted_items,
    },
};
use gridward_wire::avatar::AvatarData;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    changes::{script, wear_again},
    outfit::{AT_REST, Outfit, Thing, id},
    properties::{avatar, kinds},
};

fn restore(before: Option<&Outfit>, after: &Outfit, inventory: &Inventory) -> Vetted {
    homecoming(before.map(avatar).as_ref(), avatar(after), inventory, Mode::Restore)
}

fn forwarded(vetted: &Vetted) -> Value {
    serde_json::from_slice(&vetted.avatar.to_json()).unwrap()
}

fn knowing(thing: &Thing, answer: Item) -> Inventory {
    let mut inventory = Inventory::default();
    inventory.insert(thing.item, answer);
    inventory
}

/// The thing as the home grid stores it.
fn stored(thing: &Thing) -> Item {
    let others: String = thing.prims[1..].iter().map(|prim| format!("<Part>{}</Part>", prim.xml())).collect();
    let object = format!(
        "<SceneObjectGroup><RootPart>{}</RootPart><OtherParts>{others}</OtherParts><GroupScriptStates>\
         <SavedScriptState UUID=\"{}\">{}</SavedScriptState></GroupScriptStates></SceneObjectGroup>\0",
        thing.prims[0].xml(),
        thing.states[0].script,
        thing.states[0].xml(),
    );
    Item::Present { owner: avatar(&Outfit::new(0, 0)).agent(), asset: thing.asset, object: Some(object) }
}

/// An empty outfit, a thing from the inventory, and the outfit after wearing it abroad.
fn dressed_abroad() -> (Outfit, Thing, Outfit) {
    let (home, mut abroad) = (Outfit::new(0, 0), Outfit::new(1, 3));
    let thing = abroad.things[0].clone();
    wear_again(&mut abroad.things[0], 1);
    abroad.things[0].modified = true;
    (home, thing, abroad)
}

#[test]
fn a_swapped_script_is_told_held_whole_and_replaced_by_the_snapshot() {
    let home = Outfit::new(1, 1);
    let mut abroad = home.clone();
    script(&mut abroad, 0).set("AssetID", id(66, 0));
    abroad.things[0].modified = true;
    let vetted = restore(Some(&home), &abroad, &Inventory::default());

    let [finding] = &vetted.report.findings[..] else { panic!("{:#?}", vetted.report) };
    assert_eq!(finding.text, "script 'counter' in 'Thing 0' was replaced");
    assert_eq!(finding.before.as_ref(), Some(&home.things[0].states[0].asset));
    assert_eq!(finding.after, Some(id(66, 0).to_string()));
    assert_eq!(serde_json::from_slice::<Value>(&vetted.held[0].object).unwrap(), abroad.things[0].entry());
    assert_eq!(vetted.avatar.attachments(), avatar(&home).attachments());
    assert!(vetted.notice.unwrap().ends_with("'Thing 0': put back as it was when you left."));
    assert_eq!(finding.outcome, Some(Outcome::PutBack));
}

#[test]
fn report_mode_wears_it_as_it_came_and_off_does_not_look() {
    let (home, thing, abroad) = dressed_abroad();
    for (mode, verdict) in [(Mode::Report, Verdict::Suspicious), (Mode::Off, Verdict::NoBaseline)] {
        let vetted = homecoming(Some(&avatar(&home)), avatar(&abroad), &knowing(&thing, Item::Absent), mode);
        assert_eq!(
            vetted.notice.as_ref().is_some_and(|it| it.ends_with("still worn as it came.")),
            mode == Mode::Report
        );
        assert_eq!((vetted.report.verdict, vetted.held.len()), (verdict, 0));
        assert_eq!(forwarded(&vetted), abroad.json());
    }
}

#[test]
fn what_was_lost_comes_back_and_what_was_taken_off_stays_off() {
    let home = Outfit::new(2, 1);
    let mut abroad = home.clone();
    (abroad.things[0].sent, abroad.things[1].sent, abroad.things[1].listed) = (false, false, false);
    let vetted = restore(Some(&home), &abroad, &Inventory::default());
    assert_eq!(vetted.avatar.attachments(), &avatar(&home).attachments()[..1]);
    assert_eq!(vetted.notice.unwrap(), "'Thing 0': put back as it was when you left.");
}

#[test]
fn a_missing_appearance_is_put_back() {
    let home = Outfit::new(1, 1);
    let mut body = home.json();
    body.as_object_mut().unwrap().remove("packed_appearance");
    let after = AvatarData::parse(body.to_string().as_bytes()).unwrap();
    let vetted = homecoming(Some(&avatar(&home)), after, &Inventory::default(), Mode::Restore);
    assert_eq!(kinds(&vetted.report, Class::Lost), ["appearance-lost"]);
    assert_eq!(vetted.avatar.appearance(), avatar(&home).appearance());
}

#[test]
fn something_worn_again_gets_its_ids_and_state_back_and_is_not_saved() {
    let home = Outfit::new(1, 6);
    let mut abroad = home.clone();
    wear_again(&mut abroad.things[0], 1);
    abroad.things[0].modified = true;
    let worn = &forwarded(&restore(Some(&home), &abroad, &Inventory::default()))["attach_objects"][0];
    let left = home.things[0].entry();
    assert_eq!(worn["sog"].as_str().unwrap().replace("<CreatorData></CreatorData>", ""), left["sog"]);
    assert_eq!((&worn["state"], &worn["modified"]), (&left["state"], &Value::Null));
}

#[test]
fn objects_that_swap_items_are_both_caught() {
    let home = Outfit::new(2, 1);
    let mut abroad = home.clone();
    (abroad.things[0].item, abroad.things[1].item) = (home.things[1].item, home.things[0].item);
    let vetted = restore(Some(&home), &abroad, &Inventory::default());
    assert_eq!(vetted.held[0].reason, "'Thing 0' claims another item's id");
    assert_eq!(vetted.avatar.attachments(), avatar(&home).attachments());
    assert_eq!(vetted.avatar.appearance(), avatar(&home).appearance());
}

#[test]
fn a_listing_cannot_be_pointed_at_another_asset() {
    let home = Outfit::new(1, 1);
    let mut abroad = home.clone();
    abroad.things[0].asset = id(66, 0);
    let vetted = restore(Some(&home), &abroad, &Inventory::default());
    assert_eq!(kinds(&vetted.report, Class::Suspicious), ["listing-changed"]);
    assert_eq!(vetted.avatar.appearance(), avatar(&home).appearance());
}

#[test]
fn temporary_attachments_are_known_by_their_root() {
    let mut home = Outfit::new(2, 1);
    home.things.iter_mut().for_each(|thing| (thing.item, thing.listed) = (Uuid::nil(), false));
    let mut abroad = home.clone();
    abroad.things.reverse();
    assert_eq!(compare(&avatar(&home), &avatar(&abroad)).findings, []);
}

#[test]
fn debit_permission_held_at_departure_is_not_a_gain() {
    let mut home = Outfit::new(1, 1);
    home.things[0].states[0].mask = 2;
    assert_eq!(compare(&avatar(&home), &avatar(&home)).findings, []);
}

#[test]
fn privileges_are_the_departures() {
    let mut home = Outfit::new(2, 1);
    let controls = |thing: &Thing| json!({ "item": thing.states[0].script, "ignore": 1 });
    home.body["controllers"] = home.things.iter().map(controls).collect();
    let mut abroad = home.clone();
    abroad.things.pop();
    let granted =
        ["god_level", "parent_part", "crossingflags", "active_group_title", "cfonline", "movementAO"];
    for key in granted.into_iter().chain(["controllers", "god_data"]) {
        abroad.body[key] = json!(1);
    }
    let body = forwarded(&restore(Some(&home), &abroad, &Inventory::default()));
    assert_eq!((&body["controllers"], &body["god_data"]), (&json!([controls(&home.things[0])]), &json!({})));
    assert_eq!(granted.map(|key| body.get(key)), [None; 6]);
    assert_eq!(forwarded(&restore(None, &abroad, &Inventory::default())).get("god_data"), None);
}

#[test]
fn only_what_the_snapshot_leaves_open_is_looked_up() {
    let (home, mut abroad) = (Outfit::new(2, 1), Outfit::new(4, 1));
    (abroad.things[1].sent, abroad.things[3].sent) = (false, false);
    assert_eq!(wanted_items(Some(&avatar(&home)), &avatar(&abroad)), [2, 3].map(|it| abroad.things[it].item));
    assert_eq!(wanted_items(None, &avatar(&abroad)).len(), 4);
}

#[test]
fn the_inventory_vouches_for_its_own_copy_but_not_for_foreign_ids_or_state() {
    let (home, thing, mut abroad) = dressed_abroad();
    let vetted = restore(Some(&home), &abroad, &knowing(&thing, stored(&thing)));
    assert_eq!(
        (vetted.report.verdict, kinds(&vetted.report, Class::Ordinary)),
        (Verdict::Clean, vec!["attachment-added"])
    );
    let [worn] = vetted.avatar.attachments() else { panic!() };
    assert!(!worn.modified() && worn.states().unwrap().is_empty());
    let body = forwarded(&vetted).to_string();
    assert!(!body.contains(&abroad.things[0].states[0].script));
    assert!(!body.contains(abroad.things[0].prims[0].value("UUID").as_str()));
    assert_eq!(vetted.avatar.appearance(), avatar(&abroad).appearance());
}

#[test]
fn a_script_that_the_asset_lacks_is_held_and_without_a_snapshot_the_asset_is_worn() {
    let (home, thing, mut abroad) = dressed_abroad();
    script(&mut abroad, 0).set("AssetID", id(66, 0));
    abroad.things[0].states.clear();
    let inventory = knowing(&thing, stored(&thing));

    let vetted = restore(Some(&home), &abroad, &inventory);
    assert_eq!(kinds(&vetted.report, Class::Suspicious), ["script-replaced"]);
    assert!(vetted.avatar.attachments().is_empty() && vetted.avatar.appearance().unwrap().listed.is_empty());

    abroad.things[0].prims[0].set("Shape/State", 5).set("GroupPosition/X", 0.25);
    let vetted = restore(None, &abroad, &inventory);
    assert_eq!(kinds(&vetted.report, Class::Suspicious), ["script-replaced"]);
    assert_eq!(serde_json::from_slice::<Value>(&vetted.held[0].object).unwrap(), abroad.things[0].entry());
    let [worn] = vetted.avatar.attachments() else { panic!() };
    let object = worn.object().unwrap();
    let scripts = Vec::from_iter(object.scripts().map(|script| script.asset().to_string()));
    assert_eq!((scripts, object.prims().count()), (vec![thing.states[0].asset.clone()], 3));
    assert_eq!((worn.item(), object.attachment_point()), (Ok(thing.item), Some(5)));
    assert!(object.root().fields.get("GroupPosition").unwrap().to_string().starts_with("<0.25,"));
    assert!(!worn.modified() && worn.states().unwrap().is_empty());
    assert!(!forwarded(&vetted).to_string().contains(&thing.states[0].script), "the asset's own ids");
    assert_eq!(vetted.avatar.appearance(), avatar(&abroad).appearance());
    assert!(vetted.notice.unwrap().ends_with("'Thing 0': worn as your inventory has it."));
}

#[test]
fn without_a_snapshot_a_script_in_a_new_prim_is_held_and_other_lag_is_ordinary() {
    let (_, thing, mut abroad) = dressed_abroad();
    let inventory = knowing(&thing, stored(&thing));
    abroad.things[0].prims[0].set("EveryoneMask", 0x8000).set("NextOwnerMask", i32::MAX);
    let vetted = restore(None, &abroad, &inventory);
    assert_eq!((vetted.report.verdict, vetted.held.len()), (Verdict::NoBaseline, 0));

    abroad.things[0].prims.push(Thing::new(7, 1).prims.remove(0));
    let vetted = restore(None, &abroad, &inventory);
    assert_eq!(kinds(&vetted.report, Class::Suspicious), ["prim-added"]);
    assert_eq!(vetted.avatar.attachments()[0].object().unwrap().scripts().count(), 1);
}

#[test]
fn an_asset_that_its_previous_owner_saved_is_not_worn_with_their_permissions() {
    let (_, mut thing, mut abroad) = dressed_abroad();
    thing.prims[0].set("OwnerID", id(5, 5));
    script(&mut abroad, 0).set("AssetID", id(66, 0));
    let vetted = restore(None, &abroad, &knowing(&thing, stored(&thing)));
    assert_eq!((vetted.avatar.attachments(), vetted.held.len()), (&[][..], 1));
    assert!(vetted.notice.unwrap().ends_with("wear it again from your inventory."));
}

#[test]
fn without_a_snapshot_scripts_that_cannot_be_checked_come_off_without_alarm() {
    let mut abroad = Outfit::new(2, 1);
    abroad.things[1].states.clear();
    abroad.things[1].prims[0].children.retain(|field| field.name != "TaskInventory");
    let vetted = restore(None, &abroad, &Inventory::default());
    assert_eq!(
        (vetted.report.verdict, kinds(&vetted.report, Class::Lost)),
        (Verdict::NoBaseline, vec!["attachment-unchecked"])
    );
    let worn = Vec::from_iter(vetted.avatar.attachments().iter().map(|worn| worn.item().unwrap()));
    assert_eq!((worn, vetted.held[0].item), (vec![abroad.things[1].item], abroad.things[0].item));
    assert_eq!(vetted.notice.unwrap(), "'Thing 0': taken off; you can wear it again from your inventory.");
}

#[test]
fn rezzing_may_narrow_the_assets_permissions_but_not_widen_them() {
    let (home, mut thing, abroad) = dressed_abroad();
    for (stored_mask, verdict) in [(i32::MAX, Verdict::Clean), (0x8_2000, Verdict::Suspicious)] {
        thing.prims[1].set("OwnerMask", stored_mask).set("OwnerID", id(5, 5));
        assert_eq!(restore(Some(&home), &abroad, &knowing(&thing, stored(&thing))).report.verdict, verdict);
    }
}

#[test]
fn a_mask_too_large_to_read_counts_as_full_rights() {
    let (home, mut thing, mut abroad) = dressed_abroad();
    thing.prims[0].set("TaskInventory/TaskInventoryItem/CurrentPermissions", 0x8_2000);
    script(&mut abroad, 0).set("CurrentPermissions", 1_u64 << 32);
    let vetted = restore(Some(&home), &abroad, &knowing(&thing, stored(&thing)));
    assert_eq!(kinds(&vetted.report, Class::Suspicious), ["permissions-changed"]);
}

#[test]
fn each_inventory_answer_has_its_outcome() {
    let (home, thing, abroad) = dressed_abroad();
    let present = |owner| Item::Present { owner, asset: thing.asset, object: None };
    // Whether it is held with a snapshot, and without one.
    for (inventory, held) in [
        (knowing(&thing, Item::Absent), [1, 1]),
        (knowing(&thing, present(id(66, 0))), [1, 1]),
        (knowing(&thing, Item::Hidden), [1, 1]),
        (knowing(&thing, present(avatar(&home).agent())), [1, 1]),
        (knowing(&thing, Item::Unchecked), [1, 1]),
        (knowing(&thing, stored(&thing)), [0, 0]),
    ] {
        assert_eq!([Some(&home), None].map(|before| restore(before, &abroad, &inventory).held.len()), held);
    }
}

#[test]
fn without_a_snapshot_the_verdict_is_never_clean_and_scripts_start_afresh() {
    let outfit = Outfit::new(1, 1);
    let vetted = restore(None, &outfit, &knowing(&outfit.things[0], stored(&outfit.things[0])));
    assert_eq!(
        serde_json::to_value(&vetted.report).unwrap(),
        json!({ "verdict": "no baseline", "findings": [] })
    );
    assert!(vetted.avatar.attachments()[0].states().unwrap().is_empty());
}

#[test]
fn without_a_snapshot_nothing_passes_by_dodging_the_look_up() {
    let mut nameless = Outfit::new(1, 1);
    (nameless.things[0].item, nameless.things[0].listed) = (Uuid::nil(), false);
    for abroad in [nameless, Outfit::new(101, 1)] {
        assert_eq!(restore(None, &abroad, &Inventory::default()).avatar.attachments(), []);
    }
}

#[test]
fn a_repeated_key_in_an_entry_is_held_as_it_came() {
    let home = Outfit::new(1, 1);
    let text = home.json().to_string().replace(r#""extra":"#, r#""sog":"<a/>","extra":"#);
    let after = AvatarData::parse(text.as_bytes()).unwrap();
    let vetted = homecoming(Some(&avatar(&home)), after, &Inventory::default(), Mode::Report);
    assert_eq!(kinds(&vetted.report, Class::Suspicious), ["ambiguous"]);
    assert_eq!(String::from_utf8_lossy(&vetted.held[0].object).matches(r#""sog":"#).count(), 2);
    assert_eq!(vetted.avatar.attachments(), avatar(&home).attachments());
    assert_eq!(export(&vetted.held[0].object).unwrap_err().to_string(), r#"the key "sog" is repeated"#);
}

#[test]
fn a_flood_of_findings_is_bounded_printable_and_still_suspicious() {
    let (home, mut abroad) = (Outfit::new(3, 50), Outfit::new(12, 50));
    for prim in abroad.things.iter_mut().flat_map(|thing| &mut thing.prims) {
        prim.set("Name", "&#x1b;[2J".to_owned() + &"𝔛".repeat(300));
    }
    abroad.things[2].prims[49].set("CreatorID", id(66, 0));
    abroad.things[0].sent = false;
    abroad.things[1].prims.iter_mut().for_each(|prim| _ = prim.set("Scale/X", 3));
    let Vetted { report, notice, .. } = restore(Some(&home), &abroad, &Inventory::default());
    assert_eq!((report.verdict, report.findings[0].kind.as_str()), (Verdict::Suspicious, "creator-changed"));
    assert_eq!(kinds(&report, Class::Ordinary).len(), 101);
    assert_eq!(report.findings.last().unwrap().text, "50 more ordinary findings are not listed");
    let json = serde_json::to_string(&report).unwrap();
    assert!(json.len() < 300_000 && !json.contains("\\u001b"));
    assert_eq!(serde_json::from_str::<Report>(&json).unwrap(), report);
    assert!(notice.is_some_and(|notice| notice.len() < 900 && !notice.contains('\u{1b}')));
}

#[test]
fn another_logins_id_is_never_shown() {
    let home = Outfit::new(0, 0);
    let mut abroad = home.clone();
    abroad.body["session_uuid"] = json!(id(66, 0));
    let shown = format!("{:?}", restore(Some(&home), &abroad, &Inventory::default()));
    assert!(shown.contains("another-login"));
    assert!(!shown.contains(&id(66, 0).to_string()) && !shown.contains(&avatar(&home).session().to_string()));
}

#[test]
fn a_held_object_exports_as_a_scene_without_its_keyframes() {
    let (home, _, mut abroad) = dressed_abroad();
    abroad.things[0].trailer = "<KeyframeMotion>AAEC</KeyframeMotion>".into();
    let exported = export(&restore(Some(&home), &abroad, &Inventory::default()).held[0].object).unwrap();

    let thing = &mut abroad.things[0];
    thing.trailer.clear();
    for prim in &mut thing.prims {
        prim.set("Shape/State", 0)
            .set("GroupPosition/X", 128)
            .set("GroupPosition/Y", 128)
            .set("GroupPosition/Z", 30);
    }
    assert_eq!(exported.xml2, format!("<scene>{}</scene>\n", thing.entry()["sog"].as_str().unwrap()));
    let mut assets = [&thing.states[0].asset, "89556747-24cb-43ed-920b-47caed15465f"]
        .map(|it| it.parse::<Uuid>().unwrap());
    assets.sort();
    assert_eq!(exported.assets, assets);
}

fn written_abroad(thing: &Thing, chosen: Scripts) -> Inventory {
    let mut inventory = knowing(thing, stored(thing));
    inventory.written_from_outside(thing.item, chosen);
    inventory
}

#[test]
fn shopping_raises_no_alarm_in_any_mode_and_its_scripts_wait_until_they_are_chosen() {
    let (home, mut thing, abroad) = dressed_abroad();
    thing.states[0].memory = AT_REST.into();
    let vet = |inventory, mode| homecoming(Some(&avatar(&home)), avatar(&abroad), &inventory, mode);
    assert_eq!(vet(written_abroad(&thing, Scripts::new()), Mode::Report).report.verdict, Verdict::Clean);

    let vetted = vet(written_abroad(&thing, Scripts::new()), Mode::Restore);
    assert_eq!((vetted.report.verdict, vetted.held.len()), (Verdict::Clean, 0));
    assert_eq!(vetted.report.findings[0].outcome, Some(Outcome::InSuitcase));
    assert!(vetted.avatar.attachments().is_empty() && vetted.avatar.appearance().unwrap().listed.is_empty());

    let chosen = [thing.states[0].asset.parse().unwrap()].into();
    assert_eq!(vet(written_abroad(&thing, chosen), Mode::Restore).avatar.attachments().len(), 1);
}

#[test]
fn a_script_added_to_something_chosen_does_not_pass_as_shopping() {
    let (home, thing, mut abroad) = dressed_abroad();
    script(&mut abroad, 0).set("AssetID", id(66, 0));
    abroad.things[0].states.clear();
    let chosen = [thing.states[0].asset.parse().unwrap()].into();
    for inventory in [written_abroad(&thing, chosen), written_abroad(&thing, Scripts::new())] {
        let vetted = restore(Some(&home), &abroad, &inventory);
        assert_eq!((vetted.avatar.attachments(), vetted.held.len()), (&[][..], 1));
    }
}

#[test]
fn without_a_snapshot_a_script_goes_on_from_its_state_in_the_inventory_with_its_controls() {
    let (_, mut thing, mut abroad) = dressed_abroad();
    (thing.states[0].memory, thing.states[0].mask) = (AT_REST.into(), 4);
    abroad.body["controllers"] =
        json!([{ "item": abroad.things[0].states[0].script, "ignore": 0, "event": 1 }]);
    let vetted = restore(None, &abroad, &knowing(&thing, stored(&thing)));
    let (worn, body) = (&vetted.avatar.attachments()[0], forwarded(&vetted));
    let script = worn.object().unwrap().scripts().next().unwrap().id;
    assert_eq!((worn.states().unwrap()[0].script, &body["controllers"][0]["item"]), (script, &json!(script)));
    assert!(body.to_string().contains(AT_REST));
}

#[test]
fn an_asset_with_the_faults_of_old_versions_still_vouches() {
    let (home, thing, abroad) = dressed_abroad();
    let Item::Present { owner, asset, object } = stored(&thing) else { panic!() };
    let old =
        r#"<SceneObjectPart xmlns:xmlns:xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><Color />"#;
    let object = object.map(|xml| xml.replace("<SceneObjectPart>", old));
    let vetted = restore(Some(&home), &abroad, &knowing(&thing, Item::Present { owner, asset, object }));
    assert_eq!((vetted.report.verdict, vetted.avatar.attachments().len()), (Verdict::Clean, 1));
}

#[test]
fn the_doubled_appearance_of_old_versions_is_clean_while_it_agrees() {
    let home = Outfit::new(1, 1);
    for (params, verdict) in [
        (home.json()["packed_appearance"]["visualparams"].clone(), Verdict::Clean),
        (json!([1]), Verdict::Suspicious),
    ] {
        let mut abroad = home.clone();
        abroad.body["visual_params"] = params;
        for key in ["wearables", "attachments"] {
            abroad.body[key] = home.json()["packed_appearance"][key].clone();
        }
        assert_eq!(compare(&avatar(&home), &avatar(&abroad)).verdict, verdict);
    }
}

#[test]
fn tranquillitys_linkset_data_is_compared() {
    let home = Outfit::new(1, 1);
    let mut abroad = home.clone();
    abroad.things[0].prims[0].set("LinksetData", "{}");
    assert_eq!(
        compare(&avatar(&home), &avatar(&abroad)).findings[0].text,
        "the stored data of 'Thing 0' changed"
    );
}

#[test]
fn an_unreadable_object_is_released_too_but_never_with_keyframes() {
    let mut thing = Thing::new(0, 2);
    thing.trailer = "<!-- --><KeyframeMotion>AAEC</KeyframeMotion>".into();
    let asset = release(thing.entry().to_string().as_bytes()).unwrap().asset;
    let object = gridward_wire::avatar::Object::parse_asset(&asset).unwrap();
    assert_eq!((object.prims().count(), object.keyframes()), (2, None));
    thing.prims[1].set("KeyframeMotion", "AAEC");
    assert!(release(thing.entry().to_string().as_bytes()).is_err());
}

#[test]
fn an_asset_from_abroad_vouches_for_nothing_that_a_simulator_would_unpack_or_find_hidden() {
    let (home, mut thing, _) = dressed_abroad();
    thing.states[0].memory = AT_REST.into();
    let Item::Present { owner, asset, object } = stored(&thing) else { panic!() };
    let hidden = format!(
        "<OtherParts><Part>{}</Part></OtherParts></GroupScriptStates>",
        Thing::new(7, 1).prims[0].xml()
    );
    for (old, new, is_from_abroad) in [
        ("", "", false),
        ("</GroupScriptStates>", hidden.as_str(), true),
        ("<GroupScriptStates>", "<KeyframeMotion>AAEC</KeyframeMotion><GroupScriptStates>", true),
        (AT_REST, "ChAVAAAAAA==", true),
        ("mask=\"0\"", "mask=\"2\"", true),
    ] {
        let object = object.as_ref().map(|xml| xml.replace(old, new));
        let mut inventory = knowing(&thing, Item::Present { owner, asset, object });
        inventory.written_from_outside(thing.item, [thing.states[0].asset.parse().unwrap()].into());
        assert_eq!(inventory.is_from_abroad(thing.item, avatar(&home).agent()), is_from_abroad, "{new}");
    }
}

#[test]
fn a_temporary_attachment_from_abroad_with_scripts_is_held_without_alarm() {
    let (home, _, mut abroad) = dressed_abroad();
    (abroad.things[0].item, abroad.things[0].listed) = (Uuid::nil(), false);
    let vetted = restore(Some(&home), &abroad, &Inventory::default());
    assert_eq!(
        (vetted.report.verdict, vetted.avatar.attachments(), vetted.held.len()),
        (Verdict::Clean, &[][..], 1)
    );
}
