//! Reads a statement's tag and trace id from its comments, and knows the usual comments again.

use std::hash::{BuildHasher, Hasher};
use std::rc::Rc;

use foldhash::quality::RandomState;

use super::names::Names;
use crate::event::Details;
use crate::sql::{Scanner, TagKeys, trace_id};
use crate::tag::Tag;

/// Comments that share a slot push each other out, as those with a trace id of their own all do.
const SLOTS: usize = 4_096;

pub(super) struct Comments {
    keys: TagKeys,
    reads_trace_ids: bool,
    hasher: RandomState,
    /// Each with the hash of its comments, in the slot that the hash's low bits name.
    known: Vec<Option<(u64, Meaning)>>,
}

/// What the comments of one statement say.
#[derive(Clone)]
pub(super) struct Meaning {
    /// With the place of its key among the keys.
    pub tag: Option<(Tag, usize)>,
    pub traced: Option<Rc<Details>>,
}

impl Comments {
    pub fn new(keys: TagKeys, reads_trace_ids: bool) -> Self {
        Self { keys, reads_trace_ids, hasher: RandomState::default(), known: vec![None; SLOTS] }
    }

    /// `scanner` must have just scanned `text`. `None` if that has no comment.
    #[inline]
    pub fn read(&mut self, text: &[u8], scanner: &Scanner, names: &mut Names) -> Option<&Meaning> {
        let (mut hasher, mut count) = (self.hasher.build_hasher(), 0);
        scanner.comments(text).for_each(|comment| {
            hasher.write(comment);
            count += 1;
        });
        let hash = (count > 0).then(|| hasher.finish())?;
        let slot = &mut self.known[hash as usize % SLOTS];
        if slot.as_ref().is_none_or(|(known, _)| *known != hash) {
            let tag = self.keys.find(scanner.comments(text));
            let id = self.reads_trace_ids.then(|| trace_id(scanner.comments(text))).flatten();
            let meaning = Meaning {
                tag: tag.map(|(name, rank)| (names.tag(&name), rank)),
                traced: id.map(|id| Rc::new(Details { trace_id: Some(id.into()), literal: None })),
            };
            *slot = Some((hash, meaning));
        }
        slot.as_ref().map(|(_, meaning)| meaning)
    }
}
