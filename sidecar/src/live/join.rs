//! Adds to each session of a snapshot what its backend knows of its connection.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::text::TextReader;
use crate::admin::{Activity, Session, Snapshot};
use crate::backend::{Connection, Place, Probe, Statement, Transaction};
use holdtime_core::dialect::{PinCause, Side};
use holdtime_core::time::Micros;

/// The statement with the insert id, and the five that the proxy then keeps the connection for.
const INSERT_ID_REACH: usize = 6;

/// What a statement has, in upper case, if it is the cause of a pin.
const MARKS: [(PinCause, &[&str]); 7] = [
    (PinCause::Variable, &["@"]),
    (PinCause::GetLock, &["GET_LOCK"]),
    (PinCause::TemporaryTable, &["TEMPORARY"]),
    (PinCause::FoundRows, &["SQL_CALC_FOUND_ROWS"]),
    (PinCause::TextPrepare, &["PREPARE "]),
    (PinCause::LockTables, &["LOCK TABLE", "WITH READ LOCK"]),
    (PinCause::SqlLogBin, &["SQL_LOG_BIN"]),
];

pub(super) struct Join<'a> {
    /// The address at which the probe was made.
    pub backend: &'a str,
    pub probe: &'a Probe,
    pub reader: &'a TextReader,
    /// The proxy's clock less ours.
    pub clock_offset: Micros,
}

impl Join<'_> {
    /// Gives how many of the sessions on this backend it did not find there.
    pub fn complete(&self, snapshot: &mut Snapshot) -> usize {
        let by_id: BTreeMap<_, _> = self.probe.connections.iter().map(|it| (it.id, it)).collect();
        let mut by_port = BTreeMap::<_, Vec<_>>::new();
        by_id.values().for_each(|it| by_port.entry(it.port).or_default().push(*it));

        let since_list = self.probe.at + self.clock_offset - snapshot.to;
        let (mut joined, mut blockers, mut missing) = (BTreeSet::new(), Vec::new(), 0);
        let is_here = |session: &&mut Session| session.backend.as_deref() == Some(self.backend);
        for session in snapshot.sessions.iter_mut().filter(is_here) {
            let port = session.link.as_ref().and_then(|link| link.local_port);
            let connection = match session.connection {
                Some(id) => by_id.get(&id).copied(),
                None => port.and_then(|_| same_client(by_port.get(&port)?, session)),
            };
            let Some(connection) = connection else {
                missing += 1;
                continue;
            };
            // An idle session's last statement began before it became idle.
            let idle_for = session.unchanged_for.filter(|_| session.activity == Activity::Idle);
            let least_age = since_list + idle_for.unwrap_or(0).min(snapshot.to - snapshot.from);
            self.describe(snapshot.side, session, connection, least_age);
            joined.insert(connection.id);
            blockers.extend(session.wait.iter().flat_map(|wait| wait.blockers.clone()));
        }
        while let Some(id) = blockers.pop() {
            if let Some(connection) = by_id.get(&id).filter(|_| joined.insert(id)) {
                let outsider = self.outsider(snapshot.side, connection);
                blockers.extend(outsider.wait.iter().flat_map(|wait| wait.blockers.clone()));
                snapshot.outsiders.push(outsider);
            }
        }
        missing
    }

    fn outsider(&self, side: Side, connection: &Connection) -> Session {
        let client = origin(connection).or(connection.host.clone());
        let mut session = Session {
            id: connection.id,
            user: connection.user.clone(),
            client,
            server: Some(self.backend.into()),
            backend: Some(self.backend.into()),
            activity: if connection.is_running { Activity::Running } else { Activity::Idle },
            ..Session::default()
        };
        self.describe(side, &mut session, connection, Micros::MIN);
        session
    }

    /// The backend is asked after the proxy. A statement that is younger than `least_age` came
    /// between the two, and may be of the next session to have the connection.
    fn describe(
        &self,
        side: Side,
        session: &mut Session,
        connection: &Connection,
        least_age: Micros,
    ) {
        session.connection = Some(connection.id);
        session.origin = origin(connection);
        let open_age = match connection.transaction {
            Some(Transaction::Open { age }) if age >= least_age => Some(age),
            _ => None,
        };
        let all = &connection.statements[..];
        let known = match open_age {
            Some(_) => all,
            None => &all[..all.partition_point(|statement| statement.age >= least_age)],
        };
        let is_unchanged = known.len() == all.len();
        let is_running = session.activity == Activity::Running;
        if is_unchanged && connection.is_running == is_running && connection.transaction.is_some() {
            session.unchanged_for = Some(connection.unchanged_for);
        }
        session.wait = connection.wait.clone().filter(|_| is_unchanged && is_running);

        let last = known.last();
        let is_open = |last: &Statement| matches!(last.place, Place::First | Place::Inside);
        let was_open = open_age.is_some() || (!is_unchanged && last.is_some_and(is_open));
        if connection.transaction.is_some() {
            session.in_transaction.get_or_insert(was_open);
        }
        let of_transaction = transaction(known);
        let begun = of_transaction.first().filter(|it| was_open && it.place == Place::First);
        session.transaction_age = open_age.or(begun.map(|statement| statement.age));

        let tagged =
            |statements: &[Statement]| statements.iter().find_map(|it| self.tagged_text(side, it));
        session.opening = if was_open
            || (is_running && last.is_some_and(|it| it.place == Place::Last))
        {
            tagged(of_transaction)
        } else if is_running {
            None
        } else {
            match pinning(known, &mut session.pin) {
                Some(at) => tagged(&known[at..=at]).or_else(|| tagged(transaction(&known[..=at]))),
                None => known.iter().rev().find_map(|it| self.tagged_text(side, it)),
            }
        };
        if session.statement.is_none() {
            session.statement = last.filter(|it| it.texts.len() == 1).map(|it| it.texts[0].clone());
        }
    }

    /// Of a prepared statement that could have been one of several, only if all have the same tag.
    fn tagged_text(&self, side: Side, statement: &Statement) -> Option<String> {
        let (first, others) = statement.texts.split_first()?;
        let tag = Some(self.reader.tag(side, first)?);
        others.iter().all(|text| self.reader.tag(side, text) == tag).then(|| first.clone())
    }
}

/// `None` for a socket.
fn origin(connection: &Connection) -> Option<String> {
    Some(format!("{}:{}", connection.host.as_ref()?, connection.port?))
}

/// Of the backend's connections from one port, that of this session. The backend may know the
/// proxy by a name, or through address translation, so a port that only one has is enough.
fn same_client<'a>(candidates: &[&'a Connection], session: &Session) -> Option<&'a Connection> {
    let address = |host: &Option<String>| host.as_ref()?.parse::<IpAddr>().ok();
    let ours = address(&session.link.as_ref()?.local_host);
    let exact = candidates.iter().find(|it| ours.is_some() && address(&it.host) == ours);
    let mut of_user = candidates.iter().filter(|it| it.user == session.user);
    exact.or_else(|| of_user.next().filter(|_| of_user.next().is_none())).copied()
}

/// The last statement, with those before it that are in its transaction.
fn transaction(statements: &[Statement]) -> &[Statement] {
    let mut start = statements.len().saturating_sub(1);
    while start > 0
        && matches!(statements[start].place, Place::Inside | Place::Last)
        && matches!(statements[start - 1].place, Place::First | Place::Inside)
    {
        start -= 1;
    }
    &statements[start..]
}

/// The statement that pinned an idle session. It names the cause, where the proxy has no flag for it.
fn pinning(statements: &[Statement], pin: &mut Option<PinCause>) -> Option<usize> {
    let has = |statement: &Statement, marks: &[&str]| {
        let has = |text: &String| marks.iter().any(|mark| text.to_ascii_uppercase().contains(mark));
        !statement.texts.is_empty() && statement.texts.iter().all(has)
    };
    let last = statements.len().checked_sub(1)?;
    match *pin {
        Some(PinCause::Warning) => Some(last),
        Some(cause) => {
            let (_, marks) = MARKS.iter().find(|(name, _)| *name == cause)?;
            statements.iter().rposition(|statement| has(statement, marks))
        }
        None => {
            let is_insert = |it: &Statement| it.has_changed_rows && has(it, &["INSERT", "REPLACE"]);
            let insert =
                statements.iter().rposition(is_insert).filter(|at| last - at < INSERT_ID_REACH);
            let (cause, at) = match insert {
                _ if statements[last].has_failed => (PinCause::Error, last),
                Some(at) => (PinCause::AutoIncrement, at),
                None => return None,
            };
            *pin = Some(cause);
            Some(at)
        }
    }
}
