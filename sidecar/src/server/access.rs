//! Who may see statements and client addresses.

use std::net::{IpAddr, SocketAddr};

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::token::Token;

/// Where the server listens, and what it asks of visitors.
#[derive(Clone)]
pub(crate) struct Access {
    pub listen: SocketAddr,
    pub token: Option<Token>,
}

impl Access {
    pub fn is_loopback(&self) -> bool {
        self.listen.ip().to_canonical().is_loopback()
    }
}

pub(super) async fn admit(State(access): State<Access>, request: Request, next: Next) -> Response {
    let refusal = match &access.token {
        Some(token) => {
            if credential(request.headers()).is_some_and(|it| token.is(&it)) {
                return next.run(request).await;
            }
            let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"holdtime\"")];
            let text = "send the token as a Bearer token, or as the password with any user name\n";
            return (StatusCode::UNAUTHORIZED, challenge, text).into_response();
        }
        None if !access.is_loopback() => {
            "this route shows statements and clients, so off loopback holdtime needs --token-file\n"
        }
        None if !is_addressed_to_loopback(request.headers()) => {
            "with no --token-file, the host in the address must be localhost or a loopback address\n"
        }
        None => return next.run(request).await,
    };
    (StatusCode::FORBIDDEN, refusal).into_response()
}

/// A bearer token, or the password that a browser has asked its user for.
fn credential(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, value) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("basic") {
        let pair = STANDARD.decode(value.trim()).ok()?;
        return Some(pair[memchr::memchr(b':', &pair)? + 1..].into());
    }
    scheme.eq_ignore_ascii_case("bearer").then(|| value.trim().into())
}

/// Against DNS rebinding: another site's page can reach loopback, but only under that site's name.
fn is_addressed_to_loopback(headers: &HeaderMap) -> bool {
    headers.get_all(header::HOST).iter().all(|host| {
        let Ok(authority) = Authority::try_from(host.as_bytes()) else { return false };
        match authority.host().trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.to_canonical().is_loopback(),
            Err(_) => authority.host().eq_ignore_ascii_case("localhost"),
        }
    })
}
