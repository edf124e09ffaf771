//! What random actions do not reach: losses, stray files and the limits of retention.

use super::*;
use crate::record::Side;
use crate::samples::{Format, Sample, audit, sample};

#[test]
fn a_deleted_file_is_read_to_its_end_and_let_go() {
    let mut world = World::new();
    world.write_records(2);
    world.catch_up();
    world.write_records(4);
    fs::remove_file(world.path(1)).unwrap();
    assert!(world.holds_deleted_file());
    world.catch_up();
    assert!(!world.holds_deleted_file() && !world.watcher.survey().has_events_log());
    assert!(world.watcher.has_lost_saved_place());
    world.act(Action::Checkpoint);
    assert!(!world.watcher.has_lost_saved_place());
    world.act(Action::Rotate);
    world.write_records(2);
    assert_eq!(world.outcome(), (8, vec![]));
}

#[test]
fn what_the_proxy_writes_to_a_deleted_file_is_missing() {
    for is_logrotate in [false, true] {
        let mut world = World::new();
        world.write_records(2);
        world.catch_up();
        let packed = zstd::encode_all(File::open(world.path(1)).unwrap(), 1).unwrap();
        fs::remove_file(world.path(1)).unwrap();
        // Its `create` and `compress`.
        if is_logrotate {
            fs::write(world.next_copy() + ".zst", packed).unwrap();
            File::create(world.path(1)).unwrap();
        }
        world.catch_up();
        assert!(!world.watcher.survey().has_events_log());
        world.write_records(2);
        world.pause = 100 * SECOND;
        world.act(Action::Rotate);
        world.write_records(4);
        assert_eq!(world.outcome(), (6, vec![(Loss::Unseen, None)]));
    }
}

#[test]
fn files_that_went_unread_are_missing() {
    for (gone, expected) in
        [(1, (6, vec![(Loss::Unseen, None)])), (2, (8, vec![(Loss::Gone, None)]))]
    {
        let mut world = World::new();
        world.write_records(2);
        world.catch_up();
        world.act(Action::Checkpoint);
        world.write_records(2);
        world.act(Action::Rotate);
        world.write_records(if gone == 2 { 4 } else { 0 });
        world.act(Action::Rotate);
        world.pause = 100 * SECOND;
        world.write_records(4);
        fs::remove_file(world.path(gone)).unwrap();
        world.act(Action::Kill);
        assert_eq!(world.outcome(), expected);
    }
}

#[test]
fn a_truncation_with_no_copy_is_seen_though_the_file_outgrows_its_old_size() {
    let mut world = World::new();
    world.write_records(2);
    world.catch_up();
    world.start_file(1);
    world.write_records(10);
    assert_eq!(world.outcome(), (12, vec![]));
}

#[test]
fn numbers_may_start_again() {
    let mut world = World::new();
    world.act(Action::Rotate);
    world.write_records(4);
    world.catch_up();
    world.files().into_iter().for_each(|number| fs::remove_file(world.path(number)).unwrap());
    world.start_file(1);
    world.write_records(4);
    assert_eq!(world.outcome(), (8, vec![]));
}

#[test]
fn no_copy_and_no_file_from_the_past_is_read() {
    let mut world = World::new();
    world.write_records(4);
    let past = fs::read(world.path(1)).unwrap();
    fs::remove_file(world.path(1)).unwrap();
    world.act(Action::Rotate);
    world.write_records(4);
    world.catch_up();
    fs::write(world.path(1), past).unwrap();
    fs::copy(world.path(2), world.folder.path().join("backup")).unwrap();
    // As when a volume is restored: the same bytes in another inode.
    fs::copy(world.path(2), world.path(9)).unwrap();
    fs::rename(world.path(9), world.path(2)).unwrap();
    world.act(Action::Rotate);
    world.write_records(4);
    assert_eq!(world.outcome(), (8, vec![]));
    world.act(Action::Checkpoint);
    assert_eq!(world.files(), [1, 3], "only what was read is deleted");
}

#[test]
fn an_excerpt_is_not_read_and_does_not_end_the_file_in_use() {
    let names = ["grep.json", "queries.log.20261225", "queries.log.00000001.txt", "old.00000001"];
    for (name, skipped_lines) in names.into_iter().flat_map(|name| [(name, 0), (name, 1)]) {
        let mut world = World::new();
        world.write_records(4);
        world.pause = 60 * SECOND;
        world.write_records(4);
        world.catch_up();
        let text = fs::read_to_string(world.path(1)).unwrap();
        let excerpt: String = text.split_inclusive('\n').skip(skipped_lines).collect();
        fs::write(world.folder.path().join(name), excerpt).unwrap();
        world.catch_up();
        world.act(Action::Checkpoint);
        world.write_records(4);
        assert_eq!((world.outcome(), world.files()), ((12, vec![]), vec![1]), "{name}");
    }
}

#[test]
fn archives_with_higher_numbers_are_read_before_the_file_in_use() {
    let mut world = World::new();
    for _ in 0..3 {
        world.write_records(4);
        world.act(Action::Rotate);
    }
    world.act(Action::CompressOld);
    fs::remove_file(world.path(4)).unwrap();
    world.start_file(1);
    world.write_records(4);
    world.watch(Start::Beginning);
    world.catch_up();
    world.write_records(4);
    assert_eq!(world.outcome(), (20, vec![]));
}

#[test]
fn what_is_added_to_a_finished_file_is_missing_and_keeps_it_from_retention() {
    let mut world = World::new();
    world.write_records(4);
    world.act(Action::Rotate);
    world.write_records(4);
    world.catch_up();
    File::options().append(true).open(world.path(1)).unwrap().write_all(b"more").unwrap();
    world.act(Action::Rotate);
    assert_eq!(world.outcome(), (8, vec![(Loss::Gone, Some(4))]));
    world.act(Action::Checkpoint);
    assert_eq!(world.files(), [1, 2, 3]);
}

#[test]
fn a_record_that_the_copy_lacks_is_not_missing_if_it_was_read() {
    let mut world = World::new();
    world.write_records(1);
    fs::copy(world.path(1), world.next_copy()).unwrap();
    world.write_records(1);
    world.catch_up();
    world.file.set_len(0).unwrap();
    world.catch_up();
    world.pause = 3 * SECOND;
    world.write_records(2);
    assert_eq!(world.outcome(), (4, vec![]));
}

#[test]
fn a_log_that_was_not_found_at_first_is_not_read_from_its_beginning() {
    let mut world = World::new();
    world.write_records(4);
    world.file.set_modified(std::time::UNIX_EPOCH).unwrap();
    let mistyped = [world.folder.path().join("querys.log")];
    world.watcher = Watcher::new(&mistyped, Start::Last(0), now()).unwrap();
    world.act(Action::Checkpoint);
    world.act(Action::Rotate);
    world.write_records(4);
    world.act(Action::Kill);
    assert_eq!(world.outcome(), (4, vec![]));
}

#[test]
fn retention_spares_what_was_not_wholly_read_and_the_file_in_use() {
    let mut world = World::new();
    let write_file = |world: &mut World| {
        world.write_records(4);
        world.act(Action::Rotate);
    };
    (0..2).for_each(|_| write_file(&mut world));
    world.watch(Start::Last(0));
    assert_eq!(world.watcher.passed_over_bytes(), fs::metadata(world.path(1)).unwrap().len());
    (0..5).for_each(|_| write_file(&mut world));
    world.write_records(4);
    world.catch_up();
    let size = world.offset;
    let keep = |world: &World, age, bytes, now| {
        world.watcher.expired(Retention { age, bytes }, now).delete();
        world.files()
    };
    assert_eq!(keep(&world, Some(3600 * SECOND), Some(8 * size), now()), [1, 2, 3, 4, 5, 6, 7, 8]);
    assert_eq!(keep(&world, None, Some(6 * size), now()), [1, 2, 5, 6, 7, 8]);
    File::options().append(true).open(world.path(6)).unwrap().write_all(b"more").unwrap();
    assert_eq!(keep(&world, Some(3600 * SECOND), None, now() + 3601 * SECOND), [1, 2, 6, 8]);
}

#[test]
fn a_folder_that_goes_is_told_from_a_log_that_is_silent() {
    let mut world = World::new();
    world.write_records(2);
    world.catch_up();
    let survey = world.watcher.survey();
    assert!(!survey.is_folder_gone && survey.written_at().is_some());
    fs::remove_dir_all(world.folder.path()).unwrap();
    world.catch_up();
    let survey = world.watcher.survey();
    assert!(survey.is_folder_gone && !survey.has_events_log() && survey.written_at().is_none());
}

#[test]
fn the_logs_of_both_sides_are_followed_in_step_and_across_a_restart() {
    let folder = TempDir::new().unwrap();
    let events = |format, step: usize| -> Vec<u8> {
        let at = |second| Sample {
            server: "db:7000",
            start: T0 + second * SECOND,
            ..sample(format, step as u64, b"SELECT 1")
        };
        (0..3000).step_by(step).flat_map(|second| at(second).bytes()).collect()
    };
    for (name, bytes) in [
        ("queries.log.00000001", events(Format::V2026, 1)),
        ("pgsql.log.00000001", events(Format::Postgres, 2)),
        ("pgsql-audit.log.00000001", audit("PGSQL_Client_Quit", 1, "a:1", T0)),
    ] {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let paths = [folder.path().into()];
    let mut watcher = Watcher::new(&paths, Start::Beginning, now()).unwrap();
    let (mut counts, mut progress, mut reads) = (HashMap::new(), Progress::More, 0);
    while progress == Progress::More {
        let read_to = watcher.read_to().unwrap();
        progress = watcher.read(0, |log, item| {
            let Item::Record { record, .. } = item else { panic!("{item:?}") };
            assert!(record.side() == log.side && record.time() >= read_to);
            *counts.entry((log.side, log.is_audit)).or_insert(0) += 1;
        });
        reads += 1;
        if reads == 20 {
            assert!(watcher.read_to() > Some(T0));
            watcher = Watcher::new(&paths, Start::At(watcher.places()), now()).unwrap();
        }
    }
    let expected =
        [(Side::MySql, false, 3000), (Side::Postgres, false, 1500), (Side::Postgres, true, 1)];
    assert_eq!(counts, expected.map(|(side, is_audit, count)| ((side, is_audit), count)).into());
    assert!(reads > 20 && watcher.read_to().is_none());
}

#[test]
fn a_place_is_kept_though_its_writer_did_not_know_the_files_first_record() {
    let mut world = World::new();
    world.write_records(4);
    world.catch_up();
    let mut places = world.watcher.places();
    let part = &mut places.logs[0].file.as_mut().unwrap().part;
    (part.first_time, part.fingerprint) = (part.first_time + 10 * MILLISECOND, 1);
    world.write_records(2);
    world.watch(Start::At(places));
    assert_eq!(world.outcome(), (6, vec![]));
}
