//! A headless Chromium of the test's own, driven over WebDriver.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::rig::sidecar::{PATIENCE, holdtime};

/// WebDriver's codes for keys.
pub const TAB: char = '\u{e004}';
pub const ENTER: char = '\u{e007}';
pub const ESCAPE: char = '\u{e00c}';
pub const RIGHT: char = '\u{e014}';

const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];
/// What a test's scripts can use.
const PRELUDE: &str = "const $ = (it) => document.querySelector(it);
    const $$ = (it) => [...document.querySelectorAll(it)];";

pub struct Browser {
    driver: Child,
    /// The URL of its session.
    session: String,
    client: reqwest::Client,
    runtime: Runtime,
    scratch: TempDir,
}

pub fn find(program: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH")?;
    std::env::split_paths(&folders).map(|folder| folder.join(program)).find(|path| path.is_file())
}

impl Browser {
    pub fn start() -> Self {
        let scratch = TempDir::new().unwrap();
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("TMPDIR", scratch.path()).stdout(Stdio::piped());
        let mut browser = Self {
            driver: command.spawn().unwrap(),
            session: String::new(),
            client: reqwest::Client::builder().no_proxy().timeout(PATIENCE).build().unwrap(),
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
            scratch,
        };
        let output = BufReader::new(browser.driver.stdout.take().unwrap());
        let mut lines = output.lines().map_while(Result::ok);
        let port: Option<u16> = lines.find_map(|line| {
            line.split_once("successfully on port ")?.1.trim_end_matches('.').parse().ok()
        });
        std::thread::spawn(move || lines.for_each(drop));
        browser.session = format!("http://127.0.0.1:{}/session", port.expect("no chromedriver"));

        let is_root = browser.scratch.path().metadata().unwrap().uid() == 0;
        let flags: Vec<_> = FLAGS.into_iter().chain(is_root.then_some("--no-sandbox")).collect();
        let wanted = json!({
            "goog:chromeOptions": { "binary": find("chromium"), "args": flags },
            "goog:loggingPrefs": { "browser": "ALL", "performance": "ALL" },
        });
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser.resize(1440);
        // The page must show UTC wherever it is read.
        browser.devtools("Emulation.setTimezoneOverride", json!({ "timezoneId": "Asia/Kolkata" }));
        browser
    }

    fn send(&self, method: Method, path: &str, body: &Value) -> reqwest::Result<Value> {
        let request = self.client.request(method, format!("{}{path}", self.session));
        let answer = async { request.body(body.to_string()).send().await?.bytes().await };
        Ok(serde_json::from_slice(&self.runtime.block_on(answer)?).unwrap_or_default())
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let value = self.send(Method::POST, path, &body).unwrap()["value"].take();
        assert!(value.get("error").is_none(), "{path} {body}: {}", value["message"]);
        value
    }

    pub fn devtools(&self, command: &str, parameters: Value) {
        self.post("/goog/cdp/execute", json!({ "cmd": command, "params": parameters }));
    }

    pub fn resize(&self, width: u32) {
        let size =
            json!({ "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", size);
        self.until(&format!("innerWidth === {width}"));
    }

    /// A narrow screen that is touched, and has no mouse.
    pub fn become_a_phone(&self) {
        let size = json!({ "width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": true });
        self.devtools("Emulation.setDeviceMetricsOverride", size);
        self.devtools("Emulation.setTouchEmulationEnabled", json!({ "enabled": true }));
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({ "url": url }));
    }

    /// Opens the file that `holdtime` writes with these arguments, and gives its URL.
    pub fn open_saved(&self, args: &[&str]) -> String {
        let output = holdtime(args).args(["--format", "html"]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let path = TempDir::new_in(self.scratch.path()).unwrap().keep().join("report.html");
        std::fs::write(&path, output.stdout).unwrap();
        let url = url::Url::from_file_path(path).unwrap().to_string();
        self.open(&url);
        url
    }

    pub fn back(&self) {
        self.post("/back", json!({}));
    }

    pub fn reload(&self) {
        self.post("/refresh", json!({}));
    }

    /// Runs the body of a function in the page.
    #[track_caller]
    pub fn run(&self, script: &str, args: Value) -> Value {
        self.post("/execute/sync", json!({ "script": format!("{PRELUDE}{script}"), "args": args }))
    }

    #[track_caller]
    pub fn value(&self, expression: &str) -> Value {
        self.run(&format!("return {expression}"), json!([]))
    }

    #[track_caller]
    pub fn until(&self, condition: &str) {
        let started = Instant::now();
        while self.value(&format!("Boolean({condition})")) != true {
            let state = || format!("{:?}\n{:?}", self.texts("body"), self.complaints());
            assert!(started.elapsed() < PATIENCE, "never {condition}: {}", state());
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    #[track_caller]
    pub fn until_text(&self, selector: &str, text: &str) {
        let (selector, text) = (json!(selector), json!(text));
        self.until(&format!("$$({selector}).some((it) => it.innerText.includes({text}))"));
    }

    /// What a reader sees of each match, with single spaces.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let script = r"return $$(arguments[0]).map((it) =>
            (it.innerText ?? it.textContent).replace(/\s+/g, ' ').trim())";
        serde_json::from_value(self.run(script, json!([selector]))).unwrap()
    }

    #[track_caller]
    pub fn assert_shows(&self, selector: &str, parts: &[&str]) {
        let text = self.texts(selector).join(" ");
        for part in parts {
            assert!(text.contains(part), "no {part:?} in {selector}: {text}");
        }
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.run("$(arguments[0]).scrollIntoView({ block: 'center' })", json!([selector]));
        let found = self.post("/element", json!({ "using": "css selector", "value": selector }));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("/element/{id}/click"), json!({}));
    }

    /// `point` is `[x, y]` in the window.
    pub fn point_at(&self, point: &Value) {
        self.mouse(json!([{ "type": "pointerMove", "x": point[0], "y": point[1] }]));
    }

    pub fn click_there(&self) {
        self.mouse(json!(
            ["pointerDown", "pointerUp"].map(|it| json!({ "type": it, "button": 0 }))
        ));
    }

    /// Presses a "mouse" or a "touch" on an element, moves it, and lets go. The places are shares
    /// of the element's width, so one place alone is a click or a tap.
    pub fn stroke(&self, pointer: &str, selector: &str, places: &[f64]) {
        let points = self.run(
            "const element = $(arguments[0]);
            element.scrollIntoView({ block: 'center' });
            const { left, width, top, height } = element.getBoundingClientRect();
            const points = arguments[1].map((share) =>
                ({ type: 'pointerMove', x: Math.round(left + share * width), y: Math.round(top + height / 2) }));
            return new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done(points))))",
            json!([selector, places]),
        );
        let mut actions = points.as_array().unwrap().clone();
        actions.insert(1, json!({ "type": "pointerDown", "button": 0 }));
        actions.push(json!({ "type": "pointerUp", "button": 0 }));
        self.act(pointer, actions.into());
    }

    fn mouse(&self, actions: Value) {
        self.act("mouse", actions);
    }

    fn act(&self, pointer: &str, actions: Value) {
        let kind = json!({ "pointerType": pointer });
        let source =
            json!({ "type": "pointer", "id": pointer, "parameters": kind, "actions": actions });
        self.post("/actions", json!({ "actions": [source] }));
    }

    pub fn type_text(&self, text: &str) {
        text.chars().for_each(|key| self.press(key));
    }

    /// A value in the link's fragment.
    #[track_caller]
    pub fn linked(&self, name: &str) -> String {
        let value = format!("new URLSearchParams(location.hash.slice(1)).get('{name}')");
        self.until(&value);
        self.value(&value).as_str().unwrap().into()
    }

    pub fn press(&self, key: char) {
        let actions = ["keyDown", "keyUp"].map(|it| json!({ "type": it, "value": key }));
        let keyboard = json!({ "type": "key", "id": "keyboard", "actions": actions });
        self.post("/actions", json!({ "actions": [keyboard] }));
    }

    /// The messages since it was last asked.
    fn log(&self, kind: &str) -> Vec<String> {
        let entries = self.post("/se/log", json!({ "type": kind }));
        let message = |entry: &Value| entry["message"].as_str().unwrap().to_owned();
        entries.as_array().unwrap().iter().map(message).collect()
    }

    /// All that is in the console: exceptions, failed requests, and what the CSP has blocked.
    pub fn complaints(&self) -> Vec<String> {
        self.log("browser")
    }

    /// The URLs that pages have asked for since it was last asked.
    pub fn requests(&self) -> Vec<String> {
        let url = |entry: String| {
            let event = serde_json::from_str::<Value>(&entry).unwrap()["message"].take();
            let url = event["params"]["request"]["url"].as_str()?;
            let is_request = event["method"] == "Network.requestWillBeSent";
            (is_request && !url.starts_with("data:")).then(|| url.to_owned())
        };
        self.log("performance").into_iter().filter_map(url).collect()
    }

    /// No complaint, no figure that failed to compute, and nothing that sticks out sideways.
    #[track_caller]
    pub fn assert_sound(&self) {
        assert_eq!(self.complaints(), [""; 0]);
        let broken =
            r"$('#page').innerHTML.match(/.{0,80}(NaN|undefined|Infinity|\[object).{0,20}/)";
        assert_eq!(self.value(broken), Value::Null);
        let too_wide = "$$('html, .card, #drawer .body')
            .filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.id || it.tagName)";
        assert_eq!(
            self.value(too_wide),
            json!([]),
            "at {}",
            self.value("[innerWidth, document.URL]")
        );
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.send(Method::DELETE, "", &json!({}));
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
