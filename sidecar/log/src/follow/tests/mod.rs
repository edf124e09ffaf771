//! Writes, rotations, truncations and kills in any order, against what was written.

mod cases;

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;

use proptest::prelude::*;
use tempfile::TempDir;

use super::*;
use crate::item::Loss;
use crate::record::Record;
use crate::time::MILLISECOND;

const T0: Micros = 1_798_168_128 * SECOND;

/// What the sidecar has been handed.
#[derive(Clone, Default)]
struct Seen {
    /// Each statement's text is its number.
    statements: Vec<i64>,
    losses: Vec<(Loss, Option<u64>)>,
}

fn now() -> Micros {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_micros() as Micros
}

/// A proxy with one session, and a sidecar.
struct World {
    folder: TempDir,
    number: u64,
    file: File,
    offset: u64,
    records: i64,
    /// Added to the times of the records.
    pause: Micros,
    unwritten: Vec<u8>,
    copies: u32,
    watcher: Watcher,
    seen: Seen,
    checkpoint: (Seen, Vec<u8>),
}

#[derive(Clone, Debug)]
enum Action {
    Write {
        bytes: usize,
    },
    Rotate,
    /// The proxy writes on at its old offset, and a shipper at the new end.
    CopyAndTruncate {
        leaves_hole: bool,
    },
    Rename,
    CompressOld,
    Look,
    Read {
        batches: usize,
    },
    Checkpoint,
    Kill,
}

fn original(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("queries.log.{number:08}"))
}

impl World {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let file = File::create(original(folder.path(), 1)).unwrap();
        let watcher = Watcher::new(&[folder.path().into()], Start::Last(0), now()).unwrap();
        let (unwritten, seen, checkpoint) = Default::default();
        let mut world = Self {
            folder,
            number: 1,
            file,
            offset: 0,
            records: 0,
            pause: 0,
            unwritten,
            copies: 0,
            watcher,
            seen,
            checkpoint,
        };
        world.act(Action::Checkpoint);
        world
    }

    fn path(&self, number: u64) -> PathBuf {
        original(self.folder.path(), number)
    }

    fn next_copy(&mut self) -> String {
        self.copies += 1;
        format!("{}.{}", self.path(self.number).display(), self.copies)
    }

    /// A statement of 1 ms begins every 10 ms.
    fn write(&mut self, bytes: usize) {
        while self.unwritten.len() < bytes {
            self.queue_record();
        }
        self.file.write_all_at(&self.unwritten[..bytes], self.offset).unwrap();
        self.unwritten.drain(..bytes);
        self.offset += bytes as u64;
    }

    fn queue_record(&mut self) {
        let query = self.records.to_string();
        let start = T0 + self.pause + self.records * 10 * MILLISECOND;
        let record = serde_json::json!({
            "event": "COM_QUERY", "thread_id": 1, "hostgroup_id": 0, "server": "db:3306", "errno": 0,
            "query": query, "starttime_timestamp_us": start, "duration_us": MILLISECOND,
        });
        writeln!(self.unwritten, "{record}").unwrap();
        self.records += 1;
    }

    fn write_records(&mut self, count: usize) {
        (0..count).for_each(|_| self.queue_record());
        self.write(self.unwritten.len());
    }

    fn start_file(&mut self, number: u64) {
        (self.number, self.offset) = (number, 0);
        self.file = File::create(self.path(number)).unwrap();
    }

    fn act(&mut self, action: Action) {
        if matches!(action, Action::Rotate | Action::CopyAndTruncate { .. }) {
            self.write_records(0);
        }
        let live = self.path(self.number);
        match action {
            Action::Write { bytes } => self.write(bytes),
            Action::Rotate => self.start_file(self.number + 1),
            Action::CopyAndTruncate { leaves_hole } if live.exists() => {
                fs::copy(live, self.next_copy()).unwrap();
                self.file.set_len(0).unwrap();
                self.offset *= u64::from(leaves_hole);
            }
            Action::Rename if live.exists() => fs::rename(live, self.next_copy()).unwrap(),
            Action::CopyAndTruncate { .. } | Action::Rename => {}
            Action::CompressOld => self.compress_old(),
            Action::Look => self.watcher.refresh(now()),
            Action::Read { batches } => (0..batches).for_each(|_| _ = self.read()),
            Action::Checkpoint => {
                let places = serde_json::to_vec(&self.watcher.places()).unwrap();
                self.checkpoint = (self.seen.clone(), places);
                let retention = Retention { age: Some(0), bytes: None };
                assert_eq!(self.watcher.expired(retention, 0).delete().1, 0);
            }
            Action::Kill => {
                self.seen = self.checkpoint.0.clone();
                self.watch(Start::At(serde_json::from_slice(&self.checkpoint.1).unwrap()));
            }
        }
    }

    fn watch(&mut self, start: Start) {
        let paths = [self.folder.path().into()];
        self.watcher = Watcher::new(&paths, start, now()).unwrap();
    }

    fn compress_old(&mut self) {
        let paths = fs::read_dir(self.folder.path()).unwrap().map(|entry| entry.unwrap().path());
        for path in paths.collect::<Vec<_>>() {
            let name = listing::name(&path);
            if name::Name::parse(&name).number < self.number && !name.ends_with(".zst") {
                let packed = zstd::encode_all(File::open(&path).unwrap(), 1).unwrap();
                fs::write(format!("{}.zst", path.display()), packed).unwrap();
                fs::remove_file(path).unwrap();
            }
        }
    }

    fn read(&mut self) -> Progress {
        self.watcher.read(0, |_, item| match item {
            Item::Record { record: Record::Statement(statement), .. } => {
                self.seen
                    .statements
                    .push(str::from_utf8(&statement.text).unwrap().parse().unwrap());
            }
            Item::Missing { cause, bytes, .. } => self.seen.losses.push((cause, bytes)),
            other => panic!("{other:?}"),
        })
    }

    fn catch_up(&mut self) {
        self.act(Action::Look);
        while self.read() == Progress::More {}
    }

    /// How many statements were read, each once and in order, and what was lost.
    fn outcome(&mut self) -> (i64, Vec<(Loss, Option<u64>)>) {
        self.catch_up();
        let Seen { statements, losses } = self.seen.clone();
        assert!(statements.is_sorted_by(|one, next| one < next), "{statements:?}");
        (statements.len() as i64, losses)
    }

    fn files(&self) -> Vec<u64> {
        (1..=self.number).filter(|&number| self.path(number).exists()).collect()
    }

    fn holds_deleted_file(&self) -> bool {
        let open = fs::read_dir("/proc/self/fd")
            .unwrap()
            .filter_map(|fd| fs::read_link(fd.ok()?.path()).ok());
        let own: Vec<_> = open.filter(|path| path.starts_with(self.folder.path())).collect();
        // The proxy has one.
        own.iter().filter(|path| path.to_string_lossy().ends_with("(deleted)")).count() > 1
    }
}

fn actions() -> impl Strategy<Value = Vec<Action>> {
    let action = prop_oneof![
        8 => (1..900usize).prop_map(|bytes| Action::Write { bytes }),
        2 => Just(Action::Rotate),
        2 => any::<bool>().prop_map(|leaves_hole| Action::CopyAndTruncate { leaves_hole }),
        1 => Just(Action::Rename),
        1 => Just(Action::CompressOld),
        4 => Just(Action::Look),
        5 => (0..8usize).prop_map(|batches| Action::Read { batches }),
        2 => Just(Action::Checkpoint),
        2 => Just(Action::Kill),
    ];
    prop::collection::vec(action, 1..80)
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn every_record_is_read_once_and_in_order(actions in actions()) {
        let mut world = World::new();
        actions.into_iter().for_each(|action| world.act(action));
        world.write_records(1);
        prop_assert_eq!(world.outcome(), (world.records, vec![]));
    }
}
