//! A capture's folder. `docs/formats.md` has its format.

use std::fs::{DirBuilder, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::admin::{Activity, Buffered, Session};
use crate::error::Error;
use crate::live::{READINGS_FILE, READINGS_HEADER, Reading, TextReader};
use holdtime_core::dialect::Side;
use holdtime_core::time::Micros;

const STATEMENTS: &str = "queries.log.00000001";
const SETTINGS: &str = "settings.json";
/// A capture stops before it leaves less: the folder may be on the proxy's own disk.
const LEAST_FREE_BYTES: u64 = 256 << 20;
const POOL_TIMEOUT: u32 = 9001;

pub(super) struct Writer {
    folder: PathBuf,
    reader: TextReader,
    readings: BufWriter<File>,
    /// Made with the first statement.
    statements: Option<BufWriter<File>>,
    /// Readings that an earlier one may still follow.
    pending: Vec<(Micros, Reading)>,
    pub counts: Counts,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub statements: u64,
    pub lost: u64,
    pub snapshots: u64,
}

/// As ProxySQL writes it to an events log in JSON.
#[derive(Serialize)]
struct Record<'a> {
    client: &'a str,
    digest: &'a str,
    duration_us: Micros,
    endtime_timestamp_us: Micros,
    errno: u32,
    #[serde(skip_serializing_if = "str::is_empty")]
    error: &'a str,
    event: &'a str,
    hostgroup_id: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_insert_id: Option<u64>,
    query: &'a str,
    rows_affected: u64,
    rows_sent: u64,
    schemaname: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    server: &'a str,
    starttime_timestamp_us: Micros,
    thread_id: u64,
    username: &'a str,
}

/// Refuses a folder that has anything in it.
pub(super) fn check(folder: &Path) -> Result<(), Error> {
    match folder.read_dir().map(|mut entries| entries.next().is_none()) {
        Ok(false) => Err(Error::Usage(format!(
            "{} is not empty; give --output a new folder",
            folder.display()
        ))),
        Err(source) if source.kind() != io::ErrorKind::NotFound => {
            Err(Error::Create { path: folder.into(), source })
        }
        _ => Ok(()),
    }
}

impl Writer {
    /// Only its owner may read a new folder.
    pub fn create(folder: &Path, reader: TextReader) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        check_space(folder)?;
        let mut readings = BufWriter::new(File::create_new(folder.join(READINGS_FILE))?);
        writeln!(readings, "{READINGS_HEADER}")?;
        let (statements, pending, counts) = Default::default();
        Ok(Self { folder: folder.into(), reader, readings, statements, pending, counts })
    }

    pub fn take(&mut self, mut reading: Reading) -> io::Result<()> {
        match &mut reading {
            Reading::Settings { setup, .. } => {
                let path = self.folder.join(SETTINGS);
                if !path.exists() {
                    std::fs::write(path, format!("{setup:#}\n"))?;
                }
            }
            Reading::Snapshot(snapshot) => {
                self.counts.snapshots += 1;
                let sessions = snapshot.sessions.iter_mut().chain(&mut snapshot.outsiders);
                sessions.for_each(|session| self.trim(snapshot.side, session));
            }
            Reading::Lost { statements, .. } => self.counts.lost += *statements,
            Reading::Statements(batch) => {
                return batch.statements.iter().try_for_each(|it| self.statement(it));
            }
            Reading::CompleteTo(at) => {
                return self.write_to(*at).and_then(|()| check_space(&self.folder));
            }
            Reading::Gone { .. } | Reading::Down { .. } | Reading::Notice(_) => {}
        }
        self.pending.extend(reading.time().map(|at| (at, reading)));
        Ok(())
    }

    /// Writes out all that is from no later than `until`.
    pub fn write_to(&mut self, until: Micros) -> io::Result<()> {
        self.pending.sort_by_key(|(at, _)| *at);
        let ready = self.pending.partition_point(|(at, _)| *at <= until);
        for (_, reading) in self.pending.drain(..ready) {
            serde_json::to_writer(&mut self.readings, &reading)?;
            writeln!(self.readings)?;
        }
        self.statements.iter_mut().chain([&mut self.readings]).try_for_each(Write::flush)
    }

    /// Of a client that holds nothing and wants nothing, it is enough to know that it is there.
    fn trim(&self, side: Side, session: &mut Session) {
        if session.server.is_none() && session.activity == Activity::Idle {
            let (id, client, hostgroup) = (session.id, session.client.take(), session.hostgroup);
            *session = Session { id, client, hostgroup, ..Session::default() };
        }
        for text in session.statement.iter_mut().chain(&mut session.opening) {
            *text = self.reader.stored(side, text.as_bytes());
        }
    }

    fn statement(&mut self, statement: &Buffered) -> io::Result<()> {
        let keeps_literals = self.reader.keeps_literals;
        let record = Record {
            client: &statement.client,
            digest: &statement.digest,
            duration_us: statement.end - statement.start,
            endtime_timestamp_us: statement.end,
            errno: statement.errno,
            // A server's error may quote a value. The proxy's own names the hostgroup.
            error: if keeps_literals || statement.errno == POOL_TIMEOUT {
                &statement.error
            } else {
                ""
            },
            event: statement.event,
            hostgroup_id: statement.hostgroup.map_or(-1, i64::from),
            last_insert_id: Some(statement.insert_id)
                .filter(|&id| id != 0)
                .map(|id| if keeps_literals { id } else { 1 }),
            query: &self.reader.stored(Side::MySql, &statement.text),
            rows_affected: statement.rows_affected,
            rows_sent: statement.rows_sent,
            schemaname: &statement.schema,
            server: &statement.server,
            starttime_timestamp_us: statement.start,
            thread_id: statement.session,
            username: &statement.user,
        };
        let file = match &mut self.statements {
            Some(file) => file,
            None => self
                .statements
                .insert(BufWriter::new(File::create_new(self.folder.join(STATEMENTS))?)),
        };
        self.counts.statements += 1;
        serde_json::to_writer(&mut *file, &record)?;
        writeln!(file)
    }
}

fn check_space(folder: &Path) -> io::Result<()> {
    let space = rustix::fs::statvfs(folder)?;
    match space.f_bavail.saturating_mul(space.f_frsize) < LEAST_FREE_BYTES {
        true => Err(io::Error::other("its disk has less than 256 MiB free")),
        false => Ok(()),
    }
}
