//! What the sessions of one replay share.

use std::rc::Rc;

use super::delays::Delays;
use super::output::Replayed;
use crate::dialect::Dialect;
use crate::event::{Command, Statement};
use crate::evidence::Counts;
use crate::hold::HoldId;
use crate::settings::Settings;
use crate::time::Micros;

#[derive(Clone)]
pub(super) struct Context {
    pub dialect: &'static Dialect,
    pub settings: Rc<Settings>,
    /// From when every statement is known. Whatever happened before that is not.
    pub known_since: Micros,
    /// When sessions were last ended by a restart, or forgotten. A new one may be from just then.
    pub forgotten_at: Micros,
    pub holds: u64,
    pub delays: Delays,
    pub out: Replayed,
}

impl Context {
    pub fn new_hold(&mut self) -> HoldId {
        self.holds += 1;
        HoldId(self.holds)
    }

    /// From when a session that has only now been seen has surely been silent.
    pub fn silent_since(&self) -> Micros {
        self.known_since.max(self.forgotten_at)
    }

    pub fn counts(&mut self) -> &mut Counts {
        &mut self.out.evidence.counts
    }

    /// Whether the proxy's tests for how a statement begins can succeed on this one.
    pub fn sees_prefix(&self, statement: &Statement) -> bool {
        let settings = &self.settings;
        !statement.has_leading_comment
            || (settings.query_digests && !settings.query_digests_keep_comment)
    }

    /// Whether the proxy parses this statement as a SET, which it does on the digest.
    pub fn parses_set(&self, statement: &Statement) -> bool {
        let is_read = match statement.command {
            Command::Query => true,
            Command::Execute => self.dialect.parses_prepared_sets,
            Command::Prepare => false,
        };
        statement.shape.is_set
            && is_read
            && self.settings.query_digests
            && self.sees_prefix(statement)
    }
}
