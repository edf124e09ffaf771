//! Feeds the records of many logs to an analysis, in order of time.

use std::cmp::Reverse;
use std::collections::binary_heap::{BinaryHeap, PeekMut};

use serde::{Deserialize, Serialize};

use crate::analysis::Analysis;
use crate::hold::Step;
use crate::time::Micros;

/// One log of one proxy.
pub(super) trait Source {
    fn proxy(&self) -> usize;

    /// The next step, or `None` if there is none to be had now.
    fn next(&mut self, analysis: &mut Analysis) -> Option<Step>;
}

#[derive(Serialize, Deserialize)]
pub(super) struct Merge<S> {
    pub sources: Vec<S>,
    /// The step that each source has ready.
    ready: Vec<Option<Step>>,
    /// The sources that have more, by the time of their next step. One that has not been opened
    /// is here by its first record's time.
    turns: BinaryHeap<Reverse<(Micros, usize)>>,
    /// The sources that had no more.
    pub drained: Vec<usize>,
}

impl<S> Default for Merge<S> {
    fn default() -> Self {
        Self {
            sources: Vec::new(),
            ready: Vec::new(),
            turns: BinaryHeap::new(),
            drained: Vec::new(),
        }
    }
}

impl<S: Source> Merge<S> {
    pub fn add(&mut self, source: S, first_time: Micros) {
        self.turns.push(Reverse((first_time, self.sources.len())));
        self.sources.push(source);
        self.ready.push(None);
    }

    /// Asks the drained sources for more.
    pub fn reload(&mut self, analysis: &mut Analysis) {
        for index in std::mem::take(&mut self.drained) {
            match load(&mut self.sources[index], &mut self.ready[index], analysis) {
                Some(time) => self.turns.push(Reverse((time, index))),
                None => self.drained.push(index),
            }
        }
    }

    /// If there is a next turn, its step, unless its source has yet to be opened.
    pub fn peek(&self) -> Option<Option<&Step>> {
        self.turns.peek().map(|&Reverse((_, index))| self.ready[index].as_ref())
    }

    /// The next turn is taken without its step.
    pub fn drop_step(&mut self) {
        if let Some(&Reverse((_, index))) = self.turns.peek() {
            self.ready[index] = None;
        }
    }

    /// Says whether any source had a turn to take.
    pub fn take_turn(&mut self, analysis: &mut Analysis) -> bool {
        let Some(mut turn) = self.turns.peek_mut() else { return false };
        let Reverse((_, index)) = *turn;
        let (source, ready) = (&mut self.sources[index], &mut self.ready[index]);
        if let Some(step) = ready {
            analysis.step(source.proxy(), step);
        }
        match load(source, ready, analysis) {
            Some(time) => *turn = Reverse((time, index)),
            None => self.drained.push(PeekMut::pop(turn).0.1),
        }
        true
    }
}

/// Makes the source's next step ready, and gives its time.
fn load(
    source: &mut impl Source,
    ready: &mut Option<Step>,
    analysis: &mut Analysis,
) -> Option<Micros> {
    *ready = source.next(analysis);
    Some(ready.as_ref()?.time() + analysis.proxy(source.proxy()).skew())
}
