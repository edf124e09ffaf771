//! The options of the hold model, which `report` and `run` share.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::analysis::{DEFAULT_TAG_KEY, Options};
use crate::error::Error;
use crate::settings::{PoolSize, Settings};
use crate::sql::tag;

const MAX_SETTINGS_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Model")]
pub(super) struct ModelArgs {
    /// max_connections of each server, or of each server in one hostgroup [default: inferred]
    #[arg(long, value_name = "[HOSTGROUP=]N")]
    pool_size: Vec<PoolSize>,

    /// ProxySQL's settings: a proxysql.cnf, its global_variables table, or a JSON object of them
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,

    /// The comment key that holds the tag; several are tried in order
    #[arg(long, value_name = "KEY", default_value = DEFAULT_TAG_KEY, value_delimiter = ',', value_parser = tag_key)]
    tag_key: Vec<String>,
}

impl ModelArgs {
    pub fn into_options(self) -> Result<Options, Error> {
        let mut settings =
            self.settings.as_deref().map(read_settings).transpose()?.unwrap_or_default();
        settings.pool_sizes.override_with(&self.pool_size);
        Ok(Options { settings, tag_keys: self.tag_key, ..Options::default() })
    }
}

fn tag_key(key: &str) -> Result<String, &'static str> {
    let valid = !key.is_empty() && key.bytes().all(tag::is_key);
    valid.then(|| key.into()).ok_or("a key has only letters, digits, '_', '-' and '.'")
}

fn read_settings(path: &Path) -> Result<Settings, Error> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_SETTINGS_BYTES + 1).read_to_end(&mut bytes));
    let settings = match read.map_err(Error::reading(path))? as u64 {
        ..=MAX_SETTINGS_BYTES => Settings::parse(&String::from_utf8_lossy(&bytes)),
        _ => Err("it is larger than 16 MiB".into()),
    };
    settings.map_err(|cause| Error::Settings { path: path.into(), cause })
}
