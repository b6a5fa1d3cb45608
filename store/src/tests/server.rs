//! What only a database server can do: go away, hang, ask for TLS, be set up wrongly.

use gridward_datadir::config::{Config, Retention};

use super::{
    durability::departure,
    relay::{Relay, Weather, certificates},
    scratch::on_server,
    *,
};
use crate::sql::Connection;

async fn behind_relay() -> (Store, Relay, Site) {
    let site = Site::on(Engine::Postgres);
    let server = site.server.as_ref().unwrap();
    let relay = Relay::before(server, false).await;
    let url = relay.url(server, "127.0.0.1", "");
    let store = Store::open_with(site.dir.path(), Some(&url), site.key.clone()).unwrap();
    store.commit(day(0), departure(id(1))).await.unwrap();
    assert_eq!(store.is_spent(id(1)).await, Ok(true));
    (store, relay, site)
}

#[tokio::test]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_restart_between_two_calls_fails_neither() {
    let store = Fixture::on(Engine::Postgres);
    for n in 1..=3 {
        store.apply(departure(id(n))).await;
        assert!(store.is_spent(id(n)).await.unwrap() && store.check().await.intact);
        store.sql(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
             WHERE datname = current_database() AND application_name = 'gridward'",
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_server_that_is_down_or_silent_is_named_and_service_resumes_with_it() {
    let (store, relay, _site) = behind_relay().await;
    let before = store.last_seq().await.unwrap();
    for (notes, weather) in [(1, Weather::Down), (2, Weather::Silent)] {
        relay.set(weather);
        store.note(day(0), Entry::default());
        let (write, read) = tokio::join!(store.commit(day(0), departure(id(2))), store.is_spent(id(1)));
        assert!(matches!(
            (&write, &read),
            (Err(StoreError::Unavailable(_)), Err(StoreError::Unavailable(_)))
        ));

        relay.set(Weather::Fair);
        let back = async {
            while store.is_spent(id(2)).await != Ok(false) || store.checkpoint(day(0)).await.is_err() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(30), back).await.unwrap();
        assert_eq!((store.lost_notes(), store.last_seq().await.unwrap() - before), (0, notes));
    }
    store.commit(day(0), departure(id(2))).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_node_that_hangs_in_its_turn_to_write_loses_the_turn_and_its_changes() {
    let store = Fixture::on(Engine::Postgres);
    let ((resume, resumed), (hung, has_hung)) =
        (std::sync::mpsc::channel::<()>(), tokio::sync::oneshot::channel());
    let hang = move |db: &mut Connection| {
        let tx = db.write()?;
        tx.execute("INSERT INTO spent VALUES (?, 0)", [id(1)])?;
        _ = (hung.send(()), resumed.recv());
        tx.commit()
    };
    let other = async {
        has_hung.await.unwrap();
        let committed = store.commit(day(0), departure(id(1))).await;
        drop(resume);
        committed
    };
    let node = store.beside();
    let (hanging, other) = tokio::join!(node.0.writer.alone(hang), other);
    assert!(matches!(hanging, Err(StoreError::Unavailable(_))), "{hanging:?}");
    assert_eq!(other, Ok(()));
}

#[tokio::test]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn careless_defaults_of_the_server_weaken_no_commit() {
    let site = Site::on(Engine::Postgres);
    let name = &site.server.as_ref().unwrap().name;
    on_server(&format!("ALTER DATABASE {name} SET synchronous_commit = off"));
    on_server(&format!("ALTER DATABASE {name} SET default_transaction_isolation = serializable"));
    let settings = |db: &mut Connection| {
        let sql = "SELECT current_setting('synchronous_commit') || ', ' || current_setting('transaction_isolation')";
        db.write()?.one(sql, (), |row| row.get::<String>(0))
    };
    assert_eq!(site.open().0.writer.alone(settings).await.unwrap(), "on, read committed");
}

#[test]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
fn another_encoding_and_a_newer_schema_are_refused() {
    let latin =
        Site { server: Some(Scratch::with("ENCODING 'LATIN1' LOCALE 'C'")), ..Site::on(Engine::Sqlite) };
    assert!(latin.try_open().err().unwrap().to_string().contains("encoding is LATIN1"));

    let store = Fixture::on(Engine::Postgres);
    store.sql("UPDATE gridward_schema SET version = 99");
    assert!(matches!(store.site.try_open(), Err(StoreError::NewerSchema { found: 99, .. })));
}

#[tokio::test]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn an_erased_person_is_in_no_file_of_a_table_or_an_index() {
    assert_eq!(on_server("SHOW is_superuser"), ["on"], "only a superuser can read the server's files");
    let store = Fixture::on(Engine::Postgres);
    let files_hold = |avatar: Uuid| {
        let sql = format!(
            "CHECKPOINT;
             SELECT relname FROM pg_class WHERE oid >= 16384
             AND position(uuid_send('{avatar}') IN pg_read_binary_file(pg_relation_filepath(oid))) > 0"
        );
        !store.site.server.as_ref().unwrap().sql(&sql).is_empty()
    };
    store.apply([ADA, BEN].into_iter().flat_map(|avatar| forgetting::everything_about(avatar, "word"))).await;
    assert!(files_hold(ADA));

    // A role that may change the rows, and owns nothing.
    store.sql("GRANT ALL ON ALL TABLES IN SCHEMA public TO pg_monitor");
    let url = format!("{}&options=-crole%3Dpg_monitor", store.site.server.as_ref().unwrap().url).into();
    let guest = Store::open_with(store.site.dir.path(), Some(&url), store.site.key.clone()).unwrap();
    assert!(guest.erase(day(1), ADA).await.unwrap_err().to_string().contains("only the owner"));

    store.sweep(day(1), &Retention::default()).await.unwrap();
    assert!(!files_hold(ADA) && files_hold(BEN));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn each_sslmode_checks_what_it_promises() {
    let site = Site::on(Engine::Postgres);
    let server = site.server.as_ref().unwrap();
    let (plain, tls) = (Relay::before(server, false).await, Relay::before(server, true).await);
    fs::write(site.dir.path().join("our ca.pem"), &tls.authority).unwrap();
    fs::write(site.dir.path().join("other.pem"), certificates().0).unwrap();
    for (relay, host, parameters, refusal) in [
        (&plain, "db.example", "", None),
        (&plain, "db.example", "sslmode=require", Some("does not support TLS")),
        (&tls, "wrong.example", "", None),
        (&tls, "wrong.example", "sslmode=require", None),
        (&tls, "db.example", "sslmode=require&sslrootcert=other.pem", Some("certificate")),
        (&tls, "wrong.example", "sslmode=verify-ca&sslrootcert=our%20ca.pem", None),
        (&tls, "wrong.example", "sslmode=verify-ca&sslrootcert=other.pem", Some("certificate")),
        (&tls, "db.example", "sslmode=verify-full&sslrootcert=our%20ca.pem", None),
        (&tls, "wrong.example", "sslmode=verify-full&sslrootcert=our%20ca.pem", Some("not valid for name")),
        (&tls, "db.example", "sslmode=verify-full", Some("UnknownIssuer")),
        (&tls, "db.example", "sslrootcert=system", Some("UnknownIssuer")),
        (&tls, "db.example", "sslmode=verify-full&sslrootcert=none.pem", Some("cannot read")),
    ] {
        let opened = Store::open(site.dir.path(), Some(&relay.url(server, host, parameters)));
        match (opened.err().map(|error| error.to_string()), refusal) {
            (Some(error), Some(refusal)) => assert!(error.contains(refusal), "{parameters}: {error}"),
            (error, refusal) => assert_eq!(error.as_deref(), refusal, "{host} {parameters}"),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL in GRIDWARD_TEST_POSTGRES"]
async fn a_first_host_that_hangs_leaves_time_for_the_second() {
    let (site, silent) = (Site::on(Engine::Postgres), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let url =
        site.server.as_ref().unwrap().url.replacen('@', &format!("@{},", silent.local_addr().unwrap()), 1);
    let store = Store::open_with(site.dir.path(), Some(&url.into()), site.key.clone()).unwrap();
    store.commit(day(0), departure(id(1))).await.unwrap();
}

#[test]
fn no_message_about_the_config_shows_the_password() {
    let config = |line: &str| {
        Config::parse(&format!(
            r#"{line}
            public_url = "http://home.example:8002"
            upstream = "http://127.0.0.1:8012"
            [listen]
            public = "0.0.0.0:8002"
            departures = "0.0.0.0:8004"
            transit = ["0.0.0.0:8005", "0.0.0.0:8006"]
            admin = "127.0.0.1:8007""#
        ))
    };
    let good = config(r#"database = " postgresql://ada:secret@db.example/grid ""#).unwrap();
    assert_eq!(
        format!("{:?}", good.database.unwrap()),
        r#"the PostgreSQL database "grid" at db.example:5432"#
    );
    for (line, cause) in [
        ("database = postgresql://ada:secret@db.example/grid", "line 1"),
        (r#"databse = "postgresql://ada:secret@db.example/grid""#, "unknown field"),
        (r#"database = "mysql://ada:secret@db.example/grid""#, "must be a URL like"),
        (r#"database = "postgresql://ada:a@secret@db.example/grid""#, "%40"),
        (r#"database = "postgresql://ada:a?secret=b@db.example/grid""#, "%3F"),
        (r#"database = "postgresql://ada:secret/grid""#, "port"),
        (r#"database = "postgresql://ada:secret@db.example/grid?sslmode=yes""#, "sslmode must be"),
        (r#"database = "postgresql://ada:secret@db.example/grid?sslmode=verify-ca""#, "needs sslrootcert"),
        (r#"database = "postgresql://ada:secret@db.example/grid?sslkey=k""#, "sslkey"),
        (r#"database = "postgresql:///grid?password=secret""#, "no host"),
    ] {
        let message = format!("{:?}", config(line).unwrap_err());
        assert!(message.contains(cause) && !message.contains("secret"), "{message}");
    }
}
