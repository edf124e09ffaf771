//! The options that the commands which read statements share: what to read, what to count, and
//! what the model goes by.

use std::path::PathBuf;

use holdtime_core::parse::{self, Filters, GroupBy};
use holdtime_core::settings::PoolSize;
use holdtime_core::sql::check_tag_key;

use super::admin::AdminArgs;
use super::serving::TokenArgs;
use crate::error::Error;
use crate::input::Options;
use crate::settings;
use crate::time::Moment;

#[derive(clap::Args)]
pub(super) struct PathArgs {
    /// A folder of one proxy's logs, a capture, a log's file or base name, - for standard input, or
    /// a sidecar's URL or state folder. Several are merged
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
}

#[derive(Clone, Copy, clap::Args)]
pub(super) struct LiteralArgs {
    /// Show single statements as they were sent, with their values, which may be personal data
    #[arg(long)]
    pub literals: bool,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Filters")]
pub(super) struct ScopeArgs {
    /// Count only time from here on: 2026-11-27T09:30:00Z, "2026-11-27 09:30" or 03:00 (local
    /// time), Unix seconds, 15m (ago) or +8s (after the log's first statement)
    #[arg(long, value_name = "TIME")]
    pub since: Option<Moment>,

    /// Count only time before this, written as for --since
    #[arg(long, value_name = "TIME")]
    pub until: Option<Moment>,

    /// Count only this hostgroup
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub hostgroup: Vec<u32>,

    /// Count only this database user
    #[arg(long, value_name = "NAME")]
    pub user: Vec<String>,

    /// Count only sessions with this default schema
    #[arg(long, value_name = "NAME")]
    pub schema: Vec<String>,

    #[command(flatten)]
    pub token: TokenArgs,

    #[command(flatten)]
    pub model: ModelArgs,

    #[command(flatten)]
    admin: AdminArgs,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Model")]
pub(super) struct ModelArgs {
    /// max_connections of each server, or of each server in one hostgroup [default: from the
    /// settings, or else inferred]
    #[arg(long, value_name = "[HOSTGROUP=]N")]
    pub pool_size: Vec<PoolSize>,

    /// ProxySQL's settings: a proxysql.db, a proxysql.cnf, its global_variables table, or a JSON
    /// object of them [default: a proxysql.db or proxysql.cnf beside the logs]
    #[arg(long, value_name = "FILE")]
    pub settings: Option<PathBuf>,

    /// The comment key that holds the tag. Repeat it to try several in order. `a#b` joins two keys,
    /// and `comment` takes a whole comment that has no keys [default: conn_tag, or else
    /// controller#action, job, route or node_id]
    #[arg(long, value_name = "KEY", value_delimiter = ',', value_parser = check_tag_key)]
    pub tag_key: Vec<String>,
}

impl ScopeArgs {
    pub fn has_filters(&self) -> bool {
        let has_window = self.since.is_some() || self.until.is_some();
        has_window || !(self.hostgroup.is_empty() && self.user.is_empty() && self.schema.is_empty())
    }

    /// With `details`, statements have what the outputs that show single holds need.
    pub fn options(&self, by: GroupBy, details: bool, literals: bool) -> Result<Options, Error> {
        let mut options = self.model.options(details, literals)?;
        options.settings = self.admin.settings()?.or(options.settings);
        let (hostgroups, users, schemas) =
            (self.hostgroup.clone(), self.user.clone(), self.schema.clone());
        (options.parse.by, options.parse.filters) = (by, Filters { hostgroups, users, schemas });
        Ok(Options { since: self.since, until: self.until, ..options })
    }
}

impl ModelArgs {
    pub fn is_given(&self) -> bool {
        self.settings.is_some() || !self.pool_size.is_empty() || !self.tag_key.is_empty()
    }

    pub fn options(&self, details: bool, literals: bool) -> Result<Options, Error> {
        let read = |path: &PathBuf| {
            settings::read(path).map_err(|cause| Error::Settings { path: path.clone(), cause })
        };
        let tag_keys = Some(self.tag_key.clone()).filter(|keys| !keys.is_empty());
        Ok(Options {
            settings: self.settings.as_ref().map(read).transpose()?,
            pool_sizes: self.pool_size.clone(),
            parse: parse::Options { tag_keys, details, literals, ..parse::Options::default() },
            ..Options::default()
        })
    }
}
