//! MySQL 8.0.22 and later, through `performance_schema` with its default instruments.

use std::collections::{BTreeMap, BTreeSet};

use sqlx::mysql::MySqlConnectOptions;
use sqlx::{ConnectOptions, MySqlConnection};

use super::{Connection, Limit, Lock, MOST_CONNECTIONS, Place, Probe, Statement, Target};
use super::{Transaction, Wait, Wanted, metadata_locks, prepared};
use crate::query::{self, Failure, Row};
use crate::time;
use holdtime_core::time::{Micros, SECOND};

const PICOSECONDS_PER_MICRO: u64 = 1_000_000;

const SESSION: &str =
    "SET SESSION max_execution_time = 2000, lock_wait_timeout = 2, transaction_read_only = ON";
const ACCOUNT: &str = "SELECT CURRENT_USER() AS name, @@performance_schema AS is_on";
/// Without PROCESS the process list is merely short, while this fails.
const NEEDS_PROCESS: &str = "SELECT 1 FROM information_schema.INNODB_TRX LIMIT 1";
const NEEDS_SELECT: &str = "SELECT 1 FROM performance_schema.events_statements_history LIMIT 1";

const PROCESSES: &str = "\
    SELECT ID, USER, HOST, COMMAND, TIME, LEFT(INFO, 4096) AS INFO \
    FROM performance_schema.processlist WHERE ID <> CONNECTION_ID() AND HOST IS NOT NULL LIMIT 100000";

/// By transaction, since `BLOCKING_THREAD_ID` names the waiter itself when the row was inserted by
/// its blocker. A waiter is paired with all that are ahead of it in the queue, so those that have
/// the lock are picked out here. The pairs of a thousand waiters are half a million, and the first
/// of them are enough to name the root.
const ROW_WAITS: &str = "\
    WITH waits AS (SELECT * FROM performance_schema.data_lock_waits LIMIT 50000), \
    queued AS (SELECT DISTINCT REQUESTING_ENGINE_LOCK_ID AS id FROM waits), \
    pairs AS (SELECT REQUESTING_ENGINE_TRANSACTION_ID AS waiter, \
      MIN(IF(queued.id IS NULL, BLOCKING_ENGINE_TRANSACTION_ID, NULL)) AS holder, \
      MIN(BLOCKING_ENGINE_TRANSACTION_ID) AS ahead \
      FROM waits LEFT JOIN queued ON queued.id = BLOCKING_ENGINE_LOCK_ID GROUP BY 1) \
    SELECT waiter.trx_mysql_thread_id AS waiter, blocker.trx_mysql_thread_id AS blocker, \
    (SELECT COUNT(*) = 50000 FROM waits) AS is_cut FROM pairs \
    JOIN information_schema.INNODB_TRX waiter ON waiter.trx_id = pairs.waiter \
    JOIN information_schema.INNODB_TRX blocker ON blocker.trx_id = COALESCE(holder, ahead) LIMIT 20000";

pub(crate) struct Client {
    connection: MySqlConnection,
    /// As a GRANT names it.
    account: String,
    /// Those found at login.
    limits: Vec<Limit>,
}

impl Client {
    pub(super) async fn connect(target: &Target) -> Result<Self, Failure> {
        let options = MySqlConnectOptions::new()
            .username(&target.account.user)
            .password(&target.account.password)
            .disable_statement_logging();
        let options = match target.port {
            0 => options.socket(&target.host),
            port => options.host(&target.host).port(port),
        };
        let mut connection = query::in_time(options.connect()).await?;
        query::mysql(&mut connection, SESSION).await?;
        let rows = query::mysql(&mut connection, ACCOUNT).await?;
        let name = rows.first().and_then(|row| row.text("name")).unwrap_or_default();
        let (user, host) = name.rsplit_once('@').unwrap_or((&name, "%"));
        let account = [user, host].map(|part| format!("`{}`", part.replace('`', "``"))).join("@");
        let (mut client, mut limits) = (Self { connection, account, limits: vec![] }, vec![]);
        if rows.first().and_then(|row| row.number("is_on")) == Some(0) {
            let what = "performance_schema is off, and only a restart turns it on".into();
            limits.push(Limit { what, grant: None });
        }
        client.rows(NEEDS_PROCESS, &mut limits).await?;
        client.rows(NEEDS_SELECT, &mut limits).await?;
        Ok(Self { limits, ..client })
    }

    pub(super) async fn probe(&mut self, wanted: &Wanted) -> Result<Probe, Failure> {
        let mut limits = self.limits.clone();
        let at = time::now();
        let mut all: Vec<_> =
            self.rows(PROCESSES, &mut limits).await?.iter().filter_map(process).collect();
        let ids = |all: &[Connection], is_it: &dyn Fn(&Connection) -> bool| -> Vec<u64> {
            all.iter().filter(|it| is_it(it)).map(|it| it.id).take(MOST_CONNECTIONS).collect()
        };
        // The statements first: they change faster than a pile-up does.
        let first = ids(&all, &|it| wanted.has(it));
        let mut histories = self.histories(&first, at, &mut limits).await?;
        if all.iter().any(|it| it.is_running && wanted.has(it)) {
            let mut waits = self.waits(&mut limits).await?;
            all.iter_mut().for_each(|it| it.wait = waits.remove(&it.id));
        }
        let mut connections = super::with_blockers(all, wanted);
        let blockers = ids(&connections, &|it| !wanted.has(it));
        histories.extend(self.histories(&blockers, at, &mut limits).await?);
        for connection in &mut connections {
            if let Some(history) = histories.remove(&connection.id) {
                history.complete(connection);
            }
        }
        Ok(Probe { connections, at, limits })
    }

    /// A query that is refused gives no rows, and a limit.
    async fn rows(&mut self, sql: &str, limits: &mut Vec<Limit>) -> Result<Vec<Row>, Failure> {
        let message = match query::mysql(&mut self.connection, sql).await {
            Err(Failure::Refused(message)) => message,
            result => return result,
        };
        let grant = |privilege| Some(format!("GRANT {privilege} TO {};", self.account));
        let (what, grant) = if message.contains("PROCESS privilege") {
            ("the account may not see other connections".into(), grant("PROCESS ON *.*"))
        } else if message.contains("command denied") {
            let what = "the account may not read statements and locks".into();
            (what, grant("SELECT ON performance_schema.*"))
        } else {
            (message, None)
        };
        limits.push(Limit { what, grant });
        Ok(Vec::new())
    }

    async fn waits(&mut self, limits: &mut Vec<Limit>) -> Result<BTreeMap<u64, Wait>, Failure> {
        let locks = self.rows(metadata_locks::CONTENDED, limits).await?;
        let mut waits = metadata_locks::waits(&locks);
        let rows = self.rows(ROW_WAITS, limits).await?;
        let mut victims = BTreeMap::<Option<u64>, u32>::new();
        rows.iter().for_each(|row| *victims.entry(row.number("blocker")).or_default() += 1);
        // The waiter at the cut may have lost its pair with the holder, and names another waiter.
        let is_whole =
            |row: &&Row| row.number("is_cut") != Some(1) || victims[&row.number("blocker")] > 1;
        for row in rows.iter().filter(is_whole) {
            if let Some((waiter, blocker)) = row.number("waiter").zip(row.number("blocker")) {
                waits.insert(waiter, Wait { lock: Lock::Row, blockers: vec![blocker] });
            }
        }
        Ok(waits)
    }

    /// By connection id, with ages as they were `at`.
    async fn histories(
        &mut self,
        ids: &[u64],
        at: Micros,
        limits: &mut Vec<Limit>,
    ) -> Result<BTreeMap<u64, History>, Failure> {
        let mut histories = BTreeMap::<u64, History>::new();
        if ids.is_empty() {
            return Ok(histories);
        }
        let later = time::now() - at;
        let rows = self.rows(&statements(ids), limits).await?;
        let is_prepared = |row: &&Row| row.bytes("name") == Some(b"statement/com/Execute");
        let threads: BTreeSet<u64> =
            rows.iter().filter(is_prepared).filter_map(|row| row.number("thread")).collect();
        let prepared = match threads.is_empty() {
            true => Vec::new(),
            false => self.rows(&prepared::of_threads(&list(&threads)), limits).await?,
        };
        let prepared = prepared::Instances::new(&prepared);
        for row in &rows {
            let Some(id) = row.number("id") else { continue };
            let texts = match row.text("text") {
                None if is_prepared(&row) => prepared.candidates(row),
                text => text.into_iter().collect(),
            };
            histories.entry(id).or_default().add(row, texts, later);
        }
        Ok(histories)
    }
}

fn list<'a>(ids: impl IntoIterator<Item = &'a u64>) -> String {
    ids.into_iter().map(u64::to_string).collect::<Vec<_>>().join(",")
}

/// Each connection's last ten statements and its present one, in order, with its latest
/// transaction. The timers count picoseconds from the server's start, and wrap after 213 days, so
/// an age is the distance from `now`, which is the start of this very statement.
fn statements(ids: &[u64]) -> String {
    let of = |table: &str| {
        format!(
            "SELECT PROCESSLIST_ID AS id, THREAD_ID AS thread, EVENT_ID AS event, \
             END_EVENT_ID AS last_event, EVENT_NAME AS name, SQL_TEXT AS text, TIMER_START AS start, \
             TIMER_WAIT AS took, ERRORS, ROWS_AFFECTED, ROWS_SENT, ROWS_EXAMINED, \
             NESTING_EVENT_TYPE = 'TRANSACTION' AS is_nested \
             FROM performance_schema.threads JOIN performance_schema.{table} USING (THREAD_ID) \
             WHERE PROCESSLIST_ID IN ({}) AND NESTING_EVENT_LEVEL = 0",
            list(ids)
        )
    };
    format!(
        "SELECT s.*, t.EVENT_ID AS transaction, t.STATE, t.TIMER_START AS transaction_start, \
         (SELECT TIMER_START FROM performance_schema.events_statements_current \
          WHERE THREAD_ID = PS_CURRENT_THREAD_ID() LIMIT 1) AS now \
         FROM ({} UNION ALL {}) s \
         LEFT JOIN performance_schema.events_transactions_current t ON t.THREAD_ID = s.thread \
         ORDER BY id, event LIMIT 100000",
        of("events_statements_history"),
        of("events_statements_current"),
    )
}

fn process(row: &Row) -> Option<Connection> {
    let address = row.text("HOST")?;
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) => (host, port.parse().ok()),
        None => (address.as_str(), None),
    };
    let unchanged_for = row.number::<Micros>("TIME").unwrap_or(0).max(0) * SECOND;
    let running = row.text("INFO").map(|text| Statement {
        texts: vec![text],
        age: unchanged_for,
        ..Statement::default()
    });
    Some(Connection {
        id: row.number("ID")?,
        user: row.text("USER"),
        host: Some(host.into()),
        port,
        is_running: row.bytes("COMMAND") != Some(b"Sleep"),
        unchanged_for,
        statements: running.into_iter().collect(),
        ..Connection::default()
    })
}

#[derive(Default)]
struct History {
    statements: Vec<Statement>,
    latest_event: Option<u64>,
    transaction_age: Option<Micros>,
    unchanged_for: Option<Micros>,
    is_running: bool,
}

impl History {
    /// The row was read `later` than the moment that its ages are wanted for.
    fn add(&mut self, row: &Row, texts: Vec<String>, later: Micros) {
        // The present statement is in the history too, once it has ended.
        let event = row.number("event");
        if std::mem::replace(&mut self.latest_event, event) == event {
            return;
        }
        let micros = |picoseconds: u64| (picoseconds / PICOSECONDS_PER_MICRO) as Micros;
        let age = |column| {
            let (now, start) = row.number::<u64>("now").zip(row.number::<u64>(column))?;
            // One that began after this query did is a little below zero.
            Some(now.wrapping_sub(start).cast_signed() / PICOSECONDS_PER_MICRO as Micros - later)
        };
        let is_open = row.bytes("STATE") == Some(b"ACTIVE");
        self.transaction_age = age("transaction_start").filter(|_| is_open);
        let (name, age) = (row.text("name").unwrap_or_default(), age("start").unwrap_or(0));
        let last_event = row.number::<u64>("last_event");
        self.is_running = last_event.is_none();
        let took = row.number("took").filter(|_| !self.is_running).map_or(0, micros);
        self.unchanged_for = Some((age - took).max(0));

        let transaction = row.number::<u64>("transaction").filter(|_| is_open);
        let opens = transaction
            .is_some_and(|id| event < Some(id) && last_event.is_none_or(|last| id <= last));
        let is_nested = row.number("is_nested") == Some(1);
        let place = match name.rsplit('/').next().unwrap_or_default() {
            "begin" | "xa_start" => Place::First,
            _ if opens => Place::First,
            "commit" | "rollback" | "xa_commit" | "xa_rollback" => Place::Last,
            _ if is_nested => Place::Inside,
            _ => Place::Outside,
        };
        // Pings, resets and prepares have no text, and say nothing about a hold.
        if !texts.is_empty() || name.ends_with("/Execute") || name.contains("/sql/") {
            let is_some = |column| row.number::<u64>(column).is_some_and(|count| count > 0);
            let (has_failed, has_changed_rows) = (is_some("ERRORS"), is_some("ROWS_AFFECTED"));
            self.statements.push(Statement { texts, age, place, has_failed, has_changed_rows });
        }
    }

    fn complete(mut self, connection: &mut Connection) {
        // The process list has more of a running statement's text, and a prepared one's too.
        if let Some(running) = connection.statements.pop().filter(|_| self.is_running)
            && let Some(latest) = self.statements.last_mut().filter(|latest| latest.age >= 0)
        {
            latest.texts = running.texts;
        }
        connection.statements = self.statements;
        connection.unchanged_for = self.unchanged_for.unwrap_or(connection.unchanged_for);
        connection.transaction =
            Some(self.transaction_age.map_or(Transaction::None, |age| Transaction::Open { age }));
    }
}
