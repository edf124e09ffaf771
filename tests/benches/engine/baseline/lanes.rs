//! Connections that each take the next waiting requests, and run them in one transaction.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::BoxFuture;
use sqlx::mysql::MySqlConnectOptions;
use sqlx::{ConnectOptions, Executor, MySqlConnection};
use tokio::sync::{Mutex, mpsc, oneshot};

use crate::connection_time;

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
        let queue = Arc::new(Mutex::new(queue));
        for _ in 0..connections {
            let (mut mysql, queue, run) = (connect(url).await, Arc::clone(&queue), run.clone());
            tokio::spawn(async move {
                let mut waiting = Vec::new();
                while queue.lock().await.recv_many(&mut waiting, batch).await > 0 {
                    let (jobs, replies): (Vec<J>, Vec<_>) = waiting.drain(..).unzip();
                    let start = Instant::now();
                    let committed = run(&mut mysql, &jobs).await;
                    connection_time::add(start.elapsed());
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
