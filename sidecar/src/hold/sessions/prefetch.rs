//! Brings the sessions that are about to speak into the processor's cache.
//!
//! Among thousands, a statement would wait for memory several times in turn: for the table, its
//! session, its story and that one's lists. Read for many at once, those waits overlap. Safe Rust
//! has no prefetch, so this reads fields, and does nothing with them.

use std::hint::black_box;

use smallvec::SmallVec;

use super::{Session, SessionKey, Sessions};
use crate::analysis::READ_AHEAD;

/// Fewer stay in the cache.
const MANY: usize = 500;

impl Sessions {
    pub fn prefetch(&self, keys: impl Iterator<Item = SessionKey>) {
        if self.entries.len() < MANY {
            return;
        }
        let sessions: SmallVec<[&Session; READ_AHEAD]> =
            keys.filter_map(|key| Some(&*self.entries.get(&key)?.session)).collect();
        for session in &sessions {
            black_box((
                session.last_seen,
                session.closed_at,
                session.running.is_some(),
                session.connection_count(),
            ));
        }
        let stories = || sessions.iter().flat_map(|session| session.open_stories());
        for story in stories() {
            black_box((
                story.statements,
                story.session,
                story.last.is_some(),
                story.scenes.len(),
                story.parts.len(),
                story.who.trace.len(),
                story.outline.beats.len(),
                story.is_cut,
            ));
        }
        for story in stories() {
            black_box((
                story.scenes.last().map(|it| it.length),
                story.outline.beats.last().map(|it| it.runs),
            ));
        }
    }
}
