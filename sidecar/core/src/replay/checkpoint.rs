//! Turns sessions into their stored form, and back.

use std::rc::Rc;

use super::Replay;
use super::connection::{Connection, Transaction};
use super::context::Context;
use super::session::Session;
use crate::event::{Audit, SessionKey};
use crate::hold::{Activity, Execution, HoldId, Pin, Span};
use crate::pool::{Hostgroup, Pool};
use crate::saved::{self, Step};
use crate::sql::Access;
use crate::time::{NEVER, Window};

impl Replay {
    /// Gives out all that is settled. Returns the rest, and the id of each hold in that.
    pub fn save(&mut self) -> (saved::Replay, Vec<HoldId>) {
        self.sampler.end(&mut self.context);
        let (mut sessions, mut holds) = (Vec::with_capacity(self.sessions.all.len()), Vec::new());
        for (key, session) in std::mem::take(&mut self.sessions.all) {
            let (session, ids) = Rc::unwrap_or_clone(session).save(key, &mut self.context);
            sessions.push(session);
            holds.extend(ids);
        }
        let stored = saved::Replay {
            latest: self.statements.map(|statements| statements.until),
            known_since: self.observed.map(|_| self.context.known_since),
            is_audited: self.sessions.is_audited,
            highest_id: self.sessions.pauses.highest_id,
            sessions,
            audit: self.first_logins.iter().map(saved::Audit::from).collect(),
        };
        (stored, holds)
    }

    /// Goes on from a checkpoint. Returns the id of each hold in it.
    pub fn restore(&mut self, stored: &saved::Replay) -> Vec<HoldId> {
        let mut holds = Vec::new();
        for session in &stored.sessions {
            let restored = Session::restore(session, &self.side, &mut self.context);
            holds.extend(restored.connections.iter().map(|connection| connection.hold));
            let key = SessionKey { id: session.id, client: session.client };
            self.sessions.insert(key, restored, &self.context.settings);
        }
        self.sessions.is_audited = stored.is_audited;
        self.sessions.pauses.saw_id(stored.highest_id);
        if let Some(latest) = stored.latest {
            self.context.known_since = stored.known_since.unwrap_or(latest);
            self.statements = Some(Window::new(self.context.known_since, latest));
            (self.now, self.observed) = (latest, Some(Window::new(latest, latest)));
            self.sessions.pauses.record(latest, false);
        }
        holds
    }
}

impl From<&Audit> for saved::Audit {
    fn from(audit: &Audit) -> Self {
        Self { id: audit.session.id, client: audit.session.client, kind: audit.kind, at: audit.at }
    }
}

impl From<&saved::Audit> for Audit {
    fn from(&saved::Audit { id, client, kind, at }: &saved::Audit) -> Self {
        Self { session: SessionKey { id, client }, kind, at, is_first_in_file: false }
    }
}

impl Session {
    /// Gives out all that is settled of its holds, and returns the rest with the ids of those holds.
    pub(super) fn save(
        mut self,
        key: SessionKey,
        context: &mut Context,
    ) -> (saved::Session, Vec<HoldId>) {
        let (mut holds, mut ids) = (Vec::with_capacity(self.connections.len()), Vec::new());
        self.older.give_out(context);
        for mut connection in self.connections.drain(..) {
            let untagged = connection.transaction.as_ref().filter(|open| open.owner.is_none());
            let untagged = connection
                .spans
                .split_off(untagged.map_or(connection.spans.len(), |open| open.first_span));
            let transaction = connection.transaction.take();
            let idle_since = connection.idle_since;
            connection.idle_since = untagged.first().map_or(idle_since, |first| first.time.since);
            connection.cut(NEVER - 1, context);
            ids.push(connection.hold);
            holds.push(saved::Hold {
                hostgroup: connection.pool.hostgroup.id.unwrap_or_default(),
                server: connection.pool.server.to_string(),
                since: connection.since,
                idle_since,
                transaction_began: transaction.as_ref().map(|open| open.began),
                opening_tag: transaction.as_ref().and_then(|open| open.opener.clone()),
                transaction_tag: transaction.and_then(|open| open.owner),
                untagged: untagged.iter().map(|span| (span.time, step(span))).collect(),
                pins: connection
                    .pins
                    .pins
                    .all()
                    .iter()
                    .map(|pin| (pin.cause, pin.tag.clone()))
                    .collect(),
                insert_countdown: connection.pins.insert_countdown,
                lengths: Vec::new(),
            });
        }
        let session = saved::Session {
            id: key.id,
            client: key.client,
            last_seen: self.last_seen,
            has_spoken: self.has_spoken,
            seen_from_start: self.seen_from_start,
            autocommit: self.transactions.autocommit,
            seen_boundary: self.transactions.seen_boundary,
            uses_begin: self.transactions.uses_begin,
            is_log_bin_off: self.log_bin_off.is_some(),
            log_bin_tag: self.log_bin_off.flatten(),
            last_tag: self.last_tag,
            holds,
        };
        (session, ids)
    }

    /// Its connections are in the order of the stored holds. `side` has the proxy and the side.
    pub(super) fn restore(
        stored: &saved::Session,
        side: &Hostgroup,
        context: &mut Context,
    ) -> Self {
        let mut session = Self::new(stored.id, stored.last_seen, stored.seen_from_start, context);
        (session.has_spoken, session.is_counted_late) = (stored.has_spoken, true);
        session.transactions.autocommit = stored.autocommit;
        session.transactions.seen_boundary = stored.seen_boundary;
        session.transactions.uses_begin = stored.uses_begin;
        session.log_bin_off = stored.is_log_bin_off.then(|| stored.log_bin_tag.clone());
        session.last_tag.clone_from(&stored.last_tag);
        for hold in &stored.holds {
            let pool =
                Pool::new(Hostgroup { id: Some(hold.hostgroup), ..side.clone() }, &hold.server);
            let mut connection = Connection::attached(&pool, stored.id, hold.since, context);
            connection.is_new = false;
            connection.transaction = hold.transaction_began.map(|began| Transaction {
                opener: hold.opening_tag.clone(),
                ..Transaction::under_way(hold.transaction_tag.clone(), began)
            });
            for &(time, step) in &hold.untagged {
                connection.idle_since = time.since;
                connection.record(time.until, connection.holder(), activity(step), false);
            }
            connection.idle_since = hold.idle_since;
            hold.pins
                .iter()
                .cloned()
                .for_each(|(cause, tag)| connection.pins.add(Pin { cause, tag, by: None }));
            connection.pins.insert_countdown = hold.insert_countdown;
            session.connections.push(connection);
        }
        session
    }
}

fn step(span: &Span) -> Step {
    match span.execution().map(|statement| statement.access) {
        None => Step::Idle,
        Some(Access::None) => Step::Other,
        Some(Access::Write) => Step::Write,
        Some(_) => Step::Read,
    }
}

fn activity(step: Step) -> Activity {
    let access = match step {
        Step::Idle => return Activity::IdleInTransaction { elsewhere: 0 },
        Step::Read => Access::Read,
        Step::Write => Access::Write,
        Step::Other => Access::None,
    };
    Activity::Executing(Execution { access, is_logged: true, ..Execution::unlogged(None, true) })
}
