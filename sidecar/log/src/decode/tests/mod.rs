//! The decoder against an encoder of every layout, and against damage.

mod sides;

use proptest::prelude::*;
use serde_json::json;

use super::attempt::MAX_RECORD_BYTES;
use super::*;
use crate::item::DamageKind;
use crate::record::{AuditEvent, Command, Record};
use crate::samples::{FORMATS, Format, Sample, T0, sample};

#[derive(Debug, Default, PartialEq)]
struct Found {
    records: Vec<Record<'static>>,
    offsets: Vec<u64>,
    damage: Vec<Damage>,
}

fn decode_in_chunks(bytes: &[u8], sizes: &[usize]) -> Found {
    decode_with_restarts(bytes, sizes, |_| false)
}

/// `restarts` is asked before each step, by its number, whether a new decoder takes over.
fn decode_with_restarts(bytes: &[u8], sizes: &[usize], restarts: impl Fn(usize) -> bool) -> Found {
    let (mut decoder, mut found, mut rest) = (Decoder::default(), Found::default(), bytes);
    let mut sizes = sizes.iter().cycle();
    for step in 0.. {
        if restarts(step) {
            let stored = serde_json::to_vec(&decoder.bookmark()).unwrap();
            let bookmark: Bookmark = serde_json::from_slice(&stored).unwrap();
            decoder = Decoder::resume(bookmark);
            rest = &bytes[decoder.received() as usize..];
        }
        match decoder.step() {
            Decoded::Record(record, offset) => {
                found.records.push(record.into_owned());
                found.offsets.push(offset);
            }
            Decoded::Damage(damage) => found.damage.push(damage),
            Decoded::Starved if rest.is_empty() => decoder.end(),
            Decoded::Starved => {
                let mut chunk = &rest[..rest.len().min(*sizes.next().unwrap())];
                rest = &rest[decoder.fill(&mut chunk).unwrap()..];
            }
            Decoded::End => break,
        }
    }
    found
}

fn decode(bytes: &[u8]) -> Found {
    decode_in_chunks(bytes, &[usize::MAX])
}

fn kinds(found: &Found) -> Vec<(DamageKind, u64)> {
    found.damage.iter().map(|damage| (damage.kind, damage.offset)).collect()
}

fn samples() -> impl Strategy<Value = Vec<Sample>> {
    let count = || prop_oneof![0..3u64, 0..300u64, any::<u32>().prop_map(u64::from)];
    let command = prop::sample::select(vec![Command::Query, Command::Prepare, Command::Execute]);
    let digest = prop_oneof![4 => (1u64 << 40).., 1 => Just(0)];
    let fields =
        (prop::sample::select(FORMATS.to_vec()), command, count(), prop::option::of(0..300u32));
    let sample = (fields, count(), count(), digest, "[A-Z][ -~é\n]{0,260}").prop_map(
        |((format, command, thread_id, hostgroup), rows, insert_id, digest, text)| Sample {
            command,
            hostgroup,
            rows,
            insert_id,
            digest,
            ..sample(format, thread_id, text.as_bytes())
        },
    );
    prop::collection::vec(sample, 1..8)
}

fn log(samples: &[Sample]) -> Vec<u8> {
    samples.iter().flat_map(Sample::bytes).collect()
}

fn damaged_logs() -> impl Strategy<Value = Vec<u8>> {
    let edit = (any::<prop::sample::Index>(), 0..40usize, "[\0\n{}\"a:0 ]{0,12}");
    (samples(), prop::collection::vec(edit, 0..4)).prop_map(|(samples, edits)| {
        let mut bytes = log(&samples);
        for (at, cut, insert) in edits {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..(at + cut).min(bytes.len()), insert.into_bytes());
        }
        bytes
    })
}

proptest! {
    #![proptest_config(crate::seeded(512))]

    #[test]
    fn every_layout_is_read_in_any_mixture(samples in samples()) {
        let found = decode(&log(&samples));
        prop_assert_eq!(found.damage, []);
        prop_assert_eq!(found.records, samples.iter().map(Sample::expected).collect::<Vec<_>>());
    }

    #[test]
    fn any_chunking_gives_one_result(
        bytes in damaged_logs(), sizes in prop::collection::vec(1..60usize, 1..5)
    ) {
        prop_assert_eq!(decode_in_chunks(&bytes, &sizes), decode(&bytes));
    }

    #[test]
    fn going_on_from_a_bookmark_gives_the_same_result(
        bytes in damaged_logs(),
        sizes in prop::collection::vec(1..200usize, 1..5),
        restarts in prop::collection::vec(0..60usize, 1..20),
    ) {
        let found = decode_with_restarts(&bytes, &sizes, |step| restarts.contains(&step));
        prop_assert_eq!(found, decode(&bytes));
    }

    #[test]
    fn garbage_between_records_loses_none(
        before in samples(), after in samples(), garbage in prop::collection::vec(any::<u8>(), 0..200)
    ) {
        let found = decode(&[log(&before), b"?".to_vec(), garbage, log(&after)].concat());
        let offsets: Vec<_> = found.damage.iter().map(|damage| damage.offset).collect();
        prop_assert_eq!(offsets, [log(&before).len() as u64]);
        prop_assert_eq!(found.records, before.iter().chain(&after).map(Sample::expected).collect::<Vec<_>>());
    }
}

#[test]
fn a_record_torn_anywhere_loses_no_other() {
    for format in FORMATS {
        let [first, torn, third, fourth] =
            [1, 2, 3, 4].map(|id| sample(format, id, &[b'x'; 150][..70 * (id as usize % 3)]));
        let whole = torn.bytes().len() - usize::from(format == Format::Json);
        for kept in 1..whole {
            let head = [first.bytes(), torn.bytes()[..kept].to_vec()].concat();
            let last = decode(&head);
            assert_eq!(last.records, [first.expected()], "{format:?} cut at {kept}");
            assert_eq!(kinds(&last), [(last.damage[0].kind, first.bytes().len() as u64)]);

            let found = decode(&[head, third.bytes(), fourth.bytes()].concat());
            assert_eq!(found.damage.len(), 1, "{format:?} cut at {kept}");
            assert_eq!(found.records[0], first.expected());
            assert!(
                found.records.ends_with(&[third.expected(), fourth.expected()]),
                "{format:?} cut at {kept}"
            );
        }
    }
}

#[test]
fn a_binary_length_may_look_like_json_a_blank_or_a_nul() {
    for format in &FORMATS[..6] {
        for length in 0..600 {
            let samples = [1, 2].map(|id| sample(*format, id, &vec![b'S'; length]));
            let found = decode(&[vec![0; 100], log(&samples)].concat());
            assert_eq!(
                found.records,
                samples.each_ref().map(Sample::expected),
                "{format:?}, {length} bytes"
            );
            assert_eq!(found.damage, [Damage { kind: DamageKind::NulRun, offset: 0, length: 100 }]);
        }
    }
}

#[test]
fn a_record_inside_a_blob_is_not_read_as_one() {
    let inner = sample(Format::V3_0_1, 9, b"BEGIN").bytes();
    let outer = sample(Format::V3_0_1, 1, &[b"INSERT t VALUES ('\xFF", &inner[..], b"')"].concat());
    let found = decode(&log(&[outer.clone(), outer.clone()]));
    assert_eq!((found.records, found.damage), (vec![outer.expected(); 2], vec![]));
}

#[test]
fn a_whole_record_is_read_without_waiting_for_the_next() {
    for tail in [
        &[0u8; 9][..],
        &200u64.to_le_bytes(),
        &[0xFF, 0xFF, 0xFF, 0x7F, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0],
    ] {
        let sample = sample(Format::V3_0_1, 1, &[b"INSERT ", tail].concat());
        let (bytes, mut decoder) = (sample.bytes(), Decoder::default());
        let mut reader = &bytes[..];
        while decoder.fill(&mut reader).unwrap() > 0 {}
        assert_eq!(decoder.step(), Decoded::Record(sample.expected(), 0));
    }
}

#[test]
fn what_log_shippers_do_changes_nothing() {
    let sample = sample(Format::Json, 5, b"SELECT '{\"a\": 1}'\n");
    let record = sample.json();
    let mut extended = record.clone();
    extended["host"] = json!({"name": "a", "tags": [1, {"event": null}]});
    extended["message"] = "{ not a record".into();
    extended["thread_id"] = "5".into();
    for text in [
        format!("\u{feff}{record}\r\n\r\n  {record}"),
        format!("{record:#}\n{extended:#}\n"),
        format!("[{record},\n{record}]\n"),
        format!(
            "{}\n{}\n",
            json!({"log": format!("{record}\n"), "stream": "stdout"}),
            json!({"a": {"event": record}})
        ),
        format!(
            "2026-12-25T03:08:48.29Z stdout F {record}\nDec 25 03:08:48 host proxysql[7]: {record}\n"
        ),
    ] {
        let found = decode(text.as_bytes());
        assert_eq!((found.records, found.damage), (vec![sample.expected(); 2], vec![]), "{text}");
    }
}

#[test]
fn a_statement_in_json_need_not_be_utf8() {
    let line = sample(Format::Json, 1, b"SELECT 'X'").bytes();
    let line: Vec<u8> =
        line.into_iter().map(|byte| if byte == b'X' { 0xFF } else { byte }).collect();
    let found = decode(&line.repeat(2));
    let Record::Statement(statement) = &found.records[1] else { panic!("{found:?}") };
    assert_eq!((found.records.len(), &found.damage[..]), (2, &[][..]));
    assert_eq!(*statement.text, *b"SELECT '\xFF'");
}

#[test]
fn unknown_event_types_are_skipped_alone() {
    let good = sample(Format::V3_0_1, 1, b"BEGIN");
    let mut binary = good.bytes();
    binary[8] = 42;
    let json = b"{\"event\":\"COM_NEW\",\"starttime_timestamp_us\":1,\"thread_id\":1}\n";
    let found = decode(&[&binary[..], &good.bytes(), json, json, &good.bytes()].concat());
    assert_eq!(found.records, vec![good.expected(); 2]);
    let offsets = [0, 2 * binary.len(), 2 * binary.len() + json.len()];
    assert_eq!(kinds(&found), offsets.map(|offset| (DamageKind::UnknownEvent, offset as u64)));
}

#[test]
fn only_a_close_with_extra_info_ends_a_session() {
    let event = |name: &str, extra: &str| {
        let line =
            format!("{{\"event\":\"{name}\",{extra}\"thread_id\":2,\"timestamp\":1798168128290}}");
        match &decode(line.as_bytes()).records[..] {
            [Record::Audit(audit)] if audit.at == T0 + 290_000 => audit.event,
            other => panic!("{other:?}"),
        }
    };
    let extra = "\"extra_info\":\"MySQL_Thread.cpp\",";
    assert_eq!(event("MySQL_Client_Close", extra), AuditEvent::Close);
    assert_eq!(event("MySQL_Client_Close", ""), AuditEvent::Other);
    assert_eq!(event("PGSQL_Client_Close", extra), AuditEvent::Close);
    assert_eq!(event("MySQL_Client_Quit", ""), AuditEvent::Quit);
    assert_eq!(event("MySQL_Client_Connect_Passthrough_OK", ""), AuditEvent::Connect);
    for other in ["Admin_Close", "PGSQL_Admin_Close", "DuckDB_Close", "Client_Close"] {
        assert_eq!(event(other, extra), AuditEvent::Other);
    }
}

#[test]
fn long_records_are_read_up_to_the_limit_and_skipped_beyond() {
    for format in [Format::V3_0_1, Format::Json] {
        let long = sample(format, 1, &vec![b'x'; 3 << 20]);
        let too_long = sample(format, 2, &vec![b'x'; MAX_RECORD_BYTES]);
        let found = decode(&log(&[long.clone(), too_long, long.clone()]));
        assert!(found.records == [long.expected(), long.expected()]);
        assert_eq!(kinds(&found), [(DamageKind::TooLong, long.bytes().len() as u64)]);
    }
}

#[test]
fn endless_nesting_is_one_stretch_of_damage() {
    let good = sample(Format::Json, 1, b"BEGIN");
    for unit in ["{\"a\":", "{\"a\":[", "{", "{\"a\":\n"] {
        let found = decode(&[unit.repeat(2000).as_bytes(), b"!\n", &good.bytes()].concat());
        assert_eq!((found.records, found.damage.len()), (vec![good.expected()], 1), "{unit}");
    }
}

/// A record that lacks its last two bytes, and a whole one.
fn theft() -> [Vec<u8>; 2] {
    let whole = sample(Format::V3_0_1, 1, &[b'x'; 300]).bytes();
    [whole[..whole.len() - 2].to_vec(), whole]
}

#[test]
fn a_bookmark_keeps_the_bytes_that_a_torn_record_took() {
    let bytes = theft().concat();
    let whole = decode(&bytes);
    assert_eq!((whole.records.len(), whole.damage.len()), (2, 1));
    for restart in 0..20 {
        assert_eq!(decode_with_restarts(&bytes, &[50], |step| step == restart), whole, "{restart}");
    }
}

#[test]
fn a_file_may_end_just_after_a_bookmark() {
    let ([torn, whole], mut decoder) = (theft(), Decoder::default());
    let bytes = [&torn[..], &whole].concat();
    let mut chunks = bytes.chunks(50);
    loop {
        match decoder.step() {
            Decoded::Starved => _ = decoder.fill(&mut chunks.next().unwrap()).unwrap(),
            Decoded::Damage(_) => break,
            _ => {}
        }
    }
    let mut decoder = Decoder::resume(decoder.bookmark());
    decoder.fill(&mut &whole[..19]).unwrap();
    decoder.end();
    assert!(matches!(decoder.step(), Decoded::Damage(Damage { length: 19, .. })));
}

#[test]
fn waiting_for_bytes_uses_up_no_tries_at_json() {
    let [binary, json] = [Format::V3_0_1, Format::Json].map(|format| sample(format, 1, b"BEGIN"));
    // With the end of the record before it, this begins like one with a long user name.
    let stray = [&b"{\0\0\0\0\0\x01\x40"[..], &[b'x'; 80]].concat();
    let bytes = [binary.bytes(), stray, json.bytes()].concat();
    assert_eq!(decode_in_chunks(&bytes, &[1]).records, [binary.expected(), json.expected()]);
}

#[test]
fn envelopes_are_opened_to_a_depth() {
    let good = sample(Format::Json, 1, b"BEGIN");
    let mut text = good.json().to_string();
    for depth in 1..=6 {
        text = json!({"event": {"original": text}, "labels": {"config": "{}"}}).to_string();
        let found = decode(text.as_bytes());
        let expected = if depth <= 4 { (vec![good.expected()], 0) } else { (vec![], 1) };
        assert_eq!((found.records, found.damage.len()), expected, "{depth}");
    }
}

#[test]
fn records_on_a_line_do_not_renew_its_tries() {
    let good = sample(Format::Json, 1, b"BEGIN");
    let line = format!("{{x{}", good.json()).repeat(1000);
    assert_eq!(decode(format!("{line}\n{}", good.json()).as_bytes()).records.len(), 15 + 1);
    assert_eq!(decode(line.replace('}', "}\n").as_bytes()).records.len(), 1000);
}

/// Searching the text of each would take minutes.
#[test]
fn overlapping_false_records_take_linear_time() {
    const TEXT: usize = 4 << 20;
    let good = sample(Format::V3_0_1, 1, b"BEGIN");
    let mut head = sample(Format::V3_0_1, 2, &vec![b'x'; TEXT]).bytes();
    head.truncate(head.len() - TEXT);
    let unit = [sample(Format::V3_0_1, 3, &head).bytes(), b"?".to_vec()].concat();
    // Every false length ends inside this one.
    let last = sample(Format::V3_0_1, 4, &vec![b'x'; 2 * TEXT]).bytes();
    let bytes = [unit.repeat(TEXT / unit.len() - 1), last, good.bytes()].concat();
    let found = decode(&bytes);
    assert_eq!((found.records.len(), found.records.last()), (2, Some(&good.expected())));
}

#[test]
fn the_buffer_stays_near_a_long_record_and_shrinks_after_it() {
    /// Is shown all the room that the buffer has.
    struct Reader<'a>(&'a [u8], usize);
    impl std::io::Read for Reader<'_> {
        fn read(&mut self, room: &mut [u8]) -> std::io::Result<usize> {
            self.1 = room.len();
            self.0.read(room)
        }
    }
    let long = sample(Format::V3_0_1, 1, &vec![b'x'; 4 << 20]).bytes();
    let bytes = [long.clone(), sample(Format::V3_0_1, 1, b"BEGIN").bytes().repeat(60_000)].concat();
    let (mut reader, mut decoder) = (Reader(&bytes, 0), Decoder::default());
    while decoder.step() == Decoded::Starved {
        decoder.fill(&mut reader).unwrap();
    }
    assert!(decoder.received() as usize <= long.len() * 5 / 4);
    while decoder.step() != Decoded::Starved {}
    decoder.fill(&mut reader).unwrap();
    assert!(reader.1 <= 256 << 10);
}
