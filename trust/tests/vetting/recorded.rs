//! Trips recorded between two stock OpenSimulator 0.9.3.1 grids.

use gridward_trust::{
    Mode,
    vetting::{Inventory, Report, Verdict, compare, homecoming},
};
use gridward_wire::avatar::AvatarData;

fn trip(name: &str) -> [AvatarData; 2] {
    ["out", "home"].map(|leg| {
        let path = format!("{}/tests/vetting/recorded/{name}-{leg}.json", env!("CARGO_MANIFEST_DIR"));
        AvatarData::parse(&std::fs::read(path).unwrap()).unwrap()
    })
}

fn told(report: &Report) -> Vec<String> {
    report.findings.iter().map(|finding| format!("{}: {}", finding.class, finding.text)).collect()
}

#[test]
fn a_standalone_residents_trip_has_no_findings() {
    let [out, home] = trip("standalone");
    let report = compare(&out, &home);
    assert_eq!((report.verdict, told(&report)), (Verdict::Clean, vec![]));
}

#[test]
fn an_honest_trip_loses_its_script_state_and_gets_it_back() {
    let [out, home] = trip("honest");
    let vetted = homecoming(Some(&out), home, &Inventory::default(), Mode::Restore);
    assert_eq!(vetted.report.verdict, Verdict::Clean);
    assert_eq!(told(&vetted.report), ["lost: script 'counter' in 'Counter HUD' lost its running state"]);
    assert_eq!((vetted.held, vetted.notice), (vec![], None));
    assert_eq!(compare(&out, &vetted.avatar).findings, []);
}

#[test]
fn the_changed_trip_has_exactly_four_findings() {
    let [out, home] = trip("changed");
    let report = compare(&out, &home);
    assert_eq!(report.verdict, Verdict::Suspicious);
    assert_eq!(
        told(&report),
        [
            "suspicious: 'Souvenir' is a new attachment with a script, and nothing at home vouches for it",
            "ordinary: 'Hat (repainted)' was renamed from 'Hat'",
            "ordinary: the shape changed (218 of 218 sliders)",
            "ordinary: 'Counter HUD' was taken off",
        ]
    );
}

#[test]
fn restoring_the_changed_trip_holds_back_only_the_souvenir() {
    let [out, home] = trip("changed");
    let vetted =
        homecoming(Some(&out), home.clone(), &crate::properties::showing_nothing(&home), Mode::Restore);
    assert_eq!(vetted.avatar.attachments(), &home.attachments()[..1]);
    assert_eq!(vetted.avatar.appearance().unwrap().listed, home.appearance().unwrap().listed[1..]);
    assert_eq!(vetted.held.iter().map(|held| &held.name).collect::<Vec<_>>(), ["Souvenir"]);
    assert!(vetted.notice.unwrap().ends_with("'Souvenir': held, until this grid's operator releases it."));
    assert_eq!(compare(&out, &vetted.avatar).verdict, Verdict::Clean);
}

/// Not a trip: an object with rare elements, control characters and out-of-range masks, as
/// OpenSimulator's serializer wrote it, and again after reading it back.
#[test]
fn an_unusual_object_survives_the_real_serializer() {
    let [out, home] = trip("unusual");
    let report = compare(&out, &home);
    assert_eq!(report.verdict, Verdict::Clean);
    // OpenSimulator drops the empty entries of a media list.
    assert_eq!(
        report.findings.iter().map(|it| it.path.rsplit('/').next().unwrap()).collect::<Vec<_>>(),
        ["Media"; 3]
    );
}
