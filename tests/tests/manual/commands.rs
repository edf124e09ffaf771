//! The two programs, and the commands that their help lists.

use std::process::{Command, Output};

pub const PROGRAMS: [&str; 2] = ["holdtime", "holdtime-engine"];

/// `words` begins with one of the programs.
pub fn command(words: &[impl AsRef<str>]) -> Command {
    let mut command = Command::new(match words[0].as_ref() {
        "holdtime" => env!("CARGO_BIN_EXE_holdtime-under-test"),
        _ => env!("CARGO_BIN_EXE_holdtime-engine-under-test"),
    });
    command.args(words[1..].iter().map(AsRef::as_ref)).env_clear();
    command
}

/// Of a command that must succeed, and warn of nothing.
#[track_caller]
pub fn printed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&stderr);
    assert!(status.success() && stderr.is_empty(), "{command:?}: {status}: {stderr}");
    String::from_utf8(stdout).unwrap()
}

pub struct Help {
    /// Such as `holdtime-engine cutover mode`.
    pub name: String,
    pub text: String,
}

impl Help {
    /// Of a program, and of all the commands under it.
    pub fn all(name: &str) -> Vec<Self> {
        let text = printed(command(&name.split(' ').collect::<Vec<_>>()).arg("--help"));
        let list = text.lines().skip_while(|line| *line != "Commands:").skip(1);
        let list = list.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
        let under = list.filter_map(|line| line.split_whitespace().next());
        let under = under.filter(|it| *it != "help").map(|it| Self::all(&format!("{name} {it}")));
        let under: Vec<_> = under.flatten().collect();
        [Self { name: name.into(), text }].into_iter().chain(under).collect()
    }

    pub fn of_both() -> impl Iterator<Item = Self> {
        PROGRAMS.into_iter().flat_map(Self::all)
    }

    /// Such as `--pool-size`.
    pub fn options(&self) -> Vec<&str> {
        let lines = self.text.lines().take_while(|line| !line.starts_with("Example"));
        let entries = lines.filter(|line| {
            line.starts_with("      --") || line.starts_with("  -") && line[4..].starts_with(", --")
        });
        let options = entries.filter_map(|line| line[6..].split([' ', '[', '=']).next());
        options.filter(|option| !["--help", "--version"].contains(option)).collect()
    }
}
