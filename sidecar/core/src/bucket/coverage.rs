//! The time that was observed, which means are taken over.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::time::{Intervals, Micros, Window};

/// The periods that each proxy was observed for. One proxy's can overlap, after its clock was set
/// back, and that time then passed twice.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coverage(pub BTreeMap<Rc<str>, Vec<Window>>);

impl Coverage {
    /// Adds a period of one proxy.
    pub fn add(&mut self, proxy: &Rc<str>, new: Window) {
        let periods = self.0.entry(Rc::clone(proxy)).or_default();
        match periods
            .iter_mut()
            .rev()
            .take(4)
            .find(|it| it.until == new.since || it.since == new.until)
        {
            Some(neighbour) => *neighbour = neighbour.hull(new),
            None => periods.push(new),
        }
    }

    /// The moments at which any proxy was observed.
    pub fn moments(&self) -> Intervals {
        self.0.values().flatten().copied().collect()
    }

    /// From the first moment to the last. `None` if nothing was observed.
    pub fn extent(&self) -> Option<Window> {
        self.0.values().flatten().copied().reduce(Window::hull)
    }

    /// How much time passed. Gaps and steps of a clock are left out.
    pub fn duration(&self) -> Micros {
        let repeated = self.0.values().map(|periods| {
            let once = periods.iter().copied().collect::<Intervals>().total();
            periods.iter().map(|it| it.length()).sum::<Micros>() - once
        });
        self.moments().total() + repeated.max().unwrap_or(0)
    }
}
