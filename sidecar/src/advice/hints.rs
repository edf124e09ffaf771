//! What may ease the database, and blames no tag.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Cases;
use crate::analysis::{Analysis, Period};
use crate::output::{count, counted, length, percent};
use crate::sql::Access;
use crate::study::{Fact, Spent, Sql};
use crate::time::Micros;
use crate::totals::PoolId;

/// Fewer reads, or a smaller share of the writer's statements, are not worth a word.
const MANY_READS: u64 = 100;
const MUCH_OF_WRITER: f64 = 0.05;
const TAGS_NAMED: usize = 4;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Hint {
    pub kind: &'static str,
    pub title: &'static str,
    pub tags: Vec<String>,
    pub evidence: String,
    pub advice: &'static str,
}

/// The pools of the hostgroups that have been seen writing, at any time and whatever the filters.
pub(crate) fn writers(analysis: &Analysis) -> BTreeSet<PoolId> {
    let pools = &analysis.books.totals.pools;
    let writing = pools.iter().filter(|pool| pool.has_written);
    let places: BTreeSet<_> = writing.map(|pool| (pool.proxy, pool.hostgroup)).collect();
    let is_writer = |&id: &PoolId| places.contains(&(pools[id.0].proxy, pools[id.0].hostgroup));
    (0..pools.len()).map(PoolId).filter(is_writer).collect()
}

pub(super) fn reads_on_writer(
    cases: &Cases<'_>,
    analysis: &Analysis,
    period: &Period,
) -> Vec<Hint> {
    let writers = writers(analysis);
    let is_free_read = |sql: &Sql| {
        sql.access() == Access::Read && sql.shape.pins.is_empty() && !sql.shape.has_at_sign
    };
    let (mut tags, mut executing, mut in_transactions) = (Vec::new(), 0 as Micros, 0);
    for case in cases.values() {
        let mut reads = 0;
        for (fact, Spent { count, time, statements, .. }) in &case.facts {
            match fact {
                Fact::Statement { sql, in_transaction: false, pool }
                    if writers.contains(pool) && is_free_read(sql) =>
                {
                    (reads, executing) = (reads + count, executing + time);
                }
                Fact::ReadOnly { pool, .. } if writers.contains(pool) => {
                    (reads, in_transactions) = (reads + statements, in_transactions + statements);
                }
                _ => {}
            }
        }
        tags.extend((reads > 0).then_some((reads, case.tag)));
    }
    let on_writer = period.accounts.iter().filter(|(account, _)| writers.contains(&account.pool));
    let all: u64 = on_writer.map(|(_, tally)| tally.work.reads + tally.work.writes).sum();
    let reads: u64 = tags.iter().map(|(reads, _)| reads).sum();
    let share = (reads as f64 / all as f64).min(1.0);
    if reads < MANY_READS || share < MUCH_OF_WRITER {
        return Vec::new();
    }
    tags.sort_by(|a, b| b.0.cmp(&a.0).then(a.1.cmp(b.1)));
    tags.truncate(TAGS_NAMED);
    let named: Vec<_> = tags.iter().map(|(n, tag)| format!("{tag} ({})", count(*n))).collect();
    vec![Hint {
        kind: "reads_on_writer",
        title: "reads that could leave the writer",
        evidence: format!(
            "{} ran on a hostgroup that also writes, {} of its reads and writes: {} outside any \
             transaction, taking {}, and {} in read-only transactions. Most are from {}.",
            counted(reads, "plain read"),
            percent(share),
            count(reads - in_transactions),
            length(executing),
            count(in_transactions),
            named.join(", "),
        ),
        tags: tags.into_iter().map(|(_, tag)| tag.into()).collect(),
        advice: "Send those that can bear stale rows to a replica, with a query rule for their \
                 digests, or cache them. A read that must see its own session's last write has to stay.",
    }]
}
