//! The options of the HTTP server, which `run` and `demo --serve` share.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use super::file::read_text;
use super::layers::variable;
use crate::error::Error;
use crate::server::Access;
use crate::token::Token;

pub(super) const DEFAULT_ADDRESS: &str = "127.0.0.1:9733";

#[derive(clap::Args)]
pub(super) struct ServingArgs {
    /// Where to serve the web page, /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_ADDRESS, value_parser = address)]
    listen: SocketAddr,

    #[command(flatten)]
    token: TokenArgs,
}

#[derive(Clone, clap::Args)]
pub(super) struct TokenArgs {
    /// A file with the sidecar's token, of 16 to 1,024 ASCII characters. Or set HOLDTIME_TOKEN
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl ServingArgs {
    pub fn access(&self) -> Result<Access, Error> {
        Ok(Access { listen: self.listen, token: self.token.token()? })
    }
}

impl TokenArgs {
    pub fn token(&self) -> Result<Option<Token>, Error> {
        let (text, source) = match (&self.token_file, variable("token")) {
            (Some(path), _) => (read_text(path)?, path.display().to_string()),
            (None, Some(text)) => (text.to_string_lossy().into_owned(), "HOLDTIME_TOKEN".into()),
            (None, None) => return Ok(None),
        };
        Token::new(&text).map(Some).map_err(|cause| Error::Usage(format!("{source}: {cause}")))
    }
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let first = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    first.ok_or_else(|| "expected a host and a port, such as 127.0.0.1:9733 or [::]:9733".into())
}
