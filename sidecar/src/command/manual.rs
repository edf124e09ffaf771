//! Shell completions and man pages.

use std::io::{self, Write};
use std::path::PathBuf;

use crate::error::Error;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Print a shell's completions
    #[command(after_help = "Examples:
  holdtime completions bash > ~/.local/share/bash-completion/completions/holdtime
  holdtime completions fish > ~/.config/fish/completions/holdtime.fish")]
    Completions {
        /// The shell that will read them
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    #[command(after_help = "Example:\n  holdtime man ~/.local/share/man/man1")]
    Man {
        /// The folder for them. It is made if it is missing
        dir: PathBuf,
    },
}

pub(super) fn run(command: Command, mut cli: clap::Command) -> Result<(), Error> {
    match command {
        Command::Completions { shell } => {
            // The generator panics on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut cli, "holdtime", &mut script);
            io::stdout().write_all(&script).map_err(Error::Write)
        }
        Command::Man { dir } => std::fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(cli, &dir))
            .map_err(|source| Error::Create { path: dir, source }),
    }
}
