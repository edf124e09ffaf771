//! Feeds the records of many logs to an analysis, in order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::series::Series;
use crate::analysis::Analysis;
use crate::hold::Step;
use crate::time::Micros;

#[derive(Default)]
pub(crate) struct Logs {
    pub(super) series: Vec<Series>,
    /// The step that each series has ready.
    ready: Vec<Option<Step>>,
    /// The series that have more, by the time of their next step. One that has not been opened
    /// is here by its first record's time.
    turns: BinaryHeap<Reverse<(Micros, usize)>>,
    /// The series that are read to their end.
    drained: Vec<usize>,
    /// Size on disk of all files, unless some are streams.
    pub total_bytes: Option<u64>,
    /// Files that were left out, and why.
    pub warnings: Vec<String>,
}

impl Logs {
    pub(super) fn add(&mut self, series: Series, first_time: Micros) -> usize {
        let index = self.series.len();
        self.series.push(series);
        self.ready.push(None);
        self.turns.push(Reverse((first_time, index)));
        index
    }

    pub fn bytes_read(&self) -> u64 {
        self.series.iter().map(Series::bytes_read).sum()
    }

    /// Reads everything to its end, calling `progress` now and then.
    pub fn read_all(&mut self, analysis: &mut Analysis, mut progress: impl FnMut(&Self)) {
        let mut unfinished = vec![0; analysis.proxies.len()];
        self.series.iter().for_each(|series| unfinished[series.proxy] += 1);
        let mut turns = 0u64;
        while self.take_turn(analysis) {
            if let Some(index) = self.drained.pop() {
                let proxy = self.series[index].proxy;
                unfinished[proxy] -= 1;
                if unfinished[proxy] == 0 {
                    analysis.finish_proxy(proxy);
                }
            }
            turns += 1;
            if turns.is_multiple_of(8192) {
                progress(self);
            }
        }
        analysis.finish();
    }

    /// Reads up to `limit` of the records written so far. Says whether that was all.
    pub fn read_some(&mut self, analysis: &mut Analysis, limit: usize) -> bool {
        for index in std::mem::take(&mut self.drained) {
            self.load(index, analysis);
        }
        (0..limit).any(|_| !self.take_turn(analysis))
    }

    /// Says whether any series had a turn to take.
    fn take_turn(&mut self, analysis: &mut Analysis) -> bool {
        let Some(Reverse((_, index))) = self.turns.pop() else { return false };
        if let Some(step) = self.ready[index].take() {
            analysis.step(self.series[index].proxy, step);
        }
        self.load(index, analysis);
        true
    }

    fn load(&mut self, index: usize, analysis: &mut Analysis) {
        let series = &mut self.series[index];
        self.ready[index] = series.next(analysis);
        match &self.ready[index] {
            Some(step) => {
                self.turns
                    .push(Reverse((step.time() + analysis.proxy(series.proxy).skew(), index)));
            }
            None => self.drained.push(index),
        }
    }
}
