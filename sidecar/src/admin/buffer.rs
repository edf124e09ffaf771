//! Drains the ring in which ProxySQL 3 keeps its latest statements. Only the MySQL side has one.
//!
//! A dump moves the whole ring to a table, so there can be one reader.

use std::collections::BTreeMap;
use std::time::Duration;

use super::client::Client;
use crate::query::{Failure, Row};
use holdtime_core::time::Micros;

/// A reader dumps at least this often, so that another can tell that it is there.
pub(super) const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
/// The ring and the table then have room for a burst, or a stall, of this many pauses.
const HEADROOM: f64 = 8.0;
/// Of one query, which has a deadline.
const PAGE_ROWS: usize = 10_000;

const DUMP: &str = "DUMP EVENTSLOG FROM BUFFER TO MEMORY";
const COUNTERS: &str = "\
    SELECT Variable_Name, Variable_Value FROM stats_mysql_global \
    WHERE Variable_Name LIKE 'MySQL_Logger_%'";
const TABLE: &str =
    "SELECT COALESCE(MAX(id), 0) AS last, COUNT(*) AS length FROM stats_mysql_query_events";

/// The proxy's counts since it started.
#[derive(Clone, Copy, Default)]
pub(super) struct Counters {
    pub dumps: u64,
    pub dumps_to_disk: u64,
    /// Statements that have left the ring, by a dump or by overflowing it.
    pub removed: u64,
    pub in_ring: u64,
    /// The last id and the number of rows in the table.
    pub table: (u64, u64),
}

/// Our place in one run of the proxy.
pub(crate) struct Drain {
    last_id: u64,
    /// What `removed` would be if nothing were lost.
    accounted: u64,
    pub drained_to: Micros,
    /// The smaller of the ring and the table.
    room: u64,
    proxy_started_by: Micros,
}

/// Every statement that ended between two moments, but for those lost.
pub(crate) struct Batch {
    pub from: Micros,
    pub to: Micros,
    pub statements: Vec<Buffered>,
    pub lost: u64,
}

/// A row of `stats_mysql_query_events`.
pub(crate) struct Buffered {
    pub event: &'static str,
    pub session: u64,
    pub user: String,
    pub schema: String,
    pub client: String,
    pub hostgroup: Option<u32>,
    pub server: String,
    pub start: Micros,
    pub end: Micros,
    pub digest: String,
    pub text: Vec<u8>,
    pub rows_affected: u64,
    pub rows_sent: u64,
    pub insert_id: u64,
    pub errno: u32,
    pub error: String,
}

impl Client {
    pub(super) async fn counters(&mut self) -> Result<Counters, Failure> {
        let entry = |row: &Row| Some((row.text("Variable_Name")?, row.number("Variable_Value")?));
        let all: BTreeMap<String, u64> =
            self.rows(COUNTERS).await?.iter().filter_map(entry).collect();
        let count = |name| all.get(&format!("MySQL_Logger_{name}")).copied().unwrap_or(0);
        Ok(Counters {
            dumps: count("getAllEventsCallsCount"),
            dumps_to_disk: count("diskCopyCount"),
            removed: count("getAllEventsEventsCount") + count("circularBufferEventsDroppedCount"),
            in_ring: count("circularBufferEventsSize"),
            table: (0, 0),
        })
    }

    pub(super) async fn counters_and_table(&mut self) -> Result<Counters, Failure> {
        let rows = self.rows(TABLE).await?;
        let table = rows.first().and_then(|row| row.number("last").zip(row.number("length")));
        Ok(Counters { table: table.unwrap_or_default(), ..self.counters().await? })
    }

    pub(super) async fn dump(&mut self) -> Result<(), Failure> {
        self.rows(DUMP).await.map(drop)
    }
}

impl Drain {
    /// What the ring has already is thrown away: nothing says from when on it is whole.
    pub async fn start(client: &mut Client, room: u64) -> Result<Self, Failure> {
        client.dump().await?;
        let drained_to = client.now();
        let Counters { removed, table: (last_id, _), .. } = client.counters_and_table().await?;
        Ok(Self {
            last_id,
            accounted: removed,
            drained_to,
            room,
            proxy_started_by: client.started.until,
        })
    }

    pub fn has_restarted(&self, client: &Client) -> bool {
        client.started.since > self.proxy_started_by
    }

    /// A failure loses nothing: what was dumped stays in the table for the next call.
    pub async fn next(&mut self, client: &mut Client) -> Result<Batch, Failure> {
        client.check_clock().await?;
        let to = client.now();
        client.dump().await?;
        let removed = client.counters().await?.removed;
        let (mut statements, mut last_id, mut rows_read) = (Vec::new(), self.last_id, 0);
        loop {
            let rows = client.rows(&page(last_id)).await?;
            statements.extend(rows.iter().filter_map(buffered));
            rows_read += rows.len() as u64;
            last_id = rows.last().and_then(|row| row.number("id")).unwrap_or(last_id);
            if rows.len() < PAGE_ROWS {
                break;
            }
        }
        let lost = removed.saturating_sub(self.accounted + rows_read);
        (self.last_id, self.accounted) = (last_id, self.accounted + rows_read + lost);
        Ok(Batch { from: std::mem::replace(&mut self.drained_to, to), to, statements, lost })
    }

    /// How long to wait after this batch. Each dump writes a line to the proxy's error log.
    pub fn pause(&self, batch: &Batch) -> Duration {
        let length = Duration::from_micros((batch.to - batch.from).max(0).unsigned_abs());
        let filled =
            (batch.statements.len() as u64 + batch.lost).max(1) as f64 / self.room.max(1) as f64;
        length
            .min(LONGEST_PAUSE)
            .div_f64((HEADROOM * filled).max(0.5))
            .clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }
}

fn page(after: u64) -> String {
    format!(
        "SELECT id, thread_id, username, schemaname, client, hid, server, start_time, end_time, \
         event_type, query_digest, query, affected_rows, rows_sent, last_insert_id, errno, error \
         FROM stats_mysql_query_events WHERE id > {after} ORDER BY id LIMIT {PAGE_ROWS}"
    )
}

fn buffered(row: &Row) -> Option<Buffered> {
    // The releases of 2026 moved the two numbers.
    let event = match row.number::<u8>("event_type")? {
        0 => "COM_QUERY",
        16 | 18 => "COM_STMT_EXECUTE",
        17 | 19 => "COM_STMT_PREPARE",
        _ => return None,
    };
    let text = |column| row.text(column).unwrap_or_default();
    Some(Buffered {
        event,
        session: u64::from(row.number::<i64>("thread_id")? as u32),
        user: text("username"),
        schema: text("schemaname"),
        client: text("client"),
        hostgroup: row.number("hid"),
        server: text("server"),
        start: row.number("start_time")?,
        end: row.number("end_time")?,
        digest: text("query_digest"),
        text: row.bytes("query").unwrap_or_default().into(),
        rows_affected: row.number("affected_rows").unwrap_or(0),
        rows_sent: row.number("rows_sent").unwrap_or(0),
        insert_id: row.number::<i64>("last_insert_id").unwrap_or(0).cast_unsigned(),
        errno: row.number("errno").unwrap_or(0),
        error: text("error"),
    })
}
