//! Lets requests that arrive while a transaction is in flight share the next one.
//!
//! There is no timer: a request that finds none in flight starts at once.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use super::Error;
use super::model::ids::RowId;
use super::retry::{self, retry};
use crate::telemetry;

const MAX_JOBS: usize = 64;
/// Fewer jobs than this gain less from a second thread than its commit costs.
const MIN_SHARE: usize = 32;
/// Bounds the size of a batch's statements. A heavier job runs alone.
const MAX_WEIGHT: usize = 320;

/// Where a job waits.
pub(super) struct Ticket<Q> {
    /// Only jobs of one queue share a batch.
    pub(super) queue: Q,
    /// Jobs on one row never run at once, so a retry waits for the first attempt's result.
    pub(super) row: RowId,
    /// About one for each place that the job touches.
    pub(super) weight: usize,
}

/// Locked while a batch's callers are woken, by all the coalescers that they may come to next.
///
/// The first caller can be back before the last is woken, since waking it may cost the lane its
/// core. It would then start a transaction alone, a moment ahead of its neighbours.
#[derive(Clone, Default)]
pub(super) struct Answering(Arc<Mutex<()>>);

impl Answering {
    fn lock(&self) -> MutexGuard<'_, ()> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

type Run<J, O> =
    Box<dyn Fn(Vec<Arc<J>>) -> BoxFuture<'static, Result<Vec<O>, Error>> + Send + Sync>;

pub(super) struct Coalescer<Q, J, O> {
    name: &'static str,
    lanes: usize,
    timeout: Duration,
    answering: Answering,
    /// Gives one output for each job, in order.
    run: Run<J, O>,
    queues: Mutex<HashMap<Q, Queue<J, O>>>,
}

struct Queue<J, O> {
    waiting: VecDeque<Waiter<J, O>>,
    running: HashSet<RowId>,
    busy_lanes: usize,
}

struct Waiter<J, O> {
    job: Arc<J>,
    row: RowId,
    weight: usize,
    reply: oneshot::Sender<Result<O, Error>>,
}

impl<Q, J, O> Coalescer<Q, J, O>
where
    Q: Clone + Eq + Hash + Send + Sync + 'static,
    J: Send + Sync + 'static,
    O: Send + 'static,
{
    pub(super) fn new<F>(
        name: &'static str,
        lanes: usize,
        timeout: Duration,
        answering: Answering,
        run: impl Fn(Vec<Arc<J>>) -> F + Send + Sync + 'static,
    ) -> Arc<Self>
    where
        F: Future<Output = Result<Vec<O>, Error>> + Send + 'static,
    {
        let run = Box::new(move |jobs| run(jobs).boxed());
        Arc::new(Self { name, lanes, timeout, answering, run, queues: Mutex::default() })
    }

    /// Runs the job in a batch. If the batch fails, each job runs again alone, with retries, so
    /// that only the one at fault fails.
    pub(super) async fn submit(
        self: &Arc<Self>,
        ticket: Ticket<Q>,
        job: Arc<J>,
    ) -> Result<O, Error> {
        let (reply, answer) = oneshot::channel();
        let Ticket { queue, row, weight } = ticket;
        self.enqueue(queue, Waiter { job: Arc::clone(&job), row, weight, reply });
        if let Ok(result) = answer.await {
            return result;
        }
        let outputs = retry(|| (self.run)(vec![Arc::clone(&job)])).await?;
        outputs.into_iter().next().ok_or(Error::Database(sqlx::Error::RowNotFound))
    }

    fn enqueue(self: &Arc<Self>, name: Q, waiter: Waiter<J, O>) {
        let mut queues = self.queues();
        let queue = queues.entry(name.clone()).or_insert_with(|| Queue {
            waiting: VecDeque::new(),
            running: HashSet::new(),
            busy_lanes: 0,
        });
        // Admission bounds the callers that still wait. This bounds those that gave up.
        if queue.waiting.len() == queue.waiting.capacity() {
            queue.waiting.retain(|waiter| !waiter.reply.is_closed());
        }
        queue.waiting.push_back(waiter);
        if queue.busy_lanes < self.lanes && queue.is_worth_a_lane() {
            queue.busy_lanes += 1;
            drop(queues);
            // A task of its own: a caller that gives up must not cancel its neighbours.
            tokio::spawn(Lane { coalescer: Arc::clone(self), name, rows: Some(Vec::new()) }.run());
        }
    }

    /// Dropping a waiter tells it to run alone.
    async fn run_batch(&self, batch: Vec<Waiter<J, O>>) {
        telemetry::batch(self.name, batch.len());
        let jobs = batch.iter().map(|waiter| Arc::clone(&waiter.job)).collect();
        let run = AssertUnwindSafe((self.run)(jobs)).catch_unwind();
        let Ok(Ok(result)) = tokio::time::timeout(self.timeout, run).await else { return };
        match result {
            Ok(outputs) => {
                let _answering = self.answering.lock();
                for (waiter, output) in batch.into_iter().zip(outputs) {
                    let _ = waiter.reply.send(Ok(output));
                }
            }
            // No job is at fault, and alone they would only ask for more connections.
            Err(Error::Unavailable(sqlx::Error::PoolTimedOut)) => {
                for waiter in batch {
                    let _ = waiter.reply.send(Err(sqlx::Error::PoolTimedOut.into()));
                }
            }
            Err(Error::Unavailable(error) | Error::Database(error)) => retry::note(&error),
            Err(_) => {}
        }
    }
}

impl<Q, J, O> Coalescer<Q, J, O> {
    fn queues(&self) -> MutexGuard<'_, HashMap<Q, Queue<J, O>>> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<J, O> Queue<J, O> {
    /// A few jobs wait for a large batch's lane: a transaction of their own would cost as much.
    fn is_worth_a_lane(&self) -> bool {
        self.waiting.len() >= self.running.len().min(MIN_SHARE)
    }

    /// A job that waits for a running row is left to that row's lane.
    fn next_batch(&mut self, lanes: usize) -> Vec<Waiter<J, O>> {
        if !self.is_worth_a_lane() {
            return Vec::new();
        }
        // Or one lane would run nearly all jobs on one of MySQL's threads, and the others one each.
        let share = (self.waiting.len() + self.running.len()).div_ceil(lanes);
        let most = share.clamp(MIN_SHARE, MAX_JOBS);
        let (mut batch, mut passed_over, mut weight) = (Vec::new(), Vec::new(), 0);
        while batch.len() < most
            && let Some(waiter) = self.waiting.pop_front()
        {
            if waiter.reply.is_closed() {
                continue;
            }
            if !batch.is_empty() && weight + waiter.weight > MAX_WEIGHT {
                passed_over.push(waiter);
                break;
            }
            if self.running.insert(waiter.row) {
                weight += waiter.weight;
                batch.push(waiter);
            } else {
                passed_over.push(waiter);
            }
        }
        passed_over.into_iter().rev().for_each(|waiter| self.waiting.push_front(waiter));
        batch
    }
}

/// Runs one queue's batches, one after another.
struct Lane<Q: Clone + Eq + Hash, J, O> {
    coalescer: Arc<Coalescer<Q, J, O>>,
    name: Q,
    /// Of its present batch. `None` once the lane is free.
    rows: Option<Vec<RowId>>,
}

impl<Q, J, O> Lane<Q, J, O>
where
    Q: Clone + Eq + Hash + Send + Sync + 'static,
    J: Send + Sync + 'static,
    O: Send + 'static,
{
    async fn run(mut self) {
        let lanes = self.coalescer.lanes;
        loop {
            self.gather().await;
            let Some(batch) = self.advance(|queue| queue.next_batch(lanes)) else { return };
            self.coalescer.run_batch(batch).await;
        }
    }

    /// Lets the tasks that are ready to run go first, for as long as they bring jobs.
    async fn gather(&self) {
        let waiting = || self.coalescer.queues().get(&self.name).map_or(0, |it| it.waiting.len());
        let mut seen = waiting();
        drop(self.coalescer.answering.lock());
        while seen < MAX_JOBS {
            tokio::task::yield_now().await;
            if std::mem::replace(&mut seen, waiting()) >= seen {
                return;
            }
        }
    }
}

impl<Q: Clone + Eq + Hash, J, O> Lane<Q, J, O> {
    /// Ends the present batch and starts the one that `choose` gives, or frees the lane.
    fn advance(
        &mut self,
        choose: impl FnOnce(&mut Queue<J, O>) -> Vec<Waiter<J, O>>,
    ) -> Option<Vec<Waiter<J, O>>> {
        let finished = self.rows.take()?;
        let mut queues = self.coalescer.queues();
        let Entry::Occupied(mut entry) = queues.entry(self.name.clone()) else { return None };
        let queue = entry.get_mut();
        for row in &finished {
            queue.running.remove(row);
        }
        let batch = choose(queue);
        if !batch.is_empty() {
            self.rows = Some(batch.iter().map(|waiter| waiter.row).collect());
            return Some(batch);
        }
        queue.busy_lanes -= 1;
        if queue.busy_lanes == 0 {
            entry.remove();
        }
        None
    }
}

/// A runtime that shuts down drops its lanes, and the coalescer may live on in another.
impl<Q: Clone + Eq + Hash, J, O> Drop for Lane<Q, J, O> {
    fn drop(&mut self) {
        self.advance(|_| Vec::new());
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    const WORK: Duration = Duration::from_millis(10);
    const BAD: u32 = 666;

    /// Answers each job with the batch that it ran in.
    fn echo(lanes: usize) -> Arc<Coalescer<(), u32, Vec<u32>>> {
        let answering = Answering::default();
        Coalescer::new("test", lanes, 100 * WORK, answering, |jobs: Vec<Arc<u32>>| async move {
            sleep(WORK).await;
            let batch: Vec<u32> = jobs.iter().map(|job| **job).collect();
            if batch.contains(&BAD) {
                return Err(Error::Database(sqlx::Error::RowNotFound));
            }
            Ok(vec![batch; jobs.len()])
        })
    }

    async fn submit(to: &Arc<Coalescer<(), u32, Vec<u32>>>, job: u32) -> Option<Vec<u32>> {
        to.submit(Ticket { queue: (), row: RowId(job.into()), weight: 1 }, Arc::new(job)).await.ok()
    }

    #[tokio::test(start_paused = true)]
    async fn a_lone_job_does_not_wait() {
        let (coalescer, start) = (echo(1), Instant::now());
        assert_eq!(submit(&coalescer, 1).await, Some(vec![1]));
        assert_eq!(start.elapsed(), WORK);
    }

    #[tokio::test(start_paused = true)]
    async fn jobs_that_arrive_in_flight_share_the_next_batch() {
        let coalescer = echo(1);
        let later = async {
            sleep(WORK / 2).await;
            join_all((2..=70).map(|job| submit(&coalescer, job))).await
        };
        let (first, later) = tokio::join!(submit(&coalescer, 1), later);
        assert_eq!(first, Some(vec![1]));
        assert_eq!(later[0], Some((2..=65).collect()));
        assert_eq!(later[68], Some((66..=70).collect()));
        sleep(WORK).await;
        assert!(coalescer.queues().is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn lanes_share_a_crowd_and_a_few_jobs_wait_for_a_large_batch() {
        let (coalescer, start) = (echo(2), Instant::now());
        let crowd = join_all((0..80).map(|job| submit(&coalescer, job))).await;
        assert!(crowd.iter().flatten().all(|batch| batch.len() == 40));
        assert_eq!(start.elapsed(), WORK);

        for (in_flight, wait) in [(1, Duration::ZERO), (20, WORK / 2)] {
            let latecomer = async {
                sleep(WORK / 2).await;
                let start = Instant::now();
                submit(&coalescer, 99).await;
                start.elapsed()
            };
            let first = join_all((0..in_flight).map(|job| submit(&coalescer, job)));
            assert_eq!(tokio::join!(first, latecomer).1, wait + WORK);
        }
    }

    #[test]
    fn callers_that_come_back_while_others_are_woken_share_a_batch() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let (_context, coalescer) = (runtime.enter(), echo(1));
        let (mut first, mut last) = (submit(&coalescer, 1).boxed(), submit(&coalescer, 2).boxed());
        let answering = coalescer.answering.lock();
        assert_eq!((&mut first).now_or_never(), None);
        std::thread::sleep(2 * WORK);
        assert_eq!((&mut last).now_or_never(), None);
        drop(answering);
        assert_eq!(runtime.block_on(join_all([first, last])), vec![Some(vec![1, 2]); 2]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_bad_job_fails_alone() {
        let coalescer = echo(1);
        let results = join_all([1, BAD, 2].map(|job| submit(&coalescer, job))).await;
        assert_eq!(results, [Some(vec![1]), None, Some(vec![2])]);
    }

    #[tokio::test(start_paused = true)]
    async fn jobs_on_one_row_take_turns() {
        let (coalescer, start) = (echo(2), Instant::now());
        let results = join_all([7, 7, 8, 7].map(|job| submit(&coalescer, job))).await;
        assert_eq!(results, [vec![7, 8], vec![7], vec![7, 8], vec![7]].map(Some));
        assert_eq!(start.elapsed(), 3 * WORK);
    }

    #[tokio::test(start_paused = true)]
    async fn a_batch_that_finds_no_connection_is_not_split() {
        let runs = Arc::new(Mutex::new(0));
        let count = Arc::clone(&runs);
        let coalescer = Coalescer::new("test", 1, WORK, Answering::default(), move |_| {
            *count.lock().unwrap() += 1;
            async { Err(sqlx::Error::PoolTimedOut.into()) }
        });
        assert_eq!(join_all([1, 2].map(|job| submit(&coalescer, job))).await, [None, None]);
        assert_eq!(*runs.lock().unwrap(), 1);
    }

    #[test]
    fn a_lane_is_freed_when_its_runtime_ends() {
        let coalescer = echo(1);
        let within = |limit| {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let job = async { tokio::time::timeout(limit, submit(&coalescer, 1)).await };
            runtime.enable_time().start_paused(true).build().unwrap().block_on(job).ok()
        };
        assert_eq!(within(WORK / 2), None);
        assert_eq!(within(2 * WORK), Some(Some(vec![1])));
    }

    #[tokio::test(start_paused = true)]
    async fn a_caller_that_gives_up_leaves_its_neighbours_running() {
        let coalescer = echo(1);
        let impatient = tokio::time::timeout(WORK / 2, submit(&coalescer, 1));
        let (gave_up, neighbour) = tokio::join!(impatient, submit(&coalescer, 2));
        assert!(gave_up.is_err());
        assert_eq!(neighbour, Some(vec![1, 2]));
    }
}
