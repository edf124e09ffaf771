//! One hold, line by line.

use holdtime_core::hold::Outcome;
use holdtime_core::profile::{self, HoldTrace, Run, Sql, What};
use holdtime_core::time::{Micros, seconds};
use serde::Serialize;

use crate::render::terms::statement_text;
use crate::time::timestamp;

#[derive(Serialize)]
pub(crate) struct WorstHold {
    pub start: String,
    /// The whole hold, and the part of it that this tag is charged.
    pub hold_seconds: f64,
    pub tag_seconds: f64,
    pub waiting_seconds: f64,
    /// The folder, when there are several.
    pub proxy: Option<String>,
    pub hostgroup: Option<u32>,
    pub server: String,
    pub session: Option<u64>,
    pub client: String,
    pub user: String,
    pub trace_id: Option<String>,
    pub statements: u64,
    /// Of its last transaction.
    pub outcome: Option<&'static str>,
    /// No source has shown its end.
    pub is_open: bool,
    pub timeline: Vec<Line>,
}

#[derive(Serialize)]
pub(crate) struct Line {
    /// After the hold began.
    pub offset_seconds: f64,
    pub seconds: f64,
    pub state: &'static str,
    pub statement: Option<String>,
    pub nested_tag: Option<String>,
    pub errno: Option<u16>,
    pub cause: Option<&'static str>,
    pub folded_statements: Option<u64>,
}

pub(super) fn nested_tag(sql: &Sql) -> Option<String> {
    sql.nested.as_ref().map(|tag| tag.name().into())
}

impl WorstHold {
    pub(super) fn of(own: Micros, hold: &HoldTrace, is_fleet: bool) -> Self {
        let mut offset = 0;
        let line = |profile::Line { what, length }: &profile::Line| {
            offset += length;
            let blank = |state| Line {
                offset_seconds: seconds(offset - length),
                seconds: seconds(*length),
                state,
                statement: None,
                nested_tag: None,
                errno: None,
                cause: None,
                folded_statements: None,
            };
            match what {
                What::Run(Run { sql, literal, errno }) => Line {
                    statement: Some(statement_text(sql, literal.as_deref())),
                    nested_tag: nested_tag(sql),
                    errno: Some(*errno).filter(|&errno| errno != 0),
                    ..blank("executing")
                },
                What::Idle => blank("idle_in_transaction"),
                What::Pinned(cause) => Line { cause: Some(cause.name()), ..blank("pinned") },
                What::Folded(count) => Line { folded_statements: Some(*count), ..blank("folded") },
            }
        };
        let timeline = hold.timeline.iter().map(line).collect();
        Self {
            start: timestamp(hold.time.since).to_string(),
            hold_seconds: seconds(offset),
            tag_seconds: seconds(own),
            waiting_seconds: seconds(hold.waiting),
            proxy: is_fleet.then(|| hold.proxy.to_string()),
            hostgroup: hold.hostgroup,
            server: hold.server.to_string(),
            session: hold.session,
            client: hold.client.to_string(),
            user: hold.user.to_string(),
            trace_id: hold.trace_id.as_deref().map(Into::into),
            statements: hold.statements,
            outcome: hold.outcome.map(Outcome::name),
            is_open: hold.is_open,
            timeline,
        }
    }
}
