//! The proxy's users, and how long it lets them hold on.

use super::Status::{Advice, Failed, Ok, Unknown, Warning};
use super::evidence::Evidence;
use super::setup::{NEEDS_SETUP, Setup};
use super::{Finding, literal};
use crate::render::text::duration;

const LONG_IDLE_SECONDS: f64 = 3600.0;

pub(super) fn check(_: &Evidence, setup: &Setup<'_>) -> Vec<Finding> {
    [Some(persistence(setup)), fast_forward(setup), idle_limit(setup)]
        .into_iter()
        .flatten()
        .collect()
}

/// The names of the users whose `column` is `value`.
fn users_with(column: &str, value: bool, setup: &Setup<'_>) -> Option<Vec<String>> {
    let users = setup.table("users", true)?;
    let users = users.iter().filter(|user| user.is_on(column) == Some(value));
    Some(users.filter_map(|user| user.text("username")).collect())
}

fn update(setup: &Setup<'_>, names: &[String], change: &str) -> [String; 1] {
    let names: Vec<_> = names.iter().map(|name| literal(name)).collect();
    [format!(
        "UPDATE {}_users SET {change} WHERE username IN ({});",
        setup.prefix(),
        names.join(", ")
    )]
}

fn persistence(setup: &Setup<'_>) -> Finding {
    let finding = |status, message: &str| Finding::new("transaction_persistent", status, message);
    match users_with("transaction_persistent", false, setup) {
        None => finding(Unknown, NEEDS_SETUP),
        Some(names) if names.is_empty() => finding(Ok, "Every user has it."),
        Some(names) => {
            let message = format!(
                "It is off for {}. A COMMIT with a tag is then routed like any statement, and can \
                 go to a hostgroup that does not have the transaction.",
                names.join(", ")
            );
            finding(Failed, &message).mended_by(
                setup.side,
                "USERS",
                update(setup, &names, "transaction_persistent = 1"),
            )
        }
    }
}

fn fast_forward(setup: &Setup<'_>) -> Option<Finding> {
    let names = users_with("fast_forward", true, setup).filter(|names| !names.is_empty())?;
    let message = format!(
        "It is on for {}. Such a session holds a connection for as long as it lives, and logs \
         nothing. If it is not needed:",
        names.join(", ")
    );
    Some(Finding::new("fast_forward", Warning, message).mended_by(
        setup.side,
        "USERS",
        update(setup, &names, "fast_forward = 0"),
    ))
}

fn idle_limit(setup: &Setup<'_>) -> Option<Finding> {
    let seconds = setup.variable("max_transaction_idle_time")?.parse::<f64>().ok()? / 1000.0;
    (seconds >= LONG_IDLE_SECONDS).then(|| {
        let message = format!(
            "A client that freezes in a transaction keeps its connection and its locks for {}. If no \
             transaction of yours pauses for a minute, let the proxy end those that do:",
            duration(seconds)
        );
        Finding::new("idle_limit", Advice, message)
            .mended_by_setting(setup.side, &[("max_transaction_idle_time", "60000")])
    })
}
