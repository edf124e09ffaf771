//! The name that time is charged to.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::hash::stable;

/// The tag of time whose statements have none.
pub const UNTAGGED: &str = "untagged";
/// The tag of time that was surely held, by something that no source shows.
pub const UNSEEN: &str = "unseen";
/// The tag that the lightest share when there are too many.
pub const OVER_CAP: &str = "(over cap)";

/// A business process, or with `--by` a user, client, schema or digest. It is cheap to clone,
/// hash and compare.
#[derive(Clone)]
pub struct Tag(Rc<Name>);

struct Name {
    hash: u64,
    text: Box<str>,
}

thread_local! {
    // The empty name is that of filtered traffic: no statement can have it.
    static BUILT_IN: [Tag; 4] = [UNTAGGED, UNSEEN, OVER_CAP, ""].map(Tag::new);
}

impl Tag {
    /// The tag with this name.
    pub fn new(name: &str) -> Self {
        Self(Rc::new(Name { hash: stable(0, name.as_bytes()), text: name.into() }))
    }

    /// See [`UNTAGGED`].
    pub fn untagged() -> Self {
        BUILT_IN.with(|tags| tags[0].clone())
    }

    /// See [`UNSEEN`].
    pub fn unseen() -> Self {
        BUILT_IN.with(|tags| tags[1].clone())
    }

    /// See [`OVER_CAP`].
    pub fn over_cap() -> Self {
        BUILT_IN.with(|tags| tags[2].clone())
    }

    /// For traffic that the filters leave out. It is replayed, because it fills the pool, and no
    /// bucket counts it.
    pub fn filtered_out() -> Self {
        BUILT_IN.with(|tags| tags[3].clone())
    }

    /// See [`Self::filtered_out`].
    pub fn is_filtered_out(&self) -> bool {
        self.0.text.is_empty()
    }

    /// Whether the name is ours, and not the application's.
    pub fn is_built_in(&self) -> bool {
        matches!(self.name(), UNTAGGED | UNSEEN | OVER_CAP | "")
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.0.text
    }

    /// A hash of the name that is the same in every release.
    pub fn id(&self) -> u64 {
        self.0.hash
    }
}

impl PartialEq for Tag {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0) || (self.id() == other.id() && self.name() == other.name())
    }
}

impl Eq for Tag {}

impl Hash for Tag {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.id());
    }
}

impl Ord for Tag {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name().cmp(other.name())
    }
}

impl PartialOrd for Tag {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Debug for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}

impl Serialize for Tag {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Tag {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from).map(|name| Self::new(&name))
    }
}
