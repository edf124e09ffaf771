//! What is held at this moment, for outputs that cannot wait for a hold to end.

use std::rc::Rc;

use super::Replay;
use super::output::Replayed;
use super::session::{Ending, Session};
use crate::hold::{OpenHold, Outcome};
use crate::time::Window;

/// One part of the unsettled view has so many holders, which is more than most databases serve.
const HOLDERS_AT_ONCE: usize = 16_384;

impl Replay {
    pub fn open_holds(&self) -> Vec<OpenHold> {
        let mut holds: Vec<_> = self.sampler.open_holds().cloned().collect();
        let is_alive = |it: &&Session| {
            it.presumed_until(self.now, self.sessions.is_audited, &self.context.settings)
                >= self.now
        };
        self.sessions
            .all
            .values()
            .map(Rc::as_ref)
            .filter(is_alive)
            .for_each(|session| session.open_holds(&mut holds));
        holds
    }

    /// What would be given out if every session disconnected now, in one part or more. Nothing changes.
    pub fn unsettled(&self) -> impl Iterator<Item = Replayed> {
        let (mut context, is_audited) = (self.context.clone(), self.sessions.is_audited);
        let until = move |it: &Session| it.presumed_until(self.now, is_audited, self.settings());
        let holders = self.sessions.all.values().map(Rc::as_ref);
        let holders: Vec<_> = holders.filter(|it| it.has_unsettled_time()).collect();
        // A silence counts once a statement ends it, or while something is held.
        let is_held = holders.iter().any(|it| until(it) == self.now && it.holds_anything());
        let mut observed = self.observed.map(|it| {
            Window::new(it.since, if is_held { it.until.max(self.now) } else { it.until })
        });
        let (mut sampler, mut holders) = (self.sampler.clone(), holders.into_iter());
        (0..=holders.len() / HOLDERS_AT_ONCE).map(move |_| {
            let settled = context.out.segments.len();
            for session in holders.by_ref().take(HOLDERS_AT_ONCE) {
                let copy = Session { has_quit: true, ..session.clone() };
                copy.end(until(session), Ending::Closed, &mut context);
            }
            sampler.end(&mut context);
            let mut out = std::mem::take(&mut context.out);
            for end in out.segments[settled..].iter_mut().filter_map(|it| it.transaction.as_mut()) {
                end.outcome = Outcome::Unknown;
            }
            out.covered.extend(observed.take().map(|period| (Rc::clone(&self.side.proxy), period)));
            out
        })
    }
}
