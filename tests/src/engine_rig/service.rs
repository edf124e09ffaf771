//! The `holdtime-engine` binary, and an HTTP client for it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use reqwest::Method;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::{Database, eventually};

pub fn engine(url: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(crate::program("holdtime-engine"));
    command.args(arguments).env("HOLDTIME_ENGINE_DATABASE_URL", url);
    for name in ["TOKEN", "REPLICA_URL", "REDIS_URL", "PODS"] {
        command.env_remove(format!("HOLDTIME_ENGINE_{name}"));
    }
    command
}

/// The exit status, and all that was printed.
pub async fn outcome(mut command: Command) -> (i32, String) {
    let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

/// A running `holdtime-engine serve`. Dropping it sends SIGKILL.
pub struct Service {
    process: Child,
    log: Arc<Mutex<String>>,
    pub client: Client,
}

impl Service {
    /// Its token is the database's name.
    pub async fn start(database: &Database, arguments: &[&str]) -> Self {
        let mut command = engine(&database.url, &["serve", "--listen", "127.0.0.1:0"]);
        let mut service =
            Self::from(command.args(arguments).env("HOLDTIME_ENGINE_TOKEN", &database.name)).await;
        service.client.token = Some(database.name.clone());
        service
    }

    pub async fn from(command: &mut Command) -> Self {
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let (stderr, log) =
            (BufReader::new(process.stderr.take().unwrap()), Arc::<Mutex<String>>::default());
        let sink = Arc::clone(&log);
        std::thread::spawn(move || {
            stderr
                .lines()
                .map_while(Result::ok)
                .for_each(|line| *sink.lock().unwrap() += &(line + "\n"));
        });
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let mut service =
            Self { process, log, client: Client { http, base: String::new(), token: None } };
        service.until_logged("listening on ").await;
        let log = service.log();
        service.client.base =
            log.split_once("listening on ").unwrap().1.lines().next().unwrap().into();
        service
    }

    pub async fn until_logged(&self, text: &str) {
        eventually(text, async || {
            let log = self.log();
            assert!(!log.contains("error: ") || log.contains("listening on "), "{log}");
            log.contains(text)
        })
        .await;
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub async fn exit_status(&mut self) -> ExitStatus {
        eventually("the service exits", async || self.process.try_wait().unwrap().is_some()).await;
        self.process.wait().unwrap()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.process.kill().and(self.process.wait());
    }
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    pub base: String,
    pub token: Option<String>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null unless the text is JSON.
    pub body: Value,
}

impl Reply {
    pub async fn to(request: reqwest::RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await?;
        Ok(Self { status, headers, body: serde_json::from_str(&text).unwrap_or_default(), text })
    }

    /// The status, with the problem's code or the reservation's state.
    pub fn gist(&self) -> (u16, &str) {
        (self.status, self.body["code"].as_str().or(self.body["state"].as_str()).unwrap_or(""))
    }
}

impl Client {
    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.base));
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    pub fn json(&self, path: &str, body: impl ToString) -> reqwest::RequestBuilder {
        let request = self.request(Method::POST, path);
        request.header("content-type", "application/json").body(body.to_string())
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await.unwrap()
    }

    /// `path` is under shop 1.
    pub async fn post(&self, path: &str, body: impl ToString) -> Reply {
        Reply::to(self.json(&format!("/v1/shops/1/{path}"), body)).await.unwrap()
    }

    /// At location 1.
    pub async fn set(&self, item: u64, on_hand: u64) {
        let key = format!("set-{}", fastrand::u64(..));
        let body =
            json!({"key": key, "item": item, "location": 1, "on_hand": on_hand, "overwrite": true});
        assert_eq!(self.post("stock/set", body).await.status, 200);
    }

    /// At location 1, for an hour.
    pub async fn reserve(&self, key: &str, item: u64, quantity: u32) -> Reply {
        let lines = json!([{"item": item, "quantity": quantity, "locations": [1]}]);
        self.post("reservations", json!({"key": key, "lines": lines, "ttl_seconds": 3600})).await
    }

    /// With a key that is the reservation's.
    pub async fn claim(&self, key: &str) -> Reply {
        self.post(&format!("reservations/{key}/claim"), json!({"key": key})).await
    }

    /// The sum of the samples that begin with `holdtime_engine_` and `series`.
    pub async fn metric(&self, series: &str) -> f64 {
        let (text, series) = (self.get("/metrics").await.text, format!("holdtime_engine_{series}"));
        let samples = text.lines().filter(|line| line.starts_with(&series));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }
}
