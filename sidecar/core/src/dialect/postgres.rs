//! The rules of ProxySQL's PostgreSQL side.

use super::PinAction::{Lift, Pin, Reset};
use super::{Dialect, PinCause, contains, starts_with};

pub(super) static DIALECT: Dialect = Dialect {
    name: "PostgreSQL",
    prefix: "pgsql",
    default_port: 5432,
    text_rules: &[
        starts_with("PREPARE ", Pin(PinCause::TextPrepare)),
        starts_with("CREATE TEMPORARY TABLE ", Pin(PinCause::TemporaryTable)),
        starts_with("CREATE TEMP TABLE ", Pin(PinCause::TemporaryTable)),
        starts_with("DISCARD TEMP", Lift(PinCause::TemporaryTable)),
        starts_with("CREATE SEQUENCE ", Pin(PinCause::Sequence)),
        starts_with("CREATE TEMP SEQUENCE ", Pin(PinCause::Sequence)),
        starts_with("CREATE TEMPORARY SEQUENCE ", Pin(PinCause::Sequence)),
        starts_with("DISCARD SEQUENCES", Lift(PinCause::Sequence)),
        // A plain pg_advisory_unlock gives the lock back, and the proxy does not notice.
        starts_with("SELECT PG_ADVISORY_LOCK", Pin(PinCause::AdvisoryLock)),
        starts_with("SELECT PG_ADVISORY_UNLOCK_ALL", Lift(PinCause::AdvisoryLock)),
        starts_with("DISCARD ALL", Reset),
    ],
    text_rules_of_2026: &[
        starts_with("SELECT PG_TRY_ADVISORY_LOCK", Pin(PinCause::AdvisoryLock)),
        starts_with("LISTEN ", Pin(PinCause::Listen)),
        starts_with("UNLISTEN *", Lift(PinCause::Listen)),
        contains(" CURSOR WITH HOLD ", Pin(PinCause::Cursor)),
        starts_with("CLOSE ALL", Lift(PinCause::Cursor)),
    ],
    parses_prepared_sets: true,
    failed_statements_pin: false,
    variables_pin: false,
    insert_ids_pin: false,
    warnings_pin: false,
    pinning_errors: &[],
    bare_prepare_pins: false,
    has_autocommit_setting: false,
    begin_commits: false,
    deadlock_ends_transaction: false,
    answers_needless_commit: true,
};
