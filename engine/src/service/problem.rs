//! Failures as `application/problem+json` (RFC 9457).

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::{IntoResponses, ToSchema};

use crate::inventory::{Error, Refusal, Shortage};
use crate::last_time::LastTime;
use crate::telemetry::LOG_PAUSE;

pub(super) type Reply<T> = Result<Json<T>, Problem>;

/// Why a request did not succeed.
#[derive(Debug, Serialize, ToSchema)]
pub(super) struct Problem {
    /// `urn:holdtime:problem:` and the code.
    #[schema(value_type = String)]
    r#type: Box<str>,
    /// The name of the status.
    title: &'static str,
    status: u16,
    /// What a program should match on, such as `sold_out`.
    code: &'static str,
    /// For people to read.
    #[schema(value_type = String)]
    detail: Box<str>,
    /// With `sold_out`: each line that could not be filled.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    lines: Vec<Shortage>,
    /// With `stale_count` and `below_zero`: the units on hand.
    #[serde(skip_serializing_if = "Option::is_none")]
    on_hand: Option<u64>,
    /// In a batch: the position of the change that was refused, from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<u32>,
}

/// The failures of every route, for the OpenAPI document.
#[derive(IntoResponses)]
#[expect(dead_code, reason = "only its description is used")]
pub(super) enum Failures {
    /// Nothing changed. 400 `malformed`, 401 `unauthorized`, 404 `not_found` or `no_pod`,
    /// 413 `too_large`, 422 `invalid` or `key_reused`, and 409 `sold_out`, `expired`, `already_claimed`,
    /// `already_released`, `revoked`, `not_claimed`, `already_shipped`, `already_cancelled`,
    /// `stale_count`, `below_held` or `below_zero`.
    #[response(status = "4XX", content_type = "application/problem+json")]
    Refused(Problem),
    /// 503 `overloaded` or `unavailable`, with Retry-After, or 500 `internal`. Unless it is
    /// `overloaded`, a write may have taken effect: send it again with the same key.
    #[response(status = "5XX", content_type = "application/problem+json")]
    Failed(Problem),
}

impl Problem {
    pub(super) fn new(status: StatusCode, code: &'static str, detail: impl Into<String>) -> Self {
        Self {
            r#type: format!("urn:holdtime:problem:{code}").into(),
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            code,
            detail: detail.into().into(),
            lines: Vec::new(),
            on_hand: None,
            change: None,
        }
    }

    fn with_figures(self, refusal: Refusal) -> Self {
        match refusal {
            Refusal::SoldOut(lines) => Self { lines, ..self },
            Refusal::StaleCount { on_hand } | Refusal::BelowZero { on_hand } => {
                Self { on_hand: Some(on_hand), ..self }
            }
            Refusal::InBatch { index, cause } => {
                Self { change: index.try_into().ok(), ..self }.with_figures(*cause)
            }
            _ => self,
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::Refused(Refusal::NotFound) => StatusCode::NOT_FOUND,
            Error::Refused(_) => StatusCode::CONFLICT,
            Error::Invalid(_) | Error::KeyReused => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Overloaded | Error::Unavailable(_) | Error::NotReady(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Error::Schema(_) | Error::Database(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        static UNAVAILABLE: LastTime = LastTime::never();
        static INTERNAL: LastTime = LastTime::never();
        if status == StatusCode::SERVICE_UNAVAILABLE && UNAVAILABLE.first_in(LOG_PAUSE) {
            tracing::warn!(%error, "a request got a 503");
        } else if status == StatusCode::INTERNAL_SERVER_ERROR && INTERNAL.first_in(LOG_PAUSE) {
            tracing::error!(%error, "a request failed");
        }
        let problem = Self::new(status, error.code(), error.to_string());
        match error {
            Error::Refused(refusal) => problem.with_figures(refusal),
            _ => problem,
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let content_type = [(header::CONTENT_TYPE, "application/problem+json")];
        let mut response = (status, content_type, Json(self)).into_response();
        let (name, value) = match status {
            StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
