//! `holdtime-engine serve`.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use futures_util::future::join_all;
use tokio::net::TcpSocket;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::console::read_text;
use super::database::{Databases, Redis};
use super::pods::Pod;
use crate::inventory::{Error, Inventory, Options};
use crate::service::{self, Metrics, Pods, Token};
use crate::tagging::Placement;
use crate::telemetry;

const TOKEN_VARIABLE: &str = "HOLDTIME_ENGINE_TOKEN";
const MAX_TOKEN_FILE_BYTES: u64 = 4096;
/// Room for idle connections and for those that are about to be told 503.
const SPARE_CONNECTIONS: usize = 4096;
const TIME_TO_CLOSE: Duration = Duration::from_secs(2);
const BACKLOG: u32 = 1024;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    databases: Databases,
    #[command(flatten)]
    redis: Redis,
    /// A replica, which serves only availability
    #[arg(long, value_name = "URL", env = "HOLDTIME_ENGINE_REPLICA_URL", hide_env_values = true)]
    replica_url: Option<String>,
    /// Where to listen. Off loopback, a token is required
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9734")]
    listen: SocketAddr,
    /// A file with the bearer token, of 16 or more ASCII characters. Or set HOLDTIME_ENGINE_TOKEN
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The most connections to the database
    #[arg(long, value_name = "N", default_value_t = Options::default().max_connections)]
    max_connections: u32,
    /// Requests beyond this many at once get a 503. Reads may take half of the places. Claims,
    /// releases and extensions have as many again, to themselves
    #[arg(long, value_name = "N", default_value_t = Options::default().max_pending)]
    max_pending: u32,
    /// The longest that a request takes, with its retries
    #[arg(long, value_name = "TIME", default_value_t = Options::default().timeout.into())]
    timeout: humantime::Duration,
    /// The most unit rows per item and location
    #[arg(long, value_name = "N", default_value_t = Options::default().pool_cap)]
    pool_cap: u32,
    /// How long used keys are kept, and reservations after their deadline
    #[arg(long, value_name = "TIME", default_value_t = Options::default().retention.into())]
    retention: humantime::Duration,
    /// How long ledger entries are kept [default: for ever]
    #[arg(long, value_name = "TIME")]
    ledger_retention: Option<humantime::Duration>,
    /// Put the tag at the end of each statement
    #[arg(long)]
    trailing_tags: bool,
    /// Refill pools only when a reserve finds them empty
    #[arg(long)]
    no_replenisher: bool,
    /// Leave expiring, folding and pruning to another process
    #[arg(long)]
    no_sweeper: bool,
    /// In a cut-over, the most writes that may wait for the follower. Further ones are not copied
    #[arg(long, value_name = "N", default_value_t = Options::default().max_backlog)]
    max_backlog: u32,
    /// Run the audit at the start and then this often, for its metrics
    #[arg(long, value_name = "TIME")]
    audit_every: Option<humantime::Duration>,
}

impl Args {
    fn replica_url(&self) -> Option<String> {
        self.replica_url.clone().filter(|url| !url.is_empty())
    }

    fn options(&self, pod: &Pod) -> Options {
        let has_label = self.databases.is_a_file() || matches!(pod.redis(), Ok(Some(_)));
        Options {
            pod: has_label.then(|| pod.name.clone()),
            max_connections: pod.max_connections.unwrap_or(self.max_connections),
            replica_url: pod.replica_url.clone().or_else(|| self.replica_url()),
            max_backlog: self.max_backlog,
            placement: if self.trailing_tags { Placement::Trailing } else { Placement::Leading },
            pool_cap: self.pool_cap,
            timeout: self.timeout.into(),
            max_pending: pod.max_pending.unwrap_or(self.max_pending),
            replenisher: !self.no_replenisher,
            sweeper: !self.no_sweeper,
            retention: self.retention.into(),
            ledger_retention: self.ledger_retention.map(Into::into),
        }
    }

    /// There is no flag for the token itself, since `ps` would show it.
    fn token(&self) -> Result<Option<Token>, String> {
        match (&self.token_file, std::env::var_os(TOKEN_VARIABLE)) {
            (Some(path), _) => read_text(path, MAX_TOKEN_FILE_BYTES)
                .and_then(|text| Token::new(&text).map(Some))
                .map_err(|cause| format!("{}: {cause}", path.display())),
            (None, Some(text)) => Token::new(&text.to_string_lossy())
                .map(Some)
                .map_err(|cause| format!("{TOKEN_VARIABLE}: {cause}")),
            (None, None) if self.listen.ip().to_canonical().is_loopback() => Ok(None),
            (None, None) => Err(format!(
                "{} is not loopback, so a token is required: set {TOKEN_VARIABLE} or --token-file",
                self.listen
            )),
        }
    }
}

/// One database must be usable at the start. One pod of several, or one store of two, need not be.
async fn connect(pod: &Pod, options: Options, is_alone: bool) -> Result<Inventory, Error> {
    match pod.redis()? {
        Some(redis) => Inventory::with_legacy(&pod.database_url, options, redis),
        None if is_alone => Inventory::connect(&pod.database_url, options).await,
        None => Inventory::connect_lazy(&pod.database_url, options),
    }
}

async fn audit_every(period: Duration, inventory: Inventory, pod: telemetry::Pod) {
    loop {
        match inventory.audit().await {
            Ok(audit) => {
                pod.audited(audit.breach_count, UNIX_EPOCH.elapsed().unwrap_or_default());
                if let Some(first) = audit.breaches.first() {
                    tracing::error!(
                        pod = pod.name(),
                        audit.breach_count,
                        "the audit failed: {first}"
                    );
                }
            }
            Err(error) => tracing::warn!(pod = pod.name(), %error, "the audit could not run"),
        }
        tokio::time::sleep(period).await;
    }
}

pub(super) async fn run(args: Args) -> Result<(), String> {
    let token = args.token()?;
    let (listed, is_alone) = (args.databases.load(Some(&args.redis))?, !args.databases.is_a_file());
    if !is_alone && args.replica_url().is_some() {
        return Err("with --pods, each pod has its own `replica_url` in the file".to_owned());
    }
    if args.audit_every.is_some_and(|period| *period < Duration::from_secs(1)) {
        return Err("--audit-every must be 1 s or more".to_owned());
    }
    // sqlx would log the whole text of each slow statement, just when there are many.
    let levels = Targets::new().with_default(Level::INFO).with_target("sqlx", Level::ERROR);
    let log = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    tracing_subscriber::registry().with(log).with(levels).init();
    let metrics = Metrics::install().map_err(|error| error.to_string())?;

    let (mut pods, mut max_pending) = (Vec::new(), 0);
    for pod in listed {
        let options = args.options(&pod);
        let label = telemetry::Pod::new(options.pod.as_deref());
        // Claims and releases have as many places again.
        max_pending += 2 * options.max_pending as usize;
        let inventory = connect(&pod, options, is_alone).await.map_err(|error| {
            let cause = pod.explain(error);
            if is_alone { cause } else { format!("pod {}: {cause}", pod.name) }
        })?;
        if let Some(period) = args.audit_every {
            tokio::spawn(audit_every(*period, inventory.clone(), label));
        }
        pods.push((pod.name, pod.shops, inventory));
    }
    let pods = Pods::new(pods);
    let stop = stop_signal().map_err(|error| format!("cannot handle signals: {error}"))?;
    let cannot_listen = |error| format!("cannot listen on {}: {error}", args.listen);
    let listener = listen(args.listen).map_err(cannot_listen)?;
    tracing::info!("listening on http://{}", listener.local_addr().map_err(cannot_listen)?);

    let router = service::router(pods.clone(), metrics, token);
    let grace = *args.timeout + Duration::from_secs(1);
    service::serve(listener, router, max_pending + SPARE_CONNECTIONS, stop, grace).await;
    // Exiting rolls back whatever a silent database leaves open.
    let close =
        |(_, inventory): &(String, Inventory)| inventory.clone().close_within(TIME_TO_CLOSE);
    join_all(pods.all().iter().map(close)).await;
    Ok(())
}

fn listen(address: SocketAddr) -> io::Result<tokio::net::TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
