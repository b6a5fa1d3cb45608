//! From SQLite to PostgreSQL, and back by way of a backup.

use gridward_trust::audit::Fault;

use super::{forgetting::everything_about, *};
use crate::transfer::{Moved, move_with};

/// A closed SQLite store with something in each table, and an empty server to move it to.
async fn lived_in(then: &str) -> Site {
    let store = Fixture::on(Engine::Sqlite);
    store.apply([everything_about(ADA, "ada"), everything_about(BEN, "ben")].concat()).await;
    store.apply([Change::Spend { trip: id(1), expires: day(0) }]).await;
    store
        .save_link(Link { id: id(7), grid: grid("beta"), region: id(9), name: "Docks".into() })
        .await
        .unwrap();
    store.erase(day(1), BEN).await.unwrap();
    store.sql(then);
    Site { server: Some(Scratch::new()), ..store.close() }
}

fn try_move(site: &Site) -> Result<Moved, StoreError> {
    move_with(site.dir.path(), &site.url().unwrap(), &*site.key)
}

/// Every value of every table.
pub(super) fn contents(file: &std::path::Path) -> Vec<String> {
    let mut db = Place::Sqlite(file.to_owned()).connect().unwrap();
    let (tx, mut rows) = (db.read().unwrap(), Vec::new());
    for schema::Table { name, columns } in schema::tables().unwrap() {
        let show = |row: &sql::Row| {
            Ok(format!("{name} {:?}", (0..columns.len()).map(|n| row.value(n)).collect::<Vec<_>>()))
        };
        rows.extend(tx.all(&format!("SELECT * FROM {name}"), (), show).unwrap());
    }
    rows.sort();
    rows
}

#[tokio::test]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn everything_survives_a_move_a_backup_and_a_restore() {
    let site = lived_in("").await;
    assert!(site.try_open().err().unwrap().to_string().contains("run `gridward move-database`"));
    let moved = try_move(&site).unwrap();
    assert_eq!((moved.log.intact, moved.rows["records"], moved.rows["snapshots"]), (true, 9, 1));
    assert!(!site.dir.path().join(FILE_NAME).exists());

    let (store, copy) = (site.open(), TempDir::new().unwrap());
    store.backup(copy.path()).await.unwrap();
    assert_eq!(contents(&copy.path().join(FILE_NAME)), contents(&moved.kept_as));

    let restored = Site { key: store.site.key.clone(), dir: copy, server: Some(Scratch::new()) };
    assert_eq!(try_move(&restored).unwrap().log, moved.log);
    for store in [store, restored.open()] {
        let spend = Change::Spend { trip: id(1), expires: day(0) };
        assert_eq!(store.commit(day(2), vec![spend]).await, Err(StoreError::AlreadySpent));
        store.apply(everything_about(BEN, "ben")).await;
        assert_eq!(
            store.waiting(false, None, 1).await.unwrap().0[0].held.number,
            3,
            "the erased object's number is not reused"
        );
        assert_eq!(store.check().await.faults, []);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_move_is_refused_while_the_file_is_in_use_and_into_a_database_that_is() {
    let site = lived_in("").await;
    let serving = Store::open(site.dir.path(), None).unwrap();
    assert!(try_move(&site).unwrap_err().to_string().contains("stop the gateway first"));
    serving.commit(day(2), vec![login(SESSION, ADA)]).await.unwrap();
    drop(serving);

    let other = Store::open(TempDir::new().unwrap().path(), site.url().as_ref()).unwrap();
    other.commit(day(2), vec![Change::AlwaysVet { avatar: BEN, on: true }]).await.unwrap();
    assert!(try_move(&site).unwrap_err().to_string().contains("not empty (its table always_vet"));
    assert_eq!(other.last_seq().await, Ok(0));
}

#[tokio::test]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_move_that_fails_late_leaves_both_sides_as_they_were() {
    // The first is no id to PostgreSQL. The second is a fault of the file that its copy would hide.
    for (damage, repair) in [
        ("UPDATE links SET region = x'00'", "DELETE FROM links"),
        ("CREATE TABLE stray (a)", "DROP TABLE stray"),
    ] {
        let site = lived_in(damage).await;
        try_move(&site).unwrap_err();
        assert_eq!(site.server.as_ref().unwrap().sql("SELECT count(*) FROM records"), ["0"]);
        Connection::open(site.dir.path().join(FILE_NAME)).unwrap().execute_batch(repair).unwrap();
        assert!(try_move(&site).unwrap().log.intact);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_log_with_a_fault_moves_with_its_fault() {
    let site = lived_in("UPDATE records SET at = at + 1 WHERE seq = 4").await;
    let faults: Vec<Fault> = try_move(&site).unwrap().log.faults;
    assert!(!faults.is_empty());
    assert_eq!(site.open().check().await.faults, faults);
}

#[tokio::test]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_nul_that_an_earlier_version_stored_neither_fails_the_check_nor_the_move() {
    let store = Fixture::on(Engine::Sqlite);
    store.apply(visit(id(1), ADA, "a\0b", "beta")).await;
    store.shell().execute("UPDATE trips SET name = ?", ["a\0b"]).unwrap();
    assert!(try_move(&Site { server: Some(Scratch::new()), ..store.close() }).unwrap().log.intact);
}
