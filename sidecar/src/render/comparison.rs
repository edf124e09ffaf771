//! A comparison in words and tables.

use holdtime_core::quality;
use holdtime_core::tag::UNTAGGED;
use serde::Serialize;

use super::document::Layout::{NameAndVerdict, NamesFirst};
use super::document::{Block, Document};
use super::format::Printable;
use super::report::name_of;
use super::text::{brief, counted, decimal, duration, percent, short_count};
use crate::compare::{Change, Comparison, Figures, Side, Verdict, change};

const TAGS_NAMED: usize = 3;

/// Its fields are the JSON format of `diff`.
#[derive(Serialize)]
pub(crate) struct ComparisonView {
    format_version: u32,
    summary: String,
    #[serde(flatten)]
    comparison: Comparison,
}

impl ComparisonView {
    pub fn of(comparison: Comparison) -> Self {
        Self { format_version: 1, summary: summary(&comparison), comparison }
    }
}

impl Printable for ComparisonView {
    fn document(&self, top: usize) -> Document {
        document(&self.comparison, &self.summary, top)
    }
}

fn summary(comparison: &Comparison) -> String {
    let with = |verdict| comparison.tags.iter().filter(move |change| change.verdict == verdict);
    let sentence = |opening: &str, names: Vec<String>| {
        let more = names.len().checked_sub(TAGS_NAMED).filter(|&more| more > 0);
        let more = more.map(|more| format!(", and {more} more")).unwrap_or_default();
        let names: Vec<_> = names.into_iter().take(TAGS_NAMED).collect();
        (!names.is_empty()).then(|| format!("{opening}: {}{more}.", names.join(", ")))
    };
    let per_hold = |change: &Change| {
        let how = change.per_hold_change.map_or("from nothing".into(), |fraction| {
            format!("{} {}", if fraction < 0.0 { "down" } else { "up" }, size(fraction))
        });
        format!("{} ({how} per hold)", brief(&change.tag, 80))
    };
    let name = |change: &Change| brief(&change.tag, 80);
    let busier =
        |it: &Change| format!("{} (connections {})", name(it), signed(it.mean_connections_change));
    let new = |it: &Change| {
        let held = it.after.map_or(0.0, |after| after.mean_connections);
        format!("{} ({} connections)", name(it), decimal(held))
    };
    let moved = with(Verdict::Moved).filter(|change| change.tag != UNTAGGED);
    let opening = format!(
        "Seemingly not gone, but now untagged ({})",
        duration(comparison.moved_to_untagged_seconds)
    );
    let changed = [
        sentence("Worse", with(Verdict::Worse).map(per_hold).collect()),
        sentence("More holds than the load explains", with(Verdict::Busier).map(busier).collect()),
        sentence("Better", with(Verdict::Better).map(per_hold).collect()),
    ];
    let same = changed.iter().all(Option::is_none).then(|| {
        format!(
            "No time per hold has clearly changed by more than {}.",
            percent(comparison.threshold)
        )
    });
    let others = [
        sentence(&opening, moved.map(name).collect()),
        sentence("New", with(Verdict::New).map(new).collect()),
        Some(in_all(comparison.before.figures, comparison.after.figures)),
    ];
    let sides = [("BEFORE", &comparison.before), ("AFTER", &comparison.after)].into_iter();
    let unusable = sides.filter(|(_, side)| side.verdict == Some(quality::Verdict::Unusable));
    let unusable = unusable.map(|(name, _)| name.into()).collect();
    let doubt = sentence("Do not rely on this, since the evidence is unusable for", unusable);
    [doubt]
        .into_iter()
        .chain(changed)
        .chain([same])
        .chain(others)
        .flatten()
        .collect::<Vec<_>>()
        .join(" ")
}

fn in_all(before: Figures, after: Figures) -> String {
    let [from, to] = [before, after].map(|side| decimal(side.mean_connections));
    let change = signed(change(before.mean_connections, after.mean_connections));
    let mut text = format!("In all, connections held went from {from} to {to} ({change})");
    if before.waiting_seconds + after.waiting_seconds > 0.0 {
        let [from, to] = [before, after].map(|side| duration(side.waiting_seconds));
        text += &format!(", and waiting~ for a full pool from {from} to {to}");
    }
    if before.pool_timeouts.max(after.pool_timeouts) > 0 {
        text += &format!(
            ", with {} before and {} after",
            counted(before.pool_timeouts, "timeout"),
            short_count(after.pool_timeouts)
        );
    }
    text + "."
}

fn document(comparison: &Comparison, summary: &str, top: usize) -> Document {
    let Comparison { before, after, .. } = comparison;
    let side = |name: &str, side: &Side| {
        format!("{name}: {} ({}).", side.source, duration(side.duration_seconds))
    };
    let load = comparison.load_change.map(|load| format!(" Load: {}.", signed(Some(load))));
    let scope =
        format!("{} {}{}", side("Before", before), side("After", after), load.unwrap_or_default());
    let mut document = Document::new(summary, scope, &comparison.warnings);

    // No cut hides a regression.
    let is_shown = |(place, change): &(usize, &Change)| {
        *place < top || matches!(change.verdict, Verdict::Worse | Verdict::Busier)
    };
    let shown: Vec<_> =
        comparison.tags.iter().enumerate().filter(is_shown).map(|(_, it)| it).collect();
    let name = name_of(comparison.by);
    let header = [name, "before", "after", "change", "holds", "after", "verdict"];
    document.table(
        "Time per hold",
        (&header, NameAndVerdict),
        shown.iter().map(|it| per_hold_cells(it)),
    );
    document.more(comparison.tags.len(), shown.len(), "--top shows more");
    let all = ("(all)", Some(before.figures), Some(after.figures));
    let rows = || shown.iter().map(|it| (it.tag.as_str(), it.before, it.after)).chain([all]);
    let header = [name, "held", "after", "change", "mean", "after", "change"];
    document.table("In total", (&header, NamesFirst(1)), rows().map(total_cells));

    let durations = [before.duration_seconds, after.duration_seconds];
    let is_known = [before, after].iter().all(|side| side.figures.writer_reads.is_some());
    let header = [name, "reads", "after", "per sec", "txns", "after", "per sec"];
    let writer = rows().filter(|_| is_known).filter_map(|row| writer_cells(row, durations));
    document.table("On the writer", (&header, NamesFirst(1)), writer);

    let notes = [
        Some(format!(
            "worse, better: the time of one hold changed by over {}. busier: more holds than the \
             load explains. load: only the traffic changed, \
             which also changes how long pins last. noise: the holds are too few, too varied or too \
             short to tell. mean: connections held. Load is the typical tag's holds per second.",
            percent(comparison.threshold)
        )),
        Some(
            "The writer is every hostgroup that was seen writing. per sec: the change of the rate."
                .into(),
        )
        .filter(|_| is_known),
        (!is_known).then(|| {
            "A saved report has no figures for the writer, so there are none here.".into()
        }),
    ];
    document.push(Block::Notes(notes.into_iter().flatten().collect()));
    document
}

/// "93%", or "12×" for a large rise.
fn size(fraction: f64) -> String {
    match fraction {
        9.0.. => format!("{}×", decimal(fraction + 1.0)),
        0.1.. => format!("{:.0}%", fraction * 100.0),
        _ => percent(fraction.abs()),
    }
}

fn signed(fraction: Option<f64>) -> String {
    match fraction {
        None => "-".into(),
        Some(fraction) if fraction.abs() < 0.0005 => "0%".into(),
        Some(fraction @ 9.0..) => size(fraction),
        Some(fraction) => format!("{}{}", if fraction < 0.0 { "-" } else { "+" }, size(fraction)),
    }
}

type Row<'a> = (&'a str, Option<Figures>, Option<Figures>);

fn per_hold_cells(change: &Change) -> Vec<String> {
    let per_hold = |side: Option<Figures>| side?.seconds_per_hold;
    let holds = |side: Option<Figures>| short_count(side.map_or(0, |figures| figures.holds));
    let verdict = match change.verdict {
        Verdict::Worse => "WORSE",
        Verdict::Better => "better",
        Verdict::Busier => "BUSIER",
        Verdict::Load => "load",
        Verdict::Noise => "noise",
        Verdict::Same => "same",
        Verdict::New => "new",
        Verdict::Gone => "gone",
        Verdict::Moved if change.tag == UNTAGGED => "has others' time",
        Verdict::Moved => "moved to untagged",
    };
    vec![
        change.tag.clone(),
        per_hold(change.before).map_or("-".into(), duration),
        per_hold(change.after).map_or("-".into(), duration),
        signed(change.per_hold_change),
        holds(change.before),
        holds(change.after),
        verdict.into(),
    ]
}

fn total_cells((tag, before, after): Row<'_>) -> Vec<String> {
    let cells = |figure: fn(Figures) -> f64, text: fn(f64) -> String| {
        let [before, after] = [before, after].map(|side| side.map_or(0.0, figure));
        [text(before), text(after), signed(change(before, after))]
    };
    let held = cells(|figures| figures.hold_seconds, duration);
    [tag.into()].into_iter().chain(held).chain(cells(|it| it.mean_connections, decimal)).collect()
}

fn writer_cells((tag, before, after): Row<'_>, durations: [f64; 2]) -> Option<Vec<String>> {
    let counts = |figure: fn(Figures) -> Option<u64>| {
        [before, after].map(|side| side.and_then(figure).unwrap_or(0))
    };
    let counts = [counts(|it| it.writer_reads), counts(|it| it.writer_transactions)];
    let cells = counts.map(|[before, after]| {
        let rate = change(before as f64 * durations[1], after as f64 * durations[0]);
        [short_count(before), short_count(after), signed(rate)]
    });
    (counts != [[0; 2]; 2]).then(|| [tag.into()].into_iter().chain(cells.concat()).collect())
}
