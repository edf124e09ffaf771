//! Takes snapshots of several proxies at once, and then asks each of their backends once.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use futures_util::future::join_all;

use super::join::Join;
use super::text::TextReader;
use crate::admin::{self, Link, Snapshot};
use crate::backend::{self, Account, Wanted};
use crate::query::{Failure, Reconnecting};
use holdtime_core::dialect::Side;
use holdtime_core::settings::server_name;
use holdtime_core::time::Micros;

/// Listing the sessions stops each of the proxy's workers in turn. We rest this many times as long
/// as the list took, so that it has a tenth of the time at most.
const PROXY_REST: u32 = 9;
/// A backend's other threads go on while it is asked.
const BACKEND_REST: u32 = 2;
/// MySQL refreshes INNODB_TRX only when no one has read it for a tenth of a second.
const SHORTEST_REST: Duration = Duration::from_millis(110);
/// A privilege counts from the next login.
const GRANT_NOTICED_AFTER: Duration = Duration::from_secs(5);
/// So many sessions are not all missing from their backend by chance.
const SUSPICIOUSLY_MANY: usize = 3;

pub(crate) struct Observer {
    proxies: Vec<Reconnecting<admin::Target>>,
    account: Option<Account>,
    backends: BTreeMap<(Side, String), Reconnecting<backend::Target>>,
    reader: TextReader,
    asks_every_backend: bool,
}

pub(crate) struct Look {
    /// In the order given.
    pub proxies: Vec<(admin::Target, Result<Vec<Snapshot>, Failure>)>,
    /// What the backends did not show, in whole sentences.
    pub warnings: BTreeSet<String>,
    /// To be run on the backends.
    pub grants: BTreeSet<String>,
    /// The next look should not be sooner.
    pub rest: Duration,
}

type Answer = Result<(Vec<Snapshot>, Micros), Failure>;

impl Observer {
    pub fn new(proxies: Vec<admin::Target>, account: Option<Account>, reader: TextReader) -> Self {
        let proxies = proxies.into_iter().map(Reconnecting::new).collect();
        Self { proxies, account, backends: BTreeMap::new(), reader, asks_every_backend: false }
    }

    /// Otherwise only those are asked that a session has a connection of.
    pub fn asking_every_backend(self) -> Self {
        Self { asks_every_backend: true, ..self }
    }

    /// Of the first proxy, with the time on its clock. `None` if it is down, or will not show it.
    pub async fn setup(&mut self) -> Option<(Micros, admin::Setup)> {
        let ask = async |client: &mut admin::Client| Ok((client.now(), client.setup().await?));
        let (at, setup) = self.proxies.first_mut()?.ask(ask).await.ok()?;
        Some((at, setup?))
    }

    pub async fn look(&mut self) -> Look {
        let ask = async |client: &mut admin::Client| {
            Ok((client.snapshots().await?, client.clock_offset()))
        };
        let mut answers: Vec<Answer> =
            join_all(self.proxies.iter_mut().map(|it| it.ask(ask))).await;
        let took =
            |(snapshots, _): &(Vec<Snapshot>, _)| snapshots.iter().map(|it| it.to - it.from).sum();
        let slowest: Micros = answers.iter().flatten().map(took).max().unwrap_or(0);
        let mut look = Look {
            proxies: Vec::new(),
            warnings: BTreeSet::new(),
            grants: BTreeSet::new(),
            rest: (PROXY_REST * Duration::from_micros(slowest.unsigned_abs())).max(SHORTEST_REST),
        };
        self.ask_backends(&mut answers, &mut look).await;
        for (Reconnecting { target, .. }, answer) in self.proxies.iter().zip(answers) {
            look.proxies.push((target.clone(), answer.map(|(snapshots, _)| snapshots)));
        }
        look
    }

    async fn ask_backends(&mut self, answers: &mut [Answer], look: &mut Look) {
        let wanted = self.wanted(answers);
        let asked = self.backends.iter_mut().filter_map(|(key, backend)| {
            let wanted = wanted.get(key)?;
            Some(async move {
                let started = Instant::now();
                let probe = backend.ask(async |client| client.probe(wanted).await).await;
                if probe
                    .as_ref()
                    .is_ok_and(|it| it.limits.iter().any(|limit| limit.grant.is_some()))
                {
                    backend.renew_after(GRANT_NOTICED_AFTER);
                }
                (key, probe, started.elapsed())
            })
        });
        for ((side, backend), probe, took) in join_all(asked).await {
            let probe = match probe {
                Ok(probe) => probe,
                Err(failure) => {
                    look.warnings.insert(format!(
                        "Cannot ask the backend {backend}: {failure}. Its idle holders have no tag, \
                         and its locks are not shown."
                    ));
                    continue;
                }
            };
            look.rest = look.rest.max(BACKEND_REST * took);
            let mut missing = 0;
            for (snapshots, clock_offset) in answers.iter_mut().flatten() {
                let join = Join {
                    backend,
                    probe: &probe,
                    reader: &self.reader,
                    clock_offset: *clock_offset,
                };
                let of_side = snapshots.iter_mut().filter(|snapshot| snapshot.side == *side);
                missing += of_side.map(|snapshot| join.complete(snapshot)).sum::<usize>();
            }
            for limit in &probe.limits {
                look.warnings.insert(format!(
                    "On the backend {backend}, {}.",
                    limit.what.trim_end_matches('.')
                ));
                look.grants.extend(limit.grant.clone());
            }
            let Wanted { ports, ids } = &wanted[&(*side, backend.clone())];
            if probe.limits.is_empty() && missing >= SUSPICIOUSLY_MANY.max(ports.len() + ids.len())
            {
                look.warnings.insert(format!(
                    "The backend {backend} has none of the proxy's connections under their ports. Behind \
                     a socket or address translation, set mysql-show_processlist_extended to 1."
                ));
            }
        }
    }

    /// Gives each attached session its backend's address, and each backend its connections.
    fn wanted(&mut self, answers: &mut [Answer]) -> BTreeMap<(Side, String), Wanted> {
        let mut wanted = BTreeMap::<_, Wanted>::new();
        let Some(account) = &self.account else { return wanted };
        for (proxy, answer) in self.proxies.iter().zip(answers) {
            for snapshot in answer.iter_mut().flat_map(|(snapshots, _)| snapshots) {
                let side = snapshot.side;
                let mut backend = |link: &Link, database: Option<String>| {
                    // The proxy's loopback is not ours, and a server on ours must not get the password.
                    let (host, port) = match is_local(&link.host) && !is_local(proxy.target.host())
                    {
                        true if link.port == 0 => return None,
                        true => (proxy.target.host(), link.port),
                        false => (link.host.as_str(), link.port),
                    };
                    let key = (side, server_name(host.into(), u32::from(port)));
                    self.backends.entry(key.clone()).or_insert_with(|| {
                        Reconnecting::new(backend::Target {
                            side,
                            host: host.into(),
                            port,
                            database,
                            account: account.clone(),
                        })
                    });
                    Some(key)
                };
                for session in &mut snapshot.sessions {
                    let Some(link) = &session.link else { continue };
                    let Some(key) = backend(link, session.schema.clone()) else { continue };
                    session.backend = Some(key.1.clone());
                    let wanted = wanted.entry(key).or_default();
                    match session.connection {
                        Some(id) => wanted.ids.extend([id]),
                        None => wanted.ports.extend(link.local_port),
                    }
                }
                let pools =
                    snapshot.pools.iter().filter(|pool| self.asks_every_backend && pool.is_online);
                for key in pools.filter_map(|pool| backend(&pool.link, None)) {
                    wanted.entry(key).or_default();
                }
            }
        }
        wanted
    }
}

fn is_local(host: &str) -> bool {
    host == "localhost"
        || host.starts_with('/')
        || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
