//! A line on standard error every few seconds.

use std::fmt::Write;
use std::sync::Arc;

use tokio::time::{Instant, sleep};

use super::duration::time;
use super::state::Sale;
use super::tally::Step;
use crate::command::console::say;

pub(super) async fn report(sale: Arc<Sale>, start: Instant) {
    let (mut then, mut before) = (start, [0; 4]);
    loop {
        sleep(sale.args.progress).await;
        let (now, mut tally) = (Instant::now(), sale.tally());
        let (failed, shed) = (tally.sum(|step| step.failed), tally.sum(|step| step.shed));
        let counts =
            [tally.steps[Step::Reserve as usize].offered, tally.outcomes.bought, failed, shed];
        let in_flight = tally.sum(|step| step.offered - step.done) - failed - shed;
        let p99 = time(tally.recent.seconds_at(0.99));
        tally.recent.clear();
        drop(tally);

        let [buyers, bought, failed, shed] = std::array::from_fn(|n| counts[n] - before[n]);
        let rate = |count| count as f64 / (now - then).as_secs_f64();
        let mut line = format!(
            "{:>5.0}s {:>5.0} buyers/s {:>5.0} bought/s   reserve p99 {p99:>6} {in_flight:>6} in flight",
            (now - start).as_secs_f64(),
            rate(buyers),
            rate(bought),
        );
        for (count, what) in [(failed, "failed"), (shed, "shed")] {
            if count > 0 {
                let _ = write!(line, ", {count} {what}");
            }
        }
        say(&line);
        (then, before) = (now, counts);
    }
}
