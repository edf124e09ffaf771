//! The bounded cache of shapes.
//!
//! A shape is kept from its second use on. Some applications send mostly digests that never come
//! again, and to keep those would cost more than to make them, and push out the others.

use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::HashMap;
use foldhash::quality::RandomState;

use super::scanner::Scanner;
use super::shape::Shape;
use crate::dialect::Side;
use crate::hash;
use crate::settings::Settings;

/// The cache starts afresh beyond this many shapes.
const MAX_SHAPES: usize = 10_000;
/// Or beyond this many effects in all of them.
const MAX_CACHED_EFFECTS: usize = 500_000;
/// Or beyond this much text.
const MAX_CACHED_TEXT_BYTES: usize = 4 << 20;
/// So many forms of their texts are known again. A list has one for each length.
const MAX_SKIMMED: usize = 25_000;
/// Slots for the digests that have been seen once: several for each shape that the cache can hold.
const SEEN_SLOTS: usize = 1 << 16;

/// Gives each text of one side its shape, under one set of settings.
pub struct Shapes {
    side: Side,
    settings: Rc<Settings>,
    by_id: HashMap<u64, Rc<Shape>>,
    /// By the hash that a skim gives, with these keys.
    skimmed: HashMap<u64, Rc<Shape>>,
    /// The high bits of an id, in the slot that its low bits name.
    seen: Vec<u16>,
    keys: RandomState,
    cached_effects: usize,
    cached_text_bytes: usize,
}

impl Shapes {
    /// An empty cache.
    pub fn new(side: Side, settings: Rc<Settings>) -> Self {
        Self {
            side,
            settings,
            by_id: HashMap::default(),
            skimmed: HashMap::default(),
            seen: vec![0; SEEN_SLOTS],
            keys: RandomState::default(),
            cached_effects: 0,
            cached_text_bytes: 0,
        }
    }

    /// It leaves the scanner with the text's comments, and perhaps not with its digest.
    pub fn of_text(&mut self, text: &[u8], scanner: &mut Scanner) -> Rc<Shape> {
        let hash = scanner.skim(text, self.keys.build_hasher());
        if let Some(shape) = hash.and_then(|hash| self.skimmed.get(&hash)) {
            return Rc::clone(shape);
        }
        scanner.scan(text);
        let shape = self.get(scanner.digest(), scanner.has_parameters());

        if let Some(hash) = hash.filter(|_| shape.is_repeated && !scanner.has_value()) {
            if self.skimmed.len() >= MAX_SKIMMED {
                self.skimmed.clear();
            }
            self.skimmed.insert(hash, Rc::clone(&shape));
        }
        shape
    }

    /// The shape of a digest that a scanner has made.
    pub fn get(&mut self, digest: &[u8], has_parameters: bool) -> Rc<Shape> {
        let id = hash::stable(has_parameters.into(), digest);
        if let Some(shape) = self.by_id.get(&id) {
            return Rc::clone(shape);
        }
        let mut shape = Shape::new(id, digest, has_parameters, self.side, &self.settings);
        let mark = (id >> 48) as u16;
        // Two digests that take turns in one slot would never be kept, so each has a second nearby.
        let slots = [id, id ^ ((id >> 16) % 32)].map(|bits| bits as usize % SEEN_SLOTS);
        if slots.iter().all(|&slot| self.seen[slot] != mark) {
            slots.into_iter().for_each(|slot| self.seen[slot] = mark);
            return Rc::new(shape);
        }
        shape.is_repeated = true;
        let shape = Rc::new(shape);
        if self.by_id.len() >= MAX_SHAPES
            || self.cached_effects >= MAX_CACHED_EFFECTS
            || self.cached_text_bytes >= MAX_CACHED_TEXT_BYTES
        {
            self.by_id.clear();
            self.skimmed.clear();
            (self.cached_effects, self.cached_text_bytes) = (0, 0);
        }
        self.cached_effects += shape.effects.len();
        self.cached_text_bytes += shape.text.len();
        self.by_id.insert(id, Rc::clone(&shape));
        shape
    }
}

#[cfg(test)]
mod tests {
    use super::super::effect::MAX_EFFECTS;
    use super::*;

    #[test]
    fn digests_that_come_once_do_not_push_out_one_that_comes_again() {
        let mut shapes = Shapes::new(Side::MySql, Rc::default());
        let [_, kept] = [(); 2].map(|()| shapes.get(b"COMMIT", false));
        for number in 0..2 * MAX_SHAPES {
            shapes.get(format!("SELECT a{number}").as_bytes(), false);
        }
        assert!(Rc::ptr_eq(&kept, &shapes.get(b"COMMIT", false)));
    }

    #[test]
    fn the_cache_is_bounded_in_effects() {
        let (mut shapes, begins) =
            (Shapes::new(Side::MySql, Rc::default()), "BEGIN;".repeat(MAX_EFFECTS));
        for number in 0..MAX_CACHED_EFFECTS / MAX_EFFECTS + 2 {
            let digest = format!("{begins} DO a{number}");
            (0..2).for_each(|_| _ = shapes.get(digest.as_bytes(), false));
        }
        assert_eq!(shapes.by_id.len(), 2);
    }
}
