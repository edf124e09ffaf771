//! A counter in Redis, with its holds and keys, synced to disk before each answer. It has no
//! ledger, and so nothing to be atomic with.

use std::sync::Arc;

use redis::Script;
use redis::aio::MultiplexedConnection;

use crate::design::Cart;
use crate::rig::Redis;
use crate::stock::PLENTY;

const RESERVE: &str = "
    if redis.call('EXISTS', KEYS[3]) == 1 then return 1 end
    if tonumber(redis.call('GET', KEYS[1])) < 1 then return 0 end
    redis.call('DECR', KEYS[1])
    redis.call('ZADD', KEYS[2], redis.call('TIME')[1] + 3600, KEYS[3])
    redis.call('SET', KEYS[3], 'held')
    return 1";
const CLAIM: &str = "
    if redis.call('ZREM', KEYS[2], KEYS[3]) == 0 then return 0 end
    redis.call('SET', KEYS[3], 'claimed')
    return 1";

#[derive(Clone)]
pub struct InRedis(Arc<Server>);

struct Server {
    redis: Redis,
    connection: MultiplexedConnection,
    reserve: Script,
    claim: Script,
}

impl InRedis {
    pub async fn start() -> Self {
        let redis = Redis::new();
        redis.run::<()>(&["CONFIG", "SET", "appendfsync", "always"]);
        redis.run::<()>(&["CONFIG", "SET", "appendonly", "yes"]);
        redis.run::<()>(&["SET", "available", &PLENTY.to_string()]);
        let client = redis::Client::open(redis.url()).unwrap();
        let connection = client.get_multiplexed_async_connection().await.unwrap();
        let (reserve, claim) = (Script::new(RESERVE), Script::new(CLAIM));
        Self(Arc::new(Server { redis, connection, reserve, claim }))
    }

    pub async fn reserve(&self, cart: Cart) -> bool {
        self.run(&self.0.reserve, &cart.key).await
    }

    pub async fn claim(&self, key: String) {
        assert!(self.run(&self.0.claim, &key).await);
    }

    async fn run(&self, script: &Script, key: &str) -> bool {
        let call = script.key(&["available", "holds", key]);
        call.invoke_async(&mut self.0.connection.clone()).await.unwrap()
    }

    pub fn check(&self, reservations: u64, are_claimed: bool) {
        let number = |words| self.0.redis.run::<u64>(words);
        assert_eq!(number(&["GET", "available"]), PLENTY - reservations);
        assert_eq!(number(&["ZCARD", "holds"]), if are_claimed { 0 } else { reservations });
    }
}
