//! Reads the process list and the pools, of both sides.

use holdtime_core::dialect::{PinCause, Side};
use memchr::memmem;
use serde_json::Value;

use super::client::{Client, Known};
use super::snapshot::{Activity, Link, Pool, Session, Snapshot};
use crate::query::{Failure, Row};
use crate::time;
use holdtime_core::settings::server_name;
use holdtime_core::time::{MILLISECOND, Micros, SECOND};

/// Reading the sizes takes the lock that every release of a connection needs.
const SIZES_READ_EVERY: Micros = 10 * SECOND;

/// What differs between the two sides' tables.
pub(super) struct Tables {
    pub side: Side,
    /// In the names of its tables and variables, and its key in the extended process list.
    pub prefix: &'static str,
    columns: &'static str,
    /// In the extended process list.
    connection_id: &'static str,
    /// The flags of a connection that keep it attached. Of several, the first here is named.
    pins: &'static [(u32, PinCause)],
}

pub(super) const SIDES: [Tables; 2] = [
    Tables {
        side: Side::MySql,
        prefix: "mysql",
        columns: "db",
        connection_id: "thread_id",
        pins: &[
            (0x400, PinCause::MultiplexingOff),
            (0x4, PinCause::Variable),
            (0x40, PinCause::GetLock),
            (0x20, PinCause::TemporaryTable),
            (0x200, PinCause::FoundRows),
            (0x8, PinCause::TextPrepare),
            (0x10, PinCause::LockTables),
            (0x100, PinCause::SqlLogBin),
            (0x80, PinCause::NoMultiplex),
            (0x1000, PinCause::Warning),
        ],
    },
    Tables {
        side: Side::Postgres,
        prefix: "pgsql",
        columns: "database AS db, backend_pid, backend_state",
        connection_id: "backend_pid",
        pins: &[
            (0x400, PinCause::MultiplexingOff),
            (0x4, PinCause::UntrackedSet),
            (0x40, PinCause::AdvisoryLock),
            (0x20, PinCause::TemporaryTable),
            (0x100, PinCause::Sequence),
            (0x8, PinCause::TextPrepare),
            (0x80, PinCause::NoMultiplex),
        ],
    },
];

impl Client {
    /// One for each side that is in use.
    pub async fn snapshots(&mut self) -> Result<Vec<Snapshot>, Failure> {
        self.check_clock().await?;
        if self.known.read_at.is_none_or(|at| (time::now() - at).abs() > SIZES_READ_EVERY) {
            self.known = self.sizes_and_sides().await?;
        }
        let mut snapshots = Vec::new();
        for tables in &SIDES {
            if self.known.sides.contains(&tables.side) {
                snapshots.extend(self.snapshot(tables).await?);
            }
        }
        Ok(snapshots)
    }

    async fn sizes_and_sides(&mut self) -> Result<Known, Failure> {
        let mut known = Known { read_at: Some(time::now()), ..Known::default() };
        for tables in &SIDES {
            let pools = self.rows_if_any(&tables.pools()).await?.unwrap_or_default();
            if pools.is_empty() && tables.side != Side::MySql {
                continue;
            }
            known.sides.push(tables.side);
            let select = format!(
                "SELECT hostgroup_id AS hostgroup, hostname AS srv_host, port AS srv_port, \
                 max_connections FROM runtime_{}_servers",
                tables.prefix
            );
            let entry = |row: &Row| {
                let pool = (tables.side, row.number("hostgroup")?, server(row)?);
                Some((pool, row.number("max_connections")?))
            };
            let servers = self.rows_if_any(&select).await?.unwrap_or_default();
            known.sizes.extend(servers.iter().filter_map(entry));
        }
        Ok(known)
    }

    /// `None` before 3.0.3, whose PostgreSQL side is the first to name its backends' connections.
    async fn snapshot(&mut self, tables: &Tables) -> Result<Option<Snapshot>, Failure> {
        let from = self.now();
        let Some(processes) = self.rows_if_any(&tables.processes()).await? else { return Ok(None) };
        let to = self.now();
        let pools = self.rows(&tables.pools()).await?;
        let pool = |row: &Row| {
            let (hostgroup, server) = (row.number("hostgroup")?, server(row)?);
            Some(Pool {
                size: self.known.sizes.get(&(tables.side, hostgroup, server.clone())).copied(),
                link: link(row)?,
                hostgroup,
                server,
                is_online: row.bytes("status") == Some(b"ONLINE"),
                used: row.number("ConnUsed")?,
                free: row.number("ConnFree")?,
            })
        };
        Ok(Some(Snapshot {
            side: tables.side,
            from,
            to,
            counted_at: to.midpoint(self.now()),
            is_only_source: false,
            pools: pools.iter().filter_map(pool).collect(),
            sessions: processes.iter().flat_map(|row| tables.sessions(row)).collect(),
            outsiders: Vec::new(),
        }))
    }
}

impl Tables {
    /// A statement can have megabytes, and its tag is at one end.
    fn processes(&self) -> String {
        format!(
            "SELECT SessionID, user, cli_host, cli_port, hostgroup, l_srv_host, l_srv_port, \
             srv_host, srv_port, command, time_ms, status_flags, {}, substr(info, 1, 4096) AS head, \
             CASE WHEN length(info) > 4096 THEN substr(info, -2048) END AS tail, \
             CASE WHEN instr(extended_info, 'MultiplexDisabled_ext') \
             THEN json_extract(extended_info, '$.backends') END AS backends \
             FROM stats_{}_processlist",
            self.columns, self.prefix
        )
    }

    fn pools(&self) -> String {
        format!(
            "SELECT hostgroup, srv_host, srv_port, status, ConnUsed, ConnFree \
             FROM stats_{}_connection_pool",
            self.prefix
        )
    }

    /// A row has the connection of the session's latest statement. Those that it holds in other
    /// hostgroups show only with `show_processlist_extended`.
    fn sessions(&self, row: &Row) -> Vec<Session> {
        let Some(latest) = self.session(row) else { return Vec::new() };
        let backends = row.bytes("backends").map(serde_json::from_slice::<Vec<Value>>);
        let mut sessions = vec![latest];
        for backend in backends.and_then(Result::ok).unwrap_or_default() {
            let facts = &backend["conn"][self.prefix];
            let number = |value: &Value| value.as_u64().or_else(|| value.as_str()?.parse().ok());
            let Some(connection) = number(&facts[self.connection_id]) else { continue };
            let hostgroup = number(&backend["hostgroup_id"]).and_then(|id| id.try_into().ok());
            let in_transaction = match facts["transaction_status"].as_str() {
                Some(status) => Some(status != "IDLE"),
                None => number(&facts["server_status"]).map(|status| status & 1 != 0),
            };
            let latest = &mut sessions[0];
            if hostgroup == latest.hostgroup {
                latest.connection = Some(connection);
                latest.in_transaction = latest.in_transaction.or(in_transaction);
                continue;
            }
            let host = facts["host"].as_str().unwrap_or_default().to_owned();
            let port = number(&facts["port"]).and_then(|port| port.try_into().ok()).unwrap_or(0);
            let other = Session {
                id: latest.id,
                user: latest.user.clone(),
                schema: latest.schema.clone(),
                client: latest.client.clone(),
                hostgroup,
                server: Some(server_name(host.clone(), u32::from(port))),
                unchanged_for: latest.unchanged_for,
                in_transaction,
                connection: Some(connection),
                link: Some(Link { host, port, ..Link::default() }),
                ..Session::default()
            };
            sessions.push(other);
        }
        sessions
    }

    fn session(&self, row: &Row) -> Option<Session> {
        let (server, command) = (server(row), row.bytes("command")?);
        let activity = match command {
            b"Sleep" | b"Fast forward" => Activity::Idle,
            b"Query" | b"Execute" | b"Prepare" | b"Describe" => Activity::Running,
            b"Connect" if server.is_none() => Activity::Waiting,
            _ => Activity::Other,
        };
        let flags = row.number::<u32>("status_flags").unwrap_or(0);
        let pin = match command {
            b"Fast forward" => Some(PinCause::FastForward),
            _ => self.pins.iter().find(|(flag, _)| flags & flag != 0).map(|(_, cause)| *cause),
        };
        let statement = row.bytes("head").filter(|_| activity == Activity::Running).map(|head| {
            let tail = row.bytes("tail").and_then(closing_comment);
            // In front, since the cut may have left a string open.
            String::from_utf8_lossy(&[tail.unwrap_or_default(), head].concat()).into_owned()
        });
        let client = row.text("cli_host").map(|host| match row.text("cli_port") {
            Some(port) => format!("{host}:{port}"),
            None => host,
        });
        let state = row.bytes("backend_state").filter(|state| state.starts_with(b"idle"));
        Some(Session {
            id: row.number("SessionID")?,
            user: row.text("user"),
            schema: row.text("db"),
            client,
            hostgroup: row.number("hostgroup"),
            server,
            activity,
            unchanged_for: row.number::<u32>("time_ms").map(|ms| Micros::from(ms) * MILLISECOND),
            pin,
            in_transaction: state.map(|state| state != b"idle"),
            statement,
            connection: row.number("backend_pid").filter(|&pid| pid != 0),
            link: link(row),
            ..Session::default()
        })
    }
}

fn link(row: &Row) -> Option<Link> {
    Some(Link {
        host: row.text("srv_host")?,
        port: row.number("srv_port")?,
        local_host: row.text("l_srv_host"),
        local_port: row.number("l_srv_port"),
    })
}

fn server(row: &Row) -> Option<String> {
    Some(server_name(row.text("srv_host")?, row.number("srv_port")?))
}

/// Of the end of a statement, which may begin inside a string.
fn closing_comment(tail: &[u8]) -> Option<&[u8]> {
    let tail = tail.trim_ascii_end();
    let tail = tail.strip_suffix(b";").unwrap_or(tail).trim_ascii_end();
    memmem::rfind(tail.strip_suffix(b"*/")?, b"/*").map(|start| &tail[start..])
}
