//! Turns a record into a step of the hold model: reads its SQL, and applies `--by` and the filters.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use smallvec::SmallVec;

use super::{Options, READ_AHEAD};
use crate::decode::{Command, Record, Statement};
use crate::hash::stable;
use crate::hold::{Call, Notice, SessionKey, Step};
use crate::settings::Settings;
use crate::sql::{Access, Effect, LONGEST_SHOWN_BYTES, Scanner, Shapes, excerpt, tag, tidy};
use crate::study::{Login, Particulars, Plan, Text};
use crate::time::{MILLISECOND, Micros, NEVER, SECOND};
use crate::totals::{Fault, GroupId, Location, Overlap, Pool, PoolId, Totals};

const POOL_TIMEOUT: u32 = 9001;
/// The proxy's own answers take no time, so in a log without error numbers one that took this
/// long has waited for the pool in vain.
const SHORTEST_POOL_TIMEOUT: Micros = 50 * MILLISECOND;
/// A start this long before the end is damage.
const LONGEST_STATEMENT: Micros = 30 * 24 * 3600 * SECOND;

/// Beyond this many, a new server is taken together with all other new ones of its proxy.
const MAX_POOLS: usize = 10_000;
/// The cache of users and schemas starts afresh beyond this many.
const MAX_LOGINS: usize = 1_000;
/// More than any host name and port, user or schema.
const LONGEST_NAME_BYTES: usize = 300;

/// What time is charged to.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum GroupBy {
    /// The tag in the statement's comments
    Tag,
    /// The MySQL user
    User,
    /// The client's address, without its port
    Client,
    /// The default schema
    Schema,
    /// The statement without its literals; for a transaction, its first read or write
    Digest,
}

/// An empty list lets everything through.
#[derive(Clone, Debug, Default)]
pub(crate) struct Filters {
    pub hostgroups: Vec<u32>,
    pub users: Vec<String>,
    pub schemas: Vec<String>,
}

/// Where a record was found.
pub(crate) struct Origin {
    pub proxy: usize,
    pub location: Location,
    pub first_in_file: bool,
}

pub(super) struct Interpreter {
    scanner: Scanner,
    shapes: Shapes,
    /// By a hash of proxy, hostgroup and server.
    pools: HashMap<u64, PoolId>,
    last_pool: PoolId,
    /// By a hash of user and schema.
    logins: HashMap<u64, Rc<Login>>,
    /// Of the latest calls, oldest first. Once a call is gone, a new one has its room.
    particulars: VecDeque<Rc<Particulars>>,
}

impl Filters {
    fn pass(&self, statement: &Statement<'_>, hostgroup: Option<u32>) -> bool {
        let any_of = |names: &[String], name: &[u8]| {
            names.is_empty() || names.iter().any(|wanted| wanted.as_bytes() == name)
        };
        (self.hostgroups.is_empty() || hostgroup.is_some_and(|id| self.hostgroups.contains(&id)))
            && any_of(&self.users, &statement.user)
            && any_of(&self.schemas, &statement.schema)
    }
}

impl Default for Interpreter {
    fn default() -> Self {
        Self::new(&Settings::default(), &[])
    }
}

impl Interpreter {
    pub fn new(settings: &Settings, pools: &[Pool]) -> Self {
        let mut shapes = Shapes::new(&settings.keep_multiplexing_variables);
        let excuses = settings.excuses.clone();
        shapes.excuses = Box::new(move |digest| excuses.cover(digest));
        let key = |pool: &Pool| hash((pool.proxy, pool.hostgroup, pool.server.as_bytes()));
        let pools = pools.iter().enumerate().map(|(index, pool)| (key(pool), PoolId(index)));
        Self {
            scanner: Scanner::default(),
            shapes,
            pools: pools.collect(),
            last_pool: PoolId::default(),
            logins: HashMap::default(),
            particulars: VecDeque::new(),
        }
    }

    /// With no server, it is the stand-in that takes pool timeouts.
    pub fn pool(
        &mut self,
        (proxy, hostgroup, server): (usize, Option<u32>, &[u8]),
        skew: Micros,
        options: &Options,
        totals: &mut Totals,
    ) -> PoolId {
        let key = hash((proxy, hostgroup, server));
        if totals.pools.len() >= MAX_POOLS && hostgroup.is_some() && !self.pools.contains_key(&key)
        {
            return self.pool((proxy, None, b"(over cap)"), skew, options, totals);
        }
        *self.pools.entry(key).or_insert_with(|| {
            let server = String::from_utf8_lossy(server).into_owned();
            let size = hostgroup.and_then(|id| options.settings.pool_sizes.get(id, &server));
            let (size, held) = (size.filter(|_| !server.is_empty()), Overlap::default());
            totals.pools.push(Pool {
                proxy,
                hostgroup,
                server,
                size,
                skew,
                held,
                first_held: NEVER,
                has_written: false,
            });
            PoolId(totals.pools.len() - 1)
        })
    }

    /// The group of a statement that is not from the log.
    pub fn group(
        &mut self,
        text: &[u8],
        options: &Options,
        totals: &mut Totals,
    ) -> Option<GroupId> {
        self.scanner.scan(text);
        tag::find(self.scanner.comments(text), &options.tag_keys).map(|tag| totals.groups.id(&tag))
    }

    pub fn step(
        &mut self,
        record: &Record<'_>,
        origin: Origin,
        skew: Micros,
        options: &Options,
        totals: &mut Totals,
    ) -> Option<Step> {
        match record {
            Record::Statement(statement) => {
                Some(Step::Call(self.call(statement, origin, skew, options, totals)))
            }
            Record::Audit(audit) => Some(Step::Notice(Notice {
                session: session_key(audit.thread_id, &audit.client),
                event: audit.event,
                at: audit.at,
                location: origin.location,
                first_in_file: origin.first_in_file,
            })),
            Record::Metadata => None,
        }
    }

    fn call(
        &mut self,
        statement: &Statement<'_>,
        origin: Origin,
        skew: Micros,
        options: &Options,
        totals: &mut Totals,
    ) -> Call {
        let (start, end) = observe(statement, &origin.location, totals);
        let pool_timeout = statement.hostgroup.is_none()
            && statement.errno.map_or(end - start >= SHORTEST_POOL_TIMEOUT, |e| e == POOL_TIMEOUT);
        let hostgroup = statement.hostgroup.or_else(|| awaited_hostgroup(&statement.error));
        let server = if statement.hostgroup.is_some() { &statement.server[..] } else { &[] };
        let server = &server[..server.len().min(LONGEST_NAME_BYTES)];
        let is_here = |pool: &Pool| {
            (pool.proxy, pool.hostgroup, pool.server.as_bytes())
                == (origin.proxy, hostgroup, server)
        };
        if !totals.pools.get(self.last_pool.0).is_some_and(is_here) {
            self.last_pool = self.pool((origin.proxy, hostgroup, server), skew, options, totals);
        }
        let pool = self.last_pool;

        let text = &statement.text[..];
        let shape = self.shapes.of_text(text, &mut self.scanner);
        if options.by == GroupBy::Digest {
            self.scanner.scan(text);
        }
        totals.observations.reads += u64::from(shape.access.is_read());
        // A replica refuses a write, and allows a temporary table or a procedure that only reads.
        let has_written = &mut totals.pools[pool.0].has_written;
        *has_written |= !*has_written
            && shape.access == Access::Write
            && shape.effects.contains(&Effect::UseTable)
            && !shape.effects.contains(&Effect::Call)
            && statement.command != Command::Prepare
            && statement.hostgroup.is_some()
            && statement.errno.unwrap_or(0) == 0;
        let tag = tag::find(self.scanner.comments(text), &options.tag_keys);
        let digest = (options.by == GroupBy::Digest).then(|| tidy(self.scanner.digest()));
        let name = match options.by {
            GroupBy::Tag => tag.as_deref(),
            GroupBy::User => Some(&statement.user[..]),
            GroupBy::Client => Some(host(&statement.client)),
            GroupBy::Schema => Some(&statement.schema[..]),
            // A transaction is known by its first real statement, not by BEGIN.
            GroupBy::Digest if shape.access == Access::None && !shape.may_pin() => None,
            GroupBy::Digest => digest.as_deref(),
        };
        let group = match name {
            _ if !options.filters.pass(statement, hostgroup) => Some(GroupId::FILTERED_OUT),
            Some([]) => Some(totals.groups.of_statement(b"(none)", end - start)),
            Some(name) => Some(totals.groups.of_statement(name, end - start)),
            None => None,
        };
        // Junk tags would each be a kind of statement, and push out what is known of the real ones.
        let is_junk =
            options.by == GroupBy::Tag && group.is_some_and(|id| totals.groups.is_candidate(id));
        let timed_tag = tag.as_deref().filter(|_| !is_junk).unwrap_or_default();
        let timing_key = stable(shape.id ^ pool.0 as u64, timed_tag);
        let seen = &mut totals.observations;
        match tag {
            Some(_) if self.scanner.leading_comment() => seen.leading_tags += 1,
            Some(_) => seen.other_tags += 1,
            None => self.scanner.comments(text).flat_map(tag::keys).for_each(|k| seen.other_key(k)),
        }

        let plan = options.study.as_ref().filter(|plan| plan.tells_of_holds());
        Call {
            particulars: plan.map(|plan| self.particulars(statement, plan)),
            session: session_key(statement.thread_id, &statement.client),
            command: statement.command,
            start,
            end,
            hostgroup: statement.hostgroup,
            pool,
            group,
            timing_key,
            shape,
            leading_comment: self.scanner.leading_comment(),
            bare_boundary: text.eq_ignore_ascii_case(b"commit")
                || text.eq_ignore_ascii_case(b"rollback"),
            insert_id: statement.insert_id == Some(true),
            errno: statement.errno.unwrap_or(0),
            pool_timeout,
            location: origin.location,
            first_in_file: origin.first_in_file,
        }
    }

    /// Of the statement that was last scanned.
    fn particulars(&mut self, statement: &Statement<'_>, plan: &Plan) -> Rc<Particulars> {
        let [client, user, schema] = [&statement.client, &statement.user, &statement.schema]
            .map(|name| &name[..name.len().min(LONGEST_NAME_BYTES)]);
        if self.logins.len() >= MAX_LOGINS {
            self.logins.clear();
        }
        let login = self.logins.entry(hash((user, schema))).or_insert_with(|| {
            let [user, schema] = [user, schema].map(|name| String::from_utf8_lossy(name).into());
            Rc::new(Login { user, schema })
        });
        let text = &statement.text[..];
        let trace = tag::trace_id(self.scanner.comments(text));
        let is_full = self.particulars.len() > 16 * READ_AHEAD;
        let spare = self.particulars.pop_front_if(|it| is_full || Rc::strong_count(it) == 1);
        let mut particulars = spare.unwrap_or_default();
        *Rc::make_mut(&mut particulars) = Particulars {
            client: SmallVec::from_slice(client),
            login: Some(Rc::clone(login)),
            trace: SmallVec::from_slice(trace.unwrap_or_default().as_bytes()),
            verbatim: plan
                .keeps_literals
                .then(|| Text::new(excerpt(text, LONGEST_SHOWN_BYTES).into())),
        };
        self.particulars.push_back(Rc::clone(&particulars));
        particulars
    }
}

/// Counts the record and what it lacks, and gives a start and an end that make sense.
fn observe(
    statement: &Statement<'_>,
    location: &Location,
    totals: &mut Totals,
) -> (Micros, Micros) {
    let seen = &mut totals.observations;
    seen.events += 1;
    seen.without_errno += u64::from(statement.errno.is_none());
    seen.without_insert_id += u64::from(statement.insert_id.is_none());
    seen.with_insert_id += u64::from(statement.insert_id == Some(true));
    seen.without_digest += u64::from(statement.undigested);
    if statement.repaired {
        seen.fault(Fault::InvalidUtf8, location);
    }
    let Statement { start, end, .. } = *statement;
    if (0..LONGEST_STATEMENT).contains(&(end - start)) {
        return (start, end);
    }
    seen.fault(Fault::BadDuration, location);
    (start.max(end), start.max(end))
}

fn hash(value: impl std::hash::Hash) -> u64 {
    FixedState::default().hash_one(value)
}

pub(super) fn session_key(thread_id: u64, client: &[u8]) -> SessionKey {
    SessionKey { thread_id, client: stable(0, client) }
}

/// An IPv6 address has no brackets, but the port is always last.
fn host(client: &[u8]) -> &[u8] {
    memchr::memrchr(b':', client).map_or(client, |colon| &client[..colon])
}

/// From "Max connect timeout reached while reaching hostgroup 0 after 300ms".
fn awaited_hostgroup(error: &[u8]) -> Option<u32> {
    let (_, rest) = str::from_utf8(error).ok()?.split_once("reaching hostgroup ")?;
    rest.split(' ').next()?.parse().ok()
}
