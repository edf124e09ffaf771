//! What may ease the database, and blames no tag.

use std::collections::{BTreeMap, BTreeSet};

use super::ranked;
use super::tag_facts::TagFacts;
use crate::bucket::{Bucket, Slot};
use crate::dialect::Side;
use crate::pool::Hostgroup;
use crate::profile::{Fact, Sql};
use crate::sql::Access;
use crate::tag::Tag;
use crate::time::{Micros, SECOND, Window};

/// Fewer reads, or a smaller share of the writer's statements, are not worth a hint.
const MANY_READS: u64 = 100;
const MUCH_OF_WRITER: f64 = 0.05;

/// A tag's mean statement time counts in a slot of about a second that has so many statements.
const FEWEST_STATEMENTS: f32 = 5.0;
/// Fewer tags than this can be slow together by chance, or by one lock.
const FEWEST_TAGS: usize = 3;
const FEWEST_SLOTS: usize = 3;
const SLOWER: f64 = 2.0;

/// Something about the database.
#[derive(Clone, Debug)]
pub enum Hint {
    /// Plain reads on a hostgroup that also writes.
    ReadsOnWriter {
        /// How many each tag has, the most first.
        tags: Vec<(Tag, u64)>,
        /// Those in read-only transactions.
        in_transactions: u64,
        /// The time of the others.
        executing: Micros,
        /// Their share of the writer's reads and writes.
        share: f64,
    },
    /// The statements of most tags were slower than usual at once.
    ExecutingTimeRises {
        /// When.
        period: Window,
        /// The slower tags.
        tags: Vec<Tag>,
        /// How many were busy then.
        busy_tags: usize,
        /// How many times their usual time they took.
        factor: f64,
        /// The side that the first of them is on.
        side: Side,
    },
}

/// The hostgroups that were seen writing.
pub fn writers(bucket: &Bucket) -> BTreeSet<&Hostgroup> {
    bucket.pools.iter().filter(|(_, it)| it.has_written).map(|(pool, _)| &pool.hostgroup).collect()
}

pub(super) fn all(tags: &BTreeMap<Tag, TagFacts<'_>>, bucket: &Bucket) -> Vec<Hint> {
    reads_on_writer(tags, bucket).into_iter().chain(rising_time(tags, bucket)).collect()
}

fn reads_on_writer(tags: &BTreeMap<Tag, TagFacts<'_>>, bucket: &Bucket) -> Option<Hint> {
    let writers = writers(bucket);
    let ids: BTreeSet<_> = writers.iter().map(|it| (it.side, it.id)).collect();
    let is_on_writer = |sql: &Sql, id: &Option<u32>| id.is_some() && ids.contains(&(sql.side, *id));
    let (mut by_tag, mut executing, mut in_transactions) = (Vec::new(), 0, 0);
    for (tag, facts) in tags {
        for (fact, _, spent) in &facts.facts {
            match fact {
                Fact::Statement { sql, alone_on }
                    if sql.access == Access::Read
                        && !sql.uses_session
                        && is_on_writer(sql, alone_on) =>
                {
                    executing += spent.time;
                    by_tag.push((tag, spent.count as i64));
                }
                Fact::ReadOnly { first, hostgroup } if is_on_writer(first, hostgroup) => {
                    in_transactions += spent.statements;
                    by_tag.push((tag, spent.statements as i64));
                }
                _ => {}
            }
        }
    }
    let tags: Vec<_> = ranked(by_tag).into_iter().map(|(it, n)| (it.clone(), n as u64)).collect();
    let on_writer = bucket.accounts.iter().filter(|((_, it), _)| writers.contains(&it.hostgroup));
    let all: u64 = on_writer.map(|(_, it)| it.totals.reads + it.totals.writes).sum();
    let reads: u64 = tags.iter().map(|(_, reads)| reads).sum();
    let share = (reads as f64 / all as f64).min(1.0);
    (reads >= MANY_READS && share >= MUCH_OF_WRITER).then_some(Hint::ReadsOnWriter {
        tags,
        in_transactions,
        executing,
        share,
    })
}

/// One slot's tags, each with its mean statement time over its usual one.
type Factors<'a> = Vec<(&'a Tag, f64)>;

fn rising_time(tags: &BTreeMap<Tag, TagFacts<'_>>, bucket: &Bucket) -> Option<Hint> {
    let steps = (SECOND / bucket.step).max(1);
    let factors: Vec<_> = factors(bucket, steps).into_iter().collect();
    let is_raised = |factors: &Factors<'_>| {
        let raised = factors.iter().filter(|(_, factor)| *factor >= SLOWER).count();
        raised >= FEWEST_TAGS && raised * 3 >= factors.len() * 2
    };
    let runs = factors.chunk_by(|a, b| a.0 + 1 == b.0 && is_raised(&a.1) && is_raised(&b.1));
    let run = runs.filter(|run| run.len() >= FEWEST_SLOTS).max_by_key(|run| run.len())?;

    let mut by_tag = BTreeMap::<&Tag, Vec<f64>>::new();
    for (tag, factor) in run.iter().flat_map(|(_, factors)| factors) {
        by_tag.entry(tag).or_default().push(*factor);
    }
    let busy_tags = by_tag.len();
    let typical = by_tag.into_iter().map(|(tag, factors)| (tag.clone(), quantile(factors, 0.5)));
    let (raised, factors): (Vec<_>, Vec<_>) = typical.filter(|(_, it)| *it >= SLOWER).unzip();
    let width = steps * bucket.step;
    let period = Window::new(run.first()?.0 * width, (run.last()?.0 + 1) * width);
    let (side, factor) = (tags.get(raised.first()?)?.side, quantile(factors, 0.5));
    (raised.len() >= FEWEST_TAGS).then_some(Hint::ExecutingTimeRises {
        period,
        tags: raised,
        busy_tags,
        factor,
        side,
    })
}

/// For slots of so many steps. A tag's usual time is the lower quartile of its slots' means.
fn factors(bucket: &Bucket, steps: i64) -> BTreeMap<i64, Factors<'_>> {
    let mut slots = BTreeMap::<&Tag, BTreeMap<i64, Slot>>::new();
    for ((tag, _), account) in bucket.accounts.iter().filter(|(it, _)| it.0 != Tag::over_cap()) {
        let sums = slots.entry(tag).or_default();
        for (number, slot) in account.timeline.iter().filter(|(_, it)| it.statements > 0.0) {
            *sums.entry(number.div_euclid(steps)).or_default() += *slot;
        }
    }
    let mut factors = BTreeMap::<i64, Factors<'_>>::new();
    for (tag, mut slots) in slots {
        slots.retain(|_, slot| slot.statements >= FEWEST_STATEMENTS);
        let mean = |slot: &Slot| f64::from(slot.statement_time / slot.statements).max(1.0);
        let usual = quantile(slots.values().map(mean).collect(), 0.25);
        for (number, slot) in &slots {
            factors.entry(*number).or_default().push((tag, mean(slot) / usual));
        }
    }
    factors
}

fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get((values.len() as f64 * share) as usize).copied().unwrap_or_default()
}
