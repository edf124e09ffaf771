//! Writes rows as Parquet, one row group at a time.

use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;

use super::row::{Row, Times};

const ROWS_IN_A_GROUP: usize = 32_768;

/// [`Columns::write_all`] has the same order.
const SCHEMA: &str = "
message hold {
    required binary tag (STRING);
    required int64 start_time (TIMESTAMP(MICROS, true));
    required int64 end_time (TIMESTAMP(MICROS, true));
    required double hold_seconds;
    required double executing_seconds;
    required double idle_in_transaction_seconds;
    required double pinned_seconds;
    required double waiting_seconds;
    required binary proxy (STRING);
    required binary side (STRING);
    optional int64 hostgroup;
    required binary server (STRING);
    optional int64 session;
    required binary client (STRING);
    required binary user (STRING);
    required binary schema (STRING);
    optional binary trace_id (STRING);
    required int64 statements;
    required int64 transactions;
    optional binary outcome (STRING);
    optional binary pin_cause (STRING);
    optional binary first_statement (STRING);
    optional binary last_statement (STRING);
    required group parts (LIST) {
        repeated group list {
            required group element {
                required binary tag (STRING);
                required double hold_seconds;
                required double executing_seconds;
                required double idle_in_transaction_seconds;
                required double pinned_seconds;
            }
        }
    }
}";

const TIMES: [fn(&Times) -> f64; 4] = [
    |times| times.hold_seconds,
    |times| times.executing_seconds,
    |times| times.idle_in_transaction_seconds,
    |times| times.pinned_seconds,
];

pub(super) struct Parquet<W: Write + Send> {
    /// Until there is something to write.
    out: Option<W>,
    file: Option<SerializedFileWriter<W>>,
    rows: Vec<Row>,
}

impl<W: Write + Send> Parquet<W> {
    pub fn new(out: W) -> Self {
        Self { out: Some(out), file: None, rows: Vec::new() }
    }

    pub fn push(&mut self, row: Row) -> io::Result<()> {
        self.rows.push(row);
        if self.rows.len() == ROWS_IN_A_GROUP { self.write_group().map_err(cause) } else { Ok(()) }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.write_group().map_err(cause)?;
        self.file.map_or(Ok(()), |file| file.into_inner().map_err(cause)?.flush())
    }

    fn write_group(&mut self) -> Result<()> {
        if let Some(out) = self.out.take() {
            let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
            let (schema, properties) = (parse_message_type(SCHEMA)?, properties.build());
            self.file =
                Some(SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties))?);
        }
        if let Some(file) = self.file.as_mut().filter(|_| !self.rows.is_empty()) {
            Columns { group: file.next_row_group()?, rows: &self.rows }.write_all()?;
            self.rows.clear();
        }
        Ok(())
    }
}

/// A closed pipe and a full disk stay what they are.
fn cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(inner) => {
            inner.downcast().map_or_else(io::Error::other, |error| *error)
        }
        error => io::Error::other(error),
    }
}

struct Columns<'a, W: Write + Send> {
    group: SerializedRowGroupWriter<'a, W>,
    rows: &'a [Row],
}

impl<W: Write + Send> Columns<'_, W> {
    fn write_all(mut self) -> Result<()> {
        self.text(|row| Some(&row.tag))?;
        self.column::<Int64Type>(|row| Some(row.start_time))?;
        self.column::<Int64Type>(|row| Some(row.end_time))?;
        for time in TIMES {
            self.column::<DoubleType>(|row| Some(time(&row.times)))?;
        }
        self.column::<DoubleType>(|row| Some(row.waiting_seconds))?;
        self.text(|row| Some(&row.proxy))?;
        self.text(|row| Some(row.side))?;
        self.column::<Int64Type>(|row| row.hostgroup.map(i64::from))?;
        self.text(|row| Some(&row.server))?;
        self.column::<Int64Type>(|row| row.session.map(|id| id as i64))?;
        self.text(|row| Some(&row.client))?;
        self.text(|row| Some(&row.user))?;
        self.text(|row| Some(&row.schema))?;
        self.text(|row| row.trace_id.as_deref())?;
        self.column::<Int64Type>(|row| Some(row.statements as i64))?;
        self.column::<Int64Type>(|row| Some(row.transactions as i64))?;
        self.text(|row| row.outcome)?;
        self.text(|row| row.pin_cause)?;
        self.text(|row| row.first_statement.as_deref())?;
        self.text(|row| row.last_statement.as_deref())?;

        let rows = self.rows;
        let parts = || rows.iter().flat_map(|row| &row.parts);
        let repeats = rows.iter().flat_map(|row| (0..row.parts.len()).map(|at| i16::from(at > 0)));
        let repeats: Vec<_> = repeats.collect();
        let tags = parts().map(|part| Some(ByteArray::from(part.tag.as_str())));
        self.write::<ByteArrayType>(tags, Some(&repeats))?;
        for time in TIMES {
            self.write::<DoubleType>(parts().map(|part| Some(time(&part.times))), Some(&repeats))?;
        }
        self.group.close().map(drop)
    }

    fn text(&mut self, of: fn(&Row) -> Option<&str>) -> Result<()> {
        self.column::<ByteArrayType>(|row| of(row).map(ByteArray::from))
    }

    fn column<T: DataType>(&mut self, of: impl Fn(&Row) -> Option<T::T>) -> Result<()> {
        self.write::<T>(self.rows.iter().map(of), None)
    }

    fn write<T: DataType>(
        &mut self,
        cells: impl Iterator<Item = Option<T::T>>,
        repeats: Option<&[i16]>,
    ) -> Result<()> {
        let (mut values, mut levels) = (Vec::new(), Vec::new());
        for cell in cells {
            levels.push(i16::from(cell.is_some()));
            values.extend(cell);
        }
        let missing = || ParquetError::General("the schema has too few columns".into());
        let mut column = self.group.next_column()?.ok_or_else(missing)?;
        let writer = column.typed::<T>();
        let has_levels = writer.get_descriptor().max_def_level() > 0;
        writer.write_batch(&values, has_levels.then_some(&levels), repeats)?;
        column.close()
    }
}
