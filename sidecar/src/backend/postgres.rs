//! PostgreSQL, through `pg_stat_activity` and `pg_blocking_pids`.

use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, PgConnection};

use super::{Connection, Limit, Lock, Place, Probe, Statement, Target, Transaction, Wait, Wanted};
use crate::query::{self, Failure, Row};
use crate::time;
use holdtime_core::time::Micros;

/// `pg_blocking_pids` locks the lock manager, so it is called only for those that wait. Without
/// the privilege `state` is NULL, and so is the wait event.
const ACTIVITY: &str = "\
    SELECT pid, usename, host(client_addr) AS host, client_port, state, query, wait_event, \
    (extract(epoch FROM statement_timestamp() - xact_start) * 1e6)::bigint AS transaction_age, \
    (extract(epoch FROM statement_timestamp() - query_start) * 1e6)::bigint AS statement_age, \
    (extract(epoch FROM statement_timestamp() - state_change) * 1e6)::bigint AS unchanged_for, \
    CASE WHEN wait_event_type = 'Lock' OR (state IS NULL AND pid IN (SELECT pid FROM pg_locks WHERE NOT granted)) \
    THEN array_to_string((pg_blocking_pids(pid))[1:64], ',') END AS blockers \
    FROM pg_stat_activity WHERE datname IS NOT NULL AND pid <> pg_backend_pid() \
    ORDER BY xact_start LIMIT 20000";
const ACCOUNT: &str = "\
    SELECT quote_ident(current_user) AS name, pg_has_role('pg_read_all_stats', 'USAGE') AS may_read";

pub(crate) struct Client {
    connection: PgConnection,
    limit: Option<Limit>,
}

impl Client {
    pub(super) async fn connect(target: &Target) -> Result<Self, Failure> {
        let options = PgConnectOptions::new_without_pgpass()
            .host(&target.host)
            .port(if target.port == 0 { 5432 } else { target.port })
            .username(&target.account.user)
            .password(&target.account.password)
            .database(target.database.as_deref().unwrap_or("postgres"))
            .application_name("holdtime")
            .options([("statement_timeout", "2000"), ("default_transaction_read_only", "on")])
            .disable_statement_logging();
        let mut connection = query::in_time(options.connect()).await?;
        let account = query::postgres(&mut connection, ACCOUNT).await?;
        let unprivileged = account.iter().find(|row| row.bytes("may_read") != Some(b"t"));
        let limit = unprivileged.map(|row| Limit {
            what: "the account may not read other sessions' statements".into(),
            grant: row.text("name").map(|name| format!("GRANT pg_read_all_stats TO {name};")),
        });
        Ok(Self { connection, limit })
    }

    pub(super) async fn probe(&mut self, wanted: &Wanted) -> Result<Probe, Failure> {
        let at = time::now();
        let rows = query::postgres(&mut self.connection, ACTIVITY).await?;
        // The proxy names every pid, and a port could be another host's.
        let wanted = Wanted { ids: wanted.ids.clone(), ..Wanted::default() };
        let connections =
            super::with_blockers(rows.iter().filter_map(connection).collect(), &wanted);
        Ok(Probe { connections, at, limits: self.limit.iter().cloned().collect() })
    }
}

fn connection(row: &Row) -> Option<Connection> {
    let age = |column| row.number::<Micros>(column).map(|age| age.max(0));
    let state = row.text("state");
    let transaction = state.as_ref().map(|state| match age("transaction_age") {
        Some(age) => Transaction::Open { age },
        // A failed transaction has no start any more.
        None if state.contains("aborted") => {
            Transaction::Open { age: age("statement_age").unwrap_or(0) }
        }
        None => Transaction::None,
    });
    let statement = row.text("query").filter(|text| state.is_some() && !text.is_empty());
    let statement = statement.map(|text| Statement {
        texts: vec![text],
        age: age("statement_age").unwrap_or(0),
        place: if transaction == Some(Transaction::None) { Place::Outside } else { Place::Inside },
        ..Statement::default()
    });
    let lock = match row.bytes("wait_event") {
        Some(b"advisory") => Lock::Advisory,
        Some(b"transactionid" | b"tuple" | b"spectoken") | None => Lock::Row,
        Some(_) => Lock::Metadata,
    };
    let blockers = row.numbers("blockers");
    Some(Connection {
        id: row.number("pid")?,
        user: row.text("usename"),
        host: row.text("host"),
        port: row.number("client_port"),
        is_running: state.as_deref() == Some("active") || !blockers.is_empty(),
        unchanged_for: age("unchanged_for").unwrap_or(0),
        transaction,
        statements: statement.into_iter().collect(),
        wait: (!blockers.is_empty()).then_some(Wait { lock, blockers }),
    })
}
