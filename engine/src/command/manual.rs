//! Shell completions and man pages.

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
}

pub(super) fn run(command: Command, mut cli: clap::Command) -> Result<(), String> {
    let Command::Completions { shell } = command;
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli, "holdtime-engine", &mut script);
    super::print(&String::from_utf8_lossy(&script))
}
