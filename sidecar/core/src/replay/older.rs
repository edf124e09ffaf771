//! Names the holds that are older than the statements.
//!
//! Without a backend, a snapshot shows only that such a session is attached and idle, so its time is
//! `unseen`. If the first boundary that it then sends is a COMMIT or a ROLLBACK, it was in a
//! transaction, and that time goes to the first tag in it.

use super::connection::{Connection, Transaction};
use super::context::Context;
use super::transactions::Transactions;
use crate::dialect::PinCause;
use crate::event::{Command, Statement};
use crate::hold::{Activity, Segment, Span};
use crate::sql::Effect;
use crate::tag::Tag;
use crate::time::{Micros, SECOND, Window};

/// A pinned session may never send a boundary, so one is waited for this long.
const PATIENCE: Micros = 60 * SECOND;

/// The idle time before a session's first statement, while it is not known whose that was. With it
/// goes the first tag since.
#[derive(Clone, Debug, Default)]
pub(super) struct OlderHold(Option<Box<(Segment, Option<Tag>)>>);

impl OlderHold {
    pub fn is_waiting(&self) -> bool {
        self.0.is_some()
    }

    /// Takes in a statement that is about to run, of a session that has had no boundary.
    pub fn explain(
        &mut self,
        statement: &Statement,
        connection: &mut Connection,
        transactions: &mut Transactions,
        context: &mut Context,
    ) {
        let is_boundary = |it: &&Effect| matches!(it, Effect::Begin | Effect::End { .. });
        let boundary = statement.shape.effects.iter().find(is_boundary);
        let is_end =
            matches!(boundary, Some(Effect::End { .. })) && statement.command != Command::Prepare;
        if connection.pins.has(PinCause::Unknown) {
            let (holder, since) = (connection.holder(), connection.idle_since);
            if is_end {
                connection.pins.lift(|cause| cause == PinCause::Unknown);
                connection.transaction = Some(Transaction::found(holder, since));
                transactions.confirm_suspected(connection, context);
            } else if holder == Tag::unseen() && connection.spans.is_empty() && connection.is_new {
                self.give_out(context);
                self.0 =
                    Some(Box::new((split_off_idle(connection, statement.start, context), None)));
            }
        }
        let Some((idle, tag)) = self.0.as_deref_mut().filter(|it| it.0.pool == statement.pool)
        else {
            return;
        };
        *tag = tag.take().or_else(|| statement.tag.clone());
        if is_end {
            let tag = tag.take().unwrap_or_else(Tag::unseen);
            idle.spans =
                vec![Span::new(idle.time(), tag, Activity::IdleInTransaction { elsewhere: 0 })];
            self.give_out(context);
        }
    }

    /// Gives up waiting for a boundary, if that has taken too long by `now`.
    pub fn expire(&mut self, now: Micros, context: &mut Context) {
        if self.0.as_ref().is_some_and(|it| it.0.until + PATIENCE <= now) {
            self.give_out(context);
        }
    }

    /// Gives the time out as it stands.
    pub fn give_out(&mut self, context: &mut Context) {
        context.out.segments.extend(self.0.take().map(|it| it.0));
    }
}

/// Makes the connection's time up to `until` a hold of its own.
fn split_off_idle(connection: &mut Connection, until: Micros, context: &mut Context) -> Segment {
    let time = Window::new(connection.idle_since, until.max(connection.idle_since));
    connection.idle_since = time.until;
    let pins = connection.pins.pins.clone();
    let span = Span { pins, ..Span::new(time, connection.holder(), Activity::Pinned) };
    let idle =
        Segment::of_span(context.new_hold(), &connection.pool, Some(connection.session), span);
    Segment { login: connection.login.clone(), ..idle }
}
