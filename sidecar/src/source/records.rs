//! Decodes one file into steps, and counts the damage on the way.

use std::collections::VecDeque;
use std::io;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::analysis::{Analysis, Origin, READ_AHEAD};
use crate::decode::{Decoded, Decoder};
use crate::hold::Step;
use crate::totals::{Fault, Location};

#[derive(Serialize, Deserialize)]
pub(super) struct Records {
    pub name: Rc<str>,
    #[serde(with = "bookmark")]
    pub decoder: Decoder,
    /// Where reading began. Unless that is 0, it may be the middle of a record.
    began_at: u64,
    first_in_file: bool,
    /// Decoded, and not yet given out.
    #[serde(default)]
    ahead: VecDeque<Step>,
}

pub(super) enum Next {
    Step(Step),
    /// The decoder needs more bytes, or to be told that there are none.
    Starved,
    End,
}

impl Records {
    pub fn at(name: Rc<str>, offset: u64) -> Self {
        let (decoder, ahead) = (Decoder::at(offset), VecDeque::new());
        Self { name, decoder, began_at: offset, first_in_file: offset == 0, ahead }
    }

    #[inline(always)]
    pub fn next(&mut self, proxy: usize, analysis: &mut Analysis) -> Next {
        let has_ended = self.ahead.is_empty() && self.read_ahead(proxy, analysis);
        match self.ahead.pop_front() {
            Some(step) => Next::Step(step),
            None if has_ended => Next::End,
            None => Next::Starved,
        }
    }

    /// Says whether it has come to the end.
    #[inline(never)]
    fn read_ahead(&mut self, proxy: usize, analysis: &mut Analysis) -> bool {
        let locate = |offset| Location { file: Rc::clone(&self.name), offset };
        while self.ahead.len() < READ_AHEAD {
            match self.decoder.next() {
                Decoded::Record { offset, record } => {
                    let first_in_file = self.first_in_file;
                    let origin = Origin { proxy, location: locate(offset), first_in_file };
                    if let Some(step) = analysis.interpret(&record, origin) {
                        self.first_in_file = false;
                        self.ahead.push_back(step);
                    }
                }
                Decoded::Damage(damage) if damage.offset == self.began_at && damage.offset > 0 => {}
                Decoded::Damage(damage) => {
                    let seen = &mut analysis.books.totals.observations;
                    seen.fault(Fault::Skipped(damage.kind), &locate(damage.offset));
                }
                Decoded::Starved => break,
                Decoded::End => return true,
            }
        }
        analysis.proxy(proxy).expect(self.ahead.iter().map(Step::session));
        false
    }

    /// Counts a fault at the end of what has been read.
    pub fn fault(&self, fault: Fault, analysis: &mut Analysis) {
        let location = Location { file: Rc::clone(&self.name), offset: self.decoder.received() };
        analysis.books.totals.observations.fault(fault, &location);
    }

    /// Gives up on the rest of the file.
    pub fn cut_short(&mut self, error: &io::Error, analysis: &mut Analysis) {
        tracing::error!(file = &*self.name, %error, "cannot read");
        self.fault(Fault::CutShort, analysis);
        self.decoder.end();
    }
}

/// A checkpoint has a decoder's place, and not the bytes that it has read ahead.
mod bookmark {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::decode::{Bookmark, Decoder};

    pub fn serialize<S: Serializer>(decoder: &Decoder, to: S) -> Result<S::Ok, S::Error> {
        decoder.bookmark().serialize(to)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Decoder, D::Error> {
        Bookmark::deserialize(from).map(Decoder::resume)
    }
}
