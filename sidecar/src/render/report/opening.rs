//! The sentence that a report opens with: who is to blame, and why.

use holdtime_core::dialect::PinCause;
use holdtime_core::findings::{Findings, SetupPin};
use holdtime_core::parse::GroupBy;
use holdtime_core::tag::UNSEEN;

use super::tags::Row;
use crate::render::findings::ChainView;
use crate::render::terms::pin_words;
use crate::render::text::{brief, counted, decimal, percent, ratio};
use crate::summary::Summary;

const STATEMENT_WIDTH: usize = 60;

pub(crate) fn name_of(by: GroupBy) -> &'static str {
    match by {
        GroupBy::Tag => "tag",
        GroupBy::User => "user",
        GroupBy::Client => "client",
        GroupBy::Schema => "schema",
        GroupBy::Digest => "digest",
    }
}

/// With the tag that it is about.
pub(super) fn sentence(
    summary: &Summary,
    found: &Findings,
    top: Option<&Row>,
) -> (String, Option<String>) {
    let bucket = &summary.bucket;
    let chain = found.lock_chains.iter().find(|chain| chain.is_dominant);
    let (mut text, tag) = match (chain, &found.setup_pin, top.filter(|it| it.hold_seconds > 0.0)) {
        (Some(chain), ..) => (ChainView::of(chain, bucket).summary, Some(chain.key.root.name())),
        (_, Some(pin), _) => (setup_pin(pin, summary), pin.without.first().map(|it| it.0.name())),
        (.., Some(top)) => (top_holder(top, summary.by), Some(top.tag.as_str())),
        _ => ("No backend connection was held.".into(), None),
    };
    if let Some((hostgroup, timeouts)) = bucket.hostgroups_without_server().first() {
        let name = hostgroup.id.map_or("a hostgroup".into(), |id| format!("hostgroup {id}"));
        let requests = counted(*timeouts, "request");
        text = format!("{requests} timed out because {name} seems to have no server. {text}");
    }
    (text, tag.map(Into::into))
}

fn top_holder(top: &Row, by: GroupBy) -> String {
    let (share, mean) = (percent(top.share), decimal(top.mean_connections));
    let who = match (by, top.tag.as_str()) {
        (_, UNSEEN) => {
            return format!(
                "Something that the log does not show held most: {share} of all hold time ({mean} \
                 connections on average) is unseen."
            );
        }
        (GroupBy::Tag, tag) => tag.into(),
        (GroupBy::User, user) => format!("User {user}"),
        (GroupBy::Client, client) => format!("Client {client}"),
        (GroupBy::Schema, schema) => format!("Schema {schema}"),
        (GroupBy::Digest, digest) => format!("\"{digest}\""),
    };
    format!(
        "{who} is the top holder with {share} of all hold time ({mean} connections on average), {}.",
        main_state(top)
    )
}

/// "80% of it idle in a transaction".
pub(in crate::render) fn main_state(row: &Row) -> String {
    let assuming =
        row.assumed_settings.as_ref().map(|it| format!(" (assuming {it})")).unwrap_or_default();
    let pins = PinCause::ALL.iter().filter_map(|(cause, name)| {
        let time = *row.pinned_seconds_by_cause.get(name)?;
        Some((time, format!("pinned by {}{assuming}", pin_words(*cause))))
    });
    let others = [
        (row.idle_in_transaction_seconds, "idle in a transaction".into()),
        (row.blocked_seconds, "blocked by other sessions' locks".into()),
    ];
    let executing = (row.executing_seconds - row.blocked_seconds, "executing statements".into());
    let (time, state) =
        pins.chain(others).fold(executing, |most, next| if next.0 > most.0 { next } else { most });
    format!("{} of it {state}", percent(time / row.hold_seconds))
}

fn setup_pin(pin: &SetupPin, summary: &Summary) -> String {
    let bucket = &summary.bucket;
    let is_assumed = bucket.evidence.counts.under_assumed_settings > 0;
    let without = pin.without.first().map(|(tag, time)| {
        let mean = decimal(ratio(*time, bucket.covered.duration()));
        format!(" Without it, {} would be the top holder with {mean} connections.", tag.name())
    });
    format!(
        "A driver's set-up statement ({}) pins {}{}: {} of all hold time.{}",
        brief(&pin.sql.text, STATEMENT_WIDTH),
        if pin.pins_every_session { "every session" } else { "each session that sends it" },
        if is_assumed { ", unless a query rule excuses it" } else { "" },
        percent(ratio(pin.time, bucket.hold())),
        without.unwrap_or_default(),
    )
}
