//! Visitors have limits instead of a snapshot.

use gridward_trust::{
    Limits, Mode,
    vetting::{Class, Verdict, manifest, visitor},
};
use serde_json::json;

use crate::{
    outfit::{AT_REST, Outfit, Thing, id},
    properties::{avatar, kinds},
};

/// Things of 2, 6 and 1 prims, with 1, 2 and 1 scripts.
fn outfit() -> Outfit {
    Outfit { things: vec![Thing::new(0, 2), Thing::new(1, 6), Thing::new(2, 1)], ..Outfit::new(0, 0) }
}

#[test]
fn what_goes_over_a_limit_is_held_and_what_still_fits_is_worn() {
    let none = Limits::default();
    for (limits, held) in [
        (Limits { attachments: Some(3), prims: Some(9), scripts: Some(4) }, vec![]),
        (Limits { attachments: Some(2), ..none }, vec!["Thing 2"]),
        (Limits { prims: Some(7), ..none }, vec!["Thing 1"]),
        (Limits { scripts: Some(0), ..none }, vec!["Thing 0", "Thing 1", "Thing 2"]),
    ] {
        let vetted = visitor(avatar(&outfit()), limits, Mode::Restore);
        assert_eq!(vetted.held.iter().map(|held| &held.name).collect::<Vec<_>>(), held);
        assert_eq!(vetted.avatar.attachments().len(), 3 - held.len());
        assert_eq!(vetted.avatar.appearance().unwrap().listed.len(), 3 - held.len());
        assert_eq!(vetted.notice.is_none(), held.is_empty());
        assert_eq!(
            vetted.report.verdict,
            if held.is_empty() { Verdict::NoBaseline } else { Verdict::Suspicious }
        );
    }
}

#[test]
fn report_mode_only_records_a_broken_limit() {
    let vetted = visitor(avatar(&outfit()), Limits { prims: Some(7), ..Limits::default() }, Mode::Report);
    assert_eq!(kinds(&vetted.report, Class::Suspicious), ["over-limit"]);
    assert_eq!(vetted.avatar.to_json(), avatar(&outfit()).to_json());
}

#[test]
fn an_untrusted_visitor_brings_no_unreadable_script_state_or_privileges() {
    let mut outfit = outfit();
    outfit.body["parent_part"] = json!(outfit.things[0].item);
    let body = String::from_utf8(visitor(avatar(&outfit), Limits::default(), Mode::Restore).avatar.to_json())
        .unwrap();
    assert!(body.contains("Thing 2") && !body.contains("ScriptState") && !body.contains("parent_part"));
}

#[test]
fn the_manifest_counts_what_is_worn() {
    let outfit = outfit();
    let manifest = serde_json::to_value(manifest(&avatar(&outfit))).unwrap();
    assert_eq!([&manifest["prims"], &manifest["scripts"], &manifest["wearables"]], [9, 4, 6]);
    assert_eq!(
        manifest["attachments"][1],
        json!({ "item": outfit.things[1].item, "name": "Thing 1", "point": 31, "prims": 6, "scripts": 2 })
    );
}

#[test]
fn a_visitors_script_keeps_plain_state_and_its_wearers_own_permissions() {
    const CONTROLS: u32 = 4;
    let kept = |mask, (old, new): (&str, &str)| {
        let mut outfit = Outfit::new(1, 1);
        (outfit.things[0].states[0].memory, outfit.things[0].states[0].mask) = (AT_REST.into(), mask);
        outfit.body["controllers"] = json!([{ "item": outfit.things[0].states[0].script, "event": 1 }]);
        let mut body = outfit.json();
        let state = &mut body["attach_objects"][0]["state"];
        *state = state.as_str().unwrap().replace(old, new).into();
        let sent = gridward_wire::avatar::AvatarData::parse(body.to_string().as_bytes()).unwrap();
        let vetted = visitor(sent, Limits::default(), Mode::Restore);
        assert_eq!((vetted.report.verdict, vetted.avatar.attachments().len()), (Verdict::NoBaseline, 1));
        let body = String::from_utf8(vetted.avatar.to_json()).unwrap();
        assert!(!body.contains("<Assembly"));
        (body.contains("ScriptState"), body.contains("controllers"))
    };
    let (wearer, other) = (avatar(&outfit()).agent().to_string(), id(66, 0).to_string());
    let plugin = |kind: &str| format!(r#"<Plugins><plugin type="{kind}">1</plugin></Plugins>"#);
    assert_eq!(kept(CONTROLS, ("<EventQueue />", &plugin("System.Int32"))), (true, true));
    assert_eq!(kept(0, ("</State>", "<Assembly>TVo=</Assembly></State>")), (true, false));
    assert_eq!(kept(CONTROLS, ("<EventQueue />", &plugin("System.IO.StreamWriter"))), (false, false));
    assert_eq!(kept(CONTROLS, (&wearer, &other)), (false, false));
    assert_eq!(kept(CONTROLS | 2, ("", "")), (false, false));
}
