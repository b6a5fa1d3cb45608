use super::*;

const ID: &str = "52ebf8e9-5aea-46c8-8334-587a5089c1a2";

fn parse(members: &str) -> Result<AvatarData, Malformed> {
    AvatarData::parse(format!(r#"{{"message_type":"AgentData","agent_uuid":"{ID}",{members}}}"#).as_bytes())
}

fn entry(entry: &Value) -> Attachment {
    Attachment::parse(entry.to_string().as_bytes()).unwrap()
}

fn prim(fields: &str) -> String {
    format!("<SceneObjectPart><UUID><UUID>{ID}</UUID></UUID>{fields}</SceneObjectPart>")
}

fn group(inside: &str) -> String {
    format!("<SceneObjectGroup>{inside}</SceneObjectGroup>")
}

fn with_fields(fields: &str) -> String {
    group(&prim(&format!("<Shape/>{fields}")))
}

#[test]
fn delivery_overrides_whatever_the_sender_said() {
    let avatar = parse(
        r#""agent_uuid":"","wait_for_root":false,"callback_uri":"x","children_seeds":[],"cb_uri":"http://a/",
        "position":"<1, 2.5, 3>","far":64.0,"context":{"a":1,"a":2},"attach_objects":[{"sog":"1","sog":"2"}]"#,
    )
    .unwrap();
    assert_eq!((avatar.callback(), avatar.position()), (Some("http://a/"), Some([1.0, 2.5, 3.0])));
    assert_eq!(avatar.ambiguities(), [r#"the key "agent_uuid" is repeated"#, r#"the key "a" is repeated"#]);

    let [agent, session, region] = [1, 2, 3].map(Uuid::from_u128);
    let position = Some([4.0, 5.0, 6.5]);
    let to =
        Delivery { agent, session, region, name: "Docks", x: 256, y: 512, callback: "http://b/", position };
    assert_eq!(
        Value::Object(json::object(&avatar.deliver(&to)).unwrap()),
        json!({
            "message_type": "AgentData", "agent_uuid": agent, "session_uuid": session,
            "destination_uuid": region, "destination_name": "Docks", "destination_x": "256",
            "destination_y": "512", "cb_uri": "http://b/", "wait_for_root": true, "changed_grid": true,
            "position": "<4, 5, 6.5>", "far": 64.0, "context": { "a": 2 }, "attach_objects": [{ "sog": "2" }],
        })
    );
}

#[test]
fn login_data_reads_back() {
    let [agent, session, region] = [1, 2, 3].map(Uuid::from_u128);
    let appearance = json!({ "visualparams": [7], "attachments": [{ "point": 2, "item": ID }] });
    let made = AvatarData::at_login(agent, session, region, &appearance, [1.0, 2.0, 3.0]);
    let read = AvatarData::parse(&made.to_json()).unwrap();
    assert_eq!((read.agent(), read.session(), read.source_region()), (agent, session, region));
    assert_eq!(read.position(), Some([1.0, 2.0, 3.0]));
    assert_eq!(read.appearance().unwrap().listed[0].item.to_string(), ID);
}

#[test]
fn what_is_not_avatar_data_is_refused_with_its_cause() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    for (members, cause) in [
        (r#""message_type":"AgentPosition""#, "not AgentData"),
        (r#""session_uuid":"52ebf8e95aea46c88334587a5089c1a2""#, "session_uuid is not a UUID"),
        (r#""attach_objects":{}"#, "expected an array in attach_objects"),
        (r#""attach_objects":[7]"#, "not an object"),
        (r#""attach_objects":[{"sog":7}]"#, "sog is not text"),
        (r#""attach_objects":[{"modified":"1"}]"#, "modified is not true or false"),
        (r#""packed_appearance":{"wearables":[7]}"#, "not an array"),
        (r#""a":"#, "expected value"),
        (&format!(r#""a":{deep}"#), "nested deeper than 32"),
        (&format!(r#""attach_objects":[{{"a":{deep}}}]"#), "nested deeper than 32"),
        (&format!(r#""attach_objects":[{}{{}}]"#, "{},".repeat(256)), "more than 256 attachments"),
        (&format!(r#""a":[{}0]"#, "0,".repeat(50_000)), "more than 50000 values"),
    ] {
        let error = parse(members).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_listing_that_only_a_simulator_could_read_is_taken_out() {
    let avatar =
        parse(r#""packed_appearance":{"attachments":[{"item":"52ebf8e95aea46c88334587a5089c1a2"}]}"#)
            .unwrap();
    assert_eq!(avatar.ambiguities().len(), 1);
    assert!(String::from_utf8(avatar.to_json()).unwrap().contains(r#""attachments":[]"#));
}

#[test]
fn what_dotnet_writes_is_honest() {
    let xml = with_fields("<Name>a&#x1;&#0;&amp;&lt;]]&gt; 'é\"\u{fffd}</Name><Buoyancy>-1E-05</Buoyancy>");
    assert_eq!(Object::parse(&xml).unwrap().name(), "a\u{1}\0&<]]> 'é\"\u{fffd}");
}

#[test]
fn objects_that_a_simulator_could_read_differently_are_refused() {
    let item = |fields: &str| format!("<TaskInventoryItem><ItemID>{ID}</ItemID>{fields}</TaskInventoryItem>");
    let contents = |items: String| with_fields(&format!("<TaskInventory>{items}</TaskInventory>"));
    let plain = with_fields("");
    assert!(Object::parse(&plain).is_ok() && Object::parse(&contents(item(""))).is_ok());
    for (xml, cause) in [
        (format!("<!DOCTYPE a [<!ENTITY b 'c'>]>{plain}"), "!DOCTYPE"),
        (format!("{plain}{plain}"), "no simulator writes"),
        (plain.replace("</SceneObjectGroup>", ""), "ends early"),
        (plain.replace("<SceneObjectPart>", "<SceneObjectPart xmlns='a'>"), "attribute xmlns"),
        (with_fields("<xsi:Name/>"), "at \":Name"),
        (with_fields("<Name xml:space='preserve'/>"), "attribute xml:space"),
        (with_fields("<Name><![CDATA[a]]></Name>"), "CDATA"),
        (with_fields("<Name>a<!-- -->b</Name>"), "<!--"),
        (with_fields("<?a?>"), "?a?"),
        (with_fields("<Name>&b;</Name>"), "&b;"),
        (with_fields("<Name>&#xD800;</Name>"), "&#xD800;"),
        (with_fields("<Name>\u{1}</Name>"), "\\u{1}"),
        (with_fields("<Name>a</Text>"), "</Text>"),
        (with_fields("stray"), "stray"),
        (with_fields("<Name/><Name/>"), "<Name> is repeated"),
        (with_fields("<AllowedDrop/>"), "<AllowedDrop> does not hold"),
        (with_fields("<BaseMask>4294967296</BaseMask>"), "<BaseMask> does not hold"),
        (with_fields("<Scale><Y>1</Y><X>1</X><Z>1</Z></Scale>"), "<Scale> does not hold"),
        (
            with_fields(&format!("<OwnerID><UUID>{ID}</UUID><Guid>{ID}</Guid></OwnerID>")),
            "<OwnerID> does not",
        ),
        (with_fields(&format!("<OwnerID>{{{ID}}}</OwnerID>")), "<OwnerID> does not hold"),
        (with_fields("<DynAttrs><KeyframeMotion/></DynAttrs>"), "<KeyframeMotion> is repeated or out"),
        (with_fields("<Vehicle><TYPE><OwnerID/></TYPE></Vehicle>"), "<OwnerID> is repeated or out"),
        (with_fields("<Vehicle><TYPE>1</TYPE></Vehicle><BaseMask>0</BaseMask>"), "<BaseMask> is repeated or"),
        (with_fields(&format!("<TaskInventory/>{}", item(""))), "<TaskInventoryItem> is repeated or out"),
        (with_fields(&("<a>".repeat(100_000) + &"</a>".repeat(100_000))), "nested deeper than 32"),
        (with_fields(&"<a/>".repeat(200)), "too many elements"),
        (contents("<Name/>".into()), "<Name> is repeated or out"),
        (contents(item("").repeat(2)), "two items in one prim"),
        (contents(item("<Type>ten</Type>")), "<Type> does not hold"),
        (group(&prim("<Shape><Media>&lt;</Media></Shape>")), "<Media> does not hold"),
        (group(&prim("<Shape><Media>&lt;a/></Media><State>2</State></Shape>")), "<State> is repeated or out"),
        (group(&format!("{0}<OtherParts>{0}</OtherParts>", prim("<Shape/>"))), "two prims"),
        (group("<SceneObjectPart><Shape/></SceneObjectPart>"), "<UUID> is missing"),
    ] {
        let error = Object::parse(&xml).unwrap_err().to_string();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn extra_must_be_exactly_one_id() {
    let item = |extra: String| entry(&json!({ "extra": extra })).item();
    let exact = format!("<ExtraFromItemID>{ID}</ExtraFromItemID>");
    assert_eq!(item(exact.clone()).unwrap().to_string(), ID);
    for extra in [exact.repeat(2), format!("<!--{exact}-->"), format!("<ExtraFromItemID>{ID}")] {
        assert!(item(extra).is_err());
    }
}

#[test]
fn script_state_must_have_one_reading() {
    let state = |inside: &str| format!("<State UUID='{ID}'><ScriptState>{inside}</ScriptState></State>");
    let grants = |states: String| {
        let entry = entry(
            &json!({ "state": format!("<ScriptData><ScriptStates>{states}</ScriptStates></ScriptData>") }),
        );
        entry.states().map(|states| states.iter().map(|state| state.grant.debits()).collect::<Vec<_>>())
    };
    let permissions = |mask| format!("<Permissions granter='{ID}' mask='{mask}'/>");
    assert_eq!(grants(state(&permissions("-1"))), Ok(vec![true]));
    assert_eq!(grants(state(&permissions("4"))), Ok(vec![false]));
    for states in [
        state(&permissions("&#50;")),
        state(&permissions("0' mask='2")),
        state(&(permissions("0") + &permissions("2"))),
        state("<ScriptStates/>"),
        state("").repeat(2),
        state("").replace("State UUID", "Other UUID"),
    ] {
        assert!(grants(states.clone()).is_err(), "{states}");
    }
}

#[test]
fn every_faces_texture_is_among_the_assets() {
    use base64::prelude::*;
    let textures = [&[1; 16][..], &[0x81, 0x00], &[2; 16], &[0x04], &[3; 16], &[0], &[9; 40]].concat();
    let xml = group(&prim(&format!(
        "<Shape><TextureEntry>{}</TextureEntry></Shape>",
        BASE64_STANDARD.encode(textures)
    )));
    assert_eq!(
        Object::parse(&xml).unwrap().assets(),
        [1, 2, 3].map(|byte| Uuid::from_bytes([byte; 16])).into()
    );
}

#[test]
fn no_key_in_an_appearance_keeps_its_list_from_being_rewritten() {
    let listed = format!(r#""attachments":[{{"point":1,"item":"{ID}"}}]"#);
    let avatar =
        parse(&format!(r#""packed_appearance":{{"x":{{"$serde_json::private::RawValue":0}},{listed}}}"#))
            .unwrap();
    assert_eq!((avatar.appearance().unwrap().listed.len(), avatar.ambiguities().len()), (1, 1));
    let sent = AvatarData::parse(&avatar.wearing(Vec::new(), &[]).to_json()).unwrap();
    assert_eq!(sent.appearance().unwrap().listed, []);
}
