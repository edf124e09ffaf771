//! What holds for the decoder on any bytes.

use holdtime_log::{Bookmark, DamageKind, Decoded, Decoder, LATEST_TIMESTAMP, Record};

use crate::dice::Dice;

#[derive(Debug, PartialEq)]
enum Found {
    Record { offset: u64, record: Box<Record<'static>> },
    Damage { offset: u64, length: u64, kind: DamageKind },
}

/// How the bytes reach the decoder.
#[derive(Clone, Copy, PartialEq)]
enum Feed {
    Whole,
    Chunks,
    /// In chunks, with the decoder replaced by one resumed from its bookmark.
    Restarts,
    /// With restarts, and fills that bring nothing.
    Pauses,
}

pub fn check(log: &[u8]) {
    let mut dice = Dice::new(log);
    let whole = read(log, Feed::Whole, &mut dice);
    assert_eq!(read(log, Feed::Chunks, &mut dice), whole, "chunks changed the result");
    assert_eq!(read(log, Feed::Restarts, &mut dice), whole, "resuming changed the result");
    // A pause may change whether a binary record counts as torn, so there is nothing to compare.
    read(log, Feed::Pauses, &mut dice);
    if let Some(long) = dice.stretch(log) {
        read(&long, Feed::Whole, &mut dice);
    }
}

fn read(log: &[u8], feed: Feed, dice: &mut Dice) -> Vec<Found> {
    let (mut decoder, mut found) = (Decoder::default(), Vec::new());
    // Every fill parses an unfinished record anew, so small chunks suit only short logs.
    let longest_chunk = 1 + log.len() / 32 + dice.below(log.len() / 2 + 1);
    let mut restarted_at = None;
    loop {
        // A restart drops what was buffered, so a second in one place might never end.
        if matches!(feed, Feed::Restarts | Feed::Pauses) && dice.below(3) == 0 {
            let place = Some((consumed(&decoder), found.len()));
            if place != restarted_at {
                (decoder, restarted_at) = (restart(&decoder), place);
            }
        }
        match decoder.step() {
            Decoded::Record(record, offset) => {
                assert!((0..LATEST_TIMESTAMP).contains(&record.time()));
                found.push(Found::Record { offset, record: record.into_owned().into() });
            }
            Decoded::Damage(damage) => {
                let (offset, length, kind) = (damage.offset, damage.length, damage.kind);
                found.push(Found::Damage { offset, length, kind });
            }
            Decoded::Starved => {
                let rest = &log[decoder.received() as usize..];
                let size = match feed {
                    Feed::Whole => rest.len(),
                    Feed::Pauses if dice.below(3) == 0 => 0,
                    _ if dice.below(2) == 0 => 1,
                    _ => 1 + dice.below(longest_chunk),
                };
                match rest {
                    [] => decoder.end(),
                    _ => _ = decoder.fill(&mut &rest[..size.min(rest.len())]).unwrap(),
                }
            }
            Decoded::End => break,
        }
        assert!(found.len() <= 2 * log.len(), "it does not advance");
    }
    assert_eq!(consumed(&decoder), log.len() as u64, "bytes were left");
    assert_in_order(&found, log.len() as u64);
    found
}

/// The bookmark goes through its serialised form, as in a checkpoint.
fn restart(decoder: &Decoder) -> Decoder {
    let stored = serde_json::to_vec(&decoder.bookmark()).unwrap();
    let bookmark: Bookmark = serde_json::from_slice(&stored).unwrap();
    let resumed = Decoder::resume(bookmark);
    assert!(resumed.received() <= decoder.received());
    resumed
}

fn consumed(decoder: &Decoder) -> u64 {
    Decoder::resume(decoder.bookmark()).received()
}

/// Nothing overlaps or lies outside the log. Damage is empty where it marks a record that took
/// its last bytes from the next.
fn assert_in_order(found: &[Found], log_length: u64) {
    let mut free = 0;
    for item in found {
        let (offset, length) = match *item {
            Found::Record { offset, .. } => (offset, 1),
            Found::Damage { offset, length, .. } => (offset, length),
        };
        assert!(offset >= free && offset + length <= log_length, "out of place: {item:?}");
        free = offset + length;
    }
}
