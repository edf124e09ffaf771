//! The HTTP server: metrics, probes, the web page, and the routes that the other commands read.
//!
//! It has a thread of its own, so probes are answered whatever the worker is doing. The worker is
//! the thread that has the figures, and gets a [`Request`] for each answer that is needed.

mod access;
mod answers;

use std::collections::VecDeque;
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::RawQuery;
use axum::http::{StatusCode, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use holdtime_core::time::Window;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinHandle;

pub(crate) use self::access::Access;
use self::answers::Answers;
pub(crate) use self::answers::{Question, Request};
use crate::error::Error;
use crate::page;
use crate::remote::{HISTORY_ROUTE, TOP_ROUTE};

/// Beyond this many, the oldest connection is closed. Turning a new one away could fail a probe.
const MAX_CONNECTIONS: usize = 64;
const MAX_HEADER_BYTES: usize = 16 << 10;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(250);
/// A turn of the worker takes milliseconds, however far behind it is.
const STUCK: Duration = Duration::from_secs(120);

/// A port that is ours, and is not yet served.
pub(crate) struct Server {
    access: Access,
    runtime: Runtime,
    listener: TcpListener,
    stop_signals: [Signal; 2],
}

/// When the worker last finished a turn.
#[derive(Clone)]
pub(crate) struct Heartbeat(Arc<Mutex<Instant>>);

impl Server {
    /// From here on SIGTERM and SIGINT are kept for [`Self::start`], and do not end the process.
    pub fn bind(mut access: Access) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(Error::Runtime)?;
        let _context = runtime.enter();
        let catch = |kind| signal(kind).map_err(Error::Runtime);
        let stop_signals = [catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?];
        // Scripts that rotate logs send it, and there is nothing to reopen.
        let _ignored = catch(SignalKind::hangup())?;
        let address = access.listen;
        let failed = |source| Error::Listen { address, source };
        let listener = runtime.block_on(TcpListener::bind(address)).map_err(failed)?;
        access.listen = listener.local_addr().map_err(failed)?;
        Ok(Self { access, runtime, listener, stop_signals })
    }

    /// Serves until a signal comes, and then sends `stop` to the worker.
    pub fn start<M: From<Request> + Send + 'static>(
        self,
        worker: SyncSender<M>,
        stop: M,
    ) -> Heartbeat {
        let Self { access, runtime, listener, stop_signals: [mut terminate, mut interrupt] } = self;
        tracing::info!("serving http://{}/metrics", access.listen);
        match access.token.is_some() || access.is_loopback() {
            true => tracing::info!("the web page is at http://{}/", access.listen),
            false => tracing::info!("off loopback the web page and /api need --token-file"),
        }
        let heartbeat = Heartbeat(Arc::new(Mutex::new(Instant::now())));
        let routes = routes(access, Answers::new(worker.clone()), heartbeat.clone());
        std::thread::spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    () = accept(listener, routes) => {}
                    _ = terminate.recv() => {}
                    _ = interrupt.recv() => {}
                }
            });
            tracing::info!("stopping");
            drop(worker.send(stop));
        });
        heartbeat
    }
}

impl Heartbeat {
    pub fn beat(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }

    fn probe(&self) -> (StatusCode, &'static str) {
        if self.0.lock().unwrap_or_else(PoisonError::into_inner).elapsed() < STUCK {
            return (StatusCode::OK, "alive\n");
        }
        (StatusCode::SERVICE_UNAVAILABLE, "stuck in reading the logs or saving the state\n")
    }
}

fn routes<M>(access: Access, answers: Answers<M>, heartbeat: Heartbeat) -> Router
where
    M: From<Request> + Send + 'static,
{
    let answers = Arc::new(answers);
    let asking = |question: fn(&str) -> Result<Question, String>| {
        let answers = Arc::clone(&answers);
        get(move |RawQuery(query)| async move {
            match question(&query.unwrap_or_default()) {
                Ok(question) => answers.respond(question).await,
                Err(cause) => (StatusCode::BAD_REQUEST, cause + "\n").into_response(),
            }
        })
    };
    Router::new()
        .route("/", get(async || Html(page::shell())))
        .route("/api/page", asking(|query| page::Query::parse(query).map(Question::Page)))
        .route(TOP_ROUTE, asking(|_| Ok(Question::Top)))
        .route(HISTORY_ROUTE, asking(|query| window(query).map(Question::History)))
        .route_layer(from_fn_with_state(access, access::admit))
        .route_layer(map_response(keep_private))
        // These have tags, but no statement and no client.
        .route("/metrics", asking(|_| Ok(Question::Metrics)))
        .route("/healthz", get(async move || heartbeat.probe()))
        // A pod that is not ready gets no traffic, and the proxy is in the same pod.
        .route("/readyz", get("ready\n"))
        .fallback((
            StatusCode::NOT_FOUND,
            "holdtime serves /, /api/top, /api/history, /metrics, /healthz and /readyz\n",
        ))
}

/// Of `since=T&until=T`, each in microseconds and optional.
fn window(query: &str) -> Result<Window, String> {
    let mut window = Window::ALL;
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=').map(|(key, value)| (key, value.parse::<i64>())) {
            Some(("since", Ok(at))) => {
                window.since = at.clamp(Window::ALL.since, Window::ALL.until)
            }
            Some(("until", Ok(at))) => {
                window.until = at.clamp(Window::ALL.since, Window::ALL.until)
            }
            _ => return Err("expected since and until, in microseconds since 1970".into()),
        }
    }
    Ok(window)
}

async fn accept(listener: TcpListener, routes: Router) {
    let mut http = http1::Builder::new();
    http.max_buf_size(MAX_HEADER_BYTES);
    let mut connections = VecDeque::<JoinHandle<_>>::new();
    loop {
        let socket = match listener.accept().await {
            Ok((socket, _)) => TokioIo::new(socket),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                continue;
            }
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() == MAX_CONNECTIONS {
            connections.pop_front().iter().for_each(JoinHandle::abort);
        }
        let service = TowerToHyperService::new(routes.clone());
        connections.push_back(tokio::spawn(http.serve_connection(socket, service)));
    }
}

async fn keep_private(response: Response) -> impl IntoResponse {
    let headers = [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ];
    (headers, response)
}
