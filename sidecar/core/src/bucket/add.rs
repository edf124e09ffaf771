//! Adds the stream of holds to buckets.

use super::{Account, Bucket, Chain, ChainKey, FINEST_STEP, Nested};
use crate::hold::{Batch, Block, Execution, PeakOf, Segment, Span, Timeout};
use crate::pool::Pool;
use crate::sql::Access;
use crate::tag::Tag;
use crate::time::{Micros, Window};

impl Bucket {
    /// Adds what of the batch lies inside its period, and all of the batch's evidence.
    pub fn add(&mut self, batch: &Batch) {
        self.add_inside(batch);
        self.evidence.merge(&batch.evidence);
    }

    /// The same, without the evidence.
    pub fn add_inside(&mut self, batch: &Batch) {
        let Some(extent) =
            batch.periods().filter_map(|it| self.period.clip(it)).reduce(Window::hull)
        else {
            return;
        };
        self.make_room(extent);
        self.add_to_accounts(batch);
        let period = self.period;
        for segment in batch.segments.iter().filter(|it| period.contains(it.counted_at)) {
            segment.lengths.iter().for_each(|(tag, length)| self.add_length(tag, *length));
        }
        for (hostgroup, wait) in &batch.full {
            let since = wait.since.div_euclid(FINEST_STEP) * FINEST_STEP;
            let until = (wait.until + FINEST_STEP - 1).div_euclid(FINEST_STEP) * FINEST_STEP;
            if let Some(wait) = self.period.clip(Window::new(since, until)) {
                self.queues.entry(hostgroup.clone()).or_default().full.insert(wait);
            }
        }
        for (pool, size) in &batch.sizes {
            self.pools.entry(pool.clone()).or_default().size = Some(*size);
        }
        for peak in &batch.peaks {
            let is_left_out = matches!(&peak.of, PeakOf::Tag(tag, _) if tag.is_filtered_out());
            if self.period.contains(peak.at) && !is_left_out {
                self.add_peak(&peak.of, peak.connections);
            }
        }
        for (proxy, covered) in &batch.covered {
            self.period.clip(*covered).into_iter().for_each(|it| self.covered.add(proxy, it));
        }
    }

    /// Adds each tag's sums, and no more. It does not make the timelines coarser to fit.
    pub fn add_to_accounts(&mut self, batch: &Batch) {
        batch.segments.iter().for_each(|segment| self.add_segment(segment));
        batch.timeouts.iter().for_each(|timeout| self.add_timeout(timeout));
        batch.blocks.iter().for_each(|block| self.add_block(block));
    }

    fn add_segment(&mut self, segment: &Segment) {
        let (period, step) = (self.period, self.step);
        let waited = segment.waited();
        let since = waited.map_or(segment.time().since, |(_, wait)| wait.since);
        if segment.until < period.since || since >= period.until {
            return;
        }
        if let Some((tag, wait)) = waited {
            self.add_waiting(tag, &segment.pool, wait);
        }
        let mut has_written = false;
        let mut may_have_waited = segment.waiting > 0;
        for spans in segment.spans.chunk_by(|a, b| a.tag == b.tag) {
            let (tag, last) = (&spans[0].tag, &spans[spans.len() - 1]);
            let time = Window::new(spans[0].time.since, last.time.until);
            if tag.is_filtered_out()
                || (period.clip(time).is_none() && !period.contains(time.until))
            {
                continue;
            }
            let key = (tag.clone(), segment.pool.clone());
            let account = self.accounts.entry(key).or_insert_with(|| {
                self.pools.entry(segment.pool.clone()).or_default();
                Account::default()
            });
            period
                .clip(time)
                .into_iter()
                .for_each(|it| account.timeline.spread(it, step, |slot| &mut slot.held));
            for span in spans {
                let inside = period.overlap(span.time);
                account.totals.add_time(span.state(), inside);
                account.totals.unconfirmed += if span.is_unconfirmed { inside } else { 0 };
                let Some(statement) = span.execution().filter(|it| it.is_logged) else { continue };
                let is_counted = period.contains(span.time.until);
                if is_counted {
                    account.count(span, statement, std::mem::take(&mut may_have_waited), step);
                    has_written |= shows_a_writer(statement);
                }
                if let Some(inner) = statement.nested.as_ref().filter(|it| !it.is_filtered_out()) {
                    *self.nested.entry((inner.clone(), tag.clone())).or_default() +=
                        Nested { statements: is_counted.into(), time: inside };
                }
            }
        }
        if let Some(end) = &segment.transaction
            && period.contains(segment.until)
            && let Some(account) = self.account(&end.tag, &segment.pool)
        {
            account.totals.transactions[end.outcome as usize] += 1;
        }
        if has_written && let Some(facts) = self.pools.get_mut(&segment.pool) {
            facts.has_written = true;
        }
    }

    /// Counts one tag's part of a hold.
    pub fn add_length(&mut self, tag: &Tag, length: Micros) {
        match self.lengths.get_mut(tag) {
            Some(lengths) => lengths.add(length),
            None if tag.is_filtered_out() => {}
            None => self.lengths.entry(tag.clone()).or_default().add(length),
        }
    }

    fn account(&mut self, tag: &Tag, pool: &Pool) -> Option<&mut Account> {
        (!tag.is_filtered_out())
            .then(|| self.accounts.entry((tag.clone(), pool.clone())).or_default())
    }

    fn add_waiting(&mut self, tag: &Tag, pool: &Pool, wait: Window) {
        let step = self.step;
        if let Some(wait) = self.period.clip(wait)
            && let Some(account) = self.account(tag, pool)
        {
            account.totals.waiting += wait.length();
            account.timeline.spread(wait, step, |slot| &mut slot.waiting);
        }
    }

    fn add_timeout(&mut self, Timeout { tag, pool, time }: &Timeout) {
        self.add_waiting(tag, pool, *time);
        if self.period.contains(time.until)
            && let Some(account) = self.account(tag, pool)
        {
            account.totals.pool_timeouts += 1;
            let queue = self.queues.entry(pool.hostgroup.clone()).or_default();
            *queue.timeouts.entry(time.until.div_euclid(FINEST_STEP) * FINEST_STEP).or_default() +=
                1;
        }
    }

    fn add_block(&mut self, block: &Block) {
        let Some(inside) = self.period.clip(block.time) else { return };
        if let Some(victim) = self.account(&block.victim.tag, &block.pool) {
            victim.totals.blocked += inside.length();
        }
        if let Some(root) = self.account(&block.root.tag, &block.pool) {
            root.totals.blocking += inside.length();
        }
        if !block.victim.tag.is_filtered_out() && !block.root.tag.is_filtered_out() {
            self.add_chain(ChainKey::of(block), &Chain::of(block, inside));
        }
    }
}

impl Account {
    fn count(&mut self, span: &Span, statement: &Execution, has_waited: bool, step: Micros) {
        self.totals.count(statement);
        if statement.access != Access::None && !has_waited {
            let slot = self.timeline.slot(span.time.until.div_euclid(step));
            slot.statements += 1.0;
            slot.statement_time += span.time.length() as f32;
        }
    }
}

/// A replica refuses a write, and allows a temporary table or a procedure that only reads.
fn shows_a_writer(statement: &Execution) -> bool {
    statement.access == Access::Write
        && statement.failure.is_none()
        && statement.shape.as_ref().is_some_and(|shape| shape.writes_to_a_table())
}
