//! The copy that takes deleted rows out of PostgreSQL's files.

use gridward_datadir::config::Retention;

use super::{forgetting::everything_about, *};
use crate::{scrub::Progress, sql::postgres::rewrite};

/// All that the server knows of the tables, but for their files.
const CATALOGUE: &str = "
    SELECT indexdef FROM pg_indexes WHERE schemaname NOT LIKE 'pg_%'
    UNION ALL SELECT conname || replace(pg_get_constraintdef(oid), ' NOT VALID', '') FROM pg_constraint WHERE oid >= 16384
    UNION ALL SELECT concat(oid::regclass, relowner, relacl, reloptions) FROM pg_class
        WHERE oid >= 16384 AND relnamespace::regnamespace::text != 'pg_toast'
    UNION ALL SELECT concat(attname, attacl) FROM pg_attribute WHERE attrelid >= 16384 AND attacl IS NOT NULL
    UNION ALL SELECT tablename FROM pg_publication_tables
    ORDER BY 1";

/// Does one step, as a process that starts for it and is killed after it.
async fn step(store: &Fixture) -> Progress {
    step_of(store.beside()).await
}

async fn step_of(store: Store) -> Progress {
    let step = |db: &mut sql::Connection| match db {
        sql::Connection::Postgres(db) => rewrite::step(db),
        sql::Connection::Sqlite(_) => unreachable!(),
    };
    store.0.chores.lend(step).await.unwrap()
}

fn query(store: &Fixture, sql: &str) -> Vec<String> {
    store.site.server.as_ref().unwrap().sql(sql)
}

#[tokio::test]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn what_is_written_between_any_two_steps_is_kept() {
    let (store, twin) = (Fixture::on(Engine::Postgres), Fixture::on(Engine::Sqlite));
    store.sql("INSERT INTO scrub_due VALUES (1)");
    let file = || query(&store, "SELECT pg_relation_filenode('records')");
    let (before, mut round) = (file(), 0);
    // Rows are added, changed and deleted, on both sides of where the copy has got to.
    while round < 6 || !matches!(step(&store).await, Progress::Done) {
        let (session, avatar) = (id(round % 7 + 1), id(round % 7 + 1));
        let mut changes = vec![
            login(session, avatar),
            Change::Snapshot { session, trip: id(round), avatar_data: round.to_string().into() },
            Change::Logout { session: id((round + 3) % 7 + 1) },
            Change::WrittenOutside { avatar, asset: id(round % 3) },
            Change::Consent { avatar, home: grid("beta"), terms: String::new() },
            Change::Record(Entry {
                trip: Some(id(round % 9)),
                code: Some(round.to_string()),
                ..Entry::default()
            }),
        ];
        changes.extend((round % 5 == 0).then(|| quarantine(id(round), avatar, "hat")));
        tokio::join!(store.apply(changes.clone()), twin.apply(changes));
        assert!(round % 8 > 0 || store.check().await.intact, "round {round}");
        round += 1;
    }
    assert_ne!(file(), before);
    assert_eq!(store.check().await.faults, []);

    let copy = TempDir::new().unwrap();
    store.backup(copy.path()).await.unwrap();
    // Records have random salts, and the check above covers them.
    let [ours, twins] = [copy.path(), twin.site.dir.path()].map(|dir| {
        Vec::from_iter(
            moving::contents(&dir.join(FILE_NAME)).into_iter().filter(|row| !row.starts_with("records")),
        )
    });
    assert_eq!(ours, twins);
}

#[tokio::test]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn the_tables_keep_what_the_operator_has_set_on_them() {
    let store = Fixture::on(Engine::Postgres);
    store.sql(
        "GRANT SELECT ON trips TO pg_monitor; GRANT SELECT (name) ON logins TO PUBLIC;
         CREATE INDEX by_region ON trips (lower(region)); ALTER TABLE logins SET (fillfactor = 70);
         CREATE PUBLICATION reports FOR TABLE trips",
    );
    let before = query(&store, CATALOGUE);
    for _ in 0..2 {
        store.apply(everything_about(ADA, "adaword")).await;
        store.erase(day(1), ADA).await.unwrap();
    }
    assert_eq!(query(&store, CATALOGUE), before);

    store.sql("CREATE VIEW report AS SELECT * FROM trips");
    let error = store.erase(day(1), ADA).await.unwrap_err().to_string();
    assert!(error.contains("table trips") && error.contains("depend"), "{error}");
    store.apply(visit(id(1), BEN, "Ben", "beta")).await;
    store.sql("DROP VIEW report");
    store.sweep(day(1), &Retention::default()).await.unwrap();
    assert_eq!(query(&store, CATALOGUE), before);
}

#[tokio::test]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_copy_that_lacks_rows_never_takes_the_tables_place() {
    let store = Fixture::on(Engine::Postgres);
    store.apply(everything_about(ADA, "adaword")).await;
    store.sql("INSERT INTO scrub_due VALUES (1)");
    for _ in 0..4 {
        step(&store).await;
    }
    assert!(!query(&store, "DELETE FROM gridward_rewrite.records RETURNING seq").is_empty());
    store.sweep(day(0), &Retention::default()).await.unwrap();
    let found = store.check().await;
    assert_eq!((found.faults, found.records), (vec![], 4));
    assert_eq!(query(&store, "SELECT count(*) FROM scrub_due"), ["0"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_gateway_in_another_schema_takes_no_part() {
    let store = Fixture::on(Engine::Postgres);
    store.sql("CREATE SCHEMA other; INSERT INTO scrub_due VALUES (1)");
    let url = format!("{}&options=-csearch_path%3Dother", store.site.server.as_ref().unwrap().url).into();
    let other = Store::open_with(store.site.dir.path(), Some(&url), store.site.key.clone()).unwrap();
    step(&store).await;
    assert!(matches!(step_of(other).await, Progress::Blocked));
}

#[tokio::test]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn default_privileges_open_no_table_that_was_closed() {
    let store = Fixture::on(Engine::Postgres);
    store.sql("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO pg_monitor");
    store.erase(day(1), ADA).await.unwrap();
    assert_eq!(query(&store, "SELECT has_table_privilege('pg_monitor', 'records', 'SELECT')"), ["f"]);
}
