//! Logins, cookies, links and the rest of what trips read back.

use std::collections::HashSet;

use super::*;
use crate::store::{
    links::MAX_LINKS,
    logins::MAX_VISITED,
    travellers::{MAX_CONSENTS, MAX_WRITTEN_OUTSIDE},
};

fn abroad(session: Uuid, name: &str) -> Change {
    Change::Abroad { session, grid: grid(name) }
}

fn snapshot(session: Uuid, trip: Uuid, data: &'static str) -> Change {
    Change::Snapshot { session, trip, avatar_data: data.into() }
}

#[tokio::test]
async fn a_cookie_stays_spent_across_a_restart_and_its_replay_writes_nothing() {
    let store = Fixture::new();
    let spend = Change::Spend { trip: id(1), expires: day(0) };
    assert!(!store.is_spent(id(1)).await.unwrap());
    store.apply([spend.clone()]).await;

    let store = store.restart();
    assert!(store.is_spent(id(1)).await.unwrap());
    assert_eq!(store.commit(day(0), vec![login(SESSION, ADA), spend]).await, Err(StoreError::AlreadySpent));
    assert_eq!(store.login(SESSION).await.unwrap(), None);
}

#[tokio::test]
async fn a_login_is_filled_in_but_never_rebound() {
    let store = Fixture::new();
    let told = |name: &str| Change::Login { session: SESSION, avatar: ADA, name: name.into() };
    store.apply([told("")]).await;
    store.apply([told("Ada"), told("Eve")]).await;
    assert_eq!(store.commit(day(0), vec![login(SESSION, BEN)]).await, Err(StoreError::LoginMismatch));

    let known = store.login(SESSION).await.unwrap().unwrap();
    assert_eq!((known.avatar, known.name.as_str()), (ADA, "Ada"));
}

#[tokio::test]
async fn a_session_id_is_nowhere_in_the_files() {
    let store = Fixture::new();
    store.apply([login(SESSION, ADA), abroad(SESSION, "beta"), snapshot(SESSION, id(1), "worn")]).await;
    assert!(store.files_hold(ADA));
    assert!(!store.files_hold(SESSION) && !store.files_hold(SESSION.to_string()));
}

#[tokio::test]
async fn a_trip_over_several_grids_and_a_restart_keeps_its_snapshot_until_home() {
    let store = Fixture::new();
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

#[tokio::test]
async fn a_departure_without_a_snapshot_is_the_logins_trip() {
    let store = Fixture::new();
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

#[tokio::test]
async fn what_comes_before_its_login_is_kept_for_it() {
    let store = Fixture::new();
    store.apply([abroad(SESSION, "beta")]).await;
    assert_eq!(store.login(SESSION).await.unwrap(), None);
    store.apply([login(SESSION, ADA)]).await;
    assert_eq!(store.login(SESSION).await.unwrap().unwrap().visited, [grid("beta")]);
}

#[tokio::test]
async fn two_logins_of_one_avatar_keep_their_own_snapshots_and_share_a_relay() {
    let store = Fixture::new();
    for (session, data) in [(id(1), "first"), (id(2), "second")] {
        store.apply([login(session, ADA), abroad(session, "beta"), snapshot(session, session, data)]).await;
    }
    store.apply([Change::Relay { avatar: ADA, grid: grid("beta") }]).await;
    assert_eq!(store.logins_of(ADA).await.unwrap().len(), 2);

    store.apply([Change::Logout { session: id(1) }]).await;
    assert_eq!(store.snapshot(id(1)).await.unwrap(), None);
    assert_eq!(store.snapshot(id(2)).await.unwrap().unwrap(), "second");
    assert_eq!(store.relay(ADA).await.unwrap(), Some(grid("beta")));

    store.apply([Change::Home { session: id(2) }]).await;
    assert_eq!(store.relay(ADA).await.unwrap(), None);
}

#[tokio::test]
async fn visiting_too_many_grids_forgets_none_of_the_first_and_forces_vetting() {
    let store = Fixture::new();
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

#[tokio::test]
async fn choices_and_outside_writes_belong_to_one_avatar() {
    let store = Fixture::new();
    let written = Change::WrittenOutside { avatar: ADA, item: id(1) };
    store.apply([Change::AlwaysVet { avatar: ADA, on: true }, written.clone(), written]).await;
    store.apply([Change::Consent { avatar: ADA, home: grid("beta") }]).await;

    assert_eq!(store.written_outside(ADA, vec![id(1), id(2)]).await.unwrap(), HashSet::from([id(1)]));
    assert!(store.written_outside(BEN, vec![id(1)]).await.unwrap().is_empty());
    assert!(store.has_consented(ADA, grid("beta").at(8002, true)).await.unwrap());
    assert!(!store.has_consented(ADA, grid("gamma")).await.unwrap());
    assert!(store.always_vet(ADA).await.unwrap() && !store.always_vet(BEN).await.unwrap());
    store.apply([Change::AlwaysVet { avatar: ADA, on: false }]).await;
    assert!(!store.always_vet(ADA).await.unwrap());
}

#[tokio::test]
async fn outside_writes_past_the_bound_are_refused() {
    let store = Fixture::new();
    let fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT ?)
                INSERT INTO written_outside SELECT ?, unhex(printf('%032x', i)) FROM n";
    store.shell().execute(fill, (MAX_WRITTEN_OUTSIDE, ADA)).unwrap();
    store.apply([Change::WrittenOutside { avatar: ADA, item: id(1) }]).await;
    let one_more = store.commit(day(0), vec![Change::WrittenOutside { avatar: ADA, item: BEN }]).await;
    assert!(matches!(one_more, Err(StoreError::TableFull(_))));
}

#[tokio::test]
async fn a_link_keeps_its_number_even_when_the_table_is_full() {
    let store = Fixture::new();
    let link = |n, name: &str| Link { id: id(n), grid: grid("beta"), region: id(9), name: name.into() };
    assert_eq!(store.save_link(link(7, "Docks")).await, Ok(1));
    assert_eq!(store.save_link(link(8, "Hill")).await, Ok(2));
    assert_eq!(store.save_link(link(7, "Docks")).await, Ok(1));

    store.shell().execute("UPDATE links SET number = ? WHERE number = 2", [MAX_LINKS]).unwrap();
    assert_eq!(store.save_link(link(6, "Bay")).await, Err(StoreError::TableFull("links")));
    assert_eq!(store.save_link(link(7, "Pier")).await, Ok(1));
    assert_eq!(store.links().await.unwrap(), [(1, link(7, "Pier")), (MAX_LINKS, link(8, "Hill"))]);
}

#[tokio::test]
async fn releasing_clears_that_very_object_and_is_recorded_once() {
    let store = Fixture::new();
    store.apply(visit(id(1), ADA, "Ada", "beta")).await;
    store.apply([quarantine(id(1), ADA, "<a/>"), quarantine(id(1), ADA, "<b/>")]).await;
    assert_eq!(store.released(ADA).await.unwrap(), []);

    for n in [1, 2] {
        assert_eq!(store.beside().release(day(n), 2).await.unwrap().unwrap().released, Some(day(1).into()));
    }
    assert_eq!(store.release(day(1), 3).await.unwrap(), None);
    assert_eq!(store.released(ADA).await.unwrap(), [Released { item: id(77), object: "<b/>".into() }]);
    assert_eq!(store.released(BEN).await.unwrap(), []);

    let story = store.story(id(1)).await.unwrap().unwrap();
    assert_eq!(story.records[3..].iter().map(|event| event.entry.kind).collect::<Vec<_>>(), [Kind::Release]);
    assert_eq!((story.trip.outcome, story.held.len()), (Outcome::Arrived, 2));
    assert!(store.check().await.intact);
}

#[tokio::test]
async fn the_oldest_consent_makes_way_when_the_table_is_full() {
    let store = Fixture::new();
    let consent = |avatar| vec![Change::Consent { avatar, home: grid("beta") }];
    store.commit(day(0), consent(ADA)).await.unwrap();
    let fill = "WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
                INSERT INTO consents SELECT x'00', i, (SELECT given + 1 FROM consents WHERE avatar = ?) FROM n";
    store.shell().execute(fill, (MAX_CONSENTS, ADA)).unwrap();
    store.commit(day(1), consent(BEN)).await.unwrap();
    assert_eq!(store.has_consented(ADA, grid("beta")).await, Ok(false));
    assert_eq!(store.has_consented(BEN, grid("beta")).await, Ok(true));
}
