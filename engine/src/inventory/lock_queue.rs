//! Requests that need a stock row's lock wait here, where they hold no connection.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::Semaphore;

use super::model::ids::Place;

pub(super) struct LockQueue {
    places: Mutex<HashMap<Place, Arc<Semaphore>>>,
    connections: Semaphore,
}

impl LockQueue {
    pub(super) fn new(connections: u32) -> Self {
        Self { places: Mutex::default(), connections: Semaphore::new(connections as usize) }
    }

    /// Runs `work` once no other request of this process has its turn at `place`. One that needs
    /// several places names one: holding a turn while waiting for another would spread a stall.
    pub(super) async fn at<T>(&self, place: Place, work: impl Future<Output = T>) -> T {
        let queue = self.queue(place);
        let _turn = queue.acquire().await;
        let _connection = self.connections.acquire().await;
        work.await
    }

    fn queue(&self, place: Place) -> Arc<Semaphore> {
        let mut places = self.places.lock().unwrap_or_else(PoisonError::into_inner);
        if places.len() == places.capacity() {
            places.retain(|_, queue| Arc::strong_count(queue) > 1);
        }
        Arc::clone(places.entry(place).or_insert_with(|| Arc::new(Semaphore::new(1))))
    }
}
