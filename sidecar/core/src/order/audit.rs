//! Audit records, kept until the statements reach their time.

use std::collections::VecDeque;

use super::jumps::returns;
use crate::event::{Audit, AuditKind, Location};
use crate::evidence::{Evidence, Fault};
use crate::time::{LONG_AGO, MILLISECOND, Micros, Window};

/// Beyond this many, the earliest are due whatever the time.
const MOST_WAITING: usize = 100_000;
/// The audit log has only milliseconds, from a cached clock. So that a disconnect comes after its
/// session's last statement, it is put in order as if it were this much later.
const CLOSE_PRECISION: Micros = 100 * MILLISECOND;

#[derive(Clone, Default)]
pub(super) struct AuditQueue {
    /// In order.
    waiting: VecDeque<Audit>,
    previous: Option<Micros>,
    /// A record after a jump in time. The next one tells whether it is a stray.
    doubted: Option<(Audit, Option<Location>)>,
    /// From after a step back of the clock that the statements have yet to show.
    early: Vec<Audit>,
    /// The statements have shown a step back, and this log has yet to.
    expects_step: bool,
}

fn due(audit: &Audit) -> Micros {
    audit.at + if audit.kind == AuditKind::Connect { 0 } else { CLOSE_PRECISION }
}

impl AuditQueue {
    pub fn push(
        &mut self,
        audit: Audit,
        location: Option<&Location>,
        longest_disorder: Micros,
        evidence: &mut Evidence,
    ) {
        if let (Some((doubted, location)), Some(previous)) = (&mut self.doubted, self.previous)
            && returns(previous, doubted.at, audit.at, longest_disorder)
            && !(previous..=audit.at).contains(&doubted.at)
        {
            evidence.fault(Fault::StrayTimestamp, location.as_ref());
            doubted.at = previous;
        }
        self.accept_doubted();
        match self.previous {
            Some(previous) if (audit.at - previous).abs() > longest_disorder => {
                self.doubted = Some((audit, location.cloned()));
            }
            _ => self.accept(audit, false),
        }
    }

    /// When the earliest is due. A doubted one whose time has come by `now` is no stray.
    #[inline]
    pub fn next_due(&mut self, now: Micros) -> Micros {
        if let Some((doubted, _)) = &self.doubted
            && (self.previous..=Some(now)).contains(&Some(doubted.at))
        {
            self.accept_doubted();
        }
        self.first_due()
    }

    /// Nothing here is due before this time.
    pub fn quiet_until(&self) -> Micros {
        let doubted = self.doubted.as_ref().map(|(audit, _)| audit.at);
        let doubted = doubted.filter(|at| self.previous <= Some(*at)).unwrap_or(Micros::MAX);
        self.first_due().min(doubted)
    }

    fn first_due(&self) -> Micros {
        match self.waiting.front() {
            Some(_) if self.waiting.len() > MOST_WAITING => LONG_AGO,
            first => first.map_or(Micros::MAX, due),
        }
    }

    pub fn pop(&mut self) -> Option<Audit> {
        self.waiting.pop_front()
    }

    /// The statements' clock has been set from `step.since` to `step.until`.
    pub fn clock_stepped(&mut self, step: Window) {
        self.accept_doubted();
        self.expects_step = step.length() < 0 && self.early.is_empty();
        // What waits from just before the step gets the new time.
        let before = self.waiting.iter_mut().take_while(|it| it.at <= step.since.max(step.until));
        before.for_each(|audit| audit.at = step.until + (audit.at - step.since).min(0));
        self.release_early();
    }

    /// No more records are to come.
    pub fn end(&mut self) {
        self.accept_doubted();
        self.release_early();
    }

    /// From the first record that waits to the last.
    pub fn extent(&self) -> Option<Window> {
        Some(Window::new(self.waiting.front()?.at, self.waiting.back()?.at))
    }

    fn accept_doubted(&mut self) {
        if let Some((audit, _)) = self.doubted.take() {
            let jump = audit.at - self.previous.unwrap_or(audit.at);
            self.accept(audit, jump < 0);
        }
    }

    fn accept(&mut self, audit: Audit, has_stepped_back: bool) {
        self.previous = Some(audit.at);
        let is_early = has_stepped_back && !std::mem::take(&mut self.expects_step);
        if is_early || !self.early.is_empty() {
            self.early.push(audit);
        } else {
            self.insert(audit);
        }
        if self.early.len() > MOST_WAITING {
            self.release_early();
        }
    }

    fn release_early(&mut self) {
        std::mem::take(&mut self.early).into_iter().for_each(|audit| self.insert(audit));
    }

    fn insert(&mut self, audit: Audit) {
        let place = self.waiting.partition_point(|other| due(other) <= due(&audit));
        self.waiting.insert(place, audit);
    }
}
