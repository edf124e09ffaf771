//! Adds up each tag's part of a hold, over all of its segments.

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::hold::{HoldId, Segment};
use crate::tag::Tag;
use crate::time::{Micros, Window};

/// A pinned connection runs the statements of many tags. Those beyond this many are not counted as holds.
const MOST_PARTS: usize = 256;

type Parts = SmallVec<[(Tag, Micros); 1]>;

/// The parts of the holds whose last segment is still to come.
#[derive(Clone, Default)]
pub(crate) struct OpenLengths(pub HashMap<HoldId, Parts>);

impl OpenLengths {
    /// Gives a last segment the lengths of its hold inside the window.
    pub fn add(&mut self, segment: &mut Segment, window: Window) {
        let mut parts =
            if segment.is_first { None } else { self.0.remove(&segment.hold) }.unwrap_or_default();
        for spans in segment.spans.chunk_by(|a, b| a.tag == b.tag) {
            let (tag, time) = (&spans[0].tag, spans[0].time.hull(spans[spans.len() - 1].time));
            let Some(inside) = window.clip(time) else { continue };
            match parts.iter().position(|(known, _)| known == tag) {
                Some(index) => parts[index].1 += inside.length(),
                None if parts.len() < MOST_PARTS => parts.push((tag.clone(), inside.length())),
                None => {}
            }
        }
        if segment.is_last {
            (segment.lengths, segment.counted_at) = (parts, segment.until.min(window.until - 1));
        } else {
            self.0.insert(segment.hold, parts);
        }
    }
}
