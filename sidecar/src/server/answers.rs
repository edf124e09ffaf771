//! Passes questions to the thread that has the figures, and shares its answers between clients.

use std::collections::VecDeque;
use std::io;
use std::sync::mpsc::{SyncSender, TrySendError};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use holdtime_core::time::Window;
use tokio::sync::{Mutex, oneshot};

use crate::page;

/// An answer is given again for so many times as long as it took, so that any number of clients
/// take a tenth of the time at most,
const REUSE: u32 = 9;
/// but for no longer than this.
const LONGEST_REUSE: Duration = Duration::from_millis(500);
/// The oldest answers are dropped beyond these two, and a client that still reads one is cut off.
const KEPT_BYTES: usize = 16 << 20;
const KEPT_ANSWERS: usize = 256;
const CHUNK_BYTES: usize = 16 << 10;
const PAUSE_WHILE_BUSY: Duration = Duration::from_millis(5);

#[derive(Clone, PartialEq)]
pub(crate) enum Question {
    Metrics,
    Top,
    Page(page::Query),
    History(Window),
}

/// A question, and where its answer or the cause of its failure goes.
pub(crate) struct Request {
    pub question: Question,
    pub reply: oneshot::Sender<Result<Vec<u8>, String>>,
}

pub(super) struct Answers<M> {
    worker: SyncSender<M>,
    /// The oldest first. It is locked while the worker is asked, so those who wait share the answer.
    kept: Mutex<VecDeque<Answer>>,
}

struct Answer {
    question: Question,
    fresh_until: Instant,
    body: Arc<Vec<u8>>,
}

impl<M: From<Request>> Answers<M> {
    pub fn new(worker: SyncSender<M>) -> Self {
        Self { worker, kept: Mutex::default() }
    }

    pub async fn respond(&self, question: Question) -> Response {
        let content_type = match question {
            Question::Metrics => "text/plain; version=0.0.4; charset=utf-8",
            Question::Top | Question::Page(_) => "application/json",
            Question::History(_) => "application/vnd.apache.parquet",
        };
        match self.answer(question).await {
            Ok(body) => {
                let length = [(header::CONTENT_LENGTH, body.len())];
                let chunks = chunks(Arc::downgrade(&body), body.len());
                ([(header::CONTENT_TYPE, content_type)], length, chunks).into_response()
            }
            Err(cause) => (StatusCode::SERVICE_UNAVAILABLE, cause + "\n").into_response(),
        }
    }

    async fn answer(&self, question: Question) -> Result<Arc<Vec<u8>>, String> {
        let arrived = Instant::now();
        let mut kept = self.kept.lock().await;
        let is_fresh = |it: &&Answer| it.question == question && arrived <= it.fresh_until;
        if let Some(answer) = kept.iter().rfind(is_fresh) {
            return Ok(Arc::clone(&answer.body));
        }
        let (asked, (reply, answer)) = (Instant::now(), oneshot::channel());
        let mut message = M::from(Request { question: question.clone(), reply });
        while let Err(TrySendError::Full(back)) = self.worker.try_send(message) {
            message = back;
            tokio::time::sleep(PAUSE_WHILE_BUSY).await;
        }
        let body = Arc::new(answer.await.map_err(|_| "holdtime is stopping")??);

        // One that no client is reading is of no more use once it is stale.
        kept.retain(|it| arrived <= it.fresh_until || Arc::weak_count(&it.body) > 0);
        let bytes = |kept: &VecDeque<Answer>| kept.iter().map(|it| it.body.len()).sum::<usize>();
        while kept.len() >= KEPT_ANSWERS || (kept.len() > 1 && bytes(&kept) > KEPT_BYTES) {
            kept.pop_front();
        }
        let fresh_until = Instant::now() + (REUSE * asked.elapsed()).min(LONGEST_REUSE);
        kept.push_back(Answer { question, fresh_until, body: Arc::clone(&body) });
        Ok(body)
    }
}

/// A client that stops reading keeps one chunk in memory, and not its whole answer.
fn chunks(body: Weak<Vec<u8>>, length: usize) -> Body {
    let chunks = (0..length).step_by(CHUNK_BYTES).map(move |from| {
        let body = body.upgrade().ok_or(io::ErrorKind::TimedOut)?;
        io::Result::Ok(body[from..length.min(from + CHUNK_BYTES)].to_vec())
    });
    Body::from_stream(futures_util::stream::iter(chunks))
}
