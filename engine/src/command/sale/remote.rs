//! A client of `holdtime-engine serve`.

use std::error::Error;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{Request, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;
use url::Url;

use super::failure::{Failure, within};
use crate::inventory::ShopId;

const TOKEN_VARIABLE: &str = "HOLDTIME_ENGINE_TOKEN";
/// Well under the usual limit of 1,024 open files. Waiting for one counts as latency.
const MAX_CONNECTIONS: usize = 512;
const MAX_ANSWER_BYTES: usize = 16 << 20;
/// The service closes a connection that idles for 75 s.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Remote {
    /// As given, without a last `/`.
    url: String,
    client: Client<HttpConnector, String>,
    authorization: Option<HeaderValue>,
    connections: Semaphore,
    timeout: Duration,
}

impl Remote {
    pub(super) fn new(url: &str, timeout: Duration) -> Result<Self, String> {
        let url = Url::parse(url).ok().filter(|url| url.scheme() == "http");
        let url = url.ok_or("--engine-url must be plain HTTP, as in http://127.0.0.1:9734")?;
        if url.authority().contains('@') || url.query().or(url.fragment()).is_some() {
            return Err(format!(
                "--engine-url takes no user, query or fragment: put the token in {TOKEN_VARIABLE}"
            ));
        }
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        Ok(Self {
            url: url.as_str().trim_end_matches('/').to_owned(),
            client: Client::builder(TokioExecutor::new())
                .pool_idle_timeout(IDLE_TIMEOUT)
                .build(connector),
            authorization: authorization()?,
            connections: Semaphore::new(MAX_CONNECTIONS),
            timeout,
        })
    }

    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        shop: ShopId,
        path: &str,
        body: Value,
    ) -> Result<T, Failure> {
        let mut request = Request::post(format!("{}/v1/shops/{shop}/{path}", self.url))
            .header(CONTENT_TYPE, "application/json");
        if let Some(value) = &self.authorization {
            request = request.header(AUTHORIZATION, value);
        }
        let request =
            request.body(body.to_string()).map_err(|error| Failure::Rejected(error.to_string()))?;
        within(self.timeout, async {
            let _connection = self.connections.acquire().await;
            let response = self.client.request(request).await.map_err(|error| {
                let kind = if error.is_connect() { Failure::Busy } else { Failure::Unknown };
                kind(format!("{}: {}", self.url, root_cause(&error)))
            })?;
            let status = response.status();
            let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await;
            let body = body.map_err(|error| Failure::Unknown(root_cause(&*error)))?.to_bytes();
            if status != StatusCode::OK {
                return Err(problem(status, &serde_json::from_slice(&body).unwrap_or_default()));
            }
            serde_json::from_slice(&body)
                .map_err(|error| Failure::Unknown(format!("not the engine's answer: {error}")))
        })
        .await
    }
}

fn authorization() -> Result<Option<HeaderValue>, String> {
    let token = std::env::var_os(TOKEN_VARIABLE).unwrap_or_default();
    let token = token.to_string_lossy();
    let token = token.trim_start_matches('\u{feff}').trim();
    let value = HeaderValue::from_str(&format!("Bearer {token}")).ok().filter(|_| token.is_ascii());
    let value = value.ok_or(format!("{TOKEN_VARIABLE} must have only printable ASCII"))?;
    Ok((!token.is_empty()).then_some(value))
}

fn problem(status: StatusCode, body: &Value) -> Failure {
    let detail = body["detail"].as_str().unwrap_or("not the engine's answer");
    let cause = format!("HTTP {status}: {detail}");
    match body["code"].as_str() {
        Some("sold_out") => Failure::SoldOut,
        Some("expired") => Failure::Expired,
        Some("overloaded") => Failure::Busy(cause),
        Some("unauthorized") => Failure::Rejected(format!("{cause} (check {TOKEN_VARIABLE})")),
        _ if status.is_client_error() => Failure::Rejected(cause),
        _ => Failure::Unknown(cause),
    }
}

/// hyper's own words are "client error (Connect)".
fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
