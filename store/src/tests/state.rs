//! Logins, cookies, links and the rest of what trips read back.

use super::*;
use crate::{items::MAX_WRITTEN_OUTSIDE, links::MAX_LINKS, logins::MAX_VISITED, travellers::MAX_CONSENTS};

on_both_databases! {
    a_cookie_stays_spent_across_a_restart_and_its_replay_writes_nothing,
    a_login_is_filled_in_but_never_rebound,
    a_session_id_is_nowhere_in_the_files,
    a_trip_over_several_grids_and_a_restart_keeps_its_snapshot_until_home,
    a_departure_without_a_snapshot_is_the_logins_trip,
    what_comes_before_its_login_is_kept_for_it,
    two_logins_of_one_avatar_keep_their_own_snapshots,
    visiting_too_many_grids_forgets_none_of_the_first_and_forces_vetting,
    choices_and_outside_writes_belong_to_one_avatar,
    outside_writes_past_the_bound_are_refused,
    a_link_keeps_its_number_even_when_the_table_is_full,
    releasing_clears_that_very_object_and_is_recorded_once,
    the_oldest_consent_makes_way_when_the_table_is_full,
    the_directory_follows_its_people_and_rests_their_ids,
}

fn abroad(session: Uuid, name: &str) -> Change {
    Change::Abroad { session, grid: grid(name) }
}

/// Begins a statement that has the table `n`, with these numbers in its column `i`.
fn numbers(first: i64, last: i64) -> String {
    format!("WITH RECURSIVE n(i) AS (SELECT {first} UNION ALL SELECT i + 1 FROM n WHERE i < {last})")
}

fn snapshot(session: Uuid, trip: Uuid, data: &'static str) -> Change {
    Change::Snapshot { session, trip, avatar_data: data.into() }
}

async fn a_cookie_stays_spent_across_a_restart_and_its_replay_writes_nothing(engine: Engine) {
    let store = Fixture::on(engine);
    let spend = Change::Spend { trip: id(1), expires: day(0) };
    assert!(!store.is_spent(id(1)).await.unwrap());
    store.apply([spend.clone()]).await;

    let store = store.restart();
    assert!(store.is_spent(id(1)).await.unwrap());
    assert_eq!(store.commit(day(0), vec![login(SESSION, ADA), spend]).await, Err(StoreError::AlreadySpent));
    assert_eq!(store.login(SESSION).await.unwrap(), None);
}

async fn a_login_is_filled_in_but_never_rebound(engine: Engine) {
    let store = Fixture::on(engine);
    let told = |name: &str| Change::Login { session: SESSION, avatar: ADA, name: name.into() };
    store.apply([told("")]).await;
    store.apply([told("Ada"), told("Eve")]).await;
    assert_eq!(store.commit(day(0), vec![login(SESSION, BEN)]).await, Err(StoreError::LoginMismatch));

    let known = store.login(SESSION).await.unwrap().unwrap();
    assert_eq!((known.avatar, known.name.as_str()), (ADA, "Ada"));
}

async fn a_session_id_is_nowhere_in_the_files(engine: Engine) {
    let store = Fixture::on(engine);
    store.apply([login(SESSION, ADA), abroad(SESSION, "beta"), snapshot(SESSION, id(1), "worn")]).await;
    assert!(store.holds(ADA).await);
    assert!(!store.holds(SESSION).await && !store.holds(SESSION.to_string()).await);
}

async fn a_trip_over_several_grids_and_a_restart_keeps_its_snapshot_until_home(engine: Engine) {
    let store = Fixture::on(engine);
    store.apply([login(SESSION, ADA), snapshot(SESSION, id(1), "worn"), abroad(SESSION, "beta")]).await;
    let store = store.restart();
    store.apply([abroad(SESSION, "gamma"), abroad(SESSION, "beta")]).await;

    let known = store.login(SESSION).await.unwrap().unwrap();
    assert_eq!((known.abroad_at, known.trip), (Some(grid("beta")), Some(id(1))));
    assert_eq!(known.visited, [grid("beta"), grid("gamma")]);
    assert_eq!(store.snapshot(SESSION).await.unwrap().unwrap(), "worn");
    assert!(store.anyone_abroad().await.unwrap());

    store.apply([Change::Home { session: SESSION }]).await;
    let known = store.login(SESSION).await.unwrap().unwrap();
    assert_eq!((known.abroad_at, known.trip, known.visited), (None, None, vec![]));
    assert_eq!(store.snapshot(SESSION).await.unwrap(), None);
    assert!(!store.anyone_abroad().await.unwrap());
}

async fn a_departure_without_a_snapshot_is_the_logins_trip(engine: Engine) {
    let store = Fixture::on(engine);
    store
        .apply([login(SESSION, ADA), abroad(SESSION, "beta")].into_iter().chain(visit(
            id(5),
            ADA,
            "Ada",
            "home",
        )))
        .await;
    assert_eq!(store.login(SESSION).await.unwrap().unwrap().trip, Some(id(5)));
}

async fn what_comes_before_its_login_is_kept_for_it(engine: Engine) {
    let store = Fixture::on(engine);
    store.apply([abroad(SESSION, "beta")]).await;
    assert_eq!(store.login(SESSION).await.unwrap(), None);
    store.apply([login(SESSION, ADA)]).await;
    assert_eq!(store.login(SESSION).await.unwrap().unwrap().visited, [grid("beta")]);
}

async fn two_logins_of_one_avatar_keep_their_own_snapshots(engine: Engine) {
    let store = Fixture::on(engine);
    for (session, data) in [(id(1), "first"), (id(2), "second")] {
        store.apply([login(session, ADA), abroad(session, "beta"), snapshot(session, session, data)]).await;
    }
    assert_eq!(store.logins_of(ADA).await.unwrap().len(), 2);

    store.apply([Change::Logout { session: id(1) }]).await;
    assert_eq!(store.snapshot(id(1)).await.unwrap(), None);
    assert_eq!(store.snapshot(id(2)).await.unwrap().unwrap(), "second");

    store.apply([Change::Home { session: id(2) }]).await;
    assert_eq!(store.snapshot(id(2)).await.unwrap(), None);
}

async fn visiting_too_many_grids_forgets_none_of_the_first_and_forces_vetting(engine: Engine) {
    let store = Fixture::on(engine);
    store.apply([login(SESSION, ADA)]).await;
    store.apply((0..MAX_VISITED).map(|n| abroad(SESSION, &format!("g{n}")))).await;
    assert!(!store.always_vet(ADA).await.unwrap());

    store.apply([abroad(SESSION, "one-more"), abroad(SESSION, "two-more")]).await;
    let known = store.login(SESSION).await.unwrap().unwrap();
    assert_eq!((known.visited.len(), &known.visited[0]), (MAX_VISITED + 1, &grid("g0")));
    assert_eq!(known.visited[MAX_VISITED].host(), "too-many-grids.invalid");
    assert_eq!(known.abroad_at, Some(grid("two-more")));
    assert!(store.always_vet(ADA).await.unwrap());

    store.apply([Change::Home { session: SESSION }]).await;
    assert!(!store.always_vet(ADA).await.unwrap());
}

async fn choices_and_outside_writes_belong_to_one_avatar(engine: Engine) {
    let store = Fixture::on(engine);
    let written = Change::WrittenOutside { avatar: ADA, asset: id(1) };
    store.apply([Change::AlwaysVet { avatar: ADA, on: true }, written.clone(), written]).await;
    store.apply([Change::Consent { avatar: ADA, home: grid("beta"), terms: String::new() }]).await;

    assert!(store.is_written_outside(ADA, id(9), id(1)).await.unwrap());
    assert!(!store.is_written_outside(ADA, id(9), id(2)).await.unwrap());
    assert!(!store.is_written_outside(BEN, id(9), id(1)).await.unwrap());
    assert!(store.agreed_terms(ADA, grid("beta").at(8002, true)).await.unwrap().is_some());
    assert_eq!(store.agreed_terms(ADA, grid("gamma")).await, Ok(None));
    assert!(store.always_vet(ADA).await.unwrap() && !store.always_vet(BEN).await.unwrap());
    store.apply([Change::AlwaysVet { avatar: ADA, on: false }]).await;
    assert!(!store.always_vet(ADA).await.unwrap());
}

async fn outside_writes_past_the_bound_are_refused(engine: Engine) {
    let store = Fixture::on(engine);
    let ada = ADA.simple();
    let row = store.either(
        format!("x'{ada}', unhex(printf('%032x', i))"),
        format!("'{ada}', lpad(to_hex(i), 32, '0')::uuid"),
    );
    store
        .sql(&format!("{} INSERT INTO written_outside SELECT {row} FROM n", numbers(1, MAX_WRITTEN_OUTSIDE)));
    store.apply([Change::WrittenOutside { avatar: ADA, asset: id(1) }]).await;
    let one_more = store.commit(day(0), vec![Change::WrittenOutside { avatar: ADA, asset: BEN }]).await;
    assert!(matches!(one_more, Err(StoreError::TableFull(_))));
}

async fn a_link_keeps_its_number_even_when_the_table_is_full(engine: Engine) {
    let store = Fixture::on(engine);
    let link = |n, name: &str| Link { id: id(n), grid: grid("beta"), region: id(9), name: name.into() };
    assert_eq!(store.save_link(link(7, "Docks")).await, Ok(1));
    assert_eq!(store.save_link(link(8, "Hill")).await, Ok(2));
    assert_eq!(store.save_link(link(7, "Docks")).await, Ok(1));

    store.sql(&format!("UPDATE links SET number = {MAX_LINKS} WHERE number = 2"));
    assert_eq!(store.save_link(link(6, "Bay")).await, Err(StoreError::TableFull("links")));
    assert_eq!(store.save_link(link(7, "Pier")).await, Ok(1));
    assert_eq!(store.links().await.unwrap(), [(1, link(7, "Pier")), (MAX_LINKS, link(8, "Hill"))]);
    store.replace_link(1, link(6, "Bay")).await.unwrap();
    assert_eq!(store.links().await.unwrap()[0], (1, link(6, "Bay")));
}

async fn releasing_clears_that_very_object_and_is_recorded_once(engine: Engine) {
    let store = Fixture::on(engine);
    store.apply(visit(id(1), ADA, "Ada", "beta")).await;
    store.apply([quarantine(id(1), ADA, "<a/>"), quarantine(id(1), ADA, "<b/>")]).await;

    for n in [1, 2] {
        assert_eq!(store.beside().release(day(n), 2).await.unwrap().unwrap().released, Some(day(1).into()));
    }
    assert_eq!(store.release(day(1), 3).await.unwrap(), None);
    assert_eq!(store.held(2).await.unwrap().unwrap().1, b"<b/>");
    assert_eq!(store.held(1).await.unwrap().unwrap().0.released, None);

    let story = store.story(id(1)).await.unwrap().unwrap();
    assert_eq!(story.records[3..].iter().map(|event| event.entry.kind).collect::<Vec<_>>(), [Kind::Release]);
    assert_eq!((story.trip.outcome, story.held.len()), (Outcome::Arrived, 2));
    assert!(store.check().await.intact);
}

async fn the_oldest_consent_makes_way_when_the_table_is_full(engine: Engine) {
    let store = Fixture::on(engine);
    let consent = |avatar| vec![Change::Consent { avatar, home: grid("beta"), terms: String::new() }];
    store.commit(day(0), consent(ADA)).await.unwrap();
    let fill = "INSERT INTO consents SELECT avatar, CAST(i AS TEXT), given + 1, terms FROM n, consents";
    store.sql(&format!("{} {fill}", numbers(2, MAX_CONSENTS)));
    store.commit(day(1), consent(BEN)).await.unwrap();
    assert_eq!(store.agreed_terms(ADA, grid("beta")).await, Ok(None));
    assert_eq!(store.agreed_terms(BEN, grid("beta")).await, Ok(Some(String::new())));
}

async fn the_directory_follows_its_people_and_rests_their_ids(engine: Engine) {
    let store = Fixture::on(engine);
    let arrive = Change::Arrive { session: id(1), visitor: None, region: "Docks".into() };
    let describe = Change::Describe { session: id(1), field: Field::Name, value: "Countess".into() };
    store
        .apply([login(id(1), ADA), arrive, describe, Change::Seen { session: id(1) }, login(id(2), BEN)])
        .await;
    let ada = store.stay(1).await.unwrap().unwrap();
    assert_eq!((ada.name.as_str(), ada.region.as_deref()), ("Countess", Some("Docks")));
    store.apply([abroad(id(1), "beta")]).await;
    let ada = store.stay_of(id(1)).await.unwrap().unwrap();
    assert_eq!((ada.abroad_at, ada.region), (Some(grid("beta")), None));

    let ids = async || store.stays().await.unwrap().iter().map(|stay| stay.id).collect::<Vec<_>>();
    store.apply([Change::Kick { avatar: ADA }, login(id(3), ADA)]).await;
    assert_eq!(ids().await, [2, 3]);
    store.expire_stays(day(1), vec![3], day(1)).await.unwrap();
    store.commit(day(1), vec![login(id(4), id(4)), login(id(5), id(5))]).await.unwrap();
    assert_eq!(ids().await, [1, 3, 4]);
}
