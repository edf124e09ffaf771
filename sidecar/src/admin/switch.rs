//! Turns the memory buffer on for a capture, and off again. Nothing else ever changes the proxy.
//!
//! The values that we set say what was there before. So any later run, from any machine, can undo
//! the change of one that was killed, and no file has to survive for that.

use std::collections::BTreeMap;

use super::buffer::{Counters, LONGEST_PAUSE};
use super::client::Client;
use crate::query::{Failure, Row};

const RING: &str = "mysql-eventslog_buffer_history_size";
const TABLE: &str = "mysql-eventslog_table_memory_size";
const DEFAULT_LOG: &str = "mysql-eventslog_default_log";
const FILE: &str = "mysql-eventslog_filename";
const RATE_LIMIT: &str = "mysql-eventslog_rate_limit";
pub(super) const SYNC_TO_DISK: &str = "admin-stats_mysql_eventslog_sync_buffer_to_disk";
const CLUSTER_SYNC: &str = "admin-checksum_mysql_variables";

/// Our ring's size, plus 1 if `DEFAULT_LOG` was on. The table's size is raised by as much.
const OUR_RING: u64 = 50_021;
const LARGEST_TABLE: u64 = 8 << 20;

/// Only names leave the proxy: some of the values are passwords.
const WAITING_EDITS: &str = "\
    SELECT variable_name FROM global_variables edited JOIN runtime_global_variables running \
    USING (variable_name) WHERE variable_name LIKE 'mysql-%' \
    AND replace(replace(lower(edited.variable_value), 'true', '1'), 'false', '0') \
    <> replace(replace(lower(running.variable_value), 'true', '1'), 'false', '0') \
    ORDER BY variable_name";
const PEERS: [&str; 2] = [
    "SELECT hostname FROM runtime_proxysql_servers",
    "SELECT hostname FROM stats_proxysql_servers_clients_status",
];

/// The variables of the buffer, as they are in force.
pub(crate) struct Buffer {
    variables: BTreeMap<String, String>,
}

/// A reason not to use the buffer.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Obstacle {
    #[error("this account may not read the proxy's variables")]
    NotAdmin,
    #[error("this ProxySQL has no memory buffer, which came with 3.0")]
    NoBuffer,
    #[error("{RING} or {DEFAULT_LOG} is 0")]
    Off,
    #[error("{RATE_LIMIT} keeps only a sample of the statements")]
    Sampled,
    #[error("another reader is draining the buffer, and each of two would get half of it")]
    BeingRead,
    #[error("a `holdtime capture` has the buffer, or was killed and left it on")]
    Captured,
    #[error("the proxy moves the buffer to its disk ({SYNC_TO_DISK}), and would lose what we read")]
    SyncedToDisk,
    #[error("someone else has read the buffer before, and would lose what we read")]
    WasRead,
    #[error("LOAD MYSQL VARIABLES TO RUNTIME would also apply someone's waiting edits of {}", .0.join(", "))]
    WaitingEdits(Vec<String>),
    #[error("this proxy is in a ProxySQL Cluster, which would copy the change to its peers")]
    Cluster,
    #[error(
        "{DEFAULT_LOG} would also send every statement to {0}, and a full disk aborts the proxy"
    )]
    LogFile(String),
}

/// What the user has allowed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Consent {
    pub cluster: bool,
    pub take_buffer: bool,
}

/// Variables and their values.
pub(crate) type Change = Vec<(&'static str, u64)>;

#[derive(Debug, PartialEq)]
pub(crate) enum Restored {
    /// Our change was not there: the proxy has restarted, or someone has set it otherwise.
    Nothing,
    Done(Change),
    /// The old values wait with these edits of someone else's, for their LOAD.
    Waiting(Vec<String>),
}

impl Buffer {
    fn number(&self, name: &str) -> u64 {
        self.variables.get(name).and_then(|value| value.parse().ok()).unwrap_or(0)
    }

    pub fn is_on(&self) -> bool {
        self.room() > 0 && self.number(DEFAULT_LOG) == 1
    }

    pub fn room(&self) -> u64 {
        self.number(RING).min(self.number(TABLE))
    }

    /// What a capture found, if one has turned it on.
    pub fn before_capture(&self) -> Option<Change> {
        let default_log = self.number(RING).checked_sub(OUR_RING).filter(|&flag| flag <= 1)?;
        let table = self.number(TABLE).checked_sub(OUR_RING)?;
        Some(vec![(DEFAULT_LOG, default_log), (TABLE, table), (RING, 0)])
    }

    /// Empty if it is on.
    fn change(&self) -> Change {
        if self.is_on() {
            return Vec::new();
        }
        let table = (self.number(TABLE) + OUR_RING).min(LARGEST_TABLE);
        vec![(RING, OUR_RING + self.number(DEFAULT_LOG)), (TABLE, table), (DEFAULT_LOG, 1)]
    }
}

impl Client {
    pub async fn buffer(&mut self) -> Result<Result<Buffer, Obstacle>, Failure> {
        let names = [RING, TABLE, DEFAULT_LOG, FILE, RATE_LIMIT, SYNC_TO_DISK, CLUSTER_SYNC];
        let select = format!(
            "SELECT variable_name, variable_value FROM runtime_global_variables \
             WHERE variable_name IN ('{}')",
            names.join("', '")
        );
        let Some(rows) = self.rows_if_any(&select).await? else {
            return Ok(Err(Obstacle::NotAdmin));
        };
        let entry = |row: &Row| Some((row.text("variable_name")?, row.text("variable_value")?));
        let buffer = Buffer { variables: rows.iter().filter_map(entry).collect() };
        Ok(if buffer.variables.contains_key(RING) { Ok(buffer) } else { Err(Obstacle::NoBuffer) })
    }

    /// For a reader that changes nothing. Gives the buffer's room.
    pub async fn claim_buffer(&mut self) -> Result<Result<u64, Obstacle>, Failure> {
        let buffer = match self.buffer().await? {
            Ok(buffer) if !buffer.is_on() => return Ok(Err(Obstacle::Off)),
            Ok(buffer) if buffer.before_capture().is_some() => return Ok(Err(Obstacle::Captured)),
            Ok(buffer) => buffer,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        Ok(self.may_drain(&buffer).await?.map(|()| buffer.room()))
    }

    /// Turns it on if it is not, and gives its room. One that a capture has turned on is our own.
    pub async fn switch_on(&mut self, consent: Consent) -> Result<Result<u64, Obstacle>, Failure> {
        let buffer = match self.buffer().await? {
            Ok(buffer) if buffer.is_on() => return Ok(Ok(buffer.room())),
            Ok(buffer) => buffer,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        match self.plan(&buffer, consent).await? {
            Ok(change) => self.apply(&change).await.map(|()| Ok(OUR_RING)),
            Err(obstacle) => Ok(Err(obstacle)),
        }
    }

    /// If the buffer is on, this watches it for another reader, which takes a while.
    pub async fn may_drain(&mut self, buffer: &Buffer) -> Result<Result<(), Obstacle>, Failure> {
        if buffer.number(RATE_LIMIT) > 1 {
            return Ok(Err(Obstacle::Sampled));
        }
        if buffer.number(SYNC_TO_DISK) > 0 {
            return Ok(Err(Obstacle::SyncedToDisk));
        }
        let before = self.counters().await?.dumps;
        if buffer.number(RING) > 0 && (before > 0 || buffer.before_capture().is_some()) {
            tokio::time::sleep(LONGEST_PAUSE * 5 / 2).await;
            if self.counters().await?.dumps != before {
                return Ok(Err(Obstacle::BeingRead));
            }
        }
        Ok(Ok(()))
    }

    /// What a capture would have to set.
    pub async fn plan(
        &mut self,
        buffer: &Buffer,
        consent: Consent,
    ) -> Result<Result<Change, Obstacle>, Failure> {
        if let Err(obstacle) = self.may_drain(buffer).await? {
            return Ok(Err(obstacle));
        }
        if buffer.number(RING) > 0 {
            // A ring that overflows has no reader who counts on it. One that is not on for every
            // statement is there for someone's query rules.
            let Counters { dumps_to_disk, in_ring, table: (_, rows), .. } =
                self.counters_and_table().await?;
            let is_used = (dumps_to_disk > 0 || rows > 0) && in_ring < buffer.number(RING);
            return Ok(match buffer.is_on() {
                false => Err(Obstacle::Off),
                true if is_used && !consent.take_buffer => Err(Obstacle::WasRead),
                true => Ok(Vec::new()),
            });
        }
        if let Some(file) = buffer.variables.get(FILE).filter(|file| !file.is_empty())
            && buffer.number(DEFAULT_LOG) == 0
        {
            return Ok(Err(Obstacle::LogFile(file.clone())));
        }
        let edits = self.waiting_edits().await?;
        if !edits.is_empty() {
            return Ok(Err(Obstacle::WaitingEdits(edits)));
        }
        if !consent.cluster && buffer.variables.get(CLUSTER_SYNC).is_none_or(|sync| sync != "false")
        {
            for select in PEERS {
                if self.rows_if_any(select).await?.is_some_and(|peers| !peers.is_empty()) {
                    return Ok(Err(Obstacle::Cluster));
                }
            }
        }
        Ok(Ok(buffer.change()))
    }

    async fn apply(&mut self, change: &[(&'static str, u64)]) -> Result<(), Failure> {
        if !change.is_empty() {
            self.edit(change).await?;
            self.rows("LOAD MYSQL VARIABLES TO RUNTIME").await?;
        }
        Ok(())
    }

    /// Undoes the change of any capture.
    pub async fn restore(&mut self) -> Result<Restored, Failure> {
        let before = self.buffer().await?.ok().and_then(|buffer| buffer.before_capture());
        let Some(before) = before else { return Ok(Restored::Nothing) };
        let mut edits = self.waiting_edits().await?;
        edits.retain(|name| before.iter().all(|(ours, _)| name != ours));
        let restored = if edits.is_empty() {
            // A worker that adds to an empty ring just as its size becomes 0 crashes the proxy.
            self.apply(&before[..1]).await?;
            tokio::time::sleep(LONGEST_PAUSE / 10).await;
            self.apply(&before[1..]).await?;
            // A ring keeps what it has, whatever its size.
            self.dump().await?;
            Restored::Done(before)
        } else {
            self.edit(&before).await?;
            Restored::Waiting(edits)
        };
        self.empty_table().await.map(|()| restored)
    }

    /// Of the statements that have been dumped, which have their values.
    pub async fn empty_table(&mut self) -> Result<(), Failure> {
        self.rows("DELETE FROM stats_mysql_query_events").await.map(drop)
    }

    async fn waiting_edits(&mut self) -> Result<Vec<String>, Failure> {
        Ok(self
            .rows(WAITING_EDITS)
            .await?
            .iter()
            .filter_map(|row| row.text("variable_name"))
            .collect())
    }

    /// In one statement, so that half of a change is never left waiting.
    async fn edit(&mut self, change: &[(&'static str, u64)]) -> Result<(), Failure> {
        let cases: Vec<_> =
            change.iter().map(|(name, value)| format!("WHEN '{name}' THEN '{value}'")).collect();
        let names: Vec<_> = change.iter().map(|(name, _)| *name).collect();
        let update = format!(
            "UPDATE global_variables SET variable_value = CASE variable_name {} END \
             WHERE variable_name IN ('{}')",
            cases.join(" "),
            names.join("', '")
        );
        self.rows(&update).await.map(drop)
    }
}
