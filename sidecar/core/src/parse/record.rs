//! A statement as its source gives it.

use crate::event::{Command, Failure};
use crate::time::{MILLISECOND, Micros};

/// The proxy's own answers take no time, so in a log without errors one that took this long has
/// waited for the pool in vain.
const SHORTEST_POOL_TIMEOUT: Micros = 50 * MILLISECOND;
/// Followed by the hostgroup, in the message of a pool timeout on either side.
const AWAITED_HOSTGROUP: &[u8] = b"reaching hostgroup ";

/// One record of an events log, or one row of the proxy's buffer of statements.
#[derive(Clone, Copy, Debug, Default)]
pub struct Record<'a> {
    /// How it was sent.
    pub command: Command,
    /// The client session.
    pub thread_id: u64,
    /// The client's account.
    pub user: &'a [u8],
    /// The default schema.
    pub schema: &'a [u8],
    /// The client's address and port.
    pub client: &'a [u8],
    /// `None` when no backend was reached.
    pub hostgroup: Option<u32>,
    /// The backend's address and port.
    pub server: &'a [u8],
    /// When the proxy read the request.
    pub start: Micros,
    /// When it had the answer.
    pub end: Micros,
    /// The SQL.
    pub text: &'a [u8],
    /// Whether rows were written with an insert id. `None` when the source cannot say.
    pub insert_id: Option<bool>,
    /// `None` when the source does not say.
    pub rows_affected: Option<u64>,
    /// MySQL's error number; 0 is success. `None` when the source cannot say.
    pub errno: Option<u32>,
    /// PostgreSQL's error code, if it failed and the source says so.
    pub sqlstate: Option<[u8; 5]>,
    /// The error's message.
    pub error: &'a [u8],
    /// The proxy made no digest of it.
    pub undigested: bool,
}

impl Record<'_> {
    /// `duration` is without any delay that a query rule has caused.
    #[inline]
    pub(super) fn failure(&self, duration: Micros) -> Option<Failure> {
        let is_local = self.hostgroup.is_none();
        Some(match (self.errno, self.sqlstate.as_ref()) {
            (None, None) if is_local && duration >= SHORTEST_POOL_TIMEOUT => Failure::PoolTimeout,
            (None | Some(0), None) => return None,
            (Some(9001), _) if is_local => Failure::PoolTimeout,
            _ if is_local && self.awaited_hostgroup().is_some() => Failure::PoolTimeout,
            (Some(1205), _) | (_, Some(b"55P03")) => Failure::LockTimeout,
            (Some(1213), _) | (_, Some(b"40P01")) => Failure::Deadlock,
            (Some(1064), _) | (_, Some(b"42601")) => Failure::Syntax,
            (Some(1054 | 1146), _) | (_, Some(b"42703" | b"42P01")) => Failure::UnknownName,
            _ => Failure::Other,
        })
    }

    /// From "Max connect timeout reached while reaching hostgroup 0 after 300ms".
    pub(super) fn awaited_hostgroup(&self) -> Option<u32> {
        let at = memchr::memmem::find(self.error, AWAITED_HOSTGROUP)? + AWAITED_HOSTGROUP.len();
        let digits = self.error[at..].split(|&byte| byte == b' ').next()?;
        str::from_utf8(digits).ok()?.parse().ok()
    }

    /// The client's address. An IPv6 address has no brackets, but the port is always last.
    #[inline]
    pub(super) fn host(&self) -> &[u8] {
        self.client
            .iter()
            .rposition(|&byte| byte == b':')
            .map_or(self.client, |at| &self.client[..at])
    }
}
