use super::*;

const ADA: Uuid = Uuid::from_u128(0xada);

fn json(value: serde_json::Value) -> Llsd {
    Llsd::parse_json(value.to_string().as_bytes()).unwrap()
}

#[test]
fn avatar_data_survives_both_encodings_byte_for_byte() {
    let cargo = Cargo { agent_data: Some((0..=255).collect()), ..Cargo::bare(ADA) };
    for encoding in [Encoding::XML, Encoding::named_in("application/llsd+json; charset=utf-8").unwrap()] {
        let body = encoding.read(encoding.write(&cargo.write()).as_bytes()).unwrap();
        assert!(Cargo::read(&body).unwrap() == Some(cargo.clone()), "{encoding:?}");
    }
}

#[test]
fn avatar_data_is_read_under_the_drafts_other_spelling() {
    let body = Llsd::map([("avatar data", Cargo::bare(ADA).write().get("avatar_data").clone())]);
    assert!(Cargo::read(&body).unwrap() == Some(Cargo::bare(ADA)));
}

#[test]
fn a_later_version_of_avatar_data_is_refused_by_name() {
    let error = Cargo::read(&json(json!({ "avatar_data": { "version": 2 } }))).err().unwrap();
    assert_eq!(error.to_string(), "avatar_data has version 2, and not 1");
}

#[test]
fn deployed_forms_are_read() {
    let place = Place::read(&json(json!({ "region_url": "http://g/r", "position": [1, 2, 3] }))).unwrap();
    assert_eq!((place.region.as_str(), place.position), ("http://g/r", [1.0, 2.0, 3.0]));
    assert_eq!(refusal(&json(json!({ "connect": "false", "message": "Full" }))), Some("Full"));
    assert_eq!(refusal(&json(json!({ "connect": "True" }))), None);
    assert_eq!(Encoding::named_in("text/html, application/xml+llsd"), Some(Encoding::XML));
    for capabilities in [json!({ REQUEST: "u" }), json!([{ REQUEST: "u" }])] {
        assert_eq!(request_capability(&json(json!({ "capabilities": capabilities }))), Some("u"));
    }
}

#[test]
fn a_circuit_code_keeps_its_high_bit() {
    for code in [json!(u32::MAX), json!(-1), json!(u32::MAX.to_string())] {
        let body =
            json!({ "agent_id": ADA, "session_id": ADA, "secure_session_id": ADA, "circuit_code": code });
        assert_eq!(Credentials::read(&json(body)).unwrap().login.code, u32::MAX);
    }
}

#[test]
fn entities_that_contradict_themselves_are_refused() {
    let entity = |id: u128, kind| json!({ "id": Uuid::from_u128(id), "kind": kind, "owner": ADA });
    for (map, cause) in [
        (json!({ "entities": [entity(1, "fish"), entity(1, "boat")] }), "same id"),
        (json!({ "entities": [entity(1, "avatar"), entity(2, "avatar")] }), "more than one"),
        (json!({ "entities": [entity(1, "fish")], "active": ADA }), "active is none"),
        (json!({ "entities": vec![entity(1, "fish"); 257] }), "up to 256"),
    ] {
        assert!(Entities::read(&json(map)).unwrap_err().to_string().contains(cause), "{cause}");
    }
}

#[test]
fn a_body_of_countless_values_is_refused_unread() {
    let body = format!("<llsd><array>{}</array></llsd>", "<undef/>".repeat(3 * MAX_VALUES));
    assert!(Encoding::XML.read(body.as_bytes()).unwrap_err().to_string().contains("more than 50000"));
}

#[test]
fn a_saved_look_keeps_its_shape_clothes_and_attachments() {
    let read = |members: &str| {
        let answer = format!("<ServerResponse><result>{members}</result></ServerResponse>");
        saved_appearance(&crate::xml::Element::parse(answer.as_bytes()).unwrap())
    };
    let (item, asset) = (Uuid::from_u128(1), Uuid::from_u128(2));
    let shirt = "Wearable_x0020_4_x003A_0";
    let look = read(&format!(
        "<VisualParams>7,255</VisualParams><{shirt}>{item}:{asset}</{shirt}><_ap_2>{item},{ADA}</_ap_2>"
    ));
    assert_eq!(look["visualparams"], json!([7, 255]));
    assert_eq!(look["wearables"][4], json!([{ "item": item, "asset": asset }]));
    assert_eq!(look["attachments"][1], json!({ "point": 2, "item": ADA, "asset": Uuid::nil() }));
    assert!(read("<AvatarType>0</AvatarType>").is_null());
}

#[test]
fn a_saved_height_that_is_no_number_is_the_usual_one() {
    let answer = b"<a><result><VisualParams>8</VisualParams><AvatarHeight>inf</AvatarHeight></result></a>";
    assert_eq!(saved_appearance(&crate::xml::Element::parse(answer).unwrap())["height"], 1.9);
}
