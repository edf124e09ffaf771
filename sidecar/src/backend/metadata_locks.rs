//! Who waits for whom among MySQL's metadata locks.
//!
//! `sys.schema_table_lock_waits` pairs a waiter with every holder, compatible or not, and misses
//! the middle link of the usual pile-up: readers wait behind an ALTER that is itself only waiting.

use std::collections::BTreeMap;

use super::{Lock, Wait};
use crate::query::Row;

/// Every lock on an object for which some request waits.
pub(super) const CONTENDED: &str = "\
    WITH locks AS (SELECT CONCAT_WS(0x00, OBJECT_TYPE, OBJECT_SCHEMA, OBJECT_NAME) AS object, \
      OBJECT_TYPE, LOCK_TYPE, LOCK_STATUS, OWNER_THREAD_ID FROM performance_schema.metadata_locks) \
    SELECT DISTINCT object, OBJECT_TYPE, LOCK_TYPE, LOCK_STATUS, PROCESSLIST_ID FROM locks \
    JOIN performance_schema.threads ON THREAD_ID = OWNER_THREAD_ID \
    WHERE object IN (SELECT object FROM locks WHERE LOCK_STATUS = 'PENDING') LIMIT 50000";

/// Of one request. An ALTER can wait for hundreds of short readers.
const MOST_BLOCKERS: usize = 64;

/// For each mode of a request: the granted modes that it conflicts with, and the pending ones that
/// go before it. `IX` is only taken on scopes, such as a schema or the whole server.
const CONFLICTS: [(&str, &str, &str, &str); 11] = [
    ("INTENTION_EXCLUSIVE", "IX", "S X", "S X"),
    ("SHARED", "S", "IX X", "X"),
    ("SHARED_HIGH_PRIO", "SH", "X", ""),
    ("SHARED_READ", "SR", "SNRW X", "SNRW X"),
    ("SHARED_WRITE", "SW", "SRO SNW SNRW X", "SNW SNRW X"),
    ("SHARED_WRITE_LOW_PRIO", "SWLP", "SRO SNW SNRW X", "SRO SNW SNRW X"),
    ("SHARED_UPGRADABLE", "SU", "SU SNW SNRW X", "X"),
    ("SHARED_READ_ONLY", "SRO", "SW SWLP SNRW X", "SW SNRW X"),
    ("SHARED_NO_WRITE", "SNW", "SW SWLP SU SNW SNRW X", "X"),
    ("SHARED_NO_READ_WRITE", "SNRW", "SR SW SWLP SU SRO SNW SNRW X", "X"),
    ("EXCLUSIVE", "X", "IX S SH SR SW SWLP SU SRO SNW SNRW X", ""),
];

/// By the waiter's connection id.
pub(super) fn waits(rows: &[Row]) -> BTreeMap<u64, Wait> {
    let conflicts = |row: &Row| {
        CONFLICTS.iter().find(|(mode, ..)| row.bytes("LOCK_TYPE") == Some(mode.as_bytes()))
    };
    let is_pending = |row: &Row| row.bytes("LOCK_STATUS") == Some(b"PENDING");
    let mut owners = BTreeMap::<_, Vec<u64>>::new();
    for row in rows {
        if let Some((&(_, mode, ..), id)) = conflicts(row).zip(row.number("PROCESSLIST_ID")) {
            owners.entry((row.bytes("object"), is_pending(row), mode)).or_default().push(id);
        }
    }
    let wait = |row: &Row| {
        let (&(.., granted, pending), id) = conflicts(row).zip(row.number("PROCESSLIST_ID"))?;
        let others = |is_pending, modes: &'static str| -> Vec<u64> {
            let keys = modes.split(' ').map(|mode| (row.bytes("object"), is_pending, mode));
            let ids = keys.filter_map(|key| owners.get(&key)).flatten().copied();
            ids.filter(|&other| other != id).take(MOST_BLOCKERS).collect()
        };
        let blockers = [others(false, granted), others(true, pending)];
        let blockers = blockers.into_iter().find(|ids| !ids.is_empty())?;
        let is_advisory = row.bytes("OBJECT_TYPE") == Some(b"USER LEVEL LOCK");
        Some((
            id,
            Wait { lock: if is_advisory { Lock::Advisory } else { Lock::Metadata }, blockers },
        ))
    };
    rows.iter().filter(|row| is_pending(row)).filter_map(wait).collect()
}
