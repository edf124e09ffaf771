//! Blocked time, added up by who blocked whom.

use std::rc::Rc;

use crate::hold::{Block, LockKind, Party};
use crate::pool::Hostgroup;
use crate::tag::Tag;
use crate::time::{Micros, Window};

/// What tells one kind of lock chain from another.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ChainKey {
    /// Where the victims' connections were from.
    pub hostgroup: Hostgroup,
    /// Who held the lock.
    pub root: Tag,
    /// Who queued behind it.
    pub victim: Tag,
    /// The kind of lock.
    pub lock: LockKind,
    /// The table, if the statements show it.
    pub table: Option<Rc<str>>,
}

/// The blocked time of one [`ChainKey`], with an example.
#[derive(Clone, Debug, PartialEq)]
pub struct Chain {
    /// The victims' time together.
    pub blocked: Micros,
    /// The part of that which a backend showed. The rest is inferred.
    pub measured: Micros,
    /// The statements that were blocked.
    pub victims: u64,
    /// From the first blocked moment to the last.
    pub period: Window,
    /// The longest time that a root had the lock. The three below are of that time.
    pub locked: Window,
    /// The root, and the statement that took the lock.
    pub root: Link,
    /// A victim, and the statement that waited.
    pub victim: Link,
    /// See [`Block::through`].
    pub through: Option<Link>,
}

/// A session in a [`Chain`].
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Link {
    /// Its tag.
    pub tag: Tag,
    /// The proxy's session id.
    pub session: Option<u64>,
    /// Whose session that is, if it is of another proxy than the victims.
    #[serde(skip)]
    pub proxy: Option<Rc<str>>,
    /// Its statement, without literals.
    pub statement: Option<Rc<str>>,
}

impl Link {
    fn of(party: &Party) -> Self {
        let statement = party.shape.as_ref().map(|shape| Rc::clone(&shape.text));
        Self { tag: party.tag.clone(), session: party.session, proxy: None, statement }
    }
}

impl ChainKey {
    pub(super) fn of(block: &Block) -> Self {
        Self {
            hostgroup: block.pool.hostgroup.clone(),
            root: block.root.tag.clone(),
            victim: block.victim.tag.clone(),
            lock: block.lock,
            table: block.table.clone(),
        }
    }
}

impl Chain {
    /// `inside` is the part of the block that counts.
    pub(super) fn of(block: &Block, inside: Window) -> Self {
        Self {
            blocked: inside.length(),
            measured: if block.is_measured { inside.length() } else { 0 },
            victims: u64::from(inside.until == block.time.until),
            period: inside,
            locked: block.locked,
            root: Link::of(&block.root),
            victim: Link::of(&block.victim),
            through: block.through.as_ref().map(Link::of),
        }
    }

    /// Adds another of the same key.
    pub fn merge(&mut self, other: &Self) {
        self.blocked += other.blocked;
        self.measured += other.measured;
        self.victims += other.victims;
        self.period = self.period.hull(other.period);
        if other.locked.length() > self.locked.length() {
            self.locked = other.locked;
            (self.root, self.victim) = (other.root.clone(), other.victim.clone());
            self.through.clone_from(&other.through);
        } else if other.locked == self.locked && self.through.is_none() {
            self.through.clone_from(&other.through);
        }
    }
}
