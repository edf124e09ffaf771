//! What following a proxy gives.

use holdtime_core::time::Micros;
use serde::{Deserialize, Serialize};

use crate::admin::{Batch, Setup, Snapshot};

/// A capture's file of readings, one on each line.
pub(crate) const READINGS_FILE: &str = "snapshots.jsonl";
/// Its first line.
pub(crate) const READINGS_HEADER: &str = r#"{"holdtime_capture":1}"#;

/// Times are on the proxy's clock. A capture stores the first four as they are.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reading {
    /// At first, and whenever they have changed.
    Settings {
        at: Micros,
        setup: Setup,
    },
    Snapshot(Snapshot),
    /// The buffer dropped so many of the statements that ended in this period.
    Lost {
        from: Micros,
        to: Micros,
        statements: u64,
    },
    /// Nothing is known to be held after this.
    Gone {
        at: Micros,
    },
    #[serde(skip)]
    Statements(Batch),
    /// Nothing earlier will follow.
    #[serde(skip)]
    CompleteTo(Micros),
    /// The interface does not answer. Unless `is_refused`, the proxy may only be slow. A snapshot
    /// shows that it is back.
    #[serde(skip)]
    Down {
        cause: String,
        is_refused: bool,
    },
    /// For the user, in whole sentences. It is repeated only after it has stopped being true.
    #[serde(skip)]
    Notice(String),
}

impl Reading {
    /// When it is to be replayed, if it is of a kind that is stored.
    pub fn time(&self) -> Option<Micros> {
        match self {
            Self::Settings { at, .. } | Self::Gone { at } | Self::Lost { from: at, .. } => {
                Some(*at)
            }
            Self::Snapshot(snapshot) => Some(snapshot.to),
            _ => None,
        }
    }
}
