//! A throwaway Redis. It saves nothing by itself, so a crash loses all since the last `SAVE`.

use std::path::PathBuf;
use std::sync::OnceLock;

use ::redis::FromRedisValue;

use super::throwaway::{self, Throwaway};

pub struct Redis(Throwaway);

impl Redis {
    pub fn new() -> Self {
        let mut server = Self(Throwaway::new());
        server.start();
        server
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.0.port)
    }

    pub fn start(&mut self) {
        let (dir, port) = (self.0.dir.display().to_string(), self.0.port.to_string());
        let options = [
            ["--bind", "127.0.0.1"],
            ["--port", &port],
            ["--dir", &dir],
            ["--logfile", &format!("{dir}/server.log")],
            ["--save", ""],
        ]
        .map(|pair| pair.map(String::from));
        self.0.start(program(), options.as_flattened(), "Ready to accept", "aborting");
    }

    pub fn crash(&mut self) {
        self.0.crash();
    }

    /// It comes back as it was at the last `SAVE`.
    pub fn restart(&mut self) {
        self.crash();
        self.start();
    }

    /// Gives it the settings that a step back to mode redis asks for, until it restarts.
    pub fn make_durable(&self) {
        self.run::<()>(&["CONFIG", "SET", "appendonly", "yes"]);
        self.run::<()>(&["CONFIG", "SET", "appendfsync", "always"]);
    }

    pub fn follow(&self, primary: &Self) {
        primary.run::<()>(&["CONFIG", "SET", "repl-diskless-sync-delay", "0"]);
        self.run::<()>(&["REPLICAOF", "127.0.0.1", &primary.0.port.to_string()]);
    }

    pub fn run<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let mut connection = ::redis::Client::open(self.url()).unwrap().get_connection().unwrap();
        ::redis::cmd(words[0]).arg(&words[1..]).query(&mut connection).unwrap()
    }
}

fn program() -> &'static PathBuf {
    static PROGRAM: OnceLock<Result<PathBuf, String>> = OnceLock::new();
    let will_do = |version: &str| {
        let numbers = version.split_once(" v=").map_or("", |(_, rest)| rest).split('.');
        numbers.map_while(|number| number.parse().ok()).collect::<Vec<u32>>() >= vec![6, 2]
    };
    let found = PROGRAM.get_or_init(|| throwaway::find("redis-server", "redis-server", will_do));
    found.as_ref().unwrap_or_else(|cause| panic!("these tests need Redis 6.2, and {cause}."))
}
