//! The options that name the databases: one, or a file of pods.

use std::path::PathBuf;

use super::pods::{self, Pod};

#[derive(clap::Args)]
pub(super) struct Databases {
    /// mysql://USER:PASSWORD@HOST:PORT/DATABASE. The variable keeps the password out of `ps`
    #[arg(long, value_name = "URL", env = "HOLDTIME_ENGINE_DATABASE_URL", hide_env_values = true)]
    #[arg(required_unless_present = "pods")]
    database_url: Option<String>,
    /// A TOML file that maps shops to databases, in place of the URLs
    #[arg(long, value_name = "FILE", env = "HOLDTIME_ENGINE_PODS")]
    pods: Option<PathBuf>,
    /// Use only this pod of the file. It may be repeated
    #[arg(long, value_name = "NAME", requires = "pods")]
    pod: Vec<String>,
}

#[derive(clap::Args)]
pub(super) struct Redis {
    /// The Redis of a cut-over: redis://:PASSWORD@HOST:PORT, or rediss:// for TLS
    #[arg(long, value_name = "URL", env = "HOLDTIME_ENGINE_REDIS_URL", hide_env_values = true)]
    redis_url: Option<String>,
}

impl Databases {
    pub(super) fn is_a_file(&self) -> bool {
        self.pods.is_some()
    }

    /// Whether the user has said which pods are meant.
    pub(super) fn are_named(&self) -> bool {
        !self.is_a_file() || !self.pod.is_empty()
    }

    pub(super) fn load(&self, redis: Option<&Redis>) -> Result<Vec<Pod>, String> {
        let redis_url = redis.and_then(|it| it.redis_url.clone()).filter(|url| !url.is_empty());
        let Some(path) = &self.pods else {
            return Ok(vec![Pod::only(self.database_url.clone().unwrap_or_default(), redis_url)]);
        };
        if redis_url.is_some() {
            return Err("with --pods, each pod has its own `redis_url` in the file".to_owned());
        }
        let mut pods = pods::read(path).map_err(|cause| format!("{}: {cause}", path.display()))?;
        if let Some(name) = self.pod.iter().find(|name| pods.iter().all(|pod| pod.name != **name)) {
            let names: Vec<&str> = pods.iter().map(|pod| pod.name.as_str()).collect();
            return Err(format!("there is no pod {name:?}, only {}", names.join(", ")));
        }
        pods.retain(|pod| self.pod.is_empty() || self.pod.contains(&pod.name));
        Ok(pods)
    }
}
