//! The proxy's settings that decide when a connection stays attached.

mod cnf;
mod document;
mod pools;
mod rules;
mod side;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use serde_json::Value;

pub use self::document::{document, flag, text};
pub use self::pools::{PoolSize, PoolSizes, server_name};
pub use self::rules::{Candidates, Multiplex, Request, Rules, Ruling};
pub use self::side::{Settings, TABLES, VARIABLES};
use crate::dialect::Side;

/// The settings of both sides of one proxy. The default is ProxySQL's own defaults.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProxySettings {
    mysql: Rc<Settings>,
    postgres: Rc<Settings>,
}

impl ProxySettings {
    /// Reads a JSON object of variables, a `proxysql.cnf`, or the admin interface's table of them.
    pub fn parse(text: &str) -> Result<Self, String> {
        let settings = Self::read(&document(text)?, false)?;
        if !settings.mysql.is_given && !settings.postgres.is_given {
            return Err("it has none of the ProxySQL settings that affect holds; expected a \
                        proxysql.cnf, or JSON such as {\"mysql-multiplexing\": \"true\"}"
                .into());
        }
        Ok(settings)
    }

    /// Reads the same JSON when it comes from the proxy itself, and has all of the [`VARIABLES`] that
    /// this release knows. One that knows no flush timeout writes each record at once.
    pub fn from_proxy(entries: &Value) -> Result<Self, String> {
        Self::read(entries, true)
    }

    fn read(entries: &Value, is_complete: bool) -> Result<Self, String> {
        let side = |side| {
            let mut settings = Settings::read(entries, side)?;
            if is_complete && settings.is_given {
                settings.flush_timeout.get_or_insert(0);
            }
            Ok::<_, String>(Rc::new(settings))
        };
        Ok(Self { mysql: side(Side::MySql)?, postgres: side(Side::Postgres)? })
    }

    /// One side's.
    pub fn side(&self, side: Side) -> Rc<Settings> {
        Rc::clone(match side {
            Side::MySql => &self.mysql,
            Side::Postgres => &self.postgres,
        })
    }

    /// With the sizes from the command line, on both sides.
    pub fn with_pool_sizes(mut self, sizes: &[PoolSize]) -> Self {
        for settings in [&mut self.mysql, &mut self.postgres] {
            Rc::make_mut(settings).pool_sizes.override_with(sizes);
        }
        self
    }
}
