//! The sizes of the pools, from the proxy's servers or from the command line.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde_json::Value;

use super::document::{hostgroup, number, text};

/// `max_connections`, as far as it is known. The most specific entry counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PoolSizes {
    all: Option<u32>,
    by_hostgroup: BTreeMap<u32, u32>,
    by_server: BTreeMap<(u32, String), u32>,
}

/// A value of `--pool-size`: `[HOSTGROUP=]N`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PoolSize {
    /// `None` for all.
    pub hostgroup: Option<u32>,
    size: u32,
}

impl PoolSizes {
    /// The size of one server's pool in one hostgroup.
    pub fn get(&self, hostgroup: u32, server: &str) -> Option<u32> {
        let of_server = self.by_server.get(&(hostgroup, server.into()));
        of_server.or(self.by_hostgroup.get(&hostgroup)).copied().or(self.all)
    }

    /// The hostgroups that have a size of their own.
    pub fn hostgroups(&self) -> impl Iterator<Item = u32> {
        self.by_hostgroup.keys().copied()
    }

    /// Sizes from the command line replace all that a file said about the same pools.
    pub fn override_with(&mut self, sizes: &[PoolSize]) {
        if let Some(general) = sizes.iter().rfind(|size| size.hostgroup.is_none()) {
            *self = Self { all: Some(general.size), ..Self::default() };
        }
        for (hostgroup, size) in sizes.iter().filter_map(|size| Some((size.hostgroup?, size.size)))
        {
            self.by_server.retain(|(other, _), _| *other != hostgroup);
            self.by_hostgroup.insert(hostgroup, size);
        }
    }

    /// One size for every pool, or an object of them by hostgroup.
    pub(super) fn read(&mut self, value: &Value) -> Result<(), String> {
        let Some(sizes) = value.as_object() else {
            self.all = Some(number(value)?);
            return Ok(());
        };
        for (hostgroup, size) in sizes {
            self.by_hostgroup.insert(number(&hostgroup.as_str().into())?, number(size)?);
        }
        Ok(())
    }

    pub(super) fn read_server(&mut self, row: &Value, default_port: u32) -> Result<(), String> {
        let host = row.get("address").or(row.get("hostname")).map(text).unwrap_or_default();
        let port = row.get("port").map_or(Ok(default_port), number)?;
        let size = row.get("max_connections").map_or(Ok(1000), number)?;
        self.by_server.insert((hostgroup(row)?, server_name(host, port)), size);
        Ok(())
    }
}

impl FromStr for PoolSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a size of 1 or more, such as 100, or HOSTGROUP=SIZE";
        let (hostgroup, size) = match text.split_once('=') {
            Some((hostgroup, size)) => (Some(hostgroup.parse().map_err(|_| EXPECTED)?), size),
            None => (None, text),
        };
        let size = size.parse().ok().filter(|&size| size > 0).ok_or(EXPECTED)?;
        Ok(Self { hostgroup, size })
    }
}

/// As the log gives it. A Unix socket, whose port is 0, is its path alone.
pub fn server_name(host: String, port: u32) -> String {
    if port == 0 { host } else { format!("{host}:{port}") }
}
