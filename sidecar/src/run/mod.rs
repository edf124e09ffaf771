//! `holdtime run`: follows one proxy, and serves what it finds.
//!
//! The main thread is the [`Follower`], which has all the figures. The HTTP server and the admin
//! interface each have a thread, and send it [`Message`]s.

mod admin;
mod answers;
mod demo;
mod disk;
mod follower;
mod gauges;

use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use holdtime_log::Retention;

pub(crate) use self::demo::Demo;
use self::follower::Follower;
use crate::budget::Budget;
use crate::error::Error;
use crate::input;
use crate::live::{self, Reading};
use crate::server::{Access, Request, Server};

/// The admin interface's thread waits when so many messages do. The proxy's buffer then overflows,
/// and what it drops is counted.
const WAITING_MESSAGES: usize = 16;
pub(crate) const DEFAULT_MAX_TAGS: u32 = 2000;

#[derive(Default)]
pub(crate) struct Config {
    /// The proxy's name in the page and in `top`.
    pub name: String,
    pub logs: Vec<PathBuf>,
    pub from_start: bool,
    pub admin: Option<live::Sources>,
    pub demo: Option<Demo>,
    pub options: input::Options,
    pub max_tags: usize,
    pub budget: Option<Budget>,
    pub state_dir: Option<PathBuf>,
    pub checkpoint_interval: Duration,
    pub retention: Retention,
}

enum Message {
    Request(Request),
    Admin(Reading),
    Stop,
}

impl From<Request> for Message {
    fn from(request: Request) -> Self {
        Self::Request(request)
    }
}

/// Returns after SIGTERM or SIGINT, with a last checkpoint written.
pub(crate) fn run(access: Access, mut config: Config) -> Result<(), Error> {
    let server = Server::bind(access)?;
    let (sources, (sender, messages)) = (config.admin.take(), mpsc::sync_channel(WAITING_MESSAGES));
    let mut follower = Follower::new(config, sources.as_ref())?;
    if let Some(sources) = sources {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let (runtime, sender) = (runtime.map_err(Error::Runtime)?, sender.clone());
        let deliver = move |reading| drop(sender.send(Message::Admin(reading)));
        std::thread::spawn(move || runtime.block_on(live::follow(sources, deliver)));
    }
    let heartbeat = server.start(sender, Message::Stop);
    loop {
        follower.read();
        follower.keep_up();
        heartbeat.beat();
        let first = messages.recv_timeout(follower.rest()).ok();
        let mut requests = Vec::new();
        for message in first.into_iter().chain(messages.try_iter().take(WAITING_MESSAGES)) {
            match message {
                Message::Request(request) => requests.push(request),
                Message::Admin(reading) => follower.take_reading(reading),
                Message::Stop => return follower.stop(),
            }
        }
        for Request { question, reply } in requests {
            follower.read();
            // The client may have given up meanwhile.
            drop(reply.send(answers::answer(&mut follower, question)));
        }
    }
}
