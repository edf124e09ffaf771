//! One ProxySQL: turns its records into events, and hands them to the pipeline of their side.

use std::rc::Rc;
use std::sync::Arc;

use holdtime_core::dialect::Side;
use holdtime_core::event::{Audit, AuditKind, Event, Location, SessionKey};
use holdtime_core::evidence::Fault;
use holdtime_core::hold::{Batch, OpenHold};
use holdtime_core::parse::{Options, Parser};
use holdtime_core::pipeline::Pipeline;
use holdtime_core::saved;
use holdtime_core::settings::ProxySettings;
use holdtime_core::time::{Micros, Window};
use holdtime_log::{AuditEvent, DamageKind, Item, Log, Loss, Record};

use super::record::{record, side};

const SIDES: [Side; 2] = [Side::MySql, Side::Postgres];

pub(crate) struct Proxy {
    /// In the order of [`SIDES`].
    sides: [(Parser, Pipeline); 2],
    /// Of the latest record. It is kept so that the file's name is not cloned for each.
    location: Location,
    lost_statements: u64,
}

impl Proxy {
    pub fn new(name: &str, settings: &ProxySettings, options: &Options, window: Window) -> Self {
        let name = Rc::<str>::from(name);
        let sides = SIDES.map(|side| {
            let parser = Parser::new(Rc::clone(&name), side, settings.side(side), options.clone());
            (parser, Pipeline::new(Rc::clone(&name), side, settings.side(side), window))
        });
        Self { sides, location: Location { file: "".into(), offset: 0 }, lost_statements: 0 }
    }

    /// Takes the next item of one of its logs.
    #[inline]
    pub fn take(&mut self, log: Log, item: Item<'_>) {
        let (fault, bytes) = match item {
            Item::Record { record, file, offset, first_in_file } => {
                self.locate(file, offset);
                return self.take_record(&record, first_in_file);
            }
            Item::Damage { kind, file, offset, bytes } => {
                self.locate(file, offset);
                let fault = match kind {
                    DamageKind::Torn => Fault::TornRecord,
                    DamageKind::NulRun => Fault::NulRun,
                    DamageKind::Garbage => Fault::Garbage,
                    DamageKind::UnknownEvent => Fault::UnknownEvent,
                    DamageKind::TooLong => Fault::TooLong,
                };
                (fault, bytes)
            }
            Item::Missing { cause, file, offset, bytes } => {
                self.locate(file, offset);
                (
                    if cause == Loss::CutShort { Fault::CutShort } else { Fault::Missing },
                    bytes.unwrap_or(0),
                )
            }
        };
        self.sides[side(log.side) as usize].1.damage(
            fault,
            Some(&self.location),
            bytes,
            !log.is_audit,
        );
    }

    /// Takes a statement that is from no file.
    pub fn take_statement(&mut self, statement: &holdtime_log::Statement<'_>) {
        let (parser, pipeline) = &mut self.sides[side(statement.side) as usize];
        pipeline.push(Event::Statement(parser.statement(&record(statement), None, false)), None);
    }

    /// The memory buffer dropped so many statements. The rest go on being replayed.
    pub fn lost_statements(&mut self, count: u64) {
        self.lost_statements += count;
    }

    pub fn push(&mut self, side: Side, event: Event) {
        self.sides[side as usize].1.push(event, None);
    }

    /// The proxy or its logs are gone: see [`Event::Gone`].
    pub fn gone(&mut self, at: Micros) {
        SIDES.into_iter().for_each(|side| self.push(side, Event::Gone(at)));
    }

    pub fn parser(&mut self, side: Side) -> &mut Parser {
        &mut self.sides[side as usize].0
    }

    /// This side has an audit log, which may have no record yet.
    pub fn expect_audit(&mut self, side: Side) {
        self.sides[side as usize].1.expect_audit();
    }

    /// The proxy has these settings from this time on.
    pub fn set_settings(&mut self, at: Micros, settings: &ProxySettings) {
        for (side, (parser, pipeline)) in SIDES.into_iter().zip(&mut self.sides) {
            parser.set_settings(settings.side(side));
            pipeline.push(Event::Settings(at, settings.side(side)), None);
        }
    }

    /// See [`Pipeline::settle`].
    pub fn settle(&mut self, read_to: Micros) -> Vec<Batch> {
        self.batches(|pipeline| [pipeline.settle(read_to)]).collect()
    }

    /// See [`Pipeline::advance`].
    pub fn advance(&mut self, now: Micros) -> Vec<Batch> {
        self.batches(|pipeline| [pipeline.advance(now)]).collect()
    }

    /// See [`Pipeline::finish`].
    pub fn finish(&mut self) -> impl Iterator<Item = Batch> {
        self.batches(Pipeline::finish)
    }

    pub fn pipelines(&self) -> impl Iterator<Item = &Pipeline> {
        self.sides.iter().map(|(_, pipeline)| pipeline)
    }

    /// See [`Pipeline::unsettled`].
    pub fn unsettled(&self) -> Vec<Batch> {
        self.pipelines().flat_map(Pipeline::unsettled).collect()
    }

    /// The open holds and the unsettled view, with all that has been read replayed up to `now`. It
    /// copies the pipelines, and a record that is still in a worker's buffer may yet change it.
    pub fn present(&self, now: Micros) -> (Vec<OpenHold>, Vec<Batch>) {
        let (mut holds, mut batches) = (Vec::new(), Vec::new());
        for mut copy in self.pipelines().cloned() {
            batches.extend(copy.advance(now + copy.replay_delay()).split());
            batches.extend(copy.unsettled());
            holds.extend(copy.open_holds());
        }
        (holds, batches)
    }

    pub fn open_holds(&self) -> Vec<OpenHold> {
        self.pipelines().flat_map(Pipeline::open_holds).collect()
    }

    /// See [`Pipeline::checkpoint`]. Call it right after `settle` or `advance`.
    pub fn checkpoint(&self) -> Vec<(Side, Batch, saved::Replay)> {
        let of = |(side, pipeline): (Side, &Pipeline)| {
            let (batch, replay) = pipeline.checkpoint();
            (side, batch, replay)
        };
        SIDES.into_iter().zip(self.pipelines()).map(of).collect()
    }

    pub fn resume(&mut self, side: Side, replay: &saved::Replay) {
        self.sides[side as usize].1.resume(replay);
    }

    /// What each pipeline gives, with what its parser has noticed.
    fn batches<'a, B: IntoIterator<Item = Batch>>(
        &'a mut self,
        mut take: impl FnMut(&'a mut Pipeline) -> B,
    ) -> impl Iterator<Item = Batch> {
        let lost = &mut self.lost_statements;
        let batches = self.sides.iter_mut().flat_map(move |(parser, pipeline)| {
            let mut noticed = parser.take_evidence();
            noticed.counts.lost_statements += std::mem::take(lost);
            take(pipeline).into_iter().map(move |mut batch| {
                batch.evidence.merge(&std::mem::take(&mut noticed));
                batch
            })
        });
        batches.filter(|batch| !batch.is_empty()).flat_map(Batch::split)
    }

    #[inline]
    fn locate(&mut self, file: &Arc<str>, offset: u64) {
        if !Arc::ptr_eq(file, &self.location.file) {
            self.location.file = Arc::clone(file);
        }
        self.location.offset = offset;
    }

    #[inline]
    fn take_record(&mut self, logged: &Record<'_>, is_first_in_file: bool) {
        let ((parser, pipeline), location) =
            (&mut self.sides[side(logged.side()) as usize], Some(&self.location));
        let event = match logged {
            Record::Statement(statement) => {
                Event::Statement(parser.statement(&record(statement), location, is_first_in_file))
            }
            Record::Audit(audit) => Event::Audit(Audit {
                session: SessionKey::new(audit.thread_id, &audit.client),
                kind: match audit.event {
                    AuditEvent::Connect => AuditKind::Connect,
                    AuditEvent::Quit => AuditKind::Quit,
                    AuditEvent::Close => AuditKind::Close,
                    AuditEvent::Other => AuditKind::Other,
                },
                at: audit.at,
                is_first_in_file,
            }),
        };
        pipeline.push(event, location);
    }
}
