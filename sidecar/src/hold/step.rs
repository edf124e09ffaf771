//! The model's input: a record with its text already read, and nothing borrowed.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::decode::{AuditEvent, Command};
use crate::sql::Shape;
use crate::study::Particulars;
use crate::time::Micros;
use crate::totals::{GroupId, Location, PoolId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Step {
    Call(Call),
    Notice(Notice),
}

/// A thread id alone is not enough: it starts again at each restart, and in each proxy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct SessionKey {
    pub thread_id: u64,
    /// Hash of the client's address and port.
    pub client: u64,
}

/// One request of a client: a query, a PREPARE or an EXECUTE.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Call {
    pub session: SessionKey,
    pub command: Command,
    pub start: Micros,
    pub end: Micros,
    /// `None` when it reached no backend.
    pub hostgroup: Option<u32>,
    /// Where it ran or, having reached no backend, what it waited for.
    pub pool: PoolId,
    /// `None` when it has no tag.
    pub group: Option<GroupId>,
    pub shape: Rc<Shape>,
    /// Calls with one key take about the same time.
    pub timing_key: u64,
    pub leading_comment: bool,
    /// The text is `COMMIT` or `ROLLBACK` and not a byte more.
    pub bare_boundary: bool,
    pub insert_id: bool,
    /// 0 for success, and where the format cannot say.
    pub errno: u32,
    pub pool_timeout: bool,
    pub location: Location,
    pub first_in_file: bool,
    /// If the study tells of single holds.
    #[serde(skip)]
    pub particulars: Option<Rc<Particulars>>,
}

/// A line of the audit log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Notice {
    pub session: SessionKey,
    pub event: AuditEvent,
    pub at: Micros,
    pub location: Location,
    pub first_in_file: bool,
}

impl Step {
    /// When its record was written.
    pub fn time(&self) -> Micros {
        match self {
            Self::Call(call) => call.end,
            Self::Notice(notice) => notice.at,
        }
    }

    pub fn session(&self) -> SessionKey {
        match self {
            Self::Call(Call { session, .. }) | Self::Notice(Notice { session, .. }) => *session,
        }
    }

    /// The same step so much later, and of a session so many ids further on.
    pub fn again(mut self, later: Micros, ids: u64) -> Self {
        match &mut self {
            Self::Call(call) => {
                call.shift(later);
                (call.session.thread_id, call.first_in_file) =
                    (call.session.thread_id + ids, false);
            }
            Self::Notice(notice) => {
                notice.at += later;
                (notice.session.thread_id, notice.first_in_file) =
                    (notice.session.thread_id + ids, false);
            }
        }
        self
    }
}

impl Call {
    pub fn who(&self) -> Particulars {
        self.particulars.as_deref().cloned().unwrap_or_default()
    }

    pub fn shift(&mut self, by: Micros) {
        self.start += by;
        self.end += by;
    }
}
