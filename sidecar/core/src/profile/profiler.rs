//! Turns the stream of holds into profiles.

use std::collections::BTreeMap;
use std::mem::take;
use std::rc::Rc;

use foldhash::HashMap;

use super::fact::{Fact, GapEnd, LONG_GAP, SLOW_STATEMENT, Spent};
use super::heaviest::Identified;
use super::pins::{PinCache, PinSet};
use super::sql::{Role, Sql, SqlCache};
use super::trace::HoldTrace;
use super::transaction::TransactionShape;
use super::{Limits, Profile, WorstHolds};
use crate::event::Failure;
use crate::hold::{Activity, Batch, Execution, HoldId, Outcome, Segment, Span, TransactionEnd};
use crate::pool::Pool;
use crate::tag::Tag;
use crate::time::{Micros, NEVER, Window};

/// A sidecar keeps the timelines of so many open holds. Later ones cannot be among the worst.
const LIVE_TRACES: usize = 3_000;

/// So many open holds are followed from one segment to the next. The gaps of later ones do not name
/// the statement before them.
const MOST_OPEN: usize = 20_000;

/// How much a [`Profiler`] keeps.
#[derive(Clone, Debug, PartialEq)]
pub enum Detail {
    /// What findings need, and no transaction shapes or single holds.
    Findings,
    /// Also the transactions of one tag, and so many of its worst holds.
    Tag(Tag, usize),
    /// Also the transactions and worst holds of every tag.
    AllTags,
    /// The same, within the small bounds of a sidecar that runs for ever.
    Live,
}

/// Reads the stream of holds of any number of proxies.
pub struct Profiler {
    periods: Periods,
    /// Shared with the copy that [`Self::unfinished`] makes.
    open: HashMap<(Pool, HoldId), Rc<OpenHold>>,
    /// What the last hold that ended has left, so that most holds need no new memory.
    spare: Option<Rc<OpenHold>>,
    sql: SqlCache,
    pins: PinCache,
}

/// The profiles that are being added to.
struct Periods {
    window: Window,
    width: Option<Micros>,
    detail: Detail,
    /// Each with its period, in order. There are seldom more than two.
    profiles: Vec<(Window, Profile)>,
    /// The index of the one that was last added to.
    current: usize,
}

/// What must be remembered of a hold from one span to the next.
#[derive(Clone, Default)]
struct OpenHold {
    last: Option<Sql>,
    gap: Option<Gap>,
    transaction: TransactionShape,
    /// Some of the transaction is outside the window.
    is_partial: bool,
    /// The pins that kept the connection just before the transaction, and those of its last span.
    pins_before: PinSet,
    pins: PinSet,
    is_pinned_by_setup: bool,
    trace: Option<Box<HoldTrace>>,
}

/// Idle time in a transaction whose end has not come yet.
#[derive(Clone)]
struct Gap {
    tag: Tag,
    time: Window,
    elsewhere: Micros,
    /// The pins that would take over if the gap were outside its transaction.
    pins: PinSet,
}

impl Detail {
    /// How many of a tag's worst holds are kept, if its details are.
    fn holds_of(&self, tag: &Tag) -> Option<usize> {
        match self {
            _ if tag.is_filtered_out() => None,
            Self::Findings => None,
            Self::Tag(wanted, holds) => (wanted == tag).then_some(*holds),
            Self::AllTags => Some(5),
            Self::Live => Some(3),
        }
    }
}

impl Profiler {
    /// Only time inside `window` counts. With a `width`, there is a profile for each period of that
    /// length, and they begin at multiples of it.
    pub fn new(window: Window, detail: Detail, width: Option<Micros>) -> Self {
        Self {
            periods: Periods { window, width, detail, profiles: Vec::new(), current: 0 },
            open: HashMap::default(),
            spare: None,
            sql: SqlCache::default(),
            pins: PinCache::default(),
        }
    }

    /// Adds what has been settled.
    pub fn add(&mut self, batch: &Batch) {
        batch.segments.iter().for_each(|segment| self.add_segment(segment));
        for block in &batch.blocks {
            let Some(shape) = &block.victim.shape else { continue };
            let fact = Fact::Blocked(self.sql.of_shape(shape, block.pool.hostgroup.side));
            self.periods.spread(&block.victim.tag, fact, &PinSet::default(), block.time, NEVER, 0);
        }
    }

    /// What has been added since the last call, by the start of its period. Open holds go on.
    pub fn take(&mut self) -> BTreeMap<Micros, Profile> {
        self.periods.profiles.drain(..).map(|(period, profile)| (period.since, profile)).collect()
    }

    /// Gives the periods of all that is added from now on this length.
    pub fn set_width(&mut self, width: Micros) {
        // Those that have been begun are added to no more.
        self.periods.profiles.iter_mut().for_each(|(period, _)| period.until = period.since);
        self.periods.width = Some(width);
    }

    /// Adds the holds that are still open as they stand, since the stream has ended.
    pub fn end_open_holds(&mut self) {
        for mut hold in take(&mut self.open).into_values().map(Rc::unwrap_or_clone) {
            self.periods.end_gap(&mut hold, GapEnd::Outcome(Outcome::Unknown));
            hold.trace.into_iter().for_each(|trace| self.periods.offer(*trace));
        }
    }

    /// All that has been added and not taken, with the holds that are still open.
    pub fn finish(mut self) -> Profile {
        self.end_open_holds();
        let mut profiles = self.take().into_values();
        let mut sum = profiles.next().unwrap_or_default();
        profiles.for_each(|profile| sum.merge(&profile));
        sum
    }

    /// What the open holds would add if these batches came and the stream then ended.
    pub fn unfinished(&self, unsettled: &[Batch]) -> Profile {
        let mut copy = Self::new(self.periods.window, self.periods.detail.clone(), None);
        copy.open.clone_from(&self.open);
        // Such batches end the holds that are open, idle, where they end themselves.
        let now = unsettled.iter().flat_map(|batch| &batch.covered).map(|it| it.1.until).max();
        for mut batch in unsettled.iter().cloned() {
            for segment in batch.segments.iter_mut().filter(|it| Some(it.until) == now) {
                segment.is_last &= segment.spans.last().is_none_or(|it| it.execution().is_some());
            }
            copy.add(&batch);
        }
        copy.finish()
    }

    fn add_segment(&mut self, segment: &Segment) {
        let key = || (segment.pool.clone(), segment.hold);
        let known = if segment.is_first { None } else { self.open.remove(&key()) };
        let is_known = known.is_some();
        let mut shared = known.or_else(|| self.spare.take()).unwrap_or_default();
        let hold = Rc::make_mut(&mut shared);
        if !is_known {
            hold.trace = self.is_traced(segment).then(|| Box::new(HoldTrace::new(segment)));
            hold.is_partial = !segment.is_first;
        }
        segment.spans.iter().for_each(|span| self.add_span(hold, span, &segment.pool));
        if let Some(end) = &segment.transaction {
            self.periods.end_transaction(hold, end, segment);
        }
        if let Some(trace) = &mut hold.trace {
            trace.add(segment, self.periods.window, true, &mut self.sql);
        }
        if !segment.is_last && self.open.len() < MOST_OPEN {
            self.open.insert(key(), shared);
            return;
        }
        self.periods.end_gap(hold, GapEnd::Outcome(Outcome::Unknown));
        hold.trace.take().into_iter().for_each(|trace| self.periods.offer(*trace));
        hold.transaction.clear();
        (hold.last, hold.pins_before, hold.is_pinned_by_setup) = Default::default();
        self.spare = Some(shared);
    }

    /// Whether the hold that begins so may be among the worst.
    fn is_traced(&mut self, first: &Segment) -> bool {
        let mut lengths = first.lengths.iter();
        match self.periods.detail {
            Detail::Findings => false,
            _ if first.is_last => lengths.any(|(tag, length)| {
                self.periods.worst_kept(tag, *length, first.counted_at).is_some()
            }),
            Detail::Live => self.open.len() < LIVE_TRACES,
            _ => true,
        }
    }

    #[inline]
    fn add_span(&mut self, hold: &mut OpenHold, span: &Span, pool: &Pool) {
        let side = pool.hostgroup.side;
        hold.pins = self.pins.get(&span.pins, side, false, &mut self.sql);
        if !hold.is_pinned_by_setup
            && hold.pins.all().iter().flat_map(|pin| &pin.by).any(|sql| sql.role == Role::Setup)
        {
            hold.is_pinned_by_setup = true;
            self.periods.at(span.time.since).holds_pinned_by_setup += 1;
        }
        match &span.activity {
            Activity::Executing(execution) => self.add_statement(hold, span, execution, pool),
            Activity::IdleInTransaction { elsewhere } => {
                // An inferred transaction's hold has its gaps, and not the statements between them.
                let is_over = |gap: &Gap| gap.tag != span.tag || gap.time.until != span.time.since;
                if hold.gap.as_ref().is_some_and(is_over) {
                    let unknown = self.sql.unknown(side);
                    let idle = self.periods.end_gap(hold, GapEnd::Statement(unknown.clone()));
                    hold.transaction.push(&unknown, idle, 0);
                }
                let gap = hold.gap.get_or_insert_with(|| Gap {
                    tag: span.tag.clone(),
                    time: span.time,
                    elsewhere: 0,
                    pins: hold.pins.with(&hold.pins_before),
                });
                (gap.time.until, gap.elsewhere) = (span.time.until, gap.elsewhere + elsewhere);
            }
            Activity::Pinned => {
                hold.pins_before = hold.pins.clone();
                let pins = self.pins.get(&span.pins, side, true, &mut self.sql);
                self.periods.spread(&span.tag, Fact::Pinned, &pins, span.time, NEVER, 0);
            }
        }
    }

    #[inline]
    fn add_statement(&mut self, hold: &mut OpenHold, span: &Span, run: &Execution, pool: &Pool) {
        let (sql, periods) = (self.sql.of_execution(run, pool.hostgroup.side), &mut self.periods);
        let idle = match hold.gap {
            Some(_) => periods.end_gap(hold, GapEnd::Statement(sql.clone())),
            None => 0,
        };
        if run.in_transaction {
            hold.is_partial |= !periods.window.contains(span.time.since);
            hold.transaction.push(&sql, idle, periods.window.overlap(span.time));
        }
        if run.failure == Some(Failure::LockTimeout) {
            let fact = Fact::Blocked(sql.clone());
            periods.spread(&span.tag, fact, &PinSet::default(), span.time, NEVER, 0);
        }
        let alone_on = pool.hostgroup.id.filter(|_| !run.in_transaction);
        let fact = Fact::Statement { sql: sql.clone(), alone_on };
        periods.spread(&span.tag, fact, &hold.pins, span.time, SLOW_STATEMENT, 0);
        hold.last = Some(sql);
    }
}

impl Periods {
    /// The period that has this moment, and its profile.
    #[inline(always)]
    fn period(&mut self, at: Micros) -> &mut (Window, Profile) {
        if !self.profiles.get(self.current).is_some_and(|(period, _)| period.contains(at)) {
            self.turn_to(at);
        }
        &mut self.profiles[self.current]
    }

    #[inline]
    fn at(&mut self, at: Micros) -> &mut Profile {
        &mut self.period(at).1
    }

    fn turn_to(&mut self, at: Micros) {
        let period = self.width.map_or(Window::ALL, |width| {
            Window::new(at.div_euclid(width) * width, (at.div_euclid(width) + 1) * width)
        });
        let limits = if self.detail == Detail::Live { Limits::LIVE } else { Limits::ONE_PASS };
        let found = self.profiles.binary_search_by_key(&period.since, |(it, _)| it.since);
        self.current = found.unwrap_or_else(|index| {
            self.profiles.insert(index, (period, Profile::new(limits)));
            index
        });
        self.profiles[self.current].0 = period;
    }

    /// Adds one statement, gap or pinned span to each period that it lies in. It is counted where it
    /// ends, and is long from the length `long` on.
    #[inline(always)]
    fn spread(
        &mut self,
        tag: &Tag,
        fact: Fact,
        pins: &PinSet,
        time: Window,
        long: Micros,
        elsewhere: Micros,
    ) {
        let Some(mut rest) = self.window.clip(time).filter(|_| !tag.is_filtered_out()) else {
            return;
        };
        let (max, is_counted) = (rest.length(), self.window.contains(time.until));
        let spent = |part: Micros, count: u64, elsewhere| {
            let (long_count, long_time) =
                if time.length() >= long { (count, part) } else { (0, 0) };
            Spent { count, time: part, max, long_count, long_time, statements: 0, elsewhere }
        };
        loop {
            let (period, profile) = self.period(rest.since);
            let (is_last, part) = (rest.until <= period.until, period.overlap(rest));
            let (count, elsewhere) =
                if is_last { (is_counted.into(), elsewhere.min(max)) } else { (0, 0) };
            profile.add_fact(tag, &fact, pins, &spent(part, count, elsewhere));
            if is_last {
                return;
            }
            rest.since = period.until;
        }
    }

    /// Adds the hold's gap, if it is in one, and gives its time inside the window.
    #[inline]
    fn end_gap(&mut self, hold: &mut OpenHold, after: GapEnd) -> Micros {
        let Some(Gap { tag, time, elsewhere, pins }) = hold.gap.take() else { return 0 };
        let fact = Fact::Gap { before: hold.last.clone(), after };
        self.spread(&tag, fact, &pins, time, LONG_GAP, elsewhere);
        self.window.overlap(time)
    }

    fn end_transaction(&mut self, hold: &mut OpenHold, end: &TransactionEnd, segment: &Segment) {
        let (tag, is_counted) = (&end.tag, self.window.contains(segment.until));
        hold.transaction.idle_at_end = self.end_gap(hold, GapEnd::Outcome(end.outcome));
        let (shape, pins) = (&mut hold.transaction, hold.pins.with(&take(&mut hold.pins_before)));
        shape.outcomes[end.outcome as usize] = is_counted.into();
        let is_finished = matches!(end.outcome, Outcome::Commit | Outcome::Rollback);
        let is_whole = !take(&mut hold.is_partial) && end.is_whole && is_finished;
        if is_counted && !tag.is_filtered_out() {
            let profile = self.at(segment.until);
            shape.facts(is_whole, segment.pool.hostgroup.id, |fact, spent| {
                profile.add_fact(tag, &fact, &pins, &spent);
            });
        }
        if self.detail.holds_of(tag).is_some()
            && (is_counted || shape.executing() + shape.idle() > 0)
        {
            let key = (tag.clone(), shape.id());
            self.at(segment.until).shapes.sample(key.id(), || key, shape);
        }
        shape.clear();
    }

    /// How many worst holds the tag has room for, if one of this length would be among them.
    fn worst_kept(&mut self, tag: &Tag, length: Micros, end: Micros) -> Option<usize> {
        let kept = self.detail.holds_of(tag).filter(|kept| *kept > 0)?;
        self.at(end).is_among_worst(tag, length, kept).then_some(kept)
    }

    fn offer(&mut self, trace: HoldTrace) {
        let (end, trace) = (trace.time.until, Rc::new(trace));
        for part in &trace.parts {
            if let Some(kept) = self.worst_kept(&part.tag, part.hold(), end) {
                let holds = vec![(part.hold(), Rc::clone(&trace))];
                self.at(end).worst.add(&part.tag, &WorstHolds { holds, kept });
            }
        }
    }
}
