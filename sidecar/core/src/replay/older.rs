//! Names the holds that are older than the statements.
//!
//! Without a backend, a snapshot shows only that such a session is attached and idle, so its time is
//! `unseen`. If the first boundary that it then sends is a COMMIT or a ROLLBACK, it was in a
//! transaction, and that time goes to the first tag in it.

use super::connection::Transaction;
use super::context::Context;
use super::session::Session;
use crate::dialect::PinCause;
use crate::event::{Command, Statement};
use crate::hold::{Activity, Segment, Span};
use crate::sql::Effect;
use crate::tag::Tag;
use crate::time::{Micros, SECOND, Window};

/// A pinned session may never send a boundary, so one is waited for this long.
const PATIENCE: Micros = 60 * SECOND;

/// The idle time before a session's first statement, while it is not known whose that was.
#[derive(Clone, Debug)]
pub(super) struct Unnamed {
    /// It has one span.
    idle: Segment,
    /// The first tag since.
    tag: Option<Tag>,
}

impl Session {
    /// Takes in a statement that is about to run on its last connection, before its first boundary.
    pub fn explain_older_hold(&mut self, statement: &Statement, context: &mut Context) {
        let is_boundary = |it: &&Effect| matches!(it, Effect::Begin | Effect::End { .. });
        let boundary = statement.shape.effects.iter().find(is_boundary);
        let is_end =
            matches!(boundary, Some(Effect::End { .. })) && statement.command != Command::Prepare;
        if let Some(connection) = self.connections.last_mut()
            && connection.pins.has(PinCause::Unknown)
        {
            let (holder, since) = (connection.holder(), connection.idle_since);
            if is_end {
                connection.pins.lift(|cause| cause == PinCause::Unknown);
                connection.transaction = Some(Transaction::found(holder, since));
                self.transactions.confirm_suspected(connection, context);
            } else if holder == Tag::unseen() && connection.spans.is_empty() && connection.is_new {
                connection.idle_since = statement.start.max(since);
                let time = Window::new(since, connection.idle_since);
                let pins = connection.pins.pins.clone();
                let span = Span { pins, ..Span::new(time, holder, Activity::Pinned) };
                let idle =
                    Segment::of_span(context.new_hold(), &connection.pool, Some(self.id), span);
                let idle = Segment { login: connection.login.clone(), ..idle };
                self.give_out_unnamed(context);
                self.unnamed = Some(Box::new(Unnamed { idle, tag: None }));
            }
        }
        let is_its_pool = |it: &&mut Box<Unnamed>| it.idle.pool == statement.pool;
        let Some(unnamed) = self.unnamed.as_mut().filter(is_its_pool) else { return };
        unnamed.tag = unnamed.tag.take().or_else(|| statement.tag.clone());
        if is_end {
            let tag = unnamed.tag.take().unwrap_or_else(Tag::unseen);
            let activity = Activity::IdleInTransaction { elsewhere: 0 };
            unnamed.idle.spans = vec![Span::new(unnamed.idle.time(), tag, activity)];
            self.give_out_unnamed(context);
        }
    }

    /// Gives up waiting for a boundary, if that has taken too long by `now`.
    pub fn expire_unnamed(&mut self, now: Micros, context: &mut Context) {
        if self.unnamed.as_ref().is_some_and(|it| it.idle.until + PATIENCE <= now) {
            self.give_out_unnamed(context);
        }
    }

    /// Gives the time out as it stands.
    pub fn give_out_unnamed(&mut self, context: &mut Context) {
        context.out.segments.extend(self.unnamed.take().map(|it| it.idle));
    }
}
