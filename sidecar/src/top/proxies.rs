//! Asks the proxies and their backends who holds connections.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

use super::Feed;
use super::chains::{self, Member};
use crate::admin::{Activity, Session, Snapshot};
use crate::error::Error;
use crate::live::{Look, Observer, TextReader};
use crate::render::top::{Hold, Holder, Hostgroup, State, Top, Waiter};
use crate::time::timestamp;
use holdtime_core::dialect::PinCause;
use holdtime_core::dialect::Side;
use holdtime_core::tag::{UNSEEN, UNTAGGED};
use holdtime_core::time::seconds;

const RECENT: Duration = Duration::from_secs(10);

pub(crate) struct Proxies {
    runtime: Runtime,
    observer: Observer,
    reader: TextReader,
    has_backend_account: bool,
    names: Vec<String>,
    /// Each tag's connections at the latest looks.
    recent: VecDeque<(Instant, Vec<(String, u64)>)>,
    rest: Duration,
}

impl Proxies {
    pub fn new(
        targets: Vec<crate::admin::Target>,
        account: Option<crate::backend::Account>,
        reader: TextReader,
    ) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Ok(Self {
            runtime: runtime.map_err(Error::Runtime)?,
            names: targets.iter().map(ToString::to_string).collect(),
            has_backend_account: account.is_some(),
            observer: Observer::new(targets, account, reader.clone()),
            reader,
            recent: VecDeque::new(),
            rest: Duration::ZERO,
        })
    }
}

impl Feed for Proxies {
    fn describe(&self) -> String {
        match &self.names[..] {
            [only] => format!("ProxySQL {only}"),
            all => format!("{} proxies", all.len()),
        }
    }

    fn legend(&self) -> &'static str {
        "age is that of the transaction, or else the time since the last statement. unseen is held \
         by sessions whose statements no source shows."
    }

    fn rest(&self) -> Duration {
        self.rest
    }

    /// Lost connections are made anew meanwhile.
    fn sleep(&self, time: Duration) {
        self.runtime.block_on(async { tokio::time::sleep(time).await });
    }

    /// It fails only if no proxy answers.
    fn look(&mut self) -> Result<Top, Error> {
        let Look { proxies, warnings, grants, rest } = self.runtime.block_on(self.observer.look());
        self.rest = rest;
        let (mut top, mut members) = (Top::blank(), Vec::new());
        for (target, answer) in &proxies {
            let proxy = &target.to_string();
            match answer {
                Ok(snapshots) => {
                    snapshots.iter().for_each(|it| self.add(proxy, it, &mut top, &mut members))
                }
                Err(failure) => {
                    top.unanswered.push(proxy.clone());
                    top.warnings.push(target.explain(failure));
                }
            }
        }
        if top.unanswered.len() == proxies.len() {
            return Err(Error::Usage(top.warnings.join("\n")));
        }
        top.warnings.extend(warnings);
        top.grants.extend(grants);
        if !self.has_backend_account && top.holds.iter().any(|hold| hold.state != State::Executing)
        {
            top.warnings.push(
                "Only the backend knows an idle holder's tag, and who blocks whom: give --backend-user.".into(),
            );
        }
        top.blockers = chains::roots(members);
        top.waiting_requests = Some(top.waiters.len() as u64);
        top.open_holds = top.holds.len() as u64;
        top.connections = top.tags.iter().map(|holder| holder.connections).sum();
        self.add_recent_means(&mut top);
        top.rank();
        Ok(top)
    }
}

impl Proxies {
    fn add(&self, proxy: &str, snapshot: &Snapshot, top: &mut Top, members: &mut Vec<Member>) {
        let (side, named) = (snapshot.side, || Some(proxy.to_owned()));
        top.at = top.at.take().max(Some(timestamp(snapshot.to).to_string()));
        let mut listed = BTreeMap::<Option<u32>, u64>::new();
        for session in &snapshot.sessions {
            if session.activity == Activity::Waiting {
                top.waiters.push(Waiter {
                    proxy: named(),
                    side,
                    hostgroup: session.hostgroup,
                    session: session.id,
                    client: session.client.clone(),
                    user: session.user.clone(),
                    waiting_seconds: seconds(session.unchanged_for.unwrap_or(0)),
                });
            } else if session.server.is_some() {
                let hold = self.hold(side, named(), session);
                *listed.entry(hold.hostgroup).or_default() += 1;
                top.tags.push(holder(&hold));
                members.extend(Member::new(session, &hold));
                top.holds.push(hold);
            }
        }
        let outsiders = snapshot.outsiders.iter();
        members.extend(outsiders.filter_map(|it| Member::new(it, &self.hold(side, None, it))));

        let mut hostgroups = BTreeMap::<u32, (u64, Option<u32>)>::new();
        for pool in &snapshot.pools {
            let (used, size) = hostgroups.entry(pool.hostgroup).or_insert((0, Some(0)));
            *used += u64::from(pool.used);
            *size =
                size.zip(pool.size).map(|(sum, size)| sum + if pool.is_online { size } else { 0 });
        }
        for (hostgroup, (used, size)) in hostgroups {
            // The list has only the connection of a session's latest statement. The count is from
            // a moment later, so it is believed only as far as other sessions could explain it.
            let listed = listed.get(&Some(hostgroup)).copied().unwrap_or(0);
            let elsewhere = snapshot
                .sessions
                .iter()
                .filter(|it| it.hostgroup.is_some_and(|id| id != hostgroup));
            let hidden = used.saturating_sub(listed).min(elsewhere.count() as u64);
            if hidden > 0 {
                top.tags.push(Holder {
                    tag: UNSEEN.into(),
                    connections: hidden,
                    ..Holder::default()
                });
            }
            let size = size.filter(|&size| size > 0);
            top.hostgroups.push(Hostgroup {
                hostgroup,
                connections: listed + hidden,
                size,
                proxy: named(),
                side,
            });
        }
    }

    /// With no proxy, it is a connection straight to the backend.
    fn hold(&self, side: Side, proxy: Option<String>, session: &Session) -> Hold {
        let texts = || session.opening.iter().chain(&session.statement);
        let tag = texts().find_map(|text| self.reader.tag(side, text));
        let state = match (session.activity, session.in_transaction, &session.pin) {
            (Activity::Running | Activity::Other, ..) => State::Executing,
            (_, Some(true), _) => State::IdleInTransaction,
            (_, Some(false), _) | (.., Some(_)) => State::Pinned,
            _ => State::Idle,
        };
        let (unchanged_for, is_running) =
            (session.unchanged_for.unwrap_or(0), state == State::Executing);
        let lock = session.wait.as_ref().map(|wait| wait.lock.name().into());
        Hold {
            tag: tag
                .unwrap_or_else(|| if texts().next().is_some() { UNTAGGED } else { UNSEEN }.into()),
            state,
            age_seconds: seconds(session.transaction_age.unwrap_or(0).max(unchanged_for)),
            idle_seconds: if is_running { 0.0 } else { seconds(unchanged_for) },
            running_seconds: is_running.then(|| seconds(unchanged_for)),
            pin_cause: session
                .pin
                .or((state == State::Pinned).then_some(PinCause::Unknown))
                .map(|it| it.name().into()),
            lock,
            side,
            hostgroup: session.hostgroup,
            server: session.server.clone().unwrap_or_default(),
            session: session.id,
            is_direct: proxy.is_none(),
            client: session.client.clone(),
            user: session.user.clone(),
            trace_id: texts().find_map(|text| self.reader.trace_id(side, text)),
            last_statement: session.statement.as_ref().map(|text| self.reader.shown(side, text)),
            kill: Hold::kill(side, session.id, proxy.is_none()),
            proxy,
        }
    }

    fn add_recent_means(&mut self, top: &mut Top) {
        self.recent.retain(|(at, _)| at.elapsed() < RECENT);
        let counts = top.tags.iter().map(|holder| (holder.tag.clone(), holder.connections));
        self.recent.push_back((Instant::now(), counts.collect()));
        top.tags.extend(self.recent.iter().flat_map(|(_, counts)| counts).map(|(tag, count)| {
            Holder {
                tag: tag.clone(),
                recent_mean_connections: *count as f64 / self.recent.len() as f64,
                ..Holder::default()
            }
        }));
    }
}

fn holder(hold: &Hold) -> Holder {
    Holder {
        tag: hold.tag.clone(),
        connections: 1,
        in_transaction: matches!(hold.state, State::IdleInTransaction | State::Idle).into(),
        pinned: (hold.state == State::Pinned).into(),
        running: (hold.state == State::Executing).into(),
        blocked: hold.lock.is_some().into(),
        oldest_seconds: hold.age_seconds,
        recent_mean_connections: 0.0,
    }
}
