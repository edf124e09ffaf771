//! A hold whose beginning the ledger has settled, and what it is charged from there on.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Request;
use crate::study::{Opening, Story};
use crate::time::{Micros, Window};
use crate::totals::{Account, GroupId, PoolId, Totals};

#[derive(Serialize, Deserialize)]
pub(super) struct Hold {
    pub pool: PoolId,
    window: Window,
    pub attached: Micros,
    /// Until it is known whose it is.
    request: Option<Request>,
    parts: SmallVec<[(GroupId, Micros); 2]>,
    /// How long its first statement waited, and how long it ran inside the window.
    #[serde(skip)]
    first: (Micros, Micros),
}

impl Hold {
    pub fn open(
        (pool, skew): (PoolId, Micros),
        request: Request,
        attached: Micros,
        totals: &mut Totals,
    ) -> Self {
        let window = totals.window.shifted(skew);
        let waited = window.clip(request.start, attached).filter(|(from, to)| from < to);
        if let Some((from, to)) = waited.filter(|_| totals.study.is_on()) {
            let Totals { study, pools, .. } = totals;
            study.usage.was_full(&pools[pool.0], from, to, pools);
        }
        if let Some(probe) = &mut totals.study.probe {
            probe.settle(pool, (request.start, request.end), attached);
        }
        let first = (attached - request.start, window.overlap(attached, request.end));
        Self { pool, window, attached, request: Some(request), parts: SmallVec::new(), first }
    }

    /// By how much its clock is ahead of the log's.
    fn skew(&self, totals: &Totals) -> Micros {
        self.window.since - totals.window.since
    }

    pub fn charge(
        &mut self,
        group: GroupId,
        (from, to): (Micros, Micros),
        opening: Option<Opening>,
        totals: &mut Totals,
    ) {
        let (window, account) = (self.window, Account { group, pool: self.pool });
        if let Some(request) = self.request.take() {
            let tally = totals.tally(group, self.pool);
            tally.waiting += window.overlap(request.start, self.attached);
            tally.work.executing += window.overlap(self.attached, request.end);
            if let Some(opening) = opening {
                self.study_opening(account, request, opening, totals);
            }
        }
        let Some((from, to)) = window.clip(from.max(self.attached), to) else { return };
        totals.group_mut(group).held.add(from, to);
        match self.parts.iter_mut().find(|(owner, _)| *owner == group) {
            Some((_, length)) => *length += to - from,
            None => self.parts.push((group, to - from)),
        }
        if totals.study.is_on() {
            totals.study.usage.held(account, from, to, &totals.pools);
        }
    }

    fn study_opening(
        &self,
        account: Account,
        first: Request,
        opening: Opening,
        totals: &mut Totals,
    ) {
        let executing = self.window.overlap(self.attached, first.end);
        let Totals { study, pools, .. } = totals;
        if let Some((from, to)) = self.window.clip(first.start, self.attached) {
            study.usage.waited(account, from, to, pools);
        }
        if opening.is_work() && self.attached == first.start && self.window.contains(first.end) {
            study.usage.executed(account, first.end, executing, pools);
        }
        study.opened(account, opening, executing);
    }

    pub fn close(self, at: Micros, story: Option<Box<Story>>, totals: &mut Totals) {
        let is_selected = self.parts.iter().any(|(group, _)| *group != GroupId::FILTERED_OUT);
        if let Some((from, to)) = self.window.clip(self.attached, at).filter(|_| is_selected) {
            let pool = &mut totals.pools[self.pool.0];
            pool.held.add(from, to);
            pool.first_held = pool.first_held.min(from);
        }
        let has_percentiles = totals.has_percentiles;
        for &(group, length) in &self.parts {
            totals.group_mut(group).lengths.add(length, has_percentiles);
            totals.study.add_length(group, length, &totals.groups);
        }
        if let Some(mut story) = story {
            story.settle(self.first.0, self.first.1);
            story.ended = at - self.skew(totals);
            // Those that the window or the filters leave out.
            story.parts.retain(|part| {
                let is_charged = self.parts.iter().any(|(group, _)| *group == part.group);
                (is_charged || part.hold() > 0) && part.group != GroupId::FILTERED_OUT
            });
            totals.study.closed(story);
        }
    }
}
