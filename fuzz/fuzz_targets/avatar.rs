//! Avatar data and the XML inside it, through vetting to what is forwarded or held back.
#![no_main]

use std::sync::LazyLock;

use gridward_fuzz::{accepted, assert_printable};
use gridward_trust::{
    Limits, Mode,
    vetting::{self, Inventory, Verdict, Vetted},
};
use gridward_wire::avatar::{AvatarData, Delivery, Object};
use uuid::Uuid;

gridward_fuzz::target!(seeds, check);

macro_rules! recorded {
    ($($name:literal),*) => {
        [$(include_str!(concat!("../../trust/tests/vetting/recorded/", $name, ".json"))),*]
    };
}

const LEFT: [&str; 3] = recorded!("honest-out", "standalone-out", "unusual-out");
const CAME_HOME: [&str; 4] = recorded!("honest-home", "changed-home", "standalone-home", "unusual-home");

static SNAPSHOTS: LazyLock<[AvatarData; 3]> =
    LazyLock::new(|| LEFT.map(|body| AvatarData::parse(body.as_bytes()).unwrap()));

fn seeds() -> Vec<String> {
    let first = SNAPSHOTS[0].attachments()[0].as_it_came();
    let object = serde_json::from_slice::<serde_json::Value>(&first).unwrap()["sog"].take();
    CAME_HOME.into_iter().chain(object.as_str()).map(str::to_owned).collect()
}

fn check(input: &[u8]) -> bool {
    if input.starts_with(b"<") {
        return str::from_utf8(input).is_ok_and(check_asset);
    }
    let Some(after) = accepted(AvatarData::parse(input)) else { return false };
    assert_eq!(vetting::manifest(&after).attachments.len(), after.attachments().len());
    check_delivery(&after);
    forwarded(vetting::visitor(after.clone(), Limits::default(), Mode::Restore));

    // The snapshot with the most in common, so that vetting has something to compare.
    let items = |avatar: &AvatarData| vetting::wanted_items(None, avatar);
    let worn = items(&after);
    let shared = |snapshot: &&AvatarData| items(snapshot).iter().filter(|item| worn.contains(item)).count();
    let before = SNAPSHOTS.iter().max_by_key(shared).unwrap();
    let restored = forwarded(vetting::homecoming(Some(before), after, &Inventory::default(), Mode::Restore));
    let report = vetting::compare(before, &restored);
    assert_eq!(report.verdict, Verdict::Clean, "{report:#?}");
    true
}

fn check_asset(xml: &str) -> bool {
    let Some(object) = accepted(Object::parse_asset(xml)) else { return false };
    let scene = object.to_scene([1.0, 2.0, 3.0]);
    assert!(scene.starts_with('<') && object.prims().count() >= 1);
    assert!(
        object.scripts().map(|script| script.asset()).all(|id| id.is_nil() || object.assets().contains(&id))
    );
    true
}

/// The region is told what the trip says, whatever the sender wrote.
fn check_delivery(avatar: &AvatarData) {
    let [agent, session, region] = [1, 2, 3].map(Uuid::from_u128);
    let (callback, position) = ("http://g.example/release", Some([1.0, 2.0, 3.0]));
    let to = Delivery { agent, session, region, name: "Docks", x: 256, y: 512, callback, position };
    let sent = AvatarData::parse(&avatar.deliver(&to)).unwrap();
    assert_eq!((sent.agent(), sent.session(), sent.destination()), (agent, session, region));
    assert_eq!((sent.callback(), sent.position()), (Some(callback), position));
    assert_eq!(
        (sent.attachments().len(), sent.appearance()),
        (avatar.attachments().len(), avatar.appearance())
    );
}

/// What the region reads, in which nothing can be read two ways.
fn forwarded(vetted: Vetted) -> AvatarData {
    vetted.report.findings.iter().for_each(|finding| assert_printable(&finding.text));
    assert!(vetted.notice.is_none_or(|notice| notice.len() < 900));
    for held in &vetted.held {
        assert_printable(&held.name);
        accepted(vetting::export(&held.object));
    }
    let avatar = AvatarData::parse(&vetted.avatar.to_json()).unwrap();
    assert_eq!(avatar.ambiguities(), [""; 0]);
    for entry in avatar.attachments() {
        assert!(entry.item().is_ok() && entry.states().is_ok());
        assert_eq!(entry.object().unwrap().keyframes(), None);
    }
    avatar
}
