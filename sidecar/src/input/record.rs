//! The log crate's records as the core takes them. Neither crate knows the other.

use holdtime_core::dialect::Side;
use holdtime_core::event::Command;
use holdtime_core::parse::Record;

#[inline]
pub(super) fn record<'a>(statement: &'a holdtime_log::Statement<'_>) -> Record<'a> {
    Record {
        command: match statement.command {
            holdtime_log::Command::Query => Command::Query,
            holdtime_log::Command::Prepare | holdtime_log::Command::Describe => Command::Prepare,
            holdtime_log::Command::Execute => Command::Execute,
        },
        thread_id: statement.thread_id,
        user: &statement.user,
        schema: &statement.schema,
        client: &statement.client,
        hostgroup: statement.hostgroup,
        server: &statement.server,
        start: statement.start,
        end: statement.end,
        text: &statement.text,
        insert_id: statement.insert_id,
        rows_affected: statement.rows_affected,
        errno: statement.errno,
        sqlstate: statement.sqlstate,
        error: &statement.error,
        undigested: statement.undigested,
    }
}

pub(crate) fn side(side: holdtime_log::Side) -> Side {
    match side {
        holdtime_log::Side::MySql => Side::MySql,
        holdtime_log::Side::Postgres => Side::Postgres,
    }
}
