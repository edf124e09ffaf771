//! The two sides, and the two numberings of MySQL's binary types.

use super::*;
use crate::record::Side;

fn postgres_samples() -> impl Strategy<Value = Vec<Sample>> {
    let commands = [Command::Query, Command::Prepare, Command::Execute, Command::Describe];
    let formats = [Format::Postgres, Format::PostgresJson];
    let fields = (
        prop::sample::select(formats.to_vec()),
        prop::sample::select(commands.to_vec()),
        "[a-zS_0-9]{0,6}|sqlx_s_[0-9]{1,40}",
        0..300u64,
        "[A-Z][ -~]{0,260}",
    );
    let sample = fields.prop_map(|(format, command, name, rows, text)| Sample {
        command,
        name: if command == Command::Query { String::new() } else { name },
        rows,
        server: "db:5432",
        ..sample(format, 1, text.as_bytes())
    });
    prop::collection::vec(sample, 1..8)
}

proptest! {
    #![proptest_config(crate::seeded(512))]

    #[test]
    fn postgres_records_are_read_in_any_chunks(
        mut samples in postgres_samples(), sizes in prop::collection::vec(1..60usize, 1..5)
    ) {
        samples.insert(0, Sample { server: "db:5432", ..sample(Format::Postgres, 1, b"BEGIN") });
        let found = decode_in_chunks(&log(&samples), &sizes);
        prop_assert_eq!(found.damage, []);
        prop_assert_eq!(found.records, samples.iter().map(Sample::expected).collect::<Vec<_>>());
    }
}

#[test]
fn either_numbering_is_read_from_any_byte_of_a_file() {
    for (format, metadata_type) in [(Format::V3_0_1, 18), (Format::V2026, 20)] {
        let mut metadata = Sample { start: 0, ..sample(format, 0, b"") }.bytes();
        metadata[8] = metadata_type;
        let end = metadata.iter().position(|&byte| byte == 250).unwrap();
        metadata[end] = 0;
        let statements = [Command::Execute, Command::Prepare, Command::Execute]
            .map(|command| Sample { command, ..sample(format, 1, b"SELECT ?") });
        let bytes = [metadata.clone(), log(&statements)].concat();
        assert_eq!(decode(&bytes).damage, []);
        for skipped in 0..=metadata.len() {
            let records = decode(&bytes[skipped..]).records;
            assert_eq!(records, statements.each_ref().map(Sample::expected), "{format:?}");
        }
    }
}

#[test]
fn a_prepared_statement_shows_the_side_of_the_simple_queries_after_it() {
    for (format, side) in [(Format::Postgres, Side::Postgres), (Format::V2_4_5, Side::MySql)] {
        let samples = [Command::Execute, Command::Query].map(|command| Sample {
            command,
            server: "db:7000",
            ..sample(format, 1, b"SELECT 1")
        });
        let sides: Vec<_> = decode(&log(&samples)).records.iter().map(Record::side).collect();
        assert_eq!(sides, [side; 2]);
    }
}

#[test]
fn mysqls_first_statement_with_97_rows_is_no_postgres_statement_named_a() {
    let execute =
        Sample { command: Command::Execute, rows: 97, ..sample(Format::V2_5_2, 1, b"DO ?") };
    let mut bytes = execute.bytes();
    let id = bytes.windows(2).position(|pair| pair == [7, 97]).unwrap();
    bytes[id] = 1;
    assert_eq!(decode(&bytes).records, [execute.expected()]);
}

#[test]
fn a_failed_postgres_statement_has_its_sqlstate() {
    for (code, expected) in [("40P01", Some(*b"40P01")), ("00000", None), ("", None)] {
        let mut line = sample(Format::PostgresJson, 1, b"SELECT 1").json();
        line["sqlstate"] = code.into();
        let found = decode(format!("{line}\n").repeat(3).as_bytes());
        let is_right = |record: &Record<'_>| matches!(record, Record::Statement(it) if it.sqlstate == expected);
        assert_eq!(found.records.iter().filter(|record| is_right(record)).count(), 3);
    }
}
