//! The statements that were under way at one moment, which the log shows only afterwards.

use foldhash::HashMap;

use super::facts::Sql;
use super::story::Particulars;
use crate::hold::Call;
use crate::time::Micros;
use crate::totals::{Account, GroupId, PoolId};

pub(crate) struct Probe {
    /// On the steady clock.
    pub at: Micros,
    pub statements: Vec<UnderWay>,
    /// Requests that went on to time out.
    pub timeouts: u64,
    /// When the first statements among them got their connections, by pool, start and end.
    attached: HashMap<(PoolId, Micros, Micros), Micros>,
}

pub(crate) struct UnderWay {
    pub account: Account,
    pub session: u64,
    pub who: Particulars,
    pub sql: Sql,
    /// Of its hold.
    pub is_first: bool,
    span: (Micros, Micros),
}

impl Probe {
    pub fn new(at: Micros) -> Self {
        Self { at, statements: Vec::new(), timeouts: 0, attached: HashMap::default() }
    }

    pub fn is_during(&self, start: Micros, end: Micros) -> bool {
        (start..end).contains(&self.at)
    }

    pub(super) fn see(&mut self, call: &Call, is_first: bool) {
        if self.is_during(call.start, call.end) {
            self.statements.push(UnderWay {
                account: Account {
                    group: call.group.unwrap_or(GroupId::UNTAGGED),
                    pool: call.pool,
                },
                session: call.session.thread_id,
                who: call.who(),
                sql: Sql::of(call),
                is_first,
                span: (call.start, call.end),
            });
        }
    }

    pub fn settle(&mut self, pool: PoolId, (start, end): (Micros, Micros), attached: Micros) {
        if self.is_during(start, end) {
            self.attached.insert((pool, start, end), attached);
        }
    }

    /// For how long it had been running, or `None` if it was still waiting for the pool.
    pub fn running_time(&self, statement: &UnderWay) -> Option<Micros> {
        let (start, end) = statement.span;
        let attached = self.attached.get(&(statement.account.pool, start, end));
        Some(self.at - attached.filter(|_| statement.is_first).unwrap_or(&start))
            .filter(|it| *it >= 0)
    }
}
