//! Asks running sidecars who holds connections.

use std::time::Duration;

use ureq::Agent;
use ureq::http::{StatusCode, header};

use super::Feed;
use crate::error::Error;
use crate::render::top::Top;
use crate::server::{TOP_ROUTE, Token};

const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Sidecars(Vec<Sidecar>);

struct Sidecar {
    base: String,
    token: Option<Token>,
    agent: Agent,
}

impl Sidecar {
    fn new(url: &str, token: Option<Token>) -> Result<Self, Error> {
        if !url.starts_with("http://") || url.contains('@') {
            return Err(Error::Usage(
                "top takes an address such as http://HOST:9733, with no TLS and no password in it; \
                 to cross a network that you do not trust, forward the port"
                    .into(),
            ));
        }
        let base = url.trim_end_matches('/');
        let base =
            [TOP_ROUTE, "/metrics"].iter().find_map(|it| base.strip_suffix(it)).unwrap_or(base);
        // The token goes to that address, and to no proxy or other host.
        let config = Agent::config_builder().proxy(None).max_redirects(0);
        let config = config.http_status_as_error(false).timeout_global(Some(PATIENCE));
        Ok(Self { base: base.into(), token, agent: config.build().into() })
    }

    fn ask(&self) -> Result<Top, Error> {
        let failed = |cause: String| Error::Sidecar { url: self.base.clone(), cause };
        let mut request = self.agent.get(format!("{}{TOP_ROUTE}", self.base));
        if let Some(token) = &self.token {
            request = request.header(header::AUTHORIZATION, token.as_bearer());
        }
        let mut response = request.call().map_err(|error| {
            failed(format!("{error}. Start `holdtime run` there, or give the path of the logs"))
        })?;
        let body = response.body_mut().read_to_vec().map_err(|error| failed(error.to_string()))?;
        let cause = match response.status() {
            StatusCode::OK => match serde_json::from_slice(&body) {
                Ok(top) => return Ok(top),
                Err(_) => "its answer is not that of a holdtime sidecar".into(),
            },
            StatusCode::UNAUTHORIZED if self.token.is_some() => "it has refused the token".into(),
            StatusCode::UNAUTHORIZED => {
                "it needs its token; give --token-file or HOLDTIME_TOKEN".into()
            }
            StatusCode::FORBIDDEN => {
                "with no token of its own it answers only on loopback; start it with --token-file"
                    .into()
            }
            status => format!("it has answered {status}"),
        };
        Err(failed(cause))
    }
}

impl Sidecars {
    pub fn new(urls: &[String], token: Option<&Token>) -> Result<Self, Error> {
        urls.iter().map(|url| Sidecar::new(url, token.cloned())).collect::<Result<_, _>>().map(Self)
    }
}

impl Feed for Sidecars {
    fn describe(&self) -> String {
        match &self.0[..] {
            [only] => only.base.clone(),
            all => format!("{} sidecars", all.len()),
        }
    }

    /// All at once. It fails only if none answers.
    fn look(&mut self) -> Result<Top, Error> {
    let sidecars = &self.0[..];
    if let [only] = sidecars {
        return only.ask();
    }
    let mut top = Top::blank();
    std::thread::scope(|scope| {
        let asked: Vec<_> = sidecars.iter().map(|it| (&it.base, scope.spawn(|| it.ask()))).collect();
        for (base, answer) in asked {
            match answer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                Ok(answer) => top.add(&format!("beside {}", base.trim_start_matches("http://")), answer),
                Err(error) => {
                    top.unanswered.push(base.clone());
                    top.warnings.push(error.to_string());
                }
            }
        }
    });
    if top.unanswered.len() == sidecars.len() {
        return Err(Error::Usage(top.warnings.join("\n")));
    }
    top.rank();
    Ok(top)
}
}
