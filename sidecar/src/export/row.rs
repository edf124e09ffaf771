//! One hold as it is exported. The fields of [`Row`] are the columns of both formats.

use holdtime_core::dialect::PinCause;
use holdtime_core::hold::Outcome;
use holdtime_core::profile::{self, HoldTrace, Run};
use holdtime_core::time::{Micros, seconds};
use serde::{Serialize, Serializer};

use crate::render::statement_text;
use crate::time::timestamp;

#[derive(Serialize)]
pub(super) struct Row {
    /// Of the longest part.
    pub tag: String,
    #[serde(serialize_with = "as_timestamp")]
    pub start_time: Micros,
    #[serde(serialize_with = "as_timestamp")]
    pub end_time: Micros,
    #[serde(flatten)]
    pub times: Times,
    pub waiting_seconds: f64,
    pub proxy: String,
    pub side: &'static str,
    pub hostgroup: Option<u32>,
    pub server: String,
    pub session: Option<u64>,
    pub client: String,
    pub user: String,
    pub schema: String,
    pub trace_id: Option<String>,
    pub statements: u64,
    pub transactions: u64,
    pub outcome: Option<&'static str>,
    pub pin_cause: Option<&'static str>,
    pub first_statement: Option<String>,
    pub last_statement: Option<String>,
    /// Never empty.
    pub parts: Vec<Part>,
}

#[derive(Serialize)]
pub(super) struct Part {
    pub tag: String,
    #[serde(flatten)]
    pub times: Times,
}

#[derive(Clone, Copy, Serialize)]
pub(super) struct Times {
    pub hold_seconds: f64,
    pub executing_seconds: f64,
    pub idle_in_transaction_seconds: f64,
    pub pinned_seconds: f64,
}

/// Always with six decimals, which readers take for one type.
fn as_timestamp<S: Serializer>(at: &Micros, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&format_args!("{:.6}", timestamp(*at)))
}

impl Times {
    fn of<'a>(parts: impl IntoIterator<Item = &'a profile::Part> + Copy) -> Self {
        let sum = |time: fn(&profile::Part) -> Micros| seconds(parts.into_iter().map(time).sum());
        Self {
            hold_seconds: sum(profile::Part::hold),
            executing_seconds: sum(|part| part.executing),
            idle_in_transaction_seconds: sum(|part| part.idle_in_transaction),
            pinned_seconds: sum(|part| part.pinned),
        }
    }
}

impl Row {
    /// `None` if the window or the filters leave all of it out.
    pub fn of(hold: HoldTrace) -> Option<Self> {
        let longest = hold.parts.iter().rev().max_by_key(|part| part.hold())?;
        let part =
            |part: &profile::Part| Part { tag: part.tag.name().into(), times: Times::of([part]) };
        let text = |run: &Run| {
            Some(statement_text(&run.sql, run.literal.as_deref()))
                .filter(|_| !run.sql.text.is_empty())
        };
        Some(Self {
            tag: longest.tag.name().into(),
            start_time: hold.time.since,
            end_time: hold.time.until,
            times: Times::of(&hold.parts[..]),
            waiting_seconds: seconds(hold.waiting),
            proxy: hold.proxy.to_string(),
            side: hold.side.name(),
            hostgroup: hold.hostgroup,
            session: hold.session,
            statements: hold.statements,
            transactions: hold.transactions,
            outcome: hold.outcome.map(Outcome::name),
            pin_cause: hold.pin_cause.map(PinCause::name),
            first_statement: hold.ends.as_ref().and_then(|(first, _)| text(first)),
            last_statement: hold.ends.as_ref().and_then(|(_, last)| text(last)),
            parts: hold.parts.iter().map(part).collect(),
            server: hold.server.into(),
            client: hold.client.into(),
            user: hold.user.into(),
            schema: hold.schema.into(),
            trace_id: hold.trace_id.map(Into::into),
        })
    }
}
