//! One row for each hold, as JSON Lines or Parquet.

mod parquet;
mod row;

use std::io::{self, Write};

use holdtime_core::hold::Batch;
use holdtime_core::profile::HoldJoiner;
use holdtime_core::time::Window;

use self::parquet::Parquet;
use self::row::Row;
use crate::render::text::safe_json;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    /// One JSON object on each line
    #[value(alias = "ndjson", alias = "json")]
    Jsonl,
    Parquet,
}

pub(crate) struct Exporter<W: Write + Send> {
    holds: HoldJoiner,
    sink: Sink<W>,
    rows: u64,
}

enum Sink<W: Write + Send> {
    Lines(W),
    Parquet(Box<Parquet<W>>),
}

impl<W: Write + Send> Exporter<W> {
    pub fn new(format: Format, window: Window, out: W) -> Self {
        let sink = match format {
            Format::Jsonl => Sink::Lines(out),
            Format::Parquet => Sink::Parquet(Box::new(Parquet::new(out))),
        };
        Self { holds: HoldJoiner::new(window), sink, rows: 0 }
    }

    /// Writes the holds that the batch ends.
    pub fn add(&mut self, batch: &Batch) -> io::Result<()> {
        for row in batch.segments.iter().filter_map(|it| Row::of(self.holds.add(it)?)) {
            self.rows += 1;
            match &mut self.sink {
                Sink::Lines(out) => writeln!(out, "{}", safe_json(&serde_json::to_string(&row)?))?,
                Sink::Parquet(parquet) => parquet.push(row)?,
            }
        }
        Ok(())
    }

    /// Gives the number of rows.
    pub fn finish(self) -> io::Result<u64> {
        match self.sink {
            Sink::Lines(mut out) => out.flush()?,
            Sink::Parquet(parquet) => parquet.finish()?,
        }
        Ok(self.rows)
    }
}
