//! XML-RPC, the regions described in it, and the plain XML of Robust's services.
#![no_main]

use gridward_fuzz::{accepted, fits_xml, recorded};
use gridward_wire::{
    ogp::saved_appearance,
    region::{Hyperlink, Region},
    xml::{Element, MAX_DEPTH},
    xmlrpc::{Call, Struct},
};

gridward_fuzz::target!(seeds, check);

fn seeds() -> Vec<String> {
    let ids = "22222222-2222-4222-8222-222222222222:df45310f-b5bc-43ad-a318-b5538fb07ff3";
    let shirt = "Wearable_x0020_4_x003A_0";
    let mut seeds = recorded(&["<methodCall>", "<methodResponse>"]);
    seeds.push(format!(
        "<ServerResponse><result><VisualParams>7,255</VisualParams><AvatarHeight>1.8</AvatarHeight>\
         <{shirt}>{ids}</{shirt}><_ap_2>{ids}</_ap_2></result></ServerResponse>"
    ));
    seeds
}

fn check(input: &[u8]) -> bool {
    let Some(root) = accepted(Element::parse(input)) else { return false };
    assert!(depth(&root) <= MAX_DEPTH);
    let saved = saved_appearance(&root);
    assert!(saved.is_null() || saved["height"].is_number(), "{saved}");

    if let Some(call) = accepted(Call::parse(input)) {
        // OpenSimulator takes the last `methodName`, wherever it stands.
        assert_eq!(method_names(&root), [&call.method]);
        let written = call.to_xml();
        let again = Call::parse(written.as_bytes());
        assert!(!fits_xml(&written) || again == Ok(call), "{written}");
    }
    if let Some(answer) = accepted(Struct::from_response(input)) {
        let written = answer.to_response();
        let again = Struct::from_response(written.as_bytes());
        assert!(!fits_xml(&written) || again.as_ref() == Ok(&answer), "{written}");
        check_regions(answer);
    }
    true
}

fn check_regions(answer: Struct) {
    if let Some(link) = accepted(Hyperlink::read(&answer)).flatten() {
        assert_eq!(Hyperlink::read(&link.write(Struct::default())), Ok(Some(link)));
    }
    if let Some(region) = accepted(Region::read(&answer)).flatten() {
        let call: http::Uri = region.url("agent/").parse().unwrap();
        assert!(call.query().is_none() && !call.path().contains('.') && call.path().ends_with("/agent/"));
        assert!(region.footprint.overlaps(&region.footprint));
        let again = Region::read(&region.write(answer)).unwrap().unwrap();
        assert_eq!(again.url(""), region.url(""));
        assert_eq!(Region { path: region.path.clone(), ..again }, region);
    }
}

fn depth(element: &Element) -> usize {
    1 + element.children.iter().map(depth).max().unwrap_or(0)
}

fn method_names(element: &Element) -> Vec<&String> {
    let own = (element.name == "methodName").then_some(&element.text);
    own.into_iter().chain(element.children.iter().flat_map(method_names)).collect()
}
