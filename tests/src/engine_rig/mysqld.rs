//! A throwaway MySQL.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use super::throwaway::{self, Throwaway};

const URL_VARIABLE: &str = "HOLDTIME_TEST_MYSQL_URL";

pub struct Mysqld {
    server: Throwaway,
    pub port: u16,
    more: &'static [&'static str],
}

/// The administrator's URL of the server that most tests share.
pub fn shared_url() -> String {
    static SHARED: OnceLock<Mysqld> = OnceLock::new();
    given_url().unwrap_or_else(|| SHARED.get_or_init(Mysqld::new).url())
}

pub fn given_url() -> Option<String> {
    std::env::var(URL_VARIABLE).ok().filter(|url| !url.is_empty())
}

impl Mysqld {
    pub fn new() -> Self {
        Self::with(&[])
    }

    /// It keeps pace on a busy disk, and still loses nothing when it is killed.
    pub fn without_fsync() -> Self {
        Self::with(&["--innodb-flush-log-at-trx-commit=2", "--skip-log-bin"])
    }

    /// These options override the usual ones.
    pub fn with(more: &'static [&'static str]) -> Self {
        program();
        let server = Throwaway::new();
        let mut mysqld = Self { port: server.port, server, more };
        let status =
            Command::new(program()).args(mysqld.options()).arg("--initialize-insecure").status();
        assert!(status.unwrap().success(), "mysqld could not initialize:\n{}", mysqld.server.log());
        mysqld.start();
        mysqld
    }

    pub fn url(&self) -> String {
        format!("mysql://root@127.0.0.1:{}", self.port)
    }

    pub fn socket_url(&self) -> String {
        format!("mysql://root@localhost?socket={}/socket", self.server.dir.display())
    }

    pub fn start(&mut self) {
        // Stale after a crash.
        let _ = std::fs::remove_file(self.server.dir.join("socket.lock"));
        self.server.start(program(), &self.options(), "ready for connections", "Aborting");
    }

    /// Kills the server with SIGKILL, and keeps its data.
    pub fn crash(&mut self) {
        self.server.crash();
    }

    fn options(&self) -> Vec<String> {
        let (dir, port) = (self.server.dir.display(), self.port);
        let usual = [
            "--no-defaults".to_owned(),
            // Needed by root, and passed over for anyone else.
            "--user=root".to_owned(),
            format!("--datadir={dir}/data"),
            format!("--socket={dir}/socket"),
            format!("--log-error={dir}/server.log"),
            format!("--tmpdir={dir}"),
            format!("--port={port}"),
            format!("--server-id={port}"),
            "--bind-address=127.0.0.1".to_owned(),
            "--loose-mysqlx=OFF".to_owned(),
            "--secure-file-priv=NULL".to_owned(),
            "--max-connections=2000".to_owned(),
            "--innodb-redo-log-capacity=32M".to_owned(),
            // Nothing may depend on the server's character set or time zone.
            "--character-set-server=latin1".to_owned(),
            "--collation-server=latin1_swedish_ci".to_owned(),
            "--default-time-zone=+05:30".to_owned(),
        ];
        usual.into_iter().chain(self.more.iter().map(|&option| option.to_owned())).collect()
    }
}

fn program() -> &'static PathBuf {
    static PROGRAM: OnceLock<Result<PathBuf, String>> = OnceLock::new();
    let will_do = |version: &str| version.contains("Ver 8.") || version.contains("Ver 9.");
    let found = PROGRAM.get_or_init(|| throwaway::find("mysqld", "mysql-server=8.4", will_do));
    found.as_ref().unwrap_or_else(|cause| {
        panic!(
            "these tests need MySQL 8.4, and {cause}.\n\
             {URL_VARIABLE}=mysql://root:password@host:port serves all the tests but those that \
             kill or reconfigure a server."
        )
    })
}
