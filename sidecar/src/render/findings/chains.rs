//! A lock chain in words.

use holdtime_core::bucket::{Bucket, Chain, Link};
use holdtime_core::dialect::Side;
use holdtime_core::findings::LockChain;
use holdtime_core::hold::LockKind;
use holdtime_core::time::{Micros, SECOND, seconds};
use serde::Serialize;

use crate::render::terms::{kill, terms};
use crate::render::text::{clock_time, counted, decimal, length, listed, ratio};
use crate::time::timestamp;

/// A shorter lock has gone before anyone could type a KILL.
const WORTH_A_KILL: Micros = SECOND;
const VICTIMS_KEPT: usize = 10;
const VICTIMS_NAMED: usize = 3;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct ChainView {
    pub summary: String,
    pub evidence: String,
    pub proxy: Option<String>,
    pub side: Side,
    pub hostgroup: Option<u32>,
    pub lock: LockKind,
    pub table: Option<String>,
    /// A backend showed most of it. Otherwise it is inferred.
    pub measured: bool,
    pub filled_pool: bool,
    /// The longest time that the root had the lock.
    pub start: String,
    pub end: String,
    pub locked_seconds: f64,
    pub blocked_seconds: f64,
    pub blocked_statements: u64,
    pub root: LinkView,
    pub through: Option<LinkView>,
    /// An example of the heaviest.
    pub victim: LinkView,
    pub victims: Vec<Victim>,
    pub kill: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct LinkView {
    pub tag: String,
    pub session: Option<u64>,
    /// Where its session is of another proxy than the victims'.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<String>,
    pub statement: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Victim {
    pub tag: String,
    pub seconds: f64,
}

impl ChainView {
    pub fn of(found: &LockChain, bucket: &Bucket) -> Self {
        let LockChain { key, chain, victims, filled_pool, .. } = found;
        let (side, measured) = (key.hostgroup.side, chain.measured * 2 >= chain.blocked);
        let victims = victims.iter().take(VICTIMS_KEPT);
        Self {
            summary: summary(found, measured),
            evidence: evidence(found, measured),
            proxy: (bucket.covered.0.len() > 1).then(|| key.hostgroup.proxy.to_string()),
            side,
            hostgroup: key.hostgroup.id,
            lock: key.lock,
            table: key.table.as_deref().map(Into::into),
            measured,
            filled_pool: *filled_pool,
            start: timestamp(chain.locked.since).to_string(),
            end: timestamp(chain.locked.until).to_string(),
            locked_seconds: seconds(chain.locked.length()),
            blocked_seconds: seconds(chain.blocked),
            blocked_statements: chain.victims,
            root: LinkView::of(&chain.root),
            through: chain.through.as_ref().map(LinkView::of),
            victim: LinkView::of(&chain.victim),
            victims: victims
                .map(|(tag, time)| Victim { tag: tag.name().into(), seconds: seconds(*time) })
                .collect(),
            kill: chain
                .root
                .session
                .filter(|_| chain.locked.length() >= WORTH_A_KILL)
                .map(|session| kill(side, session)),
        }
    }

    /// The statements that are known, from the root down, each with its part in the chain.
    pub fn statements(&self) -> impl Iterator<Item = (&'static str, &LinkView, &String)> {
        let through = self.through.iter().map(|link| ("queued", link));
        let links = [("locks", &self.root)].into_iter().chain(through);
        let links = links.chain([("waits", &self.victim)]);
        links.filter_map(|(part, link)| Some((part, link, link.statement.as_ref()?)))
    }
}

impl LinkView {
    fn of(link: &Link) -> Self {
        let statement = link.statement.as_deref().map(Into::into);
        let proxy = link.proxy.as_deref().map(Into::into);
        Self { tag: link.tag.name().into(), session: link.session, proxy, statement }
    }
}

fn is_one_lock(chain: &Chain) -> bool {
    chain.period.length() <= 2 * chain.locked.length()
}

fn summary(LockChain { key, chain, filled_pool, .. }: &LockChain, measured: bool) -> String {
    let (root, victim) = (key.root.name(), key.victim.name());
    let victim = if root == victim { "its other sessions" } else { victim };
    let (locks, them) =
        if is_one_lock(chain) { ("a lock for", "it") } else { ("locks for up to", "them") };
    format!(
        "{root} held {locks} {}, and {victim} {} behind {them} ({}).",
        length(chain.locked.length()),
        if *filled_pool { "filled the pool" } else { "queued" },
        if measured { "measured on the backend" } else { "inferred from the log" },
    )
}

fn evidence(LockChain { key, chain, victims, .. }: &LockChain, measured: bool) -> String {
    let lock = match key.lock {
        LockKind::Row => "row lock",
        LockKind::Metadata => terms(key.hostgroup.side).table_lock,
    };
    let table = key.table.as_ref().map(|table| format!(" on {table}")).unwrap_or_default();
    let proxy = chain.root.proxy.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
    let session =
        chain.root.session.map(|id| format!(" (session {id}{proxy})")).unwrap_or_default();
    let through = chain.through.as_ref().map(|link| {
        format!(" DDL of {} queued for it, and the others queued behind that.", link.tag.name())
    });
    let others = if is_one_lock(chain) { "" } else { ", and shorter ones at other times" };
    let named = victims.iter().take(VICTIMS_NAMED);
    let how = match measured {
        true => "The backend showed who waited for whom.",
        false => {
            "This is inferred: they began at different times, and ended just after the lock's \
                  transaction did."
        }
    };
    format!(
        "{}{session} had a {lock}{table} for {} from {} UTC{others}.{} {} waited behind it, and held {} \
         connections on average while they did: {}. {how}",
        key.root.name(),
        length(chain.locked.length()),
        clock_time(chain.locked.since),
        through.unwrap_or_default(),
        counted(chain.victims, "statement"),
        decimal(ratio(chain.blocked, chain.period.length())),
        listed(named.map(|(tag, time)| format!("{} for {}", tag.name(), length(*time)))),
    )
}
