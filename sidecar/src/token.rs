//! The secret that a sidecar asks for before it shows statements and client addresses.

use std::sync::Arc;

use subtle::ConstantTimeEq;

const SHORTEST: usize = 16;
/// More would not fit the server's limit on headers.
const LONGEST: usize = 1024;

/// It has no `Debug`, so it cannot be logged.
#[derive(Clone)]
pub(crate) struct Token(Arc<str>);

impl Token {
    pub fn new(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        let is_usable = (SHORTEST..=LONGEST).contains(&text.len())
            && text.bytes().all(|byte| byte.is_ascii_graphic());
        is_usable
            .then(|| Self(text.into()))
            .ok_or("a token has 16 to 1,024 ASCII characters, and no spaces")
    }

    pub fn as_bearer(&self) -> String {
        format!("Bearer {}", self.0)
    }

    pub fn is(&self, credential: &[u8]) -> bool {
        credential.ct_eq(self.0.as_bytes()).into()
    }
}
