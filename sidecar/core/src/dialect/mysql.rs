//! The rules of ProxySQL's MySQL side.

use super::PinAction::{Lift, Pin};
use super::{Dialect, PinCause, contains, starts_with};

pub(super) static DIALECT: Dialect = Dialect {
    name: "MySQL",
    prefix: "mysql",
    default_port: 3306,
    text_rules: &[
        starts_with("LOCK TABLE", Pin(PinCause::LockTables)),
        starts_with("FLUSH TABLES WITH READ LOCK", Pin(PinCause::LockTables)),
        // MySQL takes `UNLOCK TABLE` too, and the proxy does not.
        starts_with("UNLOCK TABLES", Lift(PinCause::LockTables)),
        starts_with("CREATE TEMPORARY TABLE ", Pin(PinCause::TemporaryTable)),
        starts_with("PREPARE ", Pin(PinCause::TextPrepare)),
        contains("GET_LOCK(", Pin(PinCause::GetLock)),
        contains("SQL_CALC_FOUND_ROWS", Pin(PinCause::FoundRows)),
    ],
    text_rules_of_2026: &[],
    parses_prepared_sets: false,
    failed_statements_pin: true,
    variables_pin: true,
    insert_ids_pin: true,
    warnings_pin: true,
    pinning_errors: &[1000..2000, 3000..4000],
    bare_prepare_pins: true,
    has_autocommit_setting: true,
    begin_commits: true,
    deadlock_ends_transaction: true,
    answers_needless_commit: true,
};
