//! The name of a connection pool.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::rc::Rc;

use crate::dialect::Side;
use crate::hash::stable;

/// One server of one hostgroup of one proxy. It is cheap to clone, hash and compare.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pool(Rc<PoolName>);

/// What a [`Pool`] is known by.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PoolName {
    /// Where its requests queue.
    pub hostgroup: Hostgroup,
    /// Host and port. It is empty for the stand-in that takes a hostgroup's pool timeouts.
    pub server: Box<str>,
    hash: u64,
}

/// A hostgroup of one side of one proxy. Requests wait for any of its servers.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Hostgroup {
    /// The proxy's folder or address.
    pub proxy: Rc<str>,
    /// MySQL's hostgroups and PostgreSQL's are numbered apart.
    pub side: Side,
    /// `None` for a pool timeout in a log that does not say what it waited for.
    pub id: Option<u32>,
}

impl Pool {
    /// The pool of this server in this hostgroup.
    pub fn new(hostgroup: Hostgroup, server: &str) -> Self {
        let seed = hostgroup.id.map_or(u64::MAX, u64::from) ^ (hostgroup.side as u64) << 32;
        let hash = stable(stable(seed, hostgroup.proxy.as_bytes()), server.as_bytes());
        Self(Rc::new(PoolName { hostgroup, server: server.into(), hash }))
    }

    /// Whether it has a server, and so connections.
    pub fn has_server(&self) -> bool {
        !self.server.is_empty()
    }
}

impl Deref for Pool {
    type Target = PoolName;

    fn deref(&self) -> &PoolName {
        &self.0
    }
}

impl Hash for Pool {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}
