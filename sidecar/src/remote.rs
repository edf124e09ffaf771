//! Asks running sidecars over HTTP.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use ureq::Agent;
use ureq::http::{StatusCode, header};

use crate::error::Error;
use crate::token::Token;

pub(crate) const TOP_ROUTE: &str = "/api/top";
pub(crate) const HISTORY_ROUTE: &str = "/api/history";

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
const LARGEST_ANSWER: u64 = 64 << 20;

pub(crate) struct Sidecar {
    /// Its URL, with no path.
    pub base: String,
    token: Option<Token>,
    agent: Agent,
}

/// The URL that a source stands for. `HOST:PORT` is one too, unless a file has that name.
pub(crate) fn url(source: &Path) -> Option<String> {
    let text = source.to_str().filter(|_| !source.exists())?;
    let has_port = text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    match text.contains("://") {
        true => Some(text.into()),
        false => (has_port && !text.contains('/')).then(|| format!("http://{text}")),
    }
}

/// One that is given twice counts once. `patience` is for each whole answer.
pub(crate) fn sidecars(
    urls: &[String],
    token: Option<&Token>,
    patience: Duration,
) -> Result<Vec<Sidecar>, Error> {
    let mut sidecars = Vec::<Sidecar>::new();
    for url in urls {
        let sidecar = Sidecar::new(url, token.cloned(), patience)?;
        let is_new = sidecars.iter().all(|it| it.base != sidecar.base);
        sidecars.extend(is_new.then_some(sidecar));
    }
    Ok(sidecars)
}

/// Asks all at once. The answers are in their order.
pub(crate) fn ask_all<T: Send>(sidecars: &[Sidecar], ask: impl Fn(&Sidecar) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let asked: Vec<_> = sidecars.iter().map(|it| scope.spawn(|| ask(it))).collect();
        let answers = asked.into_iter().map(|thread| thread.join());
        answers.map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

/// A sentence for each cause, which names all the sidecars that failed by it.
pub(crate) fn explain(failures: Vec<Error>) -> Vec<String> {
    let (mut urls, mut others) = (BTreeMap::<String, Vec<String>>::new(), Vec::new());
    for failure in failures {
        match failure {
            Error::Sidecar { url, cause } => urls.entry(cause).or_default().push(url),
            other => others.push(other),
        }
    }
    let grouped =
        urls.into_iter().map(|(cause, urls)| Error::Sidecar { url: urls.join(", "), cause });
    grouped.chain(others).map(|error| error.to_string()).collect()
}

impl Sidecar {
    fn new(url: &str, token: Option<Token>, patience: Duration) -> Result<Self, Error> {
        if !url.starts_with("http://") || url.contains('@') {
            return Err(Error::Usage(
                "a sidecar's address is like http://HOST:9733, with no TLS and no password in it; \
                 to cross a network that you do not trust, forward the port"
                    .into(),
            ));
        }
        let base = url.split('#').next().unwrap_or(url).trim_end_matches('/');
        let base =
            [TOP_ROUTE, "/metrics"].iter().find_map(|it| base.strip_suffix(it)).unwrap_or(base);
        // The token goes to that address, and to no proxy or other host.
        let config = Agent::config_builder().proxy(None).max_redirects(0);
        let config = config.http_status_as_error(false).timeout_global(Some(patience));
        let agent = config.timeout_connect(Some(CONNECT_PATIENCE)).build().into();
        Ok(Self { base: base.into(), token, agent })
    }

    /// Its host and port.
    pub fn name(&self) -> &str {
        self.base.trim_start_matches("http://")
    }

    /// The body of its answer.
    pub fn get(&self, route: &str) -> Result<Vec<u8>, Error> {
        let mut request = self.agent.get(format!("{}{route}", self.base));
        if let Some(token) = &self.token {
            request = request.header(header::AUTHORIZATION, token.as_bearer());
        }
        let mut response = request.call().map_err(|error| {
            self.error(match error {
                ureq::Error::Timeout(_) => "it has not answered in time".into(),
                _ => format!("{error}. Start `holdtime run` there, or give the path of the logs"),
            })
        })?;
        let body = response.body_mut().with_config().limit(LARGEST_ANSWER).read_to_vec();
        let body = body.map_err(|error| self.error(error.to_string()))?;
        Err(self.error(match response.status() {
            StatusCode::OK => return Ok(body),
            StatusCode::UNAUTHORIZED if self.token.is_some() => "it has refused the token".into(),
            StatusCode::UNAUTHORIZED => {
                "it needs its token; give --token-file or HOLDTIME_TOKEN".into()
            }
            StatusCode::FORBIDDEN => {
                "with no token of its own it answers only on loopback; start it with --token-file"
                    .into()
            }
            status => format!("it has answered {status}"),
        }))
    }

    /// For an answer that cannot be read.
    pub fn is_no_sidecar(&self) -> Error {
        self.error("its answer is not that of a holdtime sidecar".into())
    }

    fn error(&self, cause: String) -> Error {
        Error::Sidecar { url: self.base.clone(), cause }
    }
}
