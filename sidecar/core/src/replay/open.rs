//! What is held at this moment, for outputs that cannot wait for a hold to end.

use std::rc::Rc;

use super::Replay;
use super::output::Replayed;
use super::session::{Ending, Session};
use crate::hold::{OpenHold, Outcome};
use crate::time::Window;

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

    /// What would be given out if every session disconnected now. Nothing changes.
    pub fn unsettled(&self) -> Replayed {
        let mut context = self.context.clone();
        let holders = self
            .sessions
            .all
            .values()
            .filter(|it| !it.connections.is_empty() || it.holds_anything());
        let mut is_held = false;
        for session in holders {
            let until =
                session.presumed_until(self.now, self.sessions.is_audited, &context.settings);
            is_held |= until == self.now && session.holds_anything();
            Session { has_quit: true, ..Session::clone(session) }.end(
                until,
                Ending::Closed,
                &mut context,
            );
        }
        self.sampler.clone().end(&mut context);
        let mut out = context.out;
        let settled = self.context.out.segments.len();
        for end in out.segments[settled..].iter_mut().filter_map(|it| it.transaction.as_mut()) {
            end.outcome = Outcome::Unknown;
        }
        // A silence counts once a statement ends it, or while something is held.
        let observed = self.observed.map(|it| {
            Window::new(it.since, if is_held { it.until.max(self.now) } else { it.until })
        });
        out.covered.extend(observed.map(|period| (Rc::clone(&self.side.proxy), period)));
        out
    }
}
