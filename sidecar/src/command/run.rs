//! `holdtime run`.
//!
//! The main thread owns the analysis and follows the logs. The HTTP server has a thread of its
//! own, and asks for the metrics' text through a channel, so nothing is shared or locked.

use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use super::model::ModelArgs;
use crate::analysis::Analysis;
use crate::error::Error;
use crate::output::Metrics;
use crate::source::Watcher;

/// How often the logs are looked at while they are silent.
const POLL: Duration = Duration::from_millis(200);
/// Records read between two chances for a scrape.
const BATCH: usize = 10_000;
/// More scrapes than this at once are refused.
const WAITING_SCRAPES: usize = 16;

type Scrape = oneshot::Sender<String>;

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  holdtime run --log /var/lib/proxysql --settings /etc/proxysql.cnf --listen 127.0.0.1:9733")]
pub(super) struct Args {
    /// The folder of one proxy's logs, or a log's file or base name. Repeat it for the audit log
    #[arg(long, value_name = "PATH", required = true)]
    log: Vec<PathBuf>,

    /// Where to serve /metrics
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9733", value_parser = address)]
    listen: SocketAddr,

    /// Read what the logs already hold, and not only what is written from now on
    #[arg(long)]
    from_start: bool,

    #[command(flatten)]
    model: ModelArgs,
}

pub(super) fn run(args: Args) -> Result<(), Error> {
    tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).init();
    let mut analysis = Analysis::new(args.model.into_options()?);
    let watcher = Watcher::new(args.log, args.from_start, &mut analysis)?;
    let listener = TcpListener::bind(args.listen)
        .map_err(|source| Error::Listen { address: args.listen, source })?;

    let (scrapes, requests) = mpsc::sync_channel(WAITING_SCRAPES);
    let server = std::thread::spawn(|| serve(listener, scrapes));
    follow(watcher, analysis, &requests);
    server.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(Error::Runtime)
}

/// Returns when the server has stopped.
fn follow(mut watcher: Watcher, mut analysis: Analysis, scrapes: &Receiver<Scrape>) {
    let mut metrics = Metrics::default();
    let mut refreshed = Instant::now();
    let mut scrape: Option<Scrape> = None;
    loop {
        if refreshed.elapsed() >= POLL {
            watcher.refresh(&mut analysis);
            refreshed = Instant::now();
        }
        let caught_up = watcher.read(BATCH, &mut analysis);
        if let Some(reply) = scrape {
            let now = jiff::Timestamp::now().as_microsecond();
            let lag =
                analysis.latest_logged().filter(|_| !caught_up).map_or(0, |at| (now - at).max(0));
            // The scraper may have given up meanwhile.
            let _ = reply.send(metrics.render(&analysis, lag));
        }
        scrape = match scrapes.recv_timeout(if caught_up { POLL } else { Duration::ZERO }) {
            Ok(reply) => Some(reply),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => return,
        };
    }
}

/// Returns on SIGTERM or SIGINT.
fn serve(listener: TcpListener, scrapes: SyncSender<Scrape>) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        listener.set_nonblocking(true)?;
        tracing::info!("serving http://{}/metrics", listener.local_addr()?);
        let routes = Router::new().route("/metrics", get(scrape)).with_state(scrapes);
        tokio::select! {
            result = axum::serve(tokio::net::TcpListener::from_std(listener)?, routes) => result?,
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        Ok(())
    })
}

async fn scrape(
    State(scrapes): State<SyncSender<Scrape>>,
) -> Result<impl IntoResponse, StatusCode> {
    let (reply, text) = oneshot::channel();
    scrapes.try_send(reply).map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    let text = text.await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let first = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    first.ok_or_else(|| "expected a host and a port, such as 127.0.0.1:9733 or [::]:9733".into())
}
