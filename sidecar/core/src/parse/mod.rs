//! Turns a record into an event: reads its SQL, follows the query rules, and applies `--by` and the
//! filters.

mod comments;
mod names;
mod options;
mod record;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use self::comments::Comments;
pub use self::names::printable as printable_name;
use self::names::{LONGEST_NAME_BYTES, Names};
pub use self::options::{Filters, GroupBy, Options};
pub use self::record::Record;
use crate::dialect::Side;
use crate::event::{Command, Details, Location, Login, SessionKey, Statement};
use crate::evidence::{Evidence, Fault};
use crate::pool::Pool;
use crate::settings::{Request, Settings};
use crate::sql::{
    Access, DEFAULT_TAG_KEY, LONGEST_SHOWN_BYTES, Scanner, Shape, Shapes, TagKeys, excerpt,
    listed_keys,
};
use crate::tag::Tag;
use crate::time::{HOUR, Micros};

/// `conn_tag`, and then what frameworks write of themselves: Rails, Laravel and Django for a
/// request, Rails for a job, sqlcommenter's other ports, and dbt.
pub const DEFAULT_KEYS: [&str; 5] =
    [DEFAULT_TAG_KEY, "controller#action", "job", "route", "node_id"];
/// A start this long before the end is damage.
const LONGEST_STATEMENT: Micros = 30 * 24 * HOUR;

/// Reads the statements of one side of one proxy.
pub struct Parser {
    side: Side,
    settings: Rc<Settings>,
    options: Options,
    scanner: Scanner,
    shapes: Shapes,
    names: Names,
    comments: Comments,
    /// Which of [`DEFAULT_KEYS`] have given a tag since the evidence was last taken.
    default_keys_used: [bool; DEFAULT_KEYS.len()],
    has_seen_conn_tag: bool,
    evidence: Evidence,
}

/// What a row of the process list has in common with a statement.
pub struct Row {
    /// Who the session is.
    pub login: Rc<Login>,
    /// `None` if the row has no hostgroup.
    pub pool: Option<Pool>,
    /// `None` if it has no tag.
    pub tag: Option<Tag>,
    /// `None` if it has no text.
    pub shape: Option<Rc<Shape>>,
}

impl Parser {
    /// `proxy` is the name that its pools get.
    pub fn new(proxy: Rc<str>, side: Side, settings: Rc<Settings>, options: Options) -> Self {
        let keys = options.tag_keys.as_deref().map_or(TagKeys::new(&DEFAULT_KEYS), TagKeys::new);
        Self {
            side,
            scanner: Scanner::new(side),
            shapes: Shapes::new(side, Rc::clone(&settings)),
            names: Names::new(proxy, side),
            comments: Comments::new(keys, options.details),
            settings,
            options,
            default_keys_used: Default::default(),
            has_seen_conn_tag: false,
            evidence: Evidence::default(),
        }
    }

    /// For the statements from here on.
    pub fn set_settings(&mut self, settings: Rc<Settings>) {
        self.shapes = Shapes::new(self.side, Rc::clone(&settings));
        self.settings = settings;
    }

    /// Whether a statement has had a `conn_tag`, while no keys were given.
    pub fn has_seen_conn_tag(&self) -> bool {
        self.has_seen_conn_tag
    }

    /// Takes no more tags from the frameworks' keys, unless those were given.
    pub fn stop_natural_keys(&mut self) {
        if self.options.tag_keys.is_none() {
            self.comments = Comments::new(TagKeys::new(&[DEFAULT_TAG_KEY]), self.options.details);
        }
    }

    /// What has been noticed since the last call.
    pub fn take_evidence(&mut self) -> Evidence {
        let used =
            DEFAULT_KEYS.into_iter().zip(std::mem::take(&mut self.default_keys_used)).skip(1);
        let natural_keys =
            used.filter(|(_, is_used)| *is_used).map(|(key, _)| key.into()).collect();
        Evidence { natural_keys, ..std::mem::take(&mut self.evidence) }
    }

    /// The pool of this server. With no server, it is the stand-in that takes pool timeouts.
    pub fn pool(&mut self, hostgroup: Option<u32>, server: &[u8]) -> Pool {
        self.names.pool(hostgroup, server)
    }

    /// Reads a row of the process list, of which only the names and the text count. It adds nothing
    /// to the evidence. An empty text is none.
    pub fn row(&mut self, record: &Record<'_>) -> Row {
        let shape = self.shapes.of_text(record.text, &mut self.scanner);
        let (found, _) = self.read_comments(record.text);
        let tag = self.charged(record, record.hostgroup, &shape, found);
        Row {
            login: self.names.login([record.client, record.user, record.schema]),
            pool: record.hostgroup.map(|id| self.names.pool(Some(id), record.server)),
            tag,
            shape: (!record.text.is_empty()).then_some(shape),
        }
    }

    /// Reads a statement. `location` is needed only if it turns out to be damaged.
    pub fn statement(
        &mut self,
        record: &Record<'_>,
        location: Option<&Location>,
        is_first_in_file: bool,
    ) -> Statement {
        let (mut start, mut end, text) = (record.start, record.end, record.text);
        if !(0..LONGEST_STATEMENT).contains(&(end - start)) {
            self.evidence.fault(Fault::BadDuration, location);
            (start, end) = (start.max(end), start.max(end));
        }
        let pool = match record.hostgroup {
            Some(id) if record.server.is_empty() => self.names.pool(Some(id), b"(unknown)"),
            Some(id) => self.names.pool(Some(id), record.server),
            None if record.error.is_empty() => self.names.pool(None, b""),
            None => self.names.pool(record.awaited_hostgroup(), b""),
        };
        let shape = self.shapes.of_text(text, &mut self.scanner);
        let (found, traced) = self.read_comments(text);
        self.count(record, &shape, found.is_some());
        let tag = self.charged(record, pool.hostgroup.id, &shape, found);

        let ruling = self.settings.rules.apply(&shape.query_rules, || Request {
            user: record.user,
            schema: record.schema,
            host: record.host(),
            text,
        });
        // The proxy delays no prepared statement.
        let delay = match record.command {
            Command::Query => self.settings.default_query_delay + ruling.delay.unwrap_or(0),
            _ => 0,
        };
        let failure = record.failure(end - start - delay);
        Statement {
            session: SessionKey::new(record.thread_id, record.client),
            start: (start + delay).min(end),
            is_delayed: delay > 0,
            end,
            pool,
            tag,
            command: record.command,
            failure,
            errno: record.errno.and_then(|errno| errno.try_into().ok()).unwrap_or(0),
            multiplex: ruling.multiplex,
            has_leading_comment: self.scanner.leading_comment(),
            is_bare_end: text.eq_ignore_ascii_case(b"commit")
                || text.eq_ignore_ascii_case(b"rollback"),
            has_insert_id: record.insert_id == Some(true),
            // Releases too old to log insert ids do not pin on warnings either.
            has_warning: shape.is_insert_ignore
                && self.settings.handle_warnings
                && (record.rows_affected, record.insert_id, failure)
                    == (Some(0), Some(false), None)
                && record.command != Command::Prepare,
            is_first_in_file,
            login: (self.options.details)
                .then(|| self.names.login([record.client, record.user, record.schema])),
            details: if self.options.literals { Some(with_literal(traced, text)) } else { traced },
            shape,
        }
    }

    /// The tag and the trace id in the comments of the text that was last scanned.
    #[inline]
    fn read_comments(&mut self, text: &[u8]) -> (Option<Tag>, Option<Rc<Details>>) {
        let Some(meaning) = self.comments.read(text, &self.scanner, &mut self.names).cloned()
        else {
            return (None, None);
        };
        if let (Some((_, rank)), None) = (&meaning.tag, &self.options.tag_keys) {
            self.default_keys_used[*rank] |= self.options.by == GroupBy::Tag;
            if *rank == 0 && !std::mem::replace(&mut self.has_seen_conn_tag, true) {
                self.stop_natural_keys();
            }
        }
        (meaning.tag.map(|(tag, _)| tag), meaning.traced)
    }

    /// What a statement is charged to, given the tag that its comments have.
    #[inline]
    fn charged(
        &mut self,
        record: &Record<'_>,
        hostgroup: Option<u32>,
        shape: &Shape,
        found: Option<Tag>,
    ) -> Option<Tag> {
        match self.options.by {
            _ if !self.options.filters.pass(hostgroup, record.user, record.schema) => {
                Some(Tag::filtered_out())
            }
            GroupBy::Tag => found,
            GroupBy::User => Some(self.names.tag(record.user)),
            GroupBy::Client => Some(self.names.tag(record.host())),
            GroupBy::Schema => Some(self.names.tag(record.schema)),
            // A transaction is known by its first real statement, not by BEGIN.
            GroupBy::Digest if shape.access == Access::None && !shape.may_pin() => None,
            GroupBy::Digest => {
                let room = LONGEST_NAME_BYTES - 2 * '…'.len_utf8();
                Some(self.names.tag(excerpt(shape.text.as_bytes(), room).as_bytes()))
            }
        }
    }

    #[inline]
    fn count(&mut self, record: &Record<'_>, shape: &Shape, has_key: bool) {
        let (counts, dialect) = (&mut self.evidence.counts, self.side.dialect());
        counts.events += 1;
        counts.reads += u64::from(shape.access.is_read());
        counts.without_errno +=
            u64::from(record.errno.is_none() && !dialect.pinning_errors.is_empty());
        counts.without_insert_id += u64::from(record.insert_id.is_none() && dialect.insert_ids_pin);
        counts.with_insert_id += u64::from(record.insert_id == Some(true));
        counts.without_digest += u64::from(record.undigested && self.settings.query_digests);
        match has_key {
            true if self.scanner.leading_comment() => counts.leading_tags += 1,
            true => counts.other_tags += 1,
            false => {
                let keys = self.scanner.comments(record.text).flat_map(listed_keys);
                keys.for_each(|key| self.evidence.other_key(key, 1));
            }
        }
    }
}

fn with_literal(traced: Option<Rc<Details>>, text: &[u8]) -> Rc<Details> {
    let trace_id = traced.and_then(|it| it.trace_id.clone());
    Rc::new(Details { trace_id, literal: Some(excerpt(text, LONGEST_SHOWN_BYTES).into()) })
}
