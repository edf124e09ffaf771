//! The summary, for people to read.

use std::fmt::{self, Display, Formatter};

use super::books::Item;
use super::duration::time;
use super::summary::{Buyers, Summary};
use crate::inventory::Audit;

const MAX_BREACHES: usize = 20;

impl Display for Summary {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Buyers { offered, outcomes, shed, unfinished, bought_per_second } = self.buyers;
        writeln!(
            f,
            "{offered} buyers came in {:.1}s{}, and {} bought in {:.1}s: {bought_per_second:.1} a second.",
            self.duration_seconds,
            if self.interrupted { " (interrupted)" } else { "" },
            outcomes.bought,
            self.elapsed_seconds,
        )?;
        let others = [
            (outcomes.declined, "were declined"),
            (outcomes.walked_away, "walked away"),
            (outcomes.sold_out, "found it sold out"),
            (outcomes.expired, "paid after their hold had expired"),
            (outcomes.failed, "got an error"),
            (shed, "were shed"),
            (unfinished, "were cut off"),
        ];
        let others = others.iter().filter(|(count, _)| *count > 0);
        let others: Vec<_> = others.map(|(count, what)| format!("{count} {what}")).collect();
        if !others.is_empty() {
            writeln!(f, "Of the others, {}.", others.join(", "))?;
        }

        writeln!(f)?;
        let heads = ["OFFERED/S", "ACHIEVED/S", "FAILED", "SHED", "P50", "P90", "P99", "MAX"];
        row(f, "STEP", heads.map(String::from))?;
        for step in &self.steps {
            let latency = &step.latency_seconds;
            let [p50, p90, p99, max] =
                [latency.p50, latency.p90, latency.p99, latency.max].map(time);
            let [offered, achieved] = [step.offered_per_second, step.achieved_per_second]
                .map(|rate| format!("{rate:.1}"));
            let [failed, shed] = [step.failed, step.shed].map(|count| count.to_string());
            row(f, step.step, [offered, achieved, failed, shed, p50, p90, p99, max])?;
        }
        writeln!(
            f,
            "Latency is from the scheduled arrival, so checkout has reserve and payment in it."
        )?;

        writeln!(f)?;
        self.items.as_deref().map_or(Ok(()), |items| stock(f, items))?;
        self.audit.as_ref().map_or(Ok(()), |found| audit(f, found))?;
        let mut warnings = self.warnings.iter().map(|text| text.replace(char::is_control, " "));
        warnings.try_for_each(|warning| writeln!(f, "Warning: {warning}"))
    }
}

fn row(f: &mut Formatter<'_>, name: &str, cells: [String; 8]) -> fmt::Result {
    write!(f, "{name:<14}")?;
    for (cell, width) in cells.iter().zip([10, 11, 7, 7, 7, 7, 7, 7]) {
        write!(f, " {cell:>width$}")?;
    }
    writeln!(f)
}

fn stock(f: &mut Formatter<'_>, items: &[Item]) -> fmt::Result {
    let figures = |items: &[Item]| {
        let sum = |of: fn(&Item) -> u64| items.iter().map(of).sum::<u64>();
        let (stocked, left) = (sum(|item| item.stocked), sum(|item| item.left));
        let told = format!("buyers were told that they bought {}", sum(|item| item.bought));
        match sum(|item| item.in_doubt) {
            0 => format!("{left} of {stocked} units are left, and {told}"),
            doubt => {
                format!("{left} of {stocked} units are left, {told}, and {doubt} are in doubt")
            }
        }
    };
    if items.iter().all(|item| item.matches) {
        return writeln!(f, "The stock matches: {}.", figures(items));
    }
    items.iter().filter(|item| !item.matches).try_for_each(|item| {
        let figures = figures(std::slice::from_ref(item));
        writeln!(f, "The stock of item {} DOES NOT MATCH: {figures}.", item.item)
    })
}

fn audit(f: &mut Formatter<'_>, audit: &Audit) -> fmt::Result {
    let checked =
        format!("{} stock rows and {} reservations", audit.stock_rows, audit.reservations);
    if audit.breach_count == 0 {
        return writeln!(f, "The audit found no breach in {checked}.");
    }
    writeln!(f, "The audit of {checked} FAILED. Breaches: {}.", audit.breach_count)?;
    audit.breaches.iter().take(MAX_BREACHES).try_for_each(|breach| writeln!(f, "  {breach}"))
}
