//! An empty PostgreSQL database for one test, on the server that `GRIDWARD_TEST_POSTGRES` names.
#![allow(clippy::expect_used)]

use std::{env, thread};

use tokio::runtime;
use tokio_postgres::{NoTls, SimpleQueryMessage};
use uuid::Uuid;

pub(crate) const VARIABLE: &str = "GRIDWARD_TEST_POSTGRES";

/// Dropped from the server when this is.
pub(crate) struct Scratch {
    pub(crate) name: String,
    pub(crate) url: String,
}

/// Runs statements in the server's own database.
pub(crate) fn on_server(sql: &str) -> Vec<String> {
    run(&env::var(VARIABLE).expect(VARIABLE), sql)
}

impl Scratch {
    pub(crate) fn new() -> Self {
        Self::with("ENCODING 'UTF8'")
    }

    /// Takes options of `CREATE DATABASE`.
    pub(crate) fn with(options: &str) -> Self {
        let (server, name) =
            (env::var(VARIABLE).expect(VARIABLE), format!("test_{}", Uuid::new_v4().simple()));
        on_server(&format!("CREATE DATABASE {name} TEMPLATE template0 {options}"));
        Self { url: format!("{server}{}dbname={name}", if server.contains('?') { '&' } else { '?' }), name }
    }

    /// Runs statements as someone with `psql` would, and gives the first column of each row.
    pub(crate) fn sql(&self, sql: &str) -> Vec<String> {
        run(&self.url, sql)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        on_server(&format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}

fn run(url: &str, sql: &str) -> Vec<String> {
    let work = async {
        let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
        tokio::spawn(connection);
        client.simple_query(sql).await.unwrap()
    };
    let block = || runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work);
    let first_column = |message| match message {
        SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
        _ => None,
    };
    thread::scope(|scope| scope.spawn(block).join().unwrap()).into_iter().filter_map(first_column).collect()
}
