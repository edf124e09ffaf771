//! `holdtime demo --serve`: plays a capture over and over, as if it were being written now.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::desk::Desk;
use super::server::Pulse;
use super::{Message, Question};
use crate::analysis::Analysis;
use crate::error::Error;
use crate::hold::Step;
use crate::output::{self, Health, Marks};
use crate::source::{PROXY, Survey};
use crate::time::{self, MILLISECOND, Micros};

const POLL: Duration = Duration::from_millis(100);
const BETWEEN_LAPS: Micros = 100 * MILLISECOND;
/// So many are over at the start, so that there is something to see.
const LAPS_AHEAD: Micros = 2;
const NOTICE: &str =
    "This is a demonstration: twenty seconds of a real ProxySQL's log, played over and over.";

pub(super) struct Replay {
    analysis: Analysis,
    steps: Vec<Step>,
    /// How many steps have been played, in all laps.
    played: usize,
    lap_length: Micros,
    /// What is added to the times of the first lap, and to the session ids with each lap.
    shift: Micros,
    sessions: u64,
}

impl Replay {
    /// `analysis` is the one that has interpreted the steps.
    pub fn new(mut analysis: Analysis, steps: Vec<Step>) -> Self {
        let times = || steps.iter().map(Step::time);
        let (first, last) = (times().min().unwrap_or(0), times().max().unwrap_or(0));
        let lap_length = last - first + BETWEEN_LAPS;
        let sessions = steps.iter().map(|step| step.session().thread_id).max().unwrap_or(0);
        let shift = time::now() - LAPS_AHEAD * lap_length - first;
        analysis.books.totals.observations.events = 0;
        Self { analysis, steps, played: 0, lap_length, shift, sessions }
    }

    /// Returns when no one is left to send messages.
    pub fn run(mut self, messages: &Receiver<Message>, pulse: &Pulse) -> Result<(), Error> {
        let (mut desk, mut marks) = (Desk::default(), Marks::default());
        loop {
            self.play_until(time::now());
            pulse.beat();
            let (question, reply) = match messages.recv_timeout(POLL) {
                Ok(Message::Ask(question, reply)) => (question, reply),
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Ok(Message::Admin(_)) | Err(RecvTimeoutError::Timeout) => continue,
            };
            let survey = Survey { has_events_log: true, has_audit_log: true, ..Survey::default() };
            let health = Health { read_to: time::now(), survey, ..Health::default() };
            drop(reply.send(match question {
                Question::Metrics => output::render(&self.analysis, &health, &mut marks).into(),
                Question::View(view) => desk.view(view, &self.analysis, vec![NOTICE.into()]),
            }));
        }
    }

    fn play_until(&mut self, now: Micros) {
        while let Some(lap) = self.played.checked_div(self.steps.len()) {
            let (step, shift) = (
                &self.steps[self.played % self.steps.len()],
                self.shift + lap as Micros * self.lap_length,
            );
            // After the machine has slept, the laps that it missed are left out.
            if now - (step.time() + shift) > 2 * LAPS_AHEAD * self.lap_length {
                self.shift += now - (step.time() + shift);
                continue;
            }
            if step.time() + shift > now {
                return;
            }
            let mut step = step.clone().again(shift, lap as u64 * self.sessions);
            self.analysis.books.totals.observations.events +=
                u64::from(matches!(step, Step::Call(_)));
            self.analysis.step(PROXY, &mut step);
            self.played += 1;
        }
    }
}
