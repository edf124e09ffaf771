//! A throwaway PostgreSQL, with a user `shop` who has a database, and a user `watcher`.

use std::path::{Path, PathBuf};
use std::process::Command;

use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Executor, PgConnection};

use crate::proxy::CLIENT_PASSWORD;
use crate::throwaway::Throwaway;

/// `nobody`. PostgreSQL does not run as root.
const UNPRIVILEGED: u32 = 65_534;

pub struct Postgres(Throwaway);

/// The folder of its programs. Debian's is not on PATH.
pub fn programs() -> Option<PathBuf> {
    let debian = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let on_path = std::env::split_paths(&std::env::var_os("PATH")?).collect::<Vec<_>>();
    debian.map(|it| it.path().join("bin")).chain(on_path).find(|it| it.join("initdb").exists())
}

pub async fn connect(port: u16, user: &str) -> PgConnection {
    let options = PgConnectOptions::new_without_pgpass().host("127.0.0.1").port(port);
    let options = options.ssl_mode(PgSslMode::Disable).username(user).password(CLIENT_PASSWORD);
    options.database(user).extra_float_digits(None).connect().await.unwrap()
}

impl Postgres {
    pub async fn start() -> Self {
        let (mut server, programs) = (Throwaway::new(), programs().unwrap());
        let (dir, port) = (server.dir.display().to_string(), server.port);
        let mut launcher = vec!["env".to_owned()];
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(&dir, Some(UNPRIVILEGED), None).unwrap();
            launcher.extend(
                format!("setpriv --reuid={UNPRIVILEGED} --regid={UNPRIVILEGED} --clear-groups")
                    .split(' ')
                    .map(String::from),
            );
        }
        let words = |program: &str, options: String| -> Vec<String> {
            let program = programs.join(program).display().to_string();
            launcher[1..]
                .iter()
                .cloned()
                .chain([program])
                .chain(options.split(' ').map(String::from))
                .collect()
        };
        let initdb = words(
            "initdb",
            format!("--no-sync --no-locale --auth=trust -U postgres -D {dir}/data"),
        );
        let output = Command::new(&launcher[0]).args(initdb).current_dir(&dir).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let options = format!(
            "-F -D {dir}/data -h 127.0.0.1 -p {port} -k {dir} --logging-collector=on --log-directory={dir} \
             --log-filename=server.log --dynamic-shared-memory-type=mmap"
        );
        server.start(
            Path::new(&launcher[0]),
            &words("postgres", options),
            "ready to accept",
            "PANIC",
        );

        let postgres = Self(server);
        postgres
            .run(&["CREATE USER shop", "CREATE USER watcher", "CREATE DATABASE shop OWNER shop"])
            .await;
        let create =
            "CREATE TABLE carts (id int PRIMARY KEY, total int); INSERT INTO carts VALUES (1, 1)";
        connect(port, "shop").await.execute(create).await.unwrap();
        postgres
    }

    pub fn port(&self) -> u16 {
        self.0.port
    }

    /// As the superuser.
    pub async fn run(&self, statements: &[&str]) {
        let mut root = connect(self.port(), "postgres").await;
        for statement in statements {
            root.execute(AssertSqlSafe(*statement)).await.unwrap();
        }
    }
}
