//! What someone who can write the file, but has no key, cannot hide.

use gridward_datadir::config::Retention;
use gridward_trust::audit::Fault;

use super::*;

on_both_databases! {
    edits_to_the_log_are_found,
    an_edit_to_any_column_of_a_summary_is_found,
    an_imitation_of_erasure_is_found_even_after_a_real_one,
    getting_a_trip_erased_with_someone_else_leaves_a_fault,
    getting_records_retired_by_backdating_them_leaves_a_fault_for_as_long_as_records_are_kept,
    getting_a_trip_retired_by_renumbering_its_summary_leaves_a_fault,
    backdating_under_a_chain_that_was_computed_anew_leaves_a_fault,
    a_tail_cut_with_its_checkpoint_shows_against_one_kept_elsewhere,
    a_new_checkpoint_replaces_that_days_last_unless_it_is_evidence,
    checkpoints_by_a_retired_key_hold_while_that_key_is_known,
}

/// Records 1 to 9 are three visits, the second of them Ben's; all are signed.
async fn three_visits(engine: Engine) -> Fixture {
    let store = Fixture::on(engine);
    for (n, avatar) in [(1, ADA), (2, BEN), (3, ADA)] {
        store.apply(visit(id(n), avatar, "Someone", "beta")).await;
    }
    store.checkpoint(day(0)).await.unwrap();
    assert!(store.check().await.intact);
    store
}

async fn assert_found(store: &Fixture, sql: &str, expected: &str) {
    store.sql(sql);
    let found = store.beside().verify(verifier(vec![store.site.key.pin()])).await.unwrap();
    assert!(!found.intact, "{sql}");
    assert!(
        found.faults.iter().any(|fault| fault.to_string().contains(expected)),
        "{sql}: {:?}",
        found.faults
    );
}

async fn edits_to_the_log_are_found(engine: Engine) {
    let trigger = match engine {
        Engine::Sqlite => "CREATE TRIGGER quiet BEFORE INSERT ON records BEGIN SELECT raise(IGNORE); END",
        Engine::Postgres => {
            "CREATE TRIGGER quiet BEFORE UPDATE ON records FOR EACH ROW
                             EXECUTE FUNCTION suppress_redundant_updates_trigger()"
        }
    };
    for (sql, expected) in [
        ("UPDATE records SET entry = replace(entry, 'beta', 'gamma') WHERE seq = 4", "record 4 was edited"),
        ("UPDATE records SET entry = 'not JSON' WHERE seq = 4", "record 4 was edited"),
        ("UPDATE records SET at = at + 1 WHERE seq = 5", "record 5 does not follow"),
        ("UPDATE records SET hash = salt WHERE seq = 5", "damaged"),
        ("UPDATE records SET seq = -1 WHERE seq = 5", "removed or reordered"),
        ("DELETE FROM records WHERE seq = 5", "record 6 comes where record 5 should"),
        ("DELETE FROM records WHERE seq < 4; DELETE FROM trips WHERE number = 1", "starts at record 4"),
        ("DELETE FROM records WHERE seq > 6; DELETE FROM trips WHERE number = 7", "ends at record 6"),
        ("UPDATE checkpoints SET seq = 6", "not signed by a key of this gateway"),
        ("UPDATE records SET trip = NULL WHERE seq = 5", "filed under another trip"),
        (trigger, "triggers"),
        ("ALTER TABLE trips RENAME COLUMN code TO other", "tables"),
        ("DROP TABLE checkpoints", "tables"),
    ] {
        assert_found(&three_visits(engine).await, sql, expected).await;
    }
}

async fn an_edit_to_any_column_of_a_summary_is_found(engine: Engine) {
    let store = three_visits(engine).await;
    let shell = schema::model().unwrap();
    let mut columns = shell.prepare("SELECT name, type FROM pragma_table_info('trips')").unwrap();
    let columns: Vec<(String, String)> =
        columns.query_map([], |row| Ok((row.get(0)?, row.get(1)?))).unwrap().flatten().collect();
    assert_eq!(columns.len(), 20);
    for (column, kind) in columns {
        let value = match kind.as_str() {
            "INTEGER" => "99",
            "TEXT" => "'other'",
            _ => store.either("zeroblob(16)", "gen_random_uuid()"),
        };
        let sql = format!("UPDATE trips SET {column} = {value} WHERE number = 4");
        assert_found(&three_visits(engine).await, &sql, "summary of trip").await;
    }
    assert_found(&store, "DELETE FROM trips WHERE number = 4", "summary of trip").await;
}

#[tokio::test]
async fn an_index_that_leaves_a_trip_out_is_found() {
    let store = three_visits(Engine::Sqlite).await;
    let genuine: String = store
        .shell()
        .query_row("SELECT sql FROM sqlite_schema WHERE name = 'trips_by_avatar'", [], |row| row.get(0))
        .unwrap();
    let sql = format!(
        "DROP INDEX trips_by_avatar;
         CREATE INDEX trips_by_avatar ON trips (avatar, began) WHERE number != 4;
         PRAGMA writable_schema = ON;
         UPDATE sqlite_schema SET sql = '{genuine}' WHERE name = 'trips_by_avatar';"
    );
    assert_found(&store, &sql, "trips_by_avatar").await;
}

async fn an_imitation_of_erasure_is_found_even_after_a_real_one(engine: Engine) {
    let store = three_visits(engine).await;
    let imitation = "UPDATE records SET trip = NULL, salt = NULL, entry = NULL WHERE seq BETWEEN 4 AND 6;
                     DELETE FROM trips WHERE number = 4";
    store.sql(imitation);
    store.erase(day(1), ADA).await.unwrap();
    assert_eq!(store.check().await.faults, [Fault::Emptied(4), Fault::Emptied(5), Fault::Emptied(6)]);
}

async fn getting_a_trip_erased_with_someone_else_leaves_a_fault(engine: Engine) {
    for sql in [
        format!(
            "UPDATE records SET entry = replace(entry, '{BEN}', '{ADA}') WHERE seq = 4;
                 INSERT INTO mentions SELECT avatar, 4 FROM trips WHERE number = 1"
        ),
        "UPDATE records SET trip = (SELECT trip FROM records WHERE seq = 1) WHERE seq = 5".into(),
    ] {
        let store = three_visits(engine).await;
        store.sql(&sql);
        assert!(store.erase(day(1), ADA).await.unwrap().records > 6);
        assert!(store.check().await.faults.contains(&Fault::FaultyBeforeRemoval(10)), "{sql}");
    }
}

async fn getting_records_retired_by_backdating_them_leaves_a_fault_for_as_long_as_records_are_kept(
    engine: Engine,
) {
    let store = three_visits(engine).await;
    store.sql("UPDATE records SET at = 1000 WHERE seq <= 6");
    for n in [1, 366] {
        store.sweep(day(n), &Retention::default()).await.unwrap();
        assert_eq!(store.check().await.faults, [Fault::FaultyBeforeRemoval(10)]);
    }
    store.sweep(day(367), &Retention::default()).await.unwrap();
    assert!(store.check().await.intact);
}

async fn getting_a_trip_retired_by_renumbering_its_summary_leaves_a_fault(engine: Engine) {
    let store = three_visits(engine).await;
    store.commit(day(300), visit(id(4), BEN, "Ben", "beta")).await.unwrap();
    store.sql("UPDATE trips SET number = 2 WHERE number = 10");
    store.sweep(day(366), &Retention::default()).await.unwrap();
    assert_eq!(store.check().await.faults, [Fault::FaultyBeforeRemoval(13)]);
}

async fn backdating_under_a_chain_that_was_computed_anew_leaves_a_fault(engine: Engine) {
    let store = three_visits(engine).await;
    store.sql("DELETE FROM records; DELETE FROM trips");
    let forged = (1..=4).flat_map(|n| visit(id(n), ADA, "Someone", "beta"));
    store.commit(SystemTime::UNIX_EPOCH, forged.collect()).await.unwrap();
    store.sweep(day(1), &Retention::default()).await.unwrap();
    assert_eq!(store.check().await.faults, [Fault::FaultyBeforeRemoval(13)]);
}

async fn a_tail_cut_with_its_checkpoint_shows_against_one_kept_elsewhere(engine: Engine) {
    let store = three_visits(engine).await;
    let kept = store.checkpoint(day(0)).await.unwrap().unwrap();
    let cut =
        "DELETE FROM records WHERE seq > 6; DELETE FROM trips WHERE number = 7; DELETE FROM checkpoints";
    store.sql(cut);
    let against_kept = async || {
        let mut verifier = verifier(vec![store.site.key.pin()]);
        verifier.checkpoint(&kept);
        store.verify(verifier).await.unwrap().faults
    };
    assert_eq!(against_kept().await, [Fault::CutTail { last: 6, signed: 9 }]);

    store.apply(visit(id(4), ADA, "Ada", "beta")).await;
    assert_eq!(against_kept().await, [Fault::Rewritten(9)]);
}

async fn a_new_checkpoint_replaces_that_days_last_unless_it_is_evidence(engine: Engine) {
    let store = three_visits(engine).await;
    store.apply(visit(id(4), ADA, "Ada", "beta")).await;
    store.checkpoint(day(0)).await.unwrap();
    assert_eq!(store.report(log::checkpoints).await.unwrap().len(), 1);

    store.sql("DELETE FROM records WHERE seq > 9; DELETE FROM trips WHERE number = 10");
    store.apply(visit(id(5), ADA, "Ada", "beta")).await;
    store.checkpoint(day(0)).await.unwrap();
    assert_eq!(store.check().await.faults, [Fault::Rewritten(12)]);
}

async fn checkpoints_by_a_retired_key_hold_while_that_key_is_known(engine: Engine) {
    let store = three_visits(engine).await;
    let rotated = Arc::new(Identity::generate().unwrap());
    let later = Store::open_with(store.site.dir.path(), store.site.url().as_ref(), rotated.clone()).unwrap();
    later.commit(day(1), visit(id(4), ADA, "Ada", "beta")).await.unwrap();
    later.checkpoint(day(1)).await.unwrap();

    let found = later.verify(verifier(vec![store.site.key.pin(), rotated.pin()])).await.unwrap();
    assert_eq!((found.intact, found.signed_through), (true, 12));
    assert_eq!(store.check().await.faults, [Fault::ForgedCheckpoint(12)]);
}
