//! Shell completions and man pages.

use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Print a shell's completions
    #[command(after_help = "Examples:
  holdtime-engine completions bash > ~/.local/share/bash-completion/completions/holdtime-engine
  holdtime-engine completions fish > ~/.config/fish/completions/holdtime-engine.fish")]
    Completions {
        /// The shell that will read them
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    #[command(after_help = "Example:\n  holdtime-engine man ~/.local/share/man/man1")]
    Man {
        /// The folder for them. It is made if it is missing
        dir: PathBuf,
    },
}

pub(super) fn run(command: Command, mut cli: clap::Command) -> Result<(), String> {
    match command {
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut cli, "holdtime-engine", &mut script);
            // For bash, clap_complete 4.6 spells the name's hyphen in two ways, and so completes
            // nothing after a command.
            let script = String::from_utf8_lossy(&script);
            super::console::print(&script.replace("holdtime__subcmd__engine", "holdtime__engine"))
        }
        Command::Man { dir } => std::fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(cli, &dir))
            .map_err(|error| format!("cannot write {}: {error}", dir.display())),
    }
}
