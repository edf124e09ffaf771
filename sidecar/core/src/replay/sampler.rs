//! Hold time from snapshots alone: each attached session stands for the time since the last one.

use std::rc::Rc;

use foldhash::HashMap;

use super::context::Context;
use crate::dialect::PinCause;
use crate::event::{ProcesslistRow, SessionActivity, Snapshot};
use crate::hold::{Activity, Execution, HoldId, OpenHold, Pin, Pins, Segment, Span, State};
use crate::pool::Pool;
use crate::time::{Micros, Window};

#[derive(Clone, Default)]
pub(super) struct Sampler {
    /// The holds of the latest snapshot, by session id, each with where its spans end.
    open: HashMap<u64, (HoldId, OpenHold, Micros)>,
}

impl Sampler {
    pub fn open_holds(&self) -> impl Iterator<Item = &OpenHold> {
        self.open.values().map(|(_, hold, _)| hold)
    }

    /// The snapshot stands for this period.
    pub fn sample(&mut self, snapshot: &Snapshot, period: Window, context: &mut Context) {
        let mut open = HashMap::default();
        for (row, pool) in snapshot.sessions.iter().filter_map(|row| Some((row, row.attached()?))) {
            let hold = listed(row, pool, period.until);
            let is_the_same = |(_, earlier, _): &(_, OpenHold, _)| {
                (&earlier.tag, &earlier.pool) == (&hold.tag, pool)
                    && (hold.since <= period.since || row.pin.is_some())
            };
            let earlier = self
                .open
                .get(&hold.session)
                .is_some_and(is_the_same)
                .then(|| self.open.remove(&hold.session))
                .flatten();
            let id = earlier.as_ref().map_or_else(|| context.new_hold(), |(id, ..)| *id);
            let activity = match hold.state {
                State::Executing => Activity::Executing(Execution::unlogged(
                    row.shape.clone(),
                    row.in_transaction == Some(true),
                )),
                State::IdleInTransaction => Activity::IdleInTransaction { elsewhere: 0 },
                State::Pinned(_) => Activity::Pinned,
            };
            let span =
                Span { pins: hold.pins.clone(), ..Span::new(period, hold.tag.clone(), activity) };
            context.out.segments.push(Segment {
                login: hold.login.clone(),
                is_first: earlier.is_none(),
                is_last: false,
                ..Segment::of_span(id, pool, Some(hold.session), span)
            });
            open.insert(hold.session, (id, hold, period.until));
        }
        self.end(context);
        self.open = open;
    }

    /// Ends every hold with its latest sample.
    pub fn end(&mut self, context: &mut Context) {
        let mut ended: Vec<_> = self.open.drain().map(|(_, it)| it).collect();
        ended.sort_unstable_by_key(|(id, ..)| *id);
        for (id, hold, until) in ended {
            let span = Span::new(Window::new(until, until), hold.tag, Activity::Pinned);
            let last = Segment::of_span(id, &hold.pool, Some(hold.session), span);
            context.out.segments.push(Segment { is_first: false, spans: Vec::new(), ..last });
        }
    }
}

fn listed(row: &ProcesslistRow, pool: &Pool, at: Micros) -> OpenHold {
    let tag = row.tag.clone().unwrap_or_else(|| row.nameless());
    let in_transaction = row.in_transaction == Some(true);
    let state = match row.activity {
        SessionActivity::Running => State::Executing,
        _ if in_transaction => State::IdleInTransaction,
        _ => State::Pinned(row.pin.unwrap_or(PinCause::Unknown)),
    };
    let cause = if let State::Pinned(cause) = state { Some(cause) } else { row.pin };
    let pin = cause.map(|cause| Pin { cause, tag: Some(tag.clone()), by: None });
    OpenHold {
        login: Some(Rc::clone(&row.login)),
        idle_since: at - row.age,
        state,
        pins: Pins(pin.map(|pin| Rc::new(vec![pin]))),
        last: row.shape.clone().map(|shape| Execution::unlogged(Some(shape), in_transaction)),
        ..OpenHold::listed(
            tag,
            pool,
            row.session.id,
            at - row.age.max(row.transaction_age.unwrap_or(0)),
        )
    }
}
