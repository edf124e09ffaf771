//! A flat table of numbers and texts as one Parquet file.

use std::sync::Arc;

use axum::body::Bytes;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;

const FOOTER_KEY: &str = "holdtime";
/// Parquet has no checksum of a whole file. Ours is a value in the footer: these words, and the CRC-32
/// that the file has with these zeros in its place.
const BLANK_CHECKSUM: &str = "holdtime crc32 00000000";
const CHECKSUM_DIGITS: usize = 8;
/// No file that we write has a tenth as many.
const MOST_ROWS: i64 = 2_000_000;

/// The names of the columns. The first two numbers are times.
pub(super) struct Columns<const N: usize, const T: usize> {
    pub numbers: [&'static str; N],
    pub texts: [&'static str; T],
}

pub(super) type Row<const N: usize, const T: usize> = ([i64; N], [ByteArray; T]);

impl<const N: usize, const T: usize> Columns<N, T> {
    pub fn encode(&self, rows: &[Row<N, T>], footer: String) -> Result<Vec<u8>> {
        let time = |index| if index < 2 { "(TIMESTAMP(MICROS, true))" } else { "" };
        let numbers = self.numbers.iter().enumerate();
        let numbers =
            numbers.map(|(index, name)| format!("required int64 {name} {};", time(index)));
        let texts = self.texts.iter().map(|name| format!("required binary {name} (STRING);"));
        let schema = format!("message history {{ {} }}", numbers.chain(texts).collect::<String>());
        let pairs = [(FOOTER_KEY, footer), ("checksum", BLANK_CHECKSUM.into())];
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(3)?))
            .set_statistics_enabled(EnabledStatistics::None)
            .set_dictionary_enabled(false)
            .set_key_value_metadata(Some(
                pairs.map(|(key, text)| KeyValue::new(key.into(), text)).into(),
            ));
        for name in self.numbers {
            properties = properties.set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
        }
        let (schema, properties) = (parse_message_type(&schema)?, properties.build());
        let mut file =
            SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties))?;
        let mut group = file.next_row_group()?;
        (0..N).try_for_each(|n| write::<Int64Type>(&mut group, rows.iter().map(|row| row.0[n])))?;
        for n in 0..T {
            write::<ByteArrayType>(&mut group, rows.iter().map(|row| row.1[n].clone()))?;
        }
        group.close()?;
        let mut bytes = file.into_inner()?;
        seal(&mut bytes);
        Ok(bytes)
    }

    /// Columns are found by name, so a later release can add some.
    pub fn decode(&self, mut bytes: Vec<u8>) -> Result<(Vec<Row<N, T>>, String)> {
        if seal(&mut bytes) == Some(false) {
            return Err(ParquetError::General("its checksum is wrong".into()));
        }
        let file = SerializedFileReader::new(Bytes::from(bytes))?;
        let pairs = file.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let footer = pairs.filter(|it| it.key == FOOTER_KEY).find_map(|it| it.value.clone());
        let footer =
            footer.filter(|_| file.num_row_groups() == 1).ok_or_else(|| lacks("footer"))?;
        let group = file.get_row_group(0)?;
        let blank = ([0; N], std::array::from_fn(|_| ByteArray::new()));
        let mut rows = vec![blank; group.metadata().num_rows().clamp(0, MOST_ROWS) as usize];
        for (n, name) in self.numbers.iter().enumerate() {
            let cells = read::<Int64Type>(&*group, name, rows.len())?;
            rows.iter_mut().zip(cells).for_each(|(row, cell)| row.0[n] = cell);
        }
        for (n, name) in self.texts.iter().enumerate() {
            let cells = read::<ByteArrayType>(&*group, name, rows.len())?;
            rows.iter_mut().zip(cells).for_each(|(row, cell)| row.1[n] = cell);
        }
        Ok((rows, footer))
    }
}

/// Puts the right checksum into a file that has one, and says whether that was there already.
fn seal(file: &mut [u8]) -> Option<bool> {
    let (words, zeros) = BLANK_CHECKSUM.split_at(BLANK_CHECKSUM.len() - CHECKSUM_DIGITS);
    let at = memchr::memmem::rfind(file, words.as_bytes())? + words.len();
    let found = file.get(at..at + CHECKSUM_DIGITS)?.to_vec();
    file[at..][..CHECKSUM_DIGITS].copy_from_slice(zeros.as_bytes());
    let right = format!("{:08x}", crc32fast::hash(file));
    file[at..][..CHECKSUM_DIGITS].copy_from_slice(right.as_bytes());
    Some(found == right.as_bytes())
}

fn write<T: DataType>(
    group: &mut SerializedRowGroupWriter<'_, Vec<u8>>,
    cells: impl Iterator<Item = T::T>,
) -> Result<()> {
    let mut column = group.next_column()?.ok_or_else(|| lacks("column"))?;
    column.typed::<T>().write_batch(&cells.collect::<Vec<_>>(), None, None)?;
    column.close()
}

fn read<T: DataType>(group: &dyn RowGroupReader, name: &str, rows: usize) -> Result<Vec<T::T>> {
    let index = group.metadata().columns().iter().position(|it| it.column_descr().name() == name);
    let column = group.get_column_reader(index.ok_or_else(|| lacks(name))?)?;
    let mut cells = Vec::with_capacity(rows);
    let mut column = T::get_column_reader(column).ok_or_else(|| lacks(name))?;
    column.read_records(rows, None, None, &mut cells)?;
    if cells.len() == rows { Ok(cells) } else { Err(lacks(name)) }
}

fn lacks(what: &str) -> ParquetError {
    ParquetError::General(format!("it lacks its {what}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_flipped_bit_gives_other_rows() {
        let columns = Columns { numbers: ["since", "until", "reads"], texts: ["tag"] };
        let row = |n: i64| ([n, n + 10, n * n], [ByteArray::from(&*format!("tag {}", n * 7919))]);
        let table = ((0..20).map(row).collect::<Vec<_>>(), "a footer".to_owned());
        let bytes = columns.encode(&table.0, table.1.clone()).unwrap();
        assert_eq!(columns.decode(bytes.clone()).unwrap(), table);
        for at in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1 << (at % 8);
            assert!(columns.decode(flipped).ok().is_none_or(|read| read == table), "byte {at}");
        }
    }
}
