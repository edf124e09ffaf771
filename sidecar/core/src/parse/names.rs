//! Turns the names in records into shared values, with bounded memory.

use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

use foldhash::HashMap;
use foldhash::quality::RandomState;

use crate::dialect::Side;
use crate::event::Login;
use crate::pool::{Hostgroup, Pool};
use crate::tag::{OVER_CAP, Tag, UNSEEN};

/// A longer name is cut, and ends in an ellipsis.
pub(super) const LONGEST_NAME_BYTES: usize = 512;
/// The caches of tags and of logins start afresh beyond this many.
const MAX_CACHED: usize = 20_000;
/// Beyond this many, a new server is taken together with all other new ones.
const MAX_POOLS: usize = 10_000;

/// Each map is by a hash of the bytes, so that a name which is known costs no copy.
pub(super) struct Names {
    proxy: Rc<str>,
    side: Side,
    hasher: RandomState,
    tags: HashMap<u64, Tag>,
    logins: HashMap<u64, Rc<Login>>,
    pools: HashMap<u64, Pool>,
    last_pool: Option<Pool>,
}

impl Names {
    pub fn new(proxy: Rc<str>, side: Side) -> Self {
        let (hasher, tags, logins, pools) = Default::default();
        Self { proxy, side, hasher, tags, logins, pools, last_pool: None }
    }

    /// No application's tag can pass for one of ours that means something else.
    #[inline]
    pub fn tag(&mut self, name: &[u8]) -> Tag {
        cached(&mut self.tags, &self.hasher, name, || match &*printable(name) {
            "" => Tag::new("(none)"),
            name @ (UNSEEN | OVER_CAP) => Tag::new(&format!("{name} (tag)")),
            name => Tag::new(name),
        })
    }

    pub fn login(&mut self, names: [&[u8]; 3]) -> Rc<Login> {
        cached(&mut self.logins, &self.hasher, names, || {
            let [client, user, schema] = names.map(|name| printable(name).into());
            Rc::new(Login { client, user, schema })
        })
    }

    #[inline]
    pub fn pool(&mut self, id: Option<u32>, server: &[u8]) -> Pool {
        let is_same = |pool: &&Pool| pool.hostgroup.id == id && pool.server.as_bytes() == server;
        if let Some(pool) = self.last_pool.as_ref().filter(is_same) {
            return pool.clone();
        }
        let key = self.hasher.hash_one((id, server));
        let is_over_cap = self.pools.len() >= MAX_POOLS && !self.pools.contains_key(&key);
        let (key, id, server) = match is_over_cap {
            false => (key, id, server),
            true if server.is_empty() => (0, None, server),
            true => (1, None, OVER_CAP.as_bytes()),
        };
        let hostgroup = || Hostgroup { proxy: Rc::clone(&self.proxy), side: self.side, id };
        let pool =
            self.pools.entry(key).or_insert_with(|| Pool::new(hostgroup(), &printable(server)));
        self.last_pool.insert(pool.clone()).clone()
    }
}

#[inline]
fn cached<T: Clone>(
    cache: &mut HashMap<u64, T>,
    hasher: &RandomState,
    key: impl Hash,
    make: impl FnOnce() -> T,
) -> T {
    if cache.len() >= MAX_CACHED {
        cache.clear();
    }
    cache.entry(hasher.hash_one(key)).or_insert_with(make).clone()
}

/// A name as it may go into a terminal, a label or a file: valid, short, and with an escape for
/// each character that moves the cursor or turns the line round.
pub fn printable(name: &[u8]) -> String {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let head = String::from_utf8_lossy(&name[..name.len().min(2 * LONGEST_NAME_BYTES)]);
    let mut text = String::new();
    for c in head.chars() {
        if is_unsafe(c) { text.extend(c.escape_default()) } else { text.push(c) }
    }
    if text.len() > LONGEST_NAME_BYTES {
        text.truncate(text.floor_char_boundary(LONGEST_NAME_BYTES));
        text.push('…');
    }
    text
}
