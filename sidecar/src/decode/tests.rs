//! The decoder against an encoder of every layout, and against damage.

use std::borrow::Cow;

use proptest::prelude::*;
use serde_json::json;

use super::stream::Damage;
use super::*;

const T0: i64 = 1_798_168_128_000_000;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Format {
    V1_2_1,
    V2_0_6,
    V2_4_5,
    V2_5_2,
    V3_0_1,
    Json,
}

const FORMATS: [Format; 6] =
    [Format::V1_2_1, Format::V2_0_6, Format::V2_4_5, Format::V2_5_2, Format::V3_0_1, Format::Json];

#[derive(Clone, Debug)]
struct Sample {
    format: Format,
    command: Command,
    thread_id: u64,
    hostgroup: Option<u32>,
    rows: u64,
    insert_id: u64,
    digest: u64,
    text: Vec<u8>,
}

fn sample(format: Format, thread_id: u64, text: &[u8]) -> Sample {
    let (command, hostgroup, digest) = (Command::Query, Some(0), 0x9E73_B879_86E5_746F);
    Sample {
        format,
        command,
        thread_id,
        hostgroup,
        rows: 1,
        insert_id: 0,
        digest,
        text: text.into(),
    }
}

fn integer(value: u64) -> Vec<u8> {
    let bytes = value.to_le_bytes();
    match value {
        ..251 => vec![bytes[0]],
        251..0x1_0000 => [&[252], &bytes[..2]].concat(),
        0x1_0000..0x100_0000 => [&[253], &bytes[..3]].concat(),
        _ => [&[254], &bytes[..]].concat(),
    }
}

fn string(text: &[u8]) -> Vec<u8> {
    [&integer(text.len() as u64), text].concat()
}

impl Sample {
    fn json(&self) -> serde_json::Value {
        let event = ["COM_QUERY", "COM_STMT_PREPARE", "COM_STMT_EXECUTE"][self.command as usize];
        let mut record = json!({
            "client": "10.0.0.1:4000", "digest": format!("0x{:016X}", self.digest), "duration_us": 250,
            "endtime_timestamp_us": T0 + 250, "event": event, "hostgroup_id": self.hostgroup.map_or(-1, i64::from),
            "last_insert_id": self.insert_id, "query": String::from_utf8_lossy(&self.text), "rows_affected": self.rows,
            "schemaname": "shop", "starttime_timestamp_us": T0, "thread_id": self.thread_id, "username": "app",
            "starttime": "2026-12-25 03:08:48.000000", "endtime": "2026-12-25 03:08:48.000250",
        });
        if self.hostgroup.is_some() {
            record["server"] = "db:3306".into();
        }
        record
    }

    fn bytes(&self) -> Vec<u8> {
        if self.format == Format::Json {
            return format!("{}\n", self.json()).into();
        }
        let prepared = self.command != Command::Query;
        let since = |format, bytes: Vec<u8>| if self.format >= format { bytes } else { Vec::new() };
        let body = [
            vec![[0, 17, 16][self.command as usize]],
            integer(self.thread_id),
            [string(b"app"), string(b"shop"), string(b"10.0.0.1:4000")].concat(),
            self.hostgroup
                .map_or(integer(u64::MAX), |id| [integer(id.into()), string(b"db:3306")].concat()),
            [integer(T0 as u64), integer(T0 as u64 + 250)].concat(),
            since(Format::V2_4_5, if prepared { integer(7) } else { Vec::new() }),
            since(Format::V2_0_6, integer(self.rows)),
            since(Format::V2_5_2, integer(self.insert_id)),
            since(Format::V2_0_6, integer(self.rows)),
            integer(self.digest),
            string(&self.text),
            since(
                Format::V3_0_1,
                if self.command == Command::Execute {
                    vec![1, 0, 0xFB, 8, 0xFF]
                } else {
                    Vec::new()
                },
            ),
        ]
        .concat();
        let length = body.len() as u64 + u64::from(self.format >= Format::V2_4_5 && !prepared);
        [&length.to_le_bytes()[..], &body].concat()
    }

    fn expected(&self) -> Record<'static> {
        let text = |text: &'static str| Cow::Borrowed(text.as_bytes());
        Record::Statement(Statement {
            command: self.command,
            thread_id: self.thread_id,
            user: text("app"),
            schema: text("shop"),
            client: text("10.0.0.1:4000"),
            hostgroup: self.hostgroup,
            server: text(if self.hostgroup.is_some() { "db:3306" } else { "" }),
            start: T0,
            end: T0 + 250,
            text: self.text.clone().into(),
            insert_id: (self.format >= Format::V2_5_2)
                .then_some(self.insert_id != 0 && self.rows != 0),
            undigested: self.digest == 0,
            ..Statement::default()
        })
    }
}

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
            let stored = rmp_serde::to_vec(&decoder.bookmark()).unwrap();
            let bookmark: Bookmark = rmp_serde::from_slice(&stored).unwrap();
            decoder = Decoder::resume(bookmark);
            rest = &bytes[decoder.received() as usize..];
        }
        match decoder.next() {
            Decoded::Record { offset, record } => {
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
            format,
            command,
            thread_id,
            hostgroup,
            rows,
            insert_id,
            digest,
            text: text.into(),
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
    for format in &FORMATS[..5] {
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
        assert_eq!(decoder.next(), Decoded::Record { offset: 0, record: sample.expected() });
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
fn invalid_utf8_in_json_is_replaced_and_marked() {
    let line = sample(Format::Json, 1, b"SELECT 'X'").bytes();
    let line: Vec<u8> =
        line.into_iter().map(|byte| if byte == b'X' { 0xFF } else { byte }).collect();
    let found = decode(&line.repeat(2));
    let Record::Statement(statement) = &found.records[1] else { panic!("{found:?}") };
    assert!(statement.repaired && found.damage.is_empty());
    assert_eq!(*statement.text, *"SELECT '\u{fffd}'".as_bytes());
}

#[test]
fn unknown_event_types_are_skipped_alone() {
    let good = sample(Format::V3_0_1, 1, b"BEGIN");
    let mut binary = good.bytes();
    binary[8] = 42;
    let json = b"{\"event\":\"COM_NEW\",\"thread_id\":1}\n";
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
    assert_eq!(event("Admin_Close", extra), AuditEvent::Other);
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
        match decoder.next() {
            Decoded::Starved => _ = decoder.fill(&mut chunks.next().unwrap()).unwrap(),
            Decoded::Damage(_) => break,
            _ => {}
        }
    }
    let mut decoder = Decoder::resume(decoder.bookmark());
    decoder.fill(&mut &whole[..19]).unwrap();
    decoder.end();
    assert!(matches!(decoder.next(), Decoded::Damage(Damage { length: 19, .. })));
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
fn a_repair_may_not_make_a_record_too_long() {
    let good = sample(Format::Json, 1, b"BEGIN");
    let invalid = vec![0xFF; MAX_RECORD_BYTES / 3];
    let bytes = [b"{\"query\":\"", &invalid[..], b"\"}\n", &good.bytes()].concat();
    let found = decode(&bytes);
    assert_eq!(kinds(&found), [(DamageKind::TooLong, 0)]);
    assert_eq!(found.records, [good.expected()]);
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
    while decoder.next() == Decoded::Starved {
        decoder.fill(&mut reader).unwrap();
    }
    assert!(decoder.received() as usize <= long.len() * 5 / 4);
    while decoder.next() != Decoded::Starved {}
    decoder.fill(&mut reader).unwrap();
    assert!(reader.1 <= 256 << 10);
}
