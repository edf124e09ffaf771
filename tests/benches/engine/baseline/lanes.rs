//! Connections that each take the next waiting requests, and run them in one transaction.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use sqlx::mysql::MySqlConnectOptions;
use sqlx::{ConnectOptions, Executor, MySqlConnection};
use tokio::sync::{Mutex, mpsc, oneshot, watch};

use crate::connection_time;

/// The engine does not split a batch below this size, nor start a smaller one beside it.
const SHARE: usize = 32;

pub struct Lanes<J>(mpsc::UnboundedSender<(J, oneshot::Sender<bool>)>);

impl<J> Clone for Lanes<J> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

pub async fn connect(url: &str) -> MySqlConnection {
    let options = url.parse::<MySqlConnectOptions>().unwrap().statement_cache_capacity(500);
    // ProxySQL would pin a connection for sqlx's own SET.
    let options = options.pipes_as_concat(false).no_engine_substitution(false).timezone(None);
    let mut mysql = options.disable_statement_logging().connect().await.unwrap();
    mysql.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED").await.unwrap();
    mysql
}

impl<J: Send + 'static> Lanes<J> {
    /// `run` gives whether the transaction committed.
    pub async fn start<F>(url: &str, connections: usize, batch: usize, run: F) -> Self
    where
        F: for<'a> Fn(&'a mut MySqlConnection, &'a [J]) -> BoxFuture<'a, bool>,
        F: Clone + Send + 'static,
    {
        let (sender, queue) = mpsc::unbounded_channel::<(J, oneshot::Sender<bool>)>();
        let (queue, running) = (Arc::new(Mutex::new(queue)), Arc::new(watch::Sender::new(0)));
        for _ in 0..connections {
            let (mut mysql, queue, run) = (connect(url).await, Arc::clone(&queue), run.clone());
            let running = Arc::clone(&running);
            tokio::spawn(async move {
                while let waiting = next(&queue, &running, connections, batch).await
                    && !waiting.is_empty()
                {
                    let (jobs, replies): (Vec<J>, Vec<_>) = waiting.into_iter().unzip();
                    let start = Instant::now();
                    let committed = run(&mut mysql, &jobs).await;
                    connection_time::add(start.elapsed());
                    running.send_modify(|count| *count -= jobs.len());
                    replies.into_iter().for_each(|reply| _ = reply.send(committed));
                }
            });
        }
        Self(sender)
    }

    pub async fn ask(&self, job: J) -> bool {
        let (reply, answer) = oneshot::channel();
        assert!(self.0.send((job, reply)).is_ok());
        answer.await.unwrap()
    }
}

/// As the engine coalesces: those that are about to ask may join, and each lane takes its share.
async fn next<T>(
    queue: &Mutex<mpsc::UnboundedReceiver<T>>,
    running: &watch::Sender<usize>,
    lanes: usize,
    batch: usize,
) -> Vec<T> {
    let mut queue = queue.lock().await;
    let mut taken = Vec::from_iter(queue.recv().await);
    if batch > 1 {
        let mut in_flight = running.subscribe();
        while 1 + queue.len() < SHARE.min(*in_flight.borrow_and_update()) {
            let _ = tokio::time::timeout(Duration::from_millis(1), in_flight.changed()).await;
        }
        let mut seen = None;
        while seen.replace(queue.len()) != Some(queue.len()) {
            tokio::task::yield_now().await;
        }
        let share = (1 + queue.len() + *running.borrow()).div_ceil(lanes);
        taken.extend(
            std::iter::from_fn(|| queue.try_recv().ok()).take(share.clamp(SHARE, batch) - 1),
        );
    }
    running.send_modify(|count| *count += taken.len());
    taken
}
