//! Erasure, retention and the rest of the sweep.

use gridward_datadir::config::Retention;
use serde_json::json;

use super::*;

on_both_databases! {
    an_erased_person_is_in_no_byte_of_the_files_and_the_log_still_verifies,
    erasure_leaves_other_peoples_trips_whole_and_says_so,
    a_ban_list_outlives_the_erasure_of_those_in_it,
    a_trip_under_way_writes_nothing_after_its_erasure,
    a_hold_that_ages_out_or_is_dismissed_stays_in_its_trips_story,
    retention_removes_old_trips_whole_from_the_files_and_the_log_still_verifies,
    a_wrong_clock_neither_stops_retention_nor_empties_the_log,
    each_kind_of_thing_is_kept_for_its_own_time,
    a_trip_left_open_is_closed_on_the_record_and_one_under_way_is_not,
    sweeps_by_several_nodes_at_once_do_the_work_once,
}

pub(super) fn everything_about(avatar: Uuid, word: &str) -> Vec<Change> {
    let (session, trip) = (Uuid::new_v4(), Uuid::new_v4());
    let ban = Entry { kind: Kind::PolicyChange, detail: json!({ "banned": avatar }), ..Entry::default() };
    let mut changes = visit(trip, avatar, &format!("{word} Traveller"), "beta");
    changes.extend([
        Change::Login { session, avatar, name: format!("{word} Traveller") },
        Change::Abroad { session, grid: grid(word) },
        Change::Snapshot { session, trip, avatar_data: word.repeat(3000).into() },
        quarantine(trip, avatar, &word.repeat(3000)),
        Change::WrittenOutside { avatar, asset: id(1) },
        Change::Chosen { avatar, item: id(1), scripts: [id(2)].into() },
        Change::Unchecked { avatar, unchecked: Unchecked { item: id(1), was: None, is_worn: false } },
        Change::AlwaysVet { avatar, on: true },
        Change::Consent { avatar, home: grid(word), terms: String::new() },
        Change::Record(ban),
    ]);
    changes
}

async fn listed(store: &Store) -> Vec<Uuid> {
    store.trips(TripFilter::default(), None, 1000).await.unwrap().trips.iter().map(|trip| trip.id).collect()
}

async fn an_erased_person_is_in_no_byte_of_the_files_and_the_log_still_verifies(engine: Engine) {
    let store = Fixture::on(engine);
    // Enough of both, mixed, for pages to split and be rebalanced.
    for _ in 0..40 {
        store.apply([everything_about(ADA, "adaword"), everything_about(BEN, "benword")].concat()).await;
    }
    store.checkpoint(day(0)).await.unwrap();
    assert!(store.holds(ADA).await && store.holds(ADA.to_string()).await && store.holds("adaword").await);

    // From beside a store that stays open, as a command does it while the gateway serves.
    let erased = store.beside().erase(day(1), ADA).await.unwrap();
    assert_eq!(erased, Erased { records: 160, trips: 40, other: 126, mentions_kept: 0 });
    assert!(!store.holds(ADA).await && !store.holds(ADA.to_string()).await && !store.holds("adaword").await);

    assert_eq!(store.logins_of(BEN).await.unwrap().len(), 40);
    store.apply(visit(id(1), BEN, "Ben", "beta")).await;
    assert_eq!(listed(&store).await.len(), 41);
    let found = store.check().await;
    assert_eq!((found.faults, found.removed), (vec![], 160));
}

#[tokio::test]
async fn erasure_reaches_what_a_logout_deleted() {
    let store = Fixture::on(Engine::Sqlite);
    let snapshot =
        Change::Snapshot { session: SESSION, trip: id(1), avatar_data: "adaword".repeat(3000).into() };
    store.apply([login(SESSION, ADA), snapshot]).await;
    store.apply([Change::Logout { session: SESSION }]).await;
    assert!(store.holds("adaword").await);
    assert_eq!(store.erase(day(1), ADA).await.unwrap(), Erased::default());
    assert!(!store.holds("adaword").await && !store.holds(ADA).await);
}

async fn erasure_leaves_other_peoples_trips_whole_and_says_so(engine: Engine) {
    let store = Fixture::on(engine);
    let finding = Entry {
        kind: Kind::Vetting,
        trip: Some(id(1)),
        detail: json!({ "creator": ADA }),
        ..Entry::default()
    };
    store.apply(visit(id(1), BEN, "Ben", "beta").into_iter().chain([Change::Record(finding)])).await;
    assert_eq!(store.erase(day(1), ADA).await.unwrap(), Erased { mentions_kept: 1, ..Erased::default() });
    assert_eq!(store.story(id(1)).await.unwrap().unwrap().records.len(), 4);
    assert!(store.erase(day(1), Uuid::nil()).await.is_err());
}

async fn a_ban_list_outlives_the_erasure_of_those_in_it(engine: Engine) {
    let store = Fixture::on(engine);
    let changes = [format!("added {ADA}: adaword"), "added spam.example".into(), format!("added {BEN}")];
    let detail = json!({ "role": "operator", "changes": changes });
    store.apply([Change::Record(Entry { kind: Kind::Operator, detail, ..Entry::default() })]).await;
    for (n, avatar) in [(1, ADA), (2, BEN)] {
        assert!(store.holds(avatar.to_string()).await);
        store.erase(day(n), avatar).await.unwrap();
        assert!(!store.holds(avatar.to_string()).await && !store.holds("adaword").await);
    }
    let (mut notes, _) = store.notes(None, 10).await.unwrap();
    notes.retain(|note| note.entry.kind == Kind::Operator);
    let [Event { entry: Entry { detail, .. }, .. }] = &notes[..] else { panic!("{notes:?}") };
    assert_eq!((&detail["role"], &detail["changes"][1]), (&json!("operator"), &json!("added spam.example")));
    assert_eq!(detail["copy_of"], json!({ "seq": 1, "at": "2026-03-01T12:00:00.000Z" }));
    assert_eq!(store.check().await.faults, []);
}

async fn a_trip_under_way_writes_nothing_after_its_erasure(engine: Engine) {
    let store = Fixture::on(engine);
    let mut rest = visit(id(1), ADA, "adaword", "beta");
    store.apply([rest[0].clone()]).await;
    store.beside().erase(day(0), ADA).await.unwrap();

    let visitor = Some((ADA, "adaword".into(), grid("beta")));
    rest.extend([
        quarantine(id(1), ADA, "adaword"),
        Change::Arrive { session: SESSION, visitor, region: "Docks".into() },
    ]);
    store.apply(rest).await;
    assert!(listed(&store).await.is_empty() && !store.holds("adaword").await && !store.holds(ADA).await);

    // Being erased is no way to travel unrecorded.
    store.apply(visit(id(2), ADA, "Ada", "beta")).await;
    assert_eq!((listed(&store).await, store.check().await.faults), (vec![id(2)], vec![]));
    store.sweep(day(8), &Retention::default()).await.unwrap();
    assert_eq!(store.report(|db| db.exists("SELECT 1 FROM erased", ())).await, Ok(false));
}

async fn a_hold_that_ages_out_or_is_dismissed_stays_in_its_trips_story(engine: Engine) {
    let store = Fixture::on(engine);
    let held = [id(1), id(1), id(1), id(2)].map(|trip| quarantine(trip, ADA, "adaword"));
    store.apply(visit(id(1), ADA, "Ada", "beta").into_iter().chain(held)).await;
    store.release(day(0), 3).await.unwrap();
    assert!(store.dismiss(day(1), 1).await.unwrap().is_some());
    assert_eq!([store.dismiss(day(1), 1).await, store.dismiss(day(1), 3).await], [Ok(None), Ok(None)]);
    let (waiting, total) = store.waiting(true, Some(4), 10).await.unwrap();
    assert_eq!((waiting.len(), waiting[0].held.number, total), (1, 2, 2));

    store.sweep(day(91), &Retention::default()).await.unwrap();
    let story = store.story(id(1)).await.unwrap().unwrap();
    let mut fates =
        Vec::from_iter(story.former_holds().map(|(_, former)| (former.number, former.fate.words())));
    fates.sort_unstable();
    assert_eq!(fates, [(1, "dismissed"), (2, "aged out"), (3, "released")]);
    assert!(story.held.is_empty() && !store.holds("adaword").await);
    assert_eq!((listed(&store).await, store.check().await.faults), (vec![id(1)], vec![]));
}

#[tokio::test]
async fn a_scrub_that_was_cut_short_is_finished_by_the_next_sweep() {
    let store = Fixture::on(Engine::Sqlite);
    store.apply([quarantine(id(1), ADA, &"adaword".repeat(3000))]).await;
    // As a crash between an erasure's commit and its scrub leaves things.
    store.sql("PRAGMA secure_delete = ON; DELETE FROM quarantine; INSERT INTO scrub_due VALUES (1)");
    assert!(store.holds("adaword").await);
    store.sweep(day(0), &Retention::default()).await.unwrap();
    assert!(!store.holds("adaword").await);
}

async fn retention_removes_old_trips_whole_from_the_files_and_the_log_still_verifies(engine: Engine) {
    let store = Fixture::on(engine);
    let retention = Retention { keep_days: 10, ..Retention::default() };
    let late = Entry { trip: Some(id(1)), reason: Some("adaword".into()), ..Entry::default() };
    store.commit(day(0), visit(id(1), ADA, "adaword", "beta")).await.unwrap();
    store.checkpoint(day(0)).await.unwrap();
    store.commit(day(5), visit(id(2), BEN, "benword", "beta")).await.unwrap();
    store.commit(day(5), vec![Change::Record(late)]).await.unwrap();

    store.sweep(day(10), &retention).await.unwrap();
    assert_eq!(listed(&store).await, [id(2), id(1)]);

    for _ in 0..2 {
        store.sweep(day(11), &retention).await.unwrap();
    }
    assert_eq!(listed(&store).await, [id(2)]);
    assert!(!store.holds("adaword").await && !store.holds(ADA).await && store.holds("benword").await);
    let found = store.check().await;
    assert_eq!((found.faults, found.first, found.last, found.signed_through), (vec![], 3, 8, 8));

    // In time the records of earlier removals go too.
    store.erase(day(12), BEN).await.unwrap();
    for n in [16, 22, 23, 40] {
        store.sweep(day(n), &retention).await.unwrap();
        assert_eq!(store.check().await.faults, [], "day {n}");
    }
    assert_eq!(store.check().await.records, 2);
}

async fn a_wrong_clock_neither_stops_retention_nor_empties_the_log(engine: Engine) {
    let store = Fixture::on(engine);
    let retention = Retention { keep_days: 10, ..Retention::default() };
    for (n, when) in [(1, day(9000)), (2, day(0)), (3, day(15)), (4, SystemTime::UNIX_EPOCH)] {
        store.commit(when, visit(id(n), ADA, "Ada", "beta")).await.unwrap();
    }
    store.sweep(SystemTime::UNIX_EPOCH, &retention).await.unwrap();
    assert_eq!(listed(&store).await.len(), 4);
    store.sweep(day(15), &retention).await.unwrap();
    assert_eq!(listed(&store).await, [id(3), id(4)]);
}

async fn each_kind_of_thing_is_kept_for_its_own_time(engine: Engine) {
    let store = Fixture::on(engine);
    store.apply(everything_about(ADA, "adaword")).await;
    store.apply([Change::Spend { trip: id(1), expires: day(0) }]).await;
    let kept_on = async |n, retention| {
        store.sweep(day(n), &retention).await.unwrap();
        [
            store.is_spent(id(1)).await.unwrap(),
            store.anyone_abroad().await.unwrap(),
            store.held(1).await.unwrap().is_some(),
            !listed(&store).await.is_empty(),
        ]
    };
    let (usual, for_ever) =
        (Retention::default(), Retention { keep_days: 0, quarantine_days: 0, login_days: 0 });
    assert_eq!(kept_on(1, usual).await, [true, true, true, true]);
    assert_eq!(kept_on(30, usual).await, [false, true, true, true]);
    assert_eq!(kept_on(9000, for_ever).await, [false, true, true, true]);
    assert_eq!(kept_on(31, usual).await, [false, false, true, true]);
    assert_eq!(kept_on(91, usual).await, [false, false, false, true]);
    assert_eq!(kept_on(366, usual).await, [false; 4]);
    assert!(store.is_written_outside(ADA, id(9), id(1)).await.unwrap());
}

async fn a_trip_left_open_is_closed_on_the_record_and_one_under_way_is_not(engine: Engine) {
    let store = Fixture::on(engine);
    for (n, when) in [(1, day(0)), (2, day(1))] {
        store.commit(when, visit(id(n), ADA, "Ada", "beta")[..1].into()).await.unwrap();
    }
    store.sweep(day(1) + Duration::from_secs(60), &Retention::default()).await.unwrap();

    let story = store.story(id(1)).await.unwrap().unwrap();
    assert_eq!((story.trip.outcome, story.trip.code.as_deref()), (Outcome::Failed, Some("abandoned")));
    assert_eq!(story.records[1].entry.kind, Kind::End);
    assert_eq!(store.story(id(2)).await.unwrap().unwrap().trip.outcome, Outcome::Open);
}

async fn sweeps_by_several_nodes_at_once_do_the_work_once(engine: Engine) {
    let store = Fixture::on(engine);
    store.apply(visit(id(1), ADA, "Ada", "beta")).await;
    store.commit(day(5), visit(id(2), BEN, "Ben", "beta")[..1].into()).await.unwrap();
    let mut sweeps = tokio::task::JoinSet::new();
    for node in [(); 3].map(|()| store.beside()) {
        sweeps.spawn(async move {
            node.sweep(day(11), day(11), &Retention { keep_days: 10, ..Retention::default() }).await
        });
    }
    assert_eq!(sweeps.join_all().await, [Ok(()), Ok(()), Ok(())]);
    let found = store.check().await;
    assert_eq!((found.faults, found.first, found.last), (vec![], 3, 6), "one end, and one retention");
}

#[test]
fn a_misspelt_limit_is_refused() {
    assert_eq!(toml::from_str("keep_days = 7"), Ok(Retention { keep_days: 7, ..Retention::default() }));
    assert!(toml::from_str::<Retention>("keep_day = 7").is_err());
}

#[tokio::test]
async fn an_erasure_fails_while_unwritten_records_lie_in_a_file() {
    let store = Fixture::on(Engine::Sqlite);
    fs::write(store.site.dir.path().join("gridward.db-unwritten"), "[]").unwrap();
    assert!(
        store.erase(day(1), ADA).await.unwrap_err().to_string().contains("gridward.db-unwritten may hold")
    );
    store.resume_unwritten().unwrap();
    store.erase(day(1), ADA).await.unwrap();
}
