//! Reading a `mysql://` URL.

use sqlx::mysql::MySqlConnectOptions;
use sqlx::{ConnectOptions, Error};
use url::Url;

/// The modes that sqlx adds, in the form that ProxySQL tracks.
const SQL_MODE: &str =
    "SET sql_mode = CONCAT(@@sql_mode, ',PIPES_AS_CONCAT,NO_ENGINE_SUBSTITUTION')";

/// Where to connect, and the SETs that the URL asks for.
pub(super) struct Server {
    pub(super) options: MySqlConnectOptions,
    pub(super) settings: Vec<String>,
}

impl Server {
    pub(super) fn from_url(url: &str) -> Result<Self, Error> {
        let url = Url::parse(url).map_err(|error| Error::Configuration(error.into()))?;
        if url.scheme() != "mysql" {
            return Err(bad("the URL must begin with mysql://".to_owned()));
        }
        let mut zone = "+00:00".into();
        // sqlx passes over a name that it does not know, and a misspelt `ssl-mode` verifies nothing.
        for (name, value) in url.query_pairs() {
            match &*name {
                "timezone" | "time-zone" => zone = value,
                "ssl-ca" | "sslca" | "ssl-cert" | "sslcert" | "ssl-key" | "sslkey" => {
                    if !value.contains("-----BEGIN") {
                        std::fs::metadata(&*value)
                            .map_err(|error| bad(format!("{name} {value:?}: {error}")))?;
                    }
                }
                // sqlx sends and expects UTF-8, whatever the server is told.
                "charset" if !value.to_ascii_lowercase().starts_with("utf8") => {
                    return Err(bad("the charset must be UTF-8, such as utf8mb4".to_owned()));
                }
                "ssl-mode" | "sslmode" | "tls-sni-servername" => {}
                "charset" | "collation" | "socket" | "statement-cache-capacity" => {}
                // Anything else may be the end of a password with a `?` in it.
                _ if name.chars().all(|c| c.is_ascii_alphabetic() || c == '_' || c == '-') => {
                    return Err(bad(format!("there is no option {name:?}")));
                }
                _ => return Err(bad("percent-encode the password".to_owned())),
            }
        }

        // sqlx's own SET can carry no tag, and its `@@sql_mode` subquery pins behind ProxySQL.
        let options = MySqlConnectOptions::from_url(&url)?
            .pipes_as_concat(false)
            .no_engine_substitution(false)
            .timezone(None)
            .set_names(false);
        let mut names = format!("SET NAMES {}", plain(options.get_charset())?);
        if let Some(collation) = options.get_collation() {
            names = format!("{names} COLLATE {}", plain(collation)?);
        }
        let zone = format!("SET time_zone = '{}'", plain(&zone)?);
        Ok(Self {
            options,
            settings: vec![names, zone, SQL_MODE.into(), "SET autocommit = 1".into()],
        })
    }
}

/// A SET takes no parameters, so a name from the URL must need no escaping.
fn plain(name: &str) -> Result<&str, Error> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "_+:/".contains(c) || c == '-';
    if !name.is_empty() && name.chars().all(allowed) && !name.contains("--") {
        return Ok(name);
    }
    Err(bad(format!("{name:?} is no character set, collation or time zone (write + as %2B)")))
}

fn bad(message: String) -> Error {
    Error::Configuration(message.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_chooses_the_collation_and_the_time_zone() {
        let url = "mysql://h/d?collation=utf8mb4_bin&timezone=%2B02:00&ssl-mode=required";
        assert_eq!(
            Server::from_url(url).unwrap().settings[..2],
            ["SET NAMES utf8mb4 COLLATE utf8mb4_bin", "SET time_zone = '+02:00'"]
        );
    }

    #[test]
    fn a_mistake_is_named_and_a_password_is_not() {
        for (url, cause) in [
            ("mysql://h/d?ssl_mode=verify_identity", "no option \"ssl_mode\""),
            ("mysql://h/d?ssl-ca=missing.pem", "ssl-ca \"missing.pem\": No such file"),
            ("mysql://h/d?charset=latin1", "must be UTF-8"),
            ("mysql://h/d?timezone=a'b", "no character set, collation or time zone"),
            ("mysql://app:12?secret@h/d", "percent-encode the password"),
        ] {
            let error = Server::from_url(url).err().unwrap().to_string();
            assert!(error.contains(cause) && !error.contains("secret"), "{error}");
        }
    }
}
