//! The model on made-up logs, for what the captures of a real proxy do not cover.

mod allocations;
mod clocks;
mod findings;
mod properties;
mod recent;
mod roll_calls;
mod sessions;
mod study;
mod tag_cap;
mod waiting;

use std::rc::Rc;

use super::{Analysis, Options, Origin};
use crate::decode::{Audit, AuditEvent, Record, Statement};
use crate::output::Report;
use crate::settings::Settings;
use crate::time::{MILLISECOND, Micros, SECOND};
use crate::totals::Location;

const T0: Micros = 1_798_168_128 * SECOND;

/// Records in the order in which they were written. Times are milliseconds.
#[derive(Clone, Debug, Default)]
struct Log {
    records: Vec<Record<'static>>,
}

impl Log {
    /// A statement of one millisecond on hostgroup 0. `[x]` stands for the comment of tag `x`.
    fn run(&mut self, at: i64, thread_id: u64, text: &str) -> &mut Statement<'static> {
        let text = text.replace('[', "/* conn_tag:").replace(']', " */");
        self.records.push(Record::Statement(Statement {
            thread_id,
            hostgroup: Some(0),
            server: b"db:3306".into(),
            start: T0 + at * MILLISECOND,
            end: T0 + (at + 1) * MILLISECOND,
            text: text.into_bytes().into(),
            insert_id: Some(false),
            errno: Some(0),
            ..Statement::default()
        }));
        match self.records.last_mut() {
            Some(Record::Statement(statement)) => statement,
            _ => unreachable!(),
        }
    }

    /// A statement that the proxy answered.
    fn local(&mut self, at: i64, thread_id: u64, text: &str) {
        let statement = self.run(at, thread_id, text);
        (statement.hostgroup, statement.end) = (None, statement.start);
    }

    fn connect(&mut self, at: i64, thread_id: u64) {
        self.audit(at, thread_id, AuditEvent::Connect);
    }

    fn close(&mut self, at: i64, thread_id: u64) {
        self.audit(at, thread_id, AuditEvent::Close);
    }

    fn audit(&mut self, at: i64, thread_id: u64, event: AuditEvent) {
        let audit = Audit { event, thread_id, client: b"".into(), at: T0 + at * MILLISECOND };
        self.records.push(Record::Audit(audit));
    }

    fn sort(&mut self) {
        self.records.sort_by_key(Record::time);
    }

    /// Feeds it to an analysis, calling `between` before each record with that record's time.
    fn analyse(
        &self,
        options: Options,
        mut between: impl FnMut(&mut Analysis, Micros),
    ) -> Analysis {
        let mut analysis = Analysis::new(options);
        let proxy = analysis.add_proxy(String::new());
        let file: Rc<str> = "log".into();
        for (index, record) in self.records.iter().enumerate() {
            between(&mut analysis, record.time().unwrap());
            let location = Location { file: Rc::clone(&file), offset: index as u64 };
            let step = analysis.interpret(record, Origin { proxy, location, first_in_file: false });
            analysis.step(proxy, &mut step.unwrap());
        }
        analysis.finish_proxy(proxy);
        analysis.finish();
        analysis
    }

    fn report_with(&self, options: Options) -> Report {
        Report::new(&self.analyse(options, |_, _| {}), Vec::new())
    }

    fn report(&self) -> Report {
        self.report_with(Options::default())
    }
}

fn with_settings(json: &str) -> Options {
    Options { settings: Settings::parse(json).unwrap(), ..Options::default() }
}

/// Milliseconds executing, idle in a transaction, and pinned.
fn states(report: &Report, tag: &str) -> [i64; 3] {
    report.tags.iter().find(|row| row.tag == tag).map_or([0; 3], |row| {
        let states = [row.executing_seconds, row.idle_in_transaction_seconds, row.pinned_seconds];
        states.map(|seconds| (seconds * 1000.0).round() as i64)
    })
}

#[track_caller]
fn assert_warns(report: &Report, text: &str) {
    assert!(report.warnings.iter().any(|warning| warning.contains(text)), "{:#?}", report.warnings);
}
