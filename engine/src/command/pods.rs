//! The file that maps shops to databases.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use url::Url;

use super::console::read_text;
use crate::cutover::RedisStore;
use crate::inventory::Error;
use crate::service::Shops;

const MAX_FILE_BYTES: u64 = 16 << 20;
/// The name of a pod that comes from options, and not from a file.
const DEFAULT: &str = "default";

/// A database, and the shops that live in it. It has no `Debug`: the URLs hold passwords.
pub(super) struct Pod {
    pub(super) name: String,
    pub(super) shops: Shops,
    pub(super) database_url: String,
    pub(super) replica_url: Option<String>,
    redis_url: Option<String>,
    pub(super) max_connections: Option<u32>,
    pub(super) max_pending: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    pods: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    shops: toml::Value,
    database_url: String,
    replica_url: Option<String>,
    redis_url: Option<String>,
    max_connections: Option<u32>,
    max_pending: Option<u32>,
}

impl Pod {
    pub(super) fn only(database_url: String, redis_url: Option<String>) -> Self {
        let (replica_url, max_connections, max_pending) = Default::default();
        let (name, shops) = (DEFAULT.to_owned(), Shops::Rest);
        Self { name, shops, database_url, replica_url, redis_url, max_connections, max_pending }
    }

    pub(super) fn redis(&self) -> Result<Option<RedisStore>, Error> {
        self.redis_url.as_ref().map(|url| RedisStore::new(url, &self.name)).transpose()
    }

    /// Says which database it was, without the password.
    pub(super) fn explain(&self, error: Error) -> String {
        match (self.address(), &error) {
            (None, _) | (_, Error::Invalid(_) | Error::NotReady(_)) => error.to_string(),
            // Redis gives its own address.
            _ if error.to_string().contains("Redis at ") => error.to_string(),
            (Some(address), _) => format!("{address}: {error}"),
        }
    }

    fn address(&self) -> Option<String> {
        let url = Url::parse(&self.database_url).ok()?;
        let (host, port) = (url.host_str().unwrap_or_default(), url.port().unwrap_or(3306));
        Some(format!("{host}:{port}{}", url.path()))
    }

    /// Behind one ProxySQL, the user picks the server.
    fn identity(&self) -> Option<(String, String)> {
        Some((self.address()?, Url::parse(&self.database_url).ok()?.username().to_owned()))
    }
}

pub(super) fn read(path: &Path) -> Result<Vec<Pod>, String> {
    parse(&read_text(path, MAX_FILE_BYTES)?, |name| std::env::var(name).ok())
}

fn parse(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Vec<Pod>, String> {
    // toml's own message would quote the line, with its password.
    let file: File = toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("line {}: {}", before.matches('\n').count() + 1, error.message())
    })?;
    let mut pods: Vec<Pod> = Vec::new();
    for (name, entry) in file.pods {
        let pod = pod(&name, entry, &variable).map_err(|cause| format!("pod {name:?}: {cause}"))?;
        if let Some(twin) =
            pods.iter().find(|it| it.identity().is_some() && it.identity() == pod.identity())
        {
            return Err(format!("pods {} and {name} have the same database", twin.name));
        }
        pods.push(pod);
    }
    if pods.is_empty() {
        return Err("there is no pod: each is a table such as [pods.eu-1]".to_owned());
    }
    Shops::check(pods.iter().map(|pod| (pod.name.as_str(), &pod.shops)))?;
    Ok(pods)
}

fn pod(
    name: &str,
    entry: Entry,
    variable: &impl Fn(&str) -> Option<String>,
) -> Result<Pod, String> {
    RedisStore::check_name(name).map_err(|error| error.to_string())?;
    let url = |text: String| match text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
        Some(name) => variable(name).ok_or_else(|| format!("the variable {name} is not set")),
        None => Ok(text),
    };
    Ok(Pod {
        name: name.to_owned(),
        shops: shops(&entry.shops)?,
        database_url: url(entry.database_url)?,
        replica_url: entry.replica_url.map(url).transpose()?,
        redis_url: entry.redis_url.map(url).transpose()?,
        max_connections: entry.max_connections,
        max_pending: entry.max_pending,
    })
}

fn shops(value: &toml::Value) -> Result<Shops, String> {
    let range = |value: &toml::Value| {
        let text =
            value.as_integer().map(|id| id.to_string()).or(value.as_str().map(Into::into))?;
        let (first, last) = text.split_once('-').unwrap_or((&text, &text));
        Some(first.trim().parse().ok()?..=last.trim().parse().ok()?).filter(|it| !it.is_empty())
    };
    let ranges = match value {
        toml::Value::String(text) if text == "rest" => return Ok(Shops::Rest),
        toml::Value::Array(values) => values.iter().map(range).collect(),
        value => range(value).map(|range| vec![range]),
    };
    ranges.map(Shops::Ranges).ok_or_else(|| {
        r#"`shops` must be ids and rising ranges, as in [7, "100-199"], or "rest""#.to_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(pods: &[(&str, &str)]) -> String {
        let pod = |(name, shops): &(&str, &str)| {
            format!("[pods.{name}]\nshops = {shops}\ndatabase_url = 'mysql://a:Secret@db/{name}'\n")
        };
        pods.iter().map(pod).collect()
    }

    #[test]
    fn reads_ids_ranges_and_variables() {
        let text = file(&[("a", r#"[7, "100 - 199", "18446744073709551615"]"#), ("b", "'rest'")]);
        let pods = parse(&(text + "redis_url = '${CACHE}'"), |name| Some(format!("<{name}>")));
        let [a, b] = &pods.unwrap()[..] else { panic!() };
        assert_eq!(a.shops, Shops::Ranges(vec![7..=7, 100..=199, u64::MAX..=u64::MAX]));
        assert_eq!((&b.shops, b.redis_url.as_deref()), (&Shops::Rest, Some("<CACHE>")));
    }

    #[test]
    fn names_what_is_wrong_and_never_the_password() {
        let one = file(&[("a", "1")]);
        for (text, cause) in [
            (String::new(), "missing field `pods`"),
            ("[pods]".to_owned(), "there is no pod"),
            (file(&[("a", "'1-10'"), ("b", "[20, 10]")]), "shop 10 is in pods a and b"),
            (file(&[("a", "'rest'"), ("b", "'rest'")]), "pods a and b both"),
            (file(&[("a", "'9-1'")]), "rising ranges"),
            (file(&[("a", "[-1]")]), "rising ranges"),
            (file(&[("\"a b\"", "1")]), "letters, digits"),
            (one.clone() + &file(&[("b", "2")]).replace("db/b", "db:3306/a"), "the same database"),
            (one.clone() + "redis_url = '${CACHE}'", "CACHE is not set"),
            (one.clone() + "redis = 'redis://:Secret@cache'", "line 4: unknown field `redis`"),
            (one.replace("/a'", "/a"), "line 3"),
        ] {
            let error = parse(&text, |_| None).err().unwrap();
            assert!(error.contains(cause) && !error.contains("Secret"), "{error}");
        }
    }
}
