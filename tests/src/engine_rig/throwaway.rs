//! Finding a server's program, and running it until the tests end.

use std::fs::{self, File};
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// Runs the server until its input ends, so that it dies with the tests however they end.
const WATCHDOG: &str = r#"
trap '' INT
dir=$1; shift
"$@" </dev/null &
read -r keep
kill -9 $!
wait $!
[ -n "$keep" ] || rm -rf "$dir"
"#;

/// A folder and a port. The server must log to `server.log` in the folder.
pub struct Throwaway {
    pub dir: PathBuf,
    pub port: u16,
    watchdog: Option<Child>,
}

impl Throwaway {
    pub fn new() -> Self {
        let dir = tempfile::Builder::new().prefix("holdtime-server-").tempdir().unwrap().keep();
        Self { dir, port: free_port(), watchdog: None }
    }

    /// Waits until the log has `ready` once more, or has `failed`.
    pub fn start(&mut self, program: &Path, options: &[String], ready: &str, failed: &str) {
        let before = self.log().matches(ready).count();
        let watchdog = Command::new("sh")
            .args(["-c", WATCHDOG, "sh"])
            .args([&self.dir, program])
            .args(options)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        self.watchdog = Some(watchdog.unwrap());
        for _ in 0..2400 {
            let log = self.log();
            if log.matches(ready).count() > before
                && TcpStream::connect(("127.0.0.1", self.port)).is_ok()
            {
                return;
            }
            if log.contains(failed) {
                break;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        panic!("{} did not start:\n{}", program.display(), self.log());
    }

    /// Kills the server with SIGKILL, and keeps its files.
    pub fn crash(&mut self) {
        if let Some(mut watchdog) = self.watchdog.take() {
            let _ = watchdog.stdin.take().unwrap().write_all(b"keep\n");
            watchdog.wait().unwrap();
        }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.dir.join("server.log")).unwrap_or_default()
    }
}

impl Drop for Throwaway {
    fn drop(&mut self) {
        self.crash();
        let _ = fs::remove_dir_all(&self.dir);
    }
}

/// Below the range of outgoing ports, so that it is still free after a crash.
pub fn free_port() -> u16 {
    let free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
    std::iter::repeat_with(|| fastrand::u16(20_000..32_000)).find(free).unwrap()
}

/// The program on PATH if its `--version` will do, or else that of a conda-forge package.
pub fn find(name: &str, package: &str, will_do: fn(&str) -> bool) -> Result<PathBuf, String> {
    let works = |program: &Path| {
        let output = Command::new(program).arg("--version").output();
        output.is_ok_and(|output| will_do(&String::from_utf8_lossy(&output.stdout)))
    };
    if works(name.as_ref()) {
        return Ok(name.into());
    }
    let target = &crate::built().with_file_name("tmp");
    let (prefix, done) = (target.join(name), target.join(format!("{name}.installed")));
    let program = prefix.join("bin").join(name);
    fs::create_dir_all(target).unwrap();
    let lock = File::create(target.join(format!("{name}.lock"))).unwrap();
    lock.lock().unwrap();
    if done.exists() && works(&program) {
        return Ok(program);
    }
    let mut cause = "there is none on PATH".to_owned();
    for installer in ["micromamba", "mamba", "conda"] {
        let _ = fs::remove_dir_all(&prefix);
        let output = Command::new(installer)
            .args(["create", "--yes", "--override-channels", "--channel", "conda-forge"])
            .arg("--prefix")
            .arg(&prefix)
            .arg(package)
            .output();
        match output {
            Ok(output) if output.status.success() && works(&program) => {
                File::create(done).unwrap();
                return Ok(program);
            }
            Ok(output) => {
                cause = format!("{installer} failed: {}", String::from_utf8_lossy(&output.stderr));
            }
            Err(_) => {}
        }
    }
    Err(format!(
        "{cause}.\nPut its `{name}` on PATH, or install micromamba, mamba or conda, which the \
         tests then use to get conda-forge's `{package}`"
    ))
}
