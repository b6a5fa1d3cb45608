//! Files from other versions of Gridward.

use super::*;

#[test]
fn a_newer_schema_is_refused_and_left_alone() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join(FILE_NAME);
    Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let before = fs::read(&path).unwrap();
    let message = Store::open(dir.path(), None).err().unwrap().to_string();
    assert!(message.contains("newer Gridward (schema version 99"), "{message}");
    assert_eq!(fs::read(&path).unwrap(), before);
}

#[test]
fn a_file_that_is_no_database_is_called_damaged() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join(FILE_NAME), "not a database, but long enough to have a header".repeat(20))
        .unwrap();
    assert!(matches!(Store::open(dir.path(), None), Err(StoreError::Damaged(_))));
}

/// The fixture holds one of everything, an erasure and a retention among them.
#[tokio::test]
async fn a_database_of_schema_1_opens_verifies_and_carries_on() {
    let dir = TempDir::new().unwrap();
    Connection::open(dir.path().join(FILE_NAME))
        .unwrap()
        .execute_batch(include_str!("version-1.sql"))
        .unwrap();
    let store = Store::open(dir.path(), None).unwrap();

    let known = store.login(SESSION).await.unwrap().unwrap();
    assert_eq!((known.avatar, known.name.as_str(), known.visited), (ADA, "Ada Lace", vec![grid("beta")]));

    assert_eq!(store.snapshot(SESSION).await.unwrap().unwrap(), "worn");
    assert!(store.is_spent(id(3)).await.unwrap() && store.always_vet(ADA).await.unwrap());
    assert!(store.agreed_terms(ADA, grid("beta")).await.unwrap().is_some());
    assert!(store.is_written_outside(ADA, id(77), id(9)).await.unwrap());
    let (held, object) = store.held(1).await.unwrap().unwrap();
    assert!(held.released.is_some() && object == b"<hat/>");
    assert_eq!(store.links().await.unwrap()[0].1.name, "Docks");
    let story = store.story(id(3)).await.unwrap().unwrap();
    assert_eq!((story.trip.outcome, story.records.len()), (Outcome::Arrived, 4));

    store.commit(day(400), visit(id(4), ADA, "Ada Lace", "beta")).await.unwrap();
    let signed_by =
        "sha256:10c6903b9af7bc748471794c115cdf60077d5bb3f3c871363129e604e04d4cd9".parse().unwrap();
    let found = store.verify(verifier(vec![signed_by])).await.unwrap();
    assert_eq!((found.faults, found.first, found.removed, found.signed_through), (vec![], 3, 4, 12));
}

on_both_databases! {
    a_database_of_schema_2_opens_whole_and_doubts_a_date_far_ahead,
}

/// The tables of schema 2, filled from a store of today's.
async fn a_database_of_schema_2_opens_whole_and_doubts_a_date_far_ahead(engine: Engine) {
    let source = Fixture::on(engine);
    source.apply([ADA, BEN].into_iter().flat_map(|it| forgetting::everything_about(it, "word"))).await;
    source.checkpoint(day(0)).await.unwrap();
    let site = Site { key: source.site.key.clone(), ..Site::on(engine) };
    let released = &schema::MIGRATIONS[..2];
    let place = match &site.server {
        Some(server) => {
            released.iter().for_each(|migration| drop(server.sql(migration.postgres)));
            server.sql("UPDATE gridward_schema SET version = 2");
            crate::postgres(site.dir.path(), &site.url().unwrap()).unwrap()
        }
        None => {
            let file = Connection::open(site.dir.path().join(FILE_NAME)).unwrap();
            released.iter().for_each(|migration| file.execute_batch(migration.sqlite).unwrap());
            file.pragma_update(None, "user_version", 2).unwrap();
            Place::Sqlite(site.dir.path().join(FILE_NAME))
        }
    };
    let fill = move |from: &Transaction| {
        let mut db = place.connect()?;
        let to = db.write()?;
        for table in ["records", "checkpoints", "trips", "logins", "snapshots", "quarantine"] {
            let columns = schema::tables()?.into_iter().find(|it| it.name == table).unwrap().columns;
            let columns = columns.len() - usize::from(table == "trips");
            let insert = format!("INSERT INTO {table} VALUES ({})", vec!["?"; columns].join(", "));
            from.each(&format!("SELECT * FROM {table}"), (), |row| {
                to.execute(&insert, &*Vec::from_iter((0..columns).map(|n| row.value(n).unwrap()))).map(drop)
            })?;
        }
        to.commit()
    };
    source.report(fill).await.unwrap();

    let store = site.open();
    assert_eq!(store.check().await, source.check().await);
    assert_eq!(store.logins_of(ADA).await, source.logins_of(ADA).await);
    assert_eq!(store.held(2).await, source.held(2).await);
    assert_eq!(store.believed_time(day(400), Duration::ZERO).await, Ok(day(0)));
}

#[tokio::test]
async fn what_an_earlier_version_deleted_and_did_not_zero_is_gone_after_the_upgrade() {
    let site = Site::on(Engine::Sqlite);
    let file = Connection::open(site.dir.path().join(FILE_NAME)).unwrap();
    file.execute_batch(include_str!("version-1.sql")).unwrap();
    file.execute_batch(schema::MIGRATIONS[1].sqlite).unwrap();
    file.execute_batch("PRAGMA user_version = 2; PRAGMA secure_delete = FAST").unwrap();
    file.execute("UPDATE snapshots SET avatar_data = ?", ["adaword".repeat(30_000).as_bytes()]).unwrap();
    file.execute("DELETE FROM snapshots", []).unwrap();
    drop(file);
    let bytes = fs::read(site.dir.path().join(FILE_NAME)).unwrap();
    assert!(String::from_utf8_lossy(&bytes).contains("adaword"));
    assert!(!site.open().holds("adaword").await);
}
