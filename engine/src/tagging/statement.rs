//! A caller's query, taken apart so that its text can be changed.

use sqlx::error::BoxDynError;
use sqlx::mysql::{MySqlArguments, MySqlStatement};
use sqlx::{AssertSqlSafe, Execute, MySql, SqlSafeStr, SqlStr};

use super::tag::Tag;
use super::text::{Placement, opens_transaction};

pub(super) struct Statement {
    pub(super) sql: SqlStr,
    /// `None` selects the text protocol.
    arguments: Option<MySqlArguments>,
    persistent: bool,
}

impl Statement {
    pub(super) fn from_query<'q>(mut query: impl Execute<'q, MySql>) -> Result<Self, sqlx::Error> {
        let arguments = query.take_arguments().map_err(sqlx::Error::Encode)?;
        let persistent = query.persistent();
        Ok(Self { sql: query.sql(), arguments, persistent })
    }

    pub(super) fn text(sql: impl SqlSafeStr) -> Self {
        Self { sql: sql.into_sql_str(), arguments: None, persistent: false }
    }

    /// No guard would end such a transaction, and the connection's next user would be in it.
    pub(super) fn check_opens_no_transaction(&self) -> Result<(), sqlx::Error> {
        if opens_transaction(self.sql.as_str()) {
            let advice = "this statement would leave a transaction open: use Pool::begin";
            return Err(sqlx::Error::InvalidArgument(advice.to_owned()));
        }
        Ok(())
    }

    pub(super) fn tagged(self, tag: &Tag, placement: Placement) -> Self {
        let sql = AssertSqlSafe(placement.apply(tag, self.sql.as_str())).into_sql_str();
        Self { sql, ..self }
    }
}

impl Execute<'_, MySql> for Statement {
    fn sql(self) -> SqlStr {
        self.sql
    }

    fn statement(&self) -> Option<&MySqlStatement> {
        None
    }

    fn take_arguments(&mut self) -> Result<Option<MySqlArguments>, BoxDynError> {
        Ok(self.arguments.take())
    }

    fn persistent(&self) -> bool {
        self.persistent
    }
}
