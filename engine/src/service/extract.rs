//! axum's extractors, with limits, and with problems in place of their plain-text rejections.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use axum::extract::{self, FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use http_body_util::BodyExt;
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use tokio::sync::Semaphore;

use super::problem::Problem;
use crate::inventory::Error;

/// Several times the largest cart.
const MAX_BODY_BYTES: usize = 64 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// A body of this size is always read, so that large ones cannot crowd out a claim.
const SMALL_BODY_BYTES: usize = 4 * 1024;
/// The bytes beyond that, of all bodies that are still arriving.
static BUFFERS: Semaphore = Semaphore::const_new(16 * 1024 * 1024);

pub(super) struct Body<T, const MAX_BYTES: usize = MAX_BODY_BYTES>(pub(super) T);
pub(super) struct Path<T>(pub(super) T);
pub(super) struct Query<T>(pub(super) T);

fn rejected(status: StatusCode, detail: String) -> Problem {
    let code = match status {
        StatusCode::PAYLOAD_TOO_LARGE => "too_large",
        StatusCode::UNPROCESSABLE_ENTITY => "invalid",
        _ => "malformed",
    };
    Problem::new(status, code, detail)
}

impl<S: Send + Sync, T: DeserializeOwned, const MAX: usize> FromRequest<S> for Body<T, MAX> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let (parts, body) = request.into_parts();
        let slow = |_| rejected(StatusCode::REQUEST_TIMEOUT, "the body came too slowly".into());
        let bytes = tokio::time::timeout(BODY_TIMEOUT, read(body, MAX)).await.map_err(slow)??;
        match extract::Json::from_request(Request::from_parts(parts, bytes.into()), state).await {
            Ok(extract::Json(Object(body))) => Ok(Self(body)),
            Err(error) => Err(rejected(error.status(), error.body_text())),
        }
    }
}

async fn read(mut body: axum::body::Body, max_bytes: usize) -> Result<Vec<u8>, Problem> {
    let (mut bytes, mut permits) = (Vec::new(), Vec::new());
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| rejected(StatusCode::BAD_REQUEST, error.to_string()))?;
        let Ok(data) = frame.into_data() else { continue };
        let length = bytes.len() + data.len();
        if length > max_bytes {
            let limit = format!("a body may have {max_bytes} bytes");
            return Err(rejected(StatusCode::PAYLOAD_TOO_LARGE, limit));
        }
        // It is charged a block at a time, so that many tiny frames need few permits.
        while (permits.len() + 1) * SMALL_BODY_BYTES < length {
            let permit = BUFFERS.try_acquire_many(SMALL_BODY_BYTES as u32);
            permits.push(permit.map_err(|_| Error::Overloaded)?);
        }
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
}

/// serde would also fill a struct from an array, by the order of its fields.
struct Object<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectVisitor(PhantomData))
    }
}

struct ObjectVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ObjectVisitor<T> {
    type Value = Object<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Object<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map)).map(Object)
    }
}

/// For a field that is a list of objects.
pub(super) fn objects<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    Ok(Vec::deserialize(deserializer)?.into_iter().map(|Object(it)| it).collect())
}

pub(super) fn optional_objects<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<Vec<T>>, D::Error> {
    let objects = Option::<Vec<Object<T>>>::deserialize(deserializer)?;
    Ok(objects.map(|objects| objects.into_iter().map(|Object(it)| it).collect()))
}

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|error| rejected(error.status(), error.body_text()))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = extract::Query::try_from_uri(&parts.uri);
        query
            .map(|query| Self(query.0))
            .map_err(|error| rejected(error.status(), error.body_text()))
    }
}
