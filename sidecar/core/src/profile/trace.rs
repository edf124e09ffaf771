//! One whole hold, joined from its segments.

use std::rc::Rc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::sql::{Sql, SqlCache};
use crate::dialect::{PinCause, Side};
use crate::hold::{HoldId, Outcome, Segment, Span, State};
use crate::pool::Pool;
use crate::tag::Tag;
use crate::time::{Micros, Window};

/// A timeline has at most so many lines.
const MAX_LINES: usize = 32;

/// One hold: who had it, what each tag is charged, and what happened when.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HoldTrace {
    /// The proxy's folder or address.
    pub proxy: Rc<str>,
    /// The proxy's side.
    pub side: Side,
    /// With the server, the pool that the connection was from.
    pub hostgroup: Option<u32>,
    /// Host and port.
    pub server: Box<str>,
    /// `None` for time that no session is known for.
    pub session: Option<u64>,
    /// As at its first statement. Like the next two, it is empty if it is not known.
    pub client: Box<str>,
    /// The database user.
    pub user: Box<str>,
    /// The default schema.
    pub schema: Box<str>,
    /// The first in its comments.
    pub trace_id: Option<Box<str>>,
    /// All of it, whatever the window.
    pub time: Window,
    /// What its first statement waited for the pool, before it began.
    pub waiting: Micros,
    /// No source has shown its end.
    pub is_open: bool,
    /// What each tag is charged inside the window, in the order in which they came.
    pub parts: SmallVec<[Part; 1]>,
    /// How many were logged.
    pub statements: u64,
    /// How many ended in it.
    pub transactions: u64,
    /// That of its last transaction.
    pub outcome: Option<Outcome>,
    /// That of its last pinned time.
    pub pin_cause: Option<PinCause>,
    /// Its first statement and its last.
    pub ends: Option<(Run, Run)>,
    /// Each line begins where the one before it ends.
    pub timeline: Vec<Line>,
}

/// What one tag is charged of a hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    /// Who is charged.
    pub tag: Tag,
    /// Its time in that state.
    pub executing: Micros,
    /// Its time in that state.
    pub idle_in_transaction: Micros,
    /// Its time in that state.
    pub pinned: Micros,
}

/// One run of a statement.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    /// What ran.
    pub sql: Sql,
    /// Its text as it was sent, with `--literals`.
    pub literal: Option<Rc<str>>,
    /// MySQL's error number, or 0.
    pub errno: u16,
}

/// One line of a hold's timeline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    /// What the connection did.
    pub what: What,
    /// For how long.
    pub length: Micros,
}

/// What a connection did in one [`Line`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum What {
    /// It ran a statement.
    Run(Run),
    /// It was idle in a transaction.
    Idle,
    /// It was pinned.
    Pinned(PinCause),
    /// So many short statements, and the time between them.
    Folded(u64),
}

impl Part {
    /// Its time in all three states.
    pub fn hold(&self) -> Micros {
        self.executing + self.idle_in_transaction + self.pinned
    }
}

impl HoldTrace {
    pub(super) fn new(first: &Segment) -> Self {
        let (login, hostgroup) = (first.login.clone().unwrap_or_default(), &first.pool.hostgroup);
        Self {
            proxy: Rc::clone(&hostgroup.proxy),
            side: hostgroup.side,
            hostgroup: hostgroup.id,
            server: first.pool.server.clone(),
            session: first.session,
            client: login.client.clone(),
            user: login.user.clone(),
            schema: login.schema.clone(),
            trace_id: None,
            time: first.time(),
            waiting: first.waiting,
            is_open: true,
            parts: SmallVec::new(),
            statements: 0,
            transactions: 0,
            outcome: None,
            pin_cause: None,
            ends: None,
            timeline: Vec::new(),
        }
    }

    /// Adds its next segment, and with `has_timeline` a line for each span.
    pub(super) fn add(
        &mut self,
        segment: &Segment,
        window: Window,
        has_timeline: bool,
        sql: &mut SqlCache,
    ) {
        for span in &segment.spans {
            self.charge(span, window);
            let what = match (span.execution(), span.state()) {
                (Some(execution), _) => {
                    let details = execution.details.as_deref();
                    let run = Run {
                        sql: sql.of_execution(execution, self.side),
                        literal: details.and_then(|it| it.literal.as_deref()).map(Rc::from),
                        errno: execution.errno,
                    };
                    self.statements += u64::from(execution.is_logged);
                    self.trace_id = self.trace_id.take().or_else(|| details?.trace_id.clone());
                    self.ends.get_or_insert_with(|| (run.clone(), run.clone())).1 = run.clone();
                    What::Run(run)
                }
                (_, State::Pinned(cause)) => What::Pinned(*self.pin_cause.insert(cause)),
                _ => What::Idle,
            };
            if has_timeline {
                let is_logged = span.execution().is_some_and(|it| it.is_logged);
                self.add_line(Line { what, length: span.time.length() }, is_logged);
            }
        }
        if let Some(end) = &segment.transaction {
            (self.transactions, self.outcome) = (self.transactions + 1, Some(end.outcome));
        }
        let is_unconfirmed = segment.spans.last().is_some_and(|span| span.is_unconfirmed);
        (self.time.until, self.is_open) = (segment.until, !segment.is_last || is_unconfirmed);
    }

    pub(super) fn remove_literals(&mut self) {
        let lines = self.timeline.iter_mut().map(|line| &mut line.what);
        let runs =
            lines.filter_map(|what| if let What::Run(run) = what { Some(run) } else { None });
        let ends = self.ends.iter_mut().flat_map(|(first, last)| [first, last]);
        runs.chain(ends).for_each(|run| run.literal = None);
    }

    fn charge(&mut self, span: &Span, window: Window) {
        let Some(inside) = window.clip(span.time).filter(|_| !span.tag.is_filtered_out()) else {
            return;
        };
        let index = self.parts.iter().position(|part| part.tag == span.tag).unwrap_or_else(|| {
            let tag = span.tag.clone();
            self.parts.push(Part { tag, executing: 0, idle_in_transaction: 0, pinned: 0 });
            self.parts.len() - 1
        });
        let part = &mut self.parts[index];
        *match span.state() {
            State::Executing => &mut part.executing,
            State::IdleInTransaction => &mut part.idle_in_transaction,
            State::Pinned(_) => &mut part.pinned,
        } += inside.length();
    }

    /// In a full timeline the shortest neighbours become one, so the long lines keep their text. So
    /// do those beside the longest, which say where in the code it is.
    fn add_line(&mut self, line: Line, is_new_statement: bool) {
        let lines = &mut self.timeline;
        if let Some(last) = lines.last_mut().filter(|it| !is_new_statement && it.goes_on_in(&line))
        {
            last.length += line.length;
            return;
        }
        if lines.len() == MAX_LINES {
            let longest = (0..MAX_LINES).max_by_key(|&index| lines[index].length).unwrap_or(0);
            let is_spared = |index: usize| index.abs_diff(longest) <= 1;
            let cost = |index: usize| match lines[index].what {
                What::Folded(_) => 0,
                _ => lines[index].length + 1,
            };
            let pairs = (1..MAX_LINES - 2).filter(|&at| !is_spared(at) && !is_spared(at + 1));
            let index = pairs.min_by_key(|&at| cost(at) + cost(at + 1)).unwrap_or(1);
            let second = lines.remove(index + 1);
            let first = &mut lines[index];
            first.what = What::Folded(first.statements() + second.statements());
            first.length += second.length;
        }
        lines.push(line);
    }
}

impl Line {
    fn statements(&self) -> u64 {
        match self.what {
            What::Run(_) => 1,
            What::Folded(statements) => statements,
            What::Idle | What::Pinned(_) => 0,
        }
    }

    fn goes_on_in(&self, next: &Self) -> bool {
        match (&self.what, &next.what) {
            (What::Idle, What::Idle) => true,
            (What::Pinned(cause), What::Pinned(next)) => cause == next,
            (What::Run(run), What::Run(next)) => run.sql == next.sql,
            _ => false,
        }
    }
}

/// Joins the stream's segments into whole holds, without their timelines.
pub struct HoldJoiner {
    window: Window,
    open: HashMap<(Pool, HoldId), HoldTrace>,
    sql: SqlCache,
}

impl HoldJoiner {
    /// Only time inside `window` is charged.
    pub fn new(window: Window) -> Self {
        Self { window, open: HashMap::default(), sql: SqlCache::default() }
    }

    /// Gives the hold that the segment ends, if it ends one.
    pub fn add(&mut self, segment: &Segment) -> Option<HoldTrace> {
        let key = (segment.pool.clone(), segment.hold);
        let mut hold = self.open.remove(&key).unwrap_or_else(|| HoldTrace::new(segment));
        hold.add(segment, self.window, false, &mut self.sql);
        if segment.is_last {
            return Some(hold);
        }
        self.open.insert(key, hold);
        None
    }
}
