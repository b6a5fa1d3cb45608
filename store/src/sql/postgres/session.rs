//! One connection to the server, on which no wait is without an end.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    error::Error as _,
    fmt::Write,
    io,
    pin::pin,
    time::{Duration, Instant},
};

use futures_util::TryStreamExt;
use gridward_net::task;
use tokio::{runtime, time::timeout};
use tokio_postgres::{
    Client, Config, Error, Statement,
    binary_copy::BinaryCopyInWriter,
    error::{Severity, SqlState},
};

use super::Server;
use crate::{
    StoreError,
    sql::{MAX_WAIT, Row, Value, Visitor},
};

/// Finding one host, TLS and logging in, together.
const MAX_CONNECT: Duration = Duration::from_secs(4);
/// How long the server has to say something that takes it no work.
const MAX_SILENCE: Duration = Duration::from_secs(2);
/// The server ends a transaction that has stood still for this long. It is less than [`MAX_WAIT`],
/// so a node that hangs during its turn to write delays the others, and fails none of their trips.
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// The same two bounds, for work on whole tables.
const MAX_LONG_STATEMENT: Duration = Duration::from_mins(30);
const MAX_LONG_PAUSE: Duration = Duration::from_mins(1);
/// Searches come in some hundreds of shapes. Past this, statements are prepared afresh.
const MAX_STATEMENTS: usize = 256;

pub(crate) struct Session {
    client: Client,
    statements: RefCell<HashMap<String, Statement>>,
    state: Cell<State>,
    /// How long the server lets a statement run.
    max_statement: Cell<Duration>,
    runtime: Runtime,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Idle,
    InTransaction,
    /// The server would answer `COMMIT` by rolling back, and call that no error.
    Failed,
    Lost,
}

/// Drives the socket on the caller's own thread, and only during a call.
struct Runtime(Option<runtime::Runtime>);

impl Session {
    /// Tries each host in turn.
    pub(super) fn connect(server: &Server) -> Result<Self, StoreError> {
        let (mut result, began) = (Err(silent()), Instant::now());
        for host in &server.hosts {
            result = result.or_else(|_| Self::connect_to(host, server));
        }
        server.note_silence(result.is_err() && began.elapsed() >= MAX_SILENCE);
        result
    }

    fn connect_to(host: &Config, server: &Server) -> Result<Self, StoreError> {
        let runtime = Runtime(Some(runtime::Builder::new_current_thread().enable_all().build()?));
        let connecting = async {
            let (client, connection) = host.connect(server.tls.clone()).await?;
            task::spawn(connection);
            let [wait, pause] = [MAX_WAIT, MAX_PAUSE].map(|bound| bound.as_millis());
            // Whatever the server's default, a commit is on disk before it is acknowledged.
            let settings = format!(
                "SET statement_timeout = {wait}; SET lock_timeout = {wait};
                 SET idle_in_transaction_session_timeout = {pause}; SET client_min_messages = error;
                 SELECT set_config('synchronous_commit', 'on', false)
                 WHERE current_setting('synchronous_commit') = 'off'"
            );
            client.batch_execute(&settings).await?;
            let encoding: String = client.query_one("SHOW server_encoding", &[]).await?.try_get(0)?;
            Ok((client, encoding))
        };
        let connected = runtime.run(MAX_CONNECT, connecting).ok_or_else(silent)?;
        let (client, encoding) = connected.map_err(|error| StoreError::Unavailable(describe(&error)))?;
        if encoding != "UTF8" {
            let advice = "create it with `createdb --encoding UTF8 --template template0`";
            return Err(StoreError::Other(format!("the database's encoding is {encoding}: {advice}")));
        }
        let (state, max_statement) = (State::Idle.into(), MAX_WAIT.into());
        Ok(Self { client, statements: RefCell::default(), state, max_statement, runtime })
    }

    pub(super) fn begin(&self, sql: &str) -> Result<(), StoreError> {
        self.wait_within(MAX_SILENCE, self.client.batch_execute(sql))?;
        self.state.set(State::InTransaction);
        self.max_statement.set(MAX_WAIT);
        Ok(())
    }

    pub(in crate::sql) fn commit(&self) -> Result<(), StoreError> {
        if self.state.get() == State::Failed {
            return Err(StoreError::Other("database: a statement of this transaction has failed".into()));
        }
        self.batch("COMMIT").map(|()| self.state.set(State::Idle))
    }

    pub(in crate::sql) fn roll_back(&self) {
        if matches!(self.state.get(), State::InTransaction | State::Failed) {
            let ended = self.wait_within(MAX_SILENCE, self.client.batch_execute("ROLLBACK"));
            self.state.set(if ended.is_ok() { State::Idle } else { State::Lost });
        }
    }

    pub(in crate::sql) fn allow_long_statements(&self) -> Result<(), StoreError> {
        let [statement, pause] = [MAX_LONG_STATEMENT, MAX_LONG_PAUSE].map(|bound| bound.as_millis());
        let sql = format!(
            "SET LOCAL statement_timeout = {statement}; SET LOCAL idle_in_transaction_session_timeout = {pause}"
        );
        self.batch(&sql).map(|()| self.max_statement.set(MAX_LONG_STATEMENT))
    }

    pub(crate) fn batch(&self, sql: &str) -> Result<(), StoreError> {
        self.wait(self.client.batch_execute(sql))
    }

    pub(in crate::sql) fn execute(&self, sql: &str, values: &[Value]) -> Result<usize, StoreError> {
        Ok(self.wait(self.client.execute_raw(&self.prepare(sql)?, values))? as usize)
    }

    pub(in crate::sql) fn scan(&self, sql: &str, values: &[Value], visit: Visitor) -> Result<(), StoreError> {
        let mut rows = pin!(self.wait(self.client.query_raw(&self.prepare(sql)?, values))?);
        while let Some(row) = self.wait(rows.try_next())?
            && visit(&Row::Postgres(&row))?.is_continue()
        {}
        Ok(())
    }

    /// Streams whole rows into a table. `fill` is given the function that takes one.
    pub(crate) fn load(
        &self,
        table: &str,
        fill: impl FnOnce(&mut dyn FnMut(&[Value]) -> Result<(), StoreError>) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let shape = self.prepare(&format!("SELECT * FROM {table}"))?;
        let types: Vec<_> = shape.columns().iter().map(|column| column.type_().clone()).collect();
        let sink = self.wait(self.client.copy_in(&format!("COPY {table} FROM STDIN (FORMAT binary)")))?;
        let mut writer = pin!(BinaryCopyInWriter::new(sink, &types));
        fill(&mut |row| {
            if row.len() != types.len() {
                return Err(StoreError::Damaged(format!(
                    "the table {table} has other columns than it should"
                )));
            }
            self.wait(writer.as_mut().write_raw(row))
        })?;
        self.wait(writer.finish()).map(drop)
    }

    fn prepare(&self, sql: &str) -> Result<Statement, StoreError> {
        let mut statements = self.statements.borrow_mut();
        if let Some(statement) = statements.get(sql) {
            return Ok(statement.clone());
        }
        if statements.len() >= MAX_STATEMENTS {
            statements.clear();
        }
        let statement = self.wait(self.client.prepare(&number_parameters(sql)))?;
        statements.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    /// The server gives up first, so a wait that runs out here means that it is gone.
    fn wait<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T, StoreError> {
        self.wait_within(self.max_statement.get() + MAX_SILENCE, call)
    }

    fn wait_within<T>(
        &self,
        bound: Duration,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, StoreError> {
        if self.state.get() == State::Lost {
            return Err(StoreError::Unavailable("the connection was lost".into()));
        }
        let result = self.runtime.run(bound, call).map_or_else(|| Err(silent()), |result| Ok(result?));
        result.inspect_err(|error| {
            self.state.set(if matches!(error, StoreError::Unavailable(_)) {
                State::Lost
            } else {
                State::Failed
            })
        })
    }
}

impl Runtime {
    /// `None` if it took too long.
    fn run<T>(&self, bound: Duration, work: impl Future<Output = T>) -> Option<T> {
        self.0.as_ref()?.block_on(async { timeout(bound, work).await.ok() })
    }
}

impl Drop for Runtime {
    /// A plain drop would wait for a name lookup, and is not allowed on an async thread.
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        let words = describe(&error);
        let Some(refusal) = error.as_db_error() else {
            let is_lost = error.is_closed() || error.source().is_some_and(|cause| cause.is::<io::Error>());
            return if is_lost {
                Self::Unavailable(words)
            } else {
                Self::Other(format!("database: {words}"))
            };
        };
        match *refusal.code() {
            SqlState::DISK_FULL => Self::DiskFull,
            _ if matches!(refusal.parsed_severity(), Some(Severity::Fatal | Severity::Panic)) => {
                Self::Unavailable(words)
            }
            // After a failover, the next connection may find the new primary.
            SqlState::READ_ONLY_SQL_TRANSACTION => Self::Unavailable(words),
            SqlState::LOCK_NOT_AVAILABLE | SqlState::QUERY_CANCELED | SqlState::T_R_DEADLOCK_DETECTED => {
                Self::Busy
            }
            SqlState::DATA_CORRUPTED | SqlState::INDEX_CORRUPTED => Self::Damaged(words),
            _ => Self::Other(format!("database: {words}")),
        }
    }
}

/// Leaves out the server's details, which quote rows.
fn describe(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

pub(super) fn silent() -> StoreError {
    StoreError::Unavailable("the server does not answer".into())
}

/// `?` and `?1` become `$1`. No statement has a question mark for anything else.
fn number_parameters(sql: &str) -> String {
    let mut parts = sql.split('?');
    let mut numbered = parts.next().unwrap_or_default().to_owned();
    for (position, part) in (1..).zip(parts) {
        _ = match part.starts_with(|next: char| next.is_ascii_digit()) {
            true => write!(numbered, "${part}"),
            false => write!(numbered, "${position}{part}"),
        };
    }
    numbered
}
