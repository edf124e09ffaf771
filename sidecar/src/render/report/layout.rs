//! Lays the report out as tables, for the formats that people read.

use std::collections::BTreeSet;

use holdtime_core::dialect::Side;

use super::figures::{Report, UnpinnedRow};
use super::pools::{FullPool, Party, PoolRow};
use super::tags::{Reservations, Row};
use crate::render::document::Layout::NamesFirst;
use crate::render::document::{Block, Document};
use crate::render::findings::layout as findings;
use crate::render::format::Printable;
use crate::render::text::{
    between, brief, count, counted, decimal, duration, percent, short_count,
};

const PERIODS_SHOWN: usize = 5;
/// Of the worst period's waiting, and for locks of all hold time.
const WORTH_SHOWING: f64 = 0.01;
const PARTIES_SHOWN: usize = 4;
/// The notes that qualify the ranking itself, and so stand right under it.
const BESIDE_THE_RANKING: [&str; 3] = ["natural_keys", "assumed_settings", "no_error_numbers"];

const LEGEND: &str = "mean, peak: connections held. waiting~: for a free connection, estimated, \
    and no part of the hold. timeouts: gave up waiting. lock err: lock timeouts and deadlocks.";

/// What the report covers, in one line.
pub(in crate::render) fn scope(report: &Report) -> String {
    let proxies =
        if report.proxies > 1 { format!(" of {} proxies", report.proxies) } else { String::new() };
    format!(
        "{} ({}): {}{proxies}, {} held, {} connections on average. {}",
        between(&report.start, &report.end),
        duration(report.duration_seconds),
        counted(report.events, "event"),
        duration(report.hold_seconds),
        decimal(report.mean_connections),
        report.quality.verdict_words(),
    )
}

impl Printable for Report {
    fn document(&self, top: usize) -> Document {
        let (name, shown) = (self.by, &self.tags[..top.min(self.tags.len())]);
        let mut document = Document::new(&self.summary, scope(self), &self.warnings);
        let unpinned = self.without_setup_pin.iter().flat_map(|it| &it.tags).take(top);
        let (heading, header) =
            ("Without the set-up statement's pin", [name, "held", "share", "mean"]);
        document.table(heading, (&header, NamesFirst(1)), unpinned.map(unpinned_cells));
        ranking(self, shown, &mut document);
        let header =
            [name, "holds", "p50", "p99", "max", "txns", "reads", "writes", "timeouts", "lock err"];
        document.table(
            "Holds and statements",
            (&header, NamesFirst(1)),
            shown.iter().map(count_cells),
        );
        let header = [name, "cause", "pinned"];
        document.table("Pins", (&header, NamesFirst(2)), shown.iter().flat_map(pin_rows));
        let header = [name, "blocked others", "was blocked"];
        document.table("Locks", (&header, NamesFirst(1)), lock_rows(self).take(top));
        let reservations = self.reservations.iter().flat_map(reservation_rows);
        document.table("Reservations (inventory_*)", (&[], NamesFirst(2)), reservations);
        let header =
            ["server", "hostgroup", "size", "held", "mean", "peak", "ran full", "waiting~"];
        document.table("Pools", (&header, NamesFirst(1)), self.pools.iter().map(pool_cells));
        full_pools(self, &mut document);
        findings::findings(&self.findings, top.div_ceil(2), &mut document);
        findings::hints(&self.hints, &mut document);
        let notes =
            self.quality.texts(|it| !it.is_warning && !BESIDE_THE_RANKING.contains(&it.kind));
        document.push(Block::Notes([LEGEND.to_owned()].into_iter().chain(notes).collect()));
        document
    }
}

fn ranking(report: &Report, shown: &[Row], document: &mut Document) {
    let header = [
        report.by,
        "held",
        "share",
        "mean",
        "peak",
        "executing",
        "idle in tx",
        "pinned",
        "waiting~",
    ];
    document.table("Connections held", (&header, NamesFirst(1)), shown.iter().map(time_cells));
    let rest = &report.tags[shown.len()..];
    let more = (!rest.is_empty()).then(|| {
        let held = duration(rest.iter().map(|row| row.hold_seconds).sum());
        let share = percent(rest.iter().map(|row| row.share).sum());
        format!("{} more held {held} ({share}); --top shows more.", count(rest.len() as u64))
    });
    let assumed: BTreeSet<_> = shown.iter().flat_map(|row| &row.rests_on).collect();
    let assumed = assumed.into_iter().map(|what| format!("* Assumes {what}."));
    let notes = report.quality.texts(|reason| BESIDE_THE_RANKING.contains(&reason.kind));
    document.blocks.extend(more.into_iter().chain(assumed).chain(notes).map(Block::Aside));
}

fn unpinned_cells(row: &UnpinnedRow) -> Vec<String> {
    let (held, mean) = (duration(row.hold_seconds), decimal(row.mean_connections));
    vec![row.tag.clone(), held, percent(row.share), mean]
}

fn lock_rows(report: &Report) -> impl Iterator<Item = Vec<String>> {
    let least = report.hold_seconds * WORTH_SHOWING;
    let has_much = |row: &&Row| row.blocking_seconds.max(row.blocked_seconds) > least;
    let mut rows: Vec<_> = report.tags.iter().filter(has_much).collect();
    rows.sort_by(|a, b| b.blocking_seconds.total_cmp(&a.blocking_seconds));
    rows.into_iter().map(|row| {
        vec![row.tag.clone(), duration(row.blocking_seconds), duration(row.blocked_seconds)]
    })
}

/// The two sides number their hostgroups apart.
fn hostgroup_name(side: Side, id: u32) -> String {
    if side == Side::default() { id.to_string() } else { format!("{}:{id}", side.dialect().prefix) }
}

fn time_cells(row: &Row) -> Vec<String> {
    vec![
        row.tag.clone(),
        duration(row.hold_seconds),
        percent(row.share),
        decimal(row.mean_connections),
        count(row.peak_connections.into()),
        duration(row.executing_seconds),
        duration(row.idle_in_transaction_seconds),
        format!(
            "{}{}",
            if row.rests_on.is_some() { "*" } else { "" },
            duration(row.pinned_seconds)
        ),
        duration(row.waiting_seconds),
    ]
}

fn count_cells(row: &Row) -> Vec<String> {
    vec![
        row.tag.clone(),
        short_count(row.holds),
        duration(row.hold_p50_seconds),
        duration(row.hold_p99_seconds),
        duration(row.hold_max_seconds),
        short_count(row.transactions),
        short_count(row.reads),
        short_count(row.writes),
        short_count(row.pool_timeouts),
        row.lock_errors.map_or("n/a".into(), short_count),
    ]
}

fn pin_rows(row: &Row) -> Vec<Vec<String>> {
    let mut causes: Vec<_> = row.pinned_seconds_by_cause.iter().collect();
    causes.sort_by(|a, b| b.1.total_cmp(a.1));
    causes
        .into_iter()
        .map(|(cause, time)| vec![row.tag.clone(), (*cause).into(), duration(*time)])
        .collect()
}

fn pool_cells(pool: &PoolRow) -> Vec<String> {
    let estimated = if pool.size_inferred { "~" } else { "" };
    vec![
        pool.proxy.as_ref().map_or(pool.server.clone(), |proxy| format!("{proxy} {}", pool.server)),
        hostgroup_name(pool.side, pool.hostgroup),
        pool.size.map_or("unknown".into(), |size| format!("{estimated}{size}")),
        duration(pool.hold_seconds),
        decimal(pool.mean_connections),
        count(pool.peak_connections.into()),
        if pool.ran_full { "yes" } else { "no" }.into(),
        duration(pool.waiting_seconds),
    ]
}

fn reservation_rows(block: &Reservations) -> Vec<Vec<String>> {
    let of_pool = |size| {
        format!(", {} of a pool of {size}", percent(block.mean_connections / f64::from(size)))
    };
    let held =
        format!("{}, {} of all hold time", duration(block.hold_seconds), percent(block.share));
    let of_pool_size = block.pool_size.map(of_pool).unwrap_or_default();
    let connections = format!("{} on average{of_pool_size}", decimal(block.mean_connections));
    let transactions = format!(
        "{}, with {} and {}",
        count(block.transactions),
        counted(block.rollbacks, "rollback"),
        counted(block.refills, "refill")
    );
    let mut nested = counted(block.nested_statements, "statement");
    if let Some((owner, _)) = block.nested_in.iter().max_by_key(|(_, statements)| **statements) {
        let mostly = if block.nested_in.len() > 1 { "mostly " } else { "" };
        nested =
            format!("{nested}, {}, {mostly}charged to {owner}", duration(block.nested_seconds));
    }
    let waiting = format!(
        "{}, with {}",
        duration(block.waiting_seconds),
        counted(block.pool_timeouts, "pool timeout")
    );
    let rows = [
        ("held", held),
        ("connections", connections),
        ("transactions", transactions),
        ("nested in others", nested),
        ("waiting~ behind others", waiting),
    ];
    rows.into_iter().map(|(name, value)| vec![name.into(), value]).collect()
}

fn full_pools(report: &Report, document: &mut Document) {
    let mut worst: Vec<_> = report.full_pools.iter().enumerate().collect();
    worst.sort_by(|a, b| b.1.waiting_seconds.total_cmp(&a.1.waiting_seconds));
    let least = worst.first().map_or(0.0, |(_, it)| it.waiting_seconds * WORTH_SHOWING);
    worst.retain(|(_, period)| period.waiting_seconds >= least);
    worst.truncate(PERIODS_SHOWN);
    let shown = worst.len();
    worst.sort_by_key(|(index, _)| *index);
    let blocks = |(_, period): (usize, &FullPool)| {
        let named = |parties: &[Party], amount: fn(&Party) -> String| {
            let named = parties.iter().take(PARTIES_SHOWN).map(|party| {
                format!("{} {} ({})", brief(&party.tag, 80), percent(party.share), amount(party))
            });
            let named = named.collect::<Vec<_>>().join(", ");
            if named.is_empty() { "no one that the log shows".into() } else { named }
        };
        [
            Block::Entry(format!(
                "{}: {}hostgroup {}{}",
                between(&period.start, &period.end),
                period.proxy.as_ref().map_or(String::new(), |proxy| format!("{proxy}, ")),
                hostgroup_name(period.side, period.hostgroup),
                period.size.map_or(String::new(), |size| format!(", a pool of {size}")),
            )),
            Block::Text(
                "",
                format!(
                    "Requests waited during {} of these {}: {} of waiting~ in all, and {}.",
                    duration(period.full_seconds),
                    duration(period.duration_seconds),
                    duration(period.waiting_seconds),
                    counted(period.pool_timeouts, "timeout"),
                ),
            ),
            Block::Text("Held by", named(&period.holders, |party| duration(party.seconds))),
            Block::Text("Waited", named(&period.waiters, |party| duration(party.seconds))),
        ]
    };
    document.section("While a pool was full", worst.into_iter().flat_map(blocks));
    document.more(report.full_periods, shown, "they had less waiting");
}
