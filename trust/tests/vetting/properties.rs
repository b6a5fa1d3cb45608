//! Any mix of honest changes passes, any one tampering is found, and restoring mends it.

use gridward_trust::{
    Limits, Mode,
    vetting::{
        Class, Inventory, Item, Report, Verdict, compare, homecoming, manifest, visitor, wanted_items,
    },
};
use gridward_wire::avatar::AvatarData;
use proptest::{
    collection::vec,
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed},
};

use crate::{
    changes::{Change, HONEST, NOISE, TAMPERING, is_script, items, thing},
    outfit::Outfit,
};

type Picks = Vec<(Index, u64)>;

pub(crate) fn avatar(outfit: &Outfit) -> AvatarData {
    AvatarData::parse(outfit.json().to_string().as_bytes()).unwrap()
}

pub(crate) fn kinds(report: &Report, class: Class) -> Vec<&str> {
    report.findings.iter().filter(|it| it.class == class).map(|it| it.kind.as_str()).collect()
}

fn picks() -> impl Strategy<Value = Picks> {
    vec((any::<Index>(), 0..10_000u64), 0..8)
}

fn changed(mut outfit: Outfit, changes: &[(&str, Change)], picks: &Picks) -> Outfit {
    picks.iter().for_each(|(change, n)| change.get(changes).1(&mut outfit, *n));
    outfit
}

/// An inventory that has none of what `avatar` wears in the Suitcase.
pub(crate) fn showing_nothing(avatar: &AvatarData) -> Inventory {
    let mut inventory = Inventory::default();
    wanted_items(None, avatar).into_iter().for_each(|item| inventory.insert(item, Item::Hidden));
    inventory
}

/// Restoring leaves nothing suspicious or lost, no foreign script state, and nothing more to do.
fn assert_restores(before: &AvatarData, after: &AvatarData) {
    let restore =
        |after: &AvatarData| homecoming(Some(before), after.clone(), &showing_nothing(after), Mode::Restore);
    let vetted = restore(after);
    let texts =
        |report: &Report| Vec::from_iter(report.findings.iter().map(|it| (it.class, it.text.clone())));
    assert_eq!(texts(&vetted.report), texts(&compare(before, after)));
    let json = String::from_utf8(vetted.avatar.to_json()).unwrap();
    assert!(!json.contains("QUJST0FE") && !json.contains("ViewerUiIsGod"));
    let again = restore(&AvatarData::parse(json.as_bytes()).unwrap());
    assert_eq!(again.report.findings.iter().find(|it| it.class != Class::Ordinary), None);
    assert_eq!(again.avatar.attachments().len(), vetted.avatar.attachments().len());
    assert_eq!(again.held, []);
    let mut worn: Vec<_> = vetted.avatar.attachments().iter().map(|it| it.item().unwrap()).collect();
    let mut listed: Vec<_> = vetted.avatar.appearance().unwrap().listed.iter().map(|it| it.item).collect();
    worn.sort();
    listed.sort();
    assert_eq!(worn, listed);
}

fn assert_one_reading(avatar: &AvatarData) {
    let forwarded = AvatarData::parse(&avatar.to_json()).unwrap();
    assert_eq!(forwarded.ambiguities(), [""; 0]);
    for entry in forwarded.attachments() {
        assert!(entry.item().is_ok() && entry.states().is_ok());
        assert_eq!(entry.object().unwrap().keyframes(), None);
    }
}

#[test]
fn each_honest_change_gives_its_own_kind_of_finding() {
    let home = Outfit::new(2, 3);
    for (index, (kind, change)) in HONEST.iter().enumerate() {
        let mut abroad = home.clone();
        change(&mut abroad, index as u64);
        let report = compare(&avatar(&home), &avatar(&abroad));
        assert!(
            !report.findings.is_empty() && report.findings.iter().all(|it| it.kind == *kind),
            "{report:#?}"
        );
    }
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn noise_gives_no_findings(things in 1..4u64, prims in 1..7u64, noise in picks()) {
        let home = Outfit::new(things, prims);
        let (before, after) = (avatar(&home), avatar(&changed(home, NOISE, &noise)));
        prop_assert_eq!(compare(&before, &after).findings, []);
        assert_restores(&before, &after);
    }

    #[test]
    fn honest_changes_are_never_suspicious(things in 1..4u64, prims in 1..7u64, honest in picks(), noise in picks()) {
        let home = Outfit::new(things, prims);
        let (before, after) = (avatar(&home), avatar(&changed(changed(home, HONEST, &honest), NOISE, &noise)));
        let report = compare(&before, &after);
        prop_assert_eq!(report.verdict, Verdict::Clean, "{:#?}", report);
        assert_restores(&before, &after);
    }

    #[test]
    fn damaged_text_is_refused_or_mended(at in any::<Index>(), length in 0..40usize, filler in "[<>/&;#a0\\\\\" ]{0,4}") {
        let home = Outfit::new(2, 2);
        let mut text = home.json().to_string();
        let start = at.index(text.len() - length);
        text.replace_range(start..start + length, &filler);
        if let Ok(after) = AvatarData::parse(text.as_bytes()) {
            let before = avatar(&home);
            let restored = homecoming(Some(&before), after.clone(), &Inventory::default(), Mode::Restore).avatar;
            prop_assert_eq!(compare(&before, &restored).verdict, Verdict::Clean);
            assert_one_reading(&restored);
            prop_assert_eq!(manifest(&after).attachments.len(), after.attachments().len());
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 4, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_tampering_is_found_among_honest_changes(n in 0..10_000u64, honest in picks(), noise in picks()) {
        let home = Outfit::new(2, 3);
        let mut abroad = changed(changed(home.clone(), HONEST, &honest), NOISE, &noise);
        let target = thing(&mut abroad, n);
        prop_assume!(target.sent && items(&mut target.prims[0]).any(|item| is_script(item)));
        let before = avatar(&home);
        for (index, (kind, tamper)) in TAMPERING.iter().enumerate() {
            let mut tampered = abroad.clone();
            tamper(&mut tampered, n);
            let after = avatar(&tampered);
            let reported = homecoming(Some(&before), after.clone(), &showing_nothing(&after), Mode::Report);
            prop_assert!(kinds(&reported.report, Class::Suspicious).contains(kind), "{index}: {:#?}", reported.report);
            prop_assert_eq!(reported.report.verdict, Verdict::Suspicious);
            assert_one_reading(&reported.avatar);
            assert_one_reading(&visitor(after.clone(), Limits::default(), Mode::Report).avatar);
            assert_restores(&before, &after);
        }
    }
}
