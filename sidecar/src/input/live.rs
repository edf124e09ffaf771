//! Turns what the admin interface and the backends show into events.

use std::collections::BTreeMap;

use holdtime_core::event::{self, Event, ProcesslistRow, SessionActivity, SessionKey};
use holdtime_core::parse::{Parser, Record};
use holdtime_core::settings::{PoolSize, ProxySettings};
use holdtime_core::time::Window;
use holdtime_log::{Command, Statement};

use super::Proxy;
use crate::admin::{Activity, Buffered, Session, Snapshot};
use crate::live::Reading;

impl Proxy {
    /// The sizes that the user gave go before the proxy's. A reading that is no event does nothing.
    pub fn take_reading(&mut self, reading: &Reading, pool_sizes: &[PoolSize]) {
        match reading {
            Reading::Settings { at, setup } => match ProxySettings::from_proxy(setup) {
                Ok(settings) => self.set_settings(*at, &settings.with_pool_sizes(pool_sizes)),
                Err(cause) => tracing::warn!(cause, "the proxy's settings cannot be read"),
            },
            Reading::Snapshot(snapshot) => {
                let event = snapshot_event(snapshot, self.parser(snapshot.side));
                self.push(snapshot.side, Event::Snapshot(Box::new(event)));
            }
            Reading::Statements(batch) => {
                batch.statements.iter().for_each(|it| self.take_statement(&statement(it)));
            }
            Reading::Lost { statements, .. } => self.lost_statements(*statements),
            Reading::Gone { at } => self.gone(*at),
            Reading::CompleteTo(_) | Reading::Down { .. } | Reading::Notice(_) => {}
        }
    }
}

fn statement(buffered: &Buffered) -> Statement<'_> {
    Statement {
        command: match buffered.event {
            "COM_STMT_PREPARE" => Command::Prepare,
            "COM_STMT_EXECUTE" => Command::Execute,
            _ => Command::Query,
        },
        thread_id: buffered.session,
        user: buffered.user.as_bytes().into(),
        schema: buffered.schema.as_bytes().into(),
        client: buffered.client.as_bytes().into(),
        hostgroup: buffered.hostgroup,
        server: buffered.server.as_bytes().into(),
        start: buffered.start,
        end: buffered.end,
        text: buffered.text[..].into(),
        insert_id: Some(buffered.insert_id != 0),
        rows_affected: Some(buffered.rows_affected),
        errno: Some(buffered.errno),
        error: buffered.error.as_bytes().into(),
        undigested: buffered.digest.trim_start_matches(['0', 'x']).is_empty(),
        ..Statement::default()
    }
}

fn snapshot_event(snapshot: &Snapshot, parser: &mut Parser) -> event::Snapshot {
    let pools = snapshot
        .pools
        .iter()
        .map(|it| (parser.pool(Some(it.hostgroup), it.server.as_bytes()), it.used));
    let pools = pools.collect();
    // The proxy's own ids have 32 bits.
    let outsider = |it: &Session| Session { id: u64::MAX - it.id, ..it.clone() };
    let outsiders: Vec<_> = snapshot.outsiders.iter().map(outsider).collect();
    let all = || snapshot.sessions.iter().chain(&outsiders);
    let by_connection: BTreeMap<_, _> =
        all().filter_map(|it| Some(((it.backend.as_ref()?, it.connection?), it))).collect();
    let row = |session: &Session| ProcesslistRow {
        blocked_by: root(session, &by_connection).map(|root| root.id),
        ..row(session, parser)
    };
    event::Snapshot {
        taken: Window::new(snapshot.from, snapshot.to),
        is_only_source: snapshot.is_only_source,
        pools,
        sessions: all().map(row).collect(),
    }
}

/// `None` if it waits for nothing, or in a deadlock.
fn root<'a>(
    session: &'a Session,
    by_connection: &BTreeMap<(&'a String, u64), &'a Session>,
) -> Option<&'a Session> {
    let blocker = |waiter: &&'a Session| {
        let (backend, wait) = (waiter.backend.as_ref()?, waiter.wait.as_ref()?);
        let blockers =
            wait.blockers.iter().filter_map(|&id| by_connection.get(&(backend, id)).copied());
        blockers.max_by_key(|it| (it.wait.is_none(), it.transaction_age))
    };
    std::iter::successors(blocker(&session), blocker)
        .take(by_connection.len())
        .find(|it| it.wait.is_none())
}

fn row(session: &Session, parser: &mut Parser) -> ProcesslistRow {
    fn bytes(text: &Option<String>) -> &[u8] {
        text.as_deref().unwrap_or_default().as_bytes()
    }
    // The log has no client for a Unix socket, where the list has "localhost".
    let client =
        Some(bytes(&session.client)).filter(|client| client.contains(&b':')).unwrap_or_default();
    let record = Record {
        user: bytes(&session.user),
        schema: bytes(&session.schema),
        client,
        hostgroup: session.hostgroup,
        server: bytes(&session.server),
        text: bytes(&session.statement),
        ..Record::default()
    };
    let latest = parser.row(&record);
    let opening = session
        .opening
        .as_ref()
        .and_then(|text| parser.row(&Record { text: text.as_bytes(), ..record }).tag);
    ProcesslistRow {
        session: SessionKey::new(session.id, client),
        login: latest.login,
        pool: latest.pool,
        activity: match session.activity {
            Activity::Idle => SessionActivity::Idle,
            Activity::Running => SessionActivity::Running,
            Activity::Waiting => SessionActivity::Waiting,
            Activity::Other => SessionActivity::Other,
        },
        age: session.unchanged_for.unwrap_or(0),
        pin: session.pin,
        in_transaction: session.in_transaction,
        transaction_age: session.transaction_age,
        shape: latest.shape,
        tag: opening.or(latest.tag),
        blocked_by: None,
    }
}
