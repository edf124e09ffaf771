//! Asks the proxies and their backends who holds connections.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

use super::Feed;
use super::snapshots::of_snapshots;
use crate::error::Error;
use crate::live::{Look, Observer, TextReader};
use crate::render::top::{Holder, State, Top};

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
        let answered =
            proxies.iter().filter_map(|(target, answer)| Some((target, answer.as_ref().ok()?)));
        let snapshots =
            answered.flat_map(|(target, all)| all.iter().map(|it| (target.to_string(), it)));
        let mut top = of_snapshots(snapshots, &self.reader);
        for (target, answer) in &proxies {
            if let Err(failure) = answer {
                top.unanswered.push(target.to_string());
                top.warnings.push(target.explain(failure));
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
        self.add_recent_means(&mut top);
        top.rank();
        Ok(top)
    }
}

impl Proxies {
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
