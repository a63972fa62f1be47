use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::{Cli, failure::Outcome, terminal};

/// Print the script that makes a shell complete this command
#[derive(Args)]
#[command(after_help = "Example:
  bucketlog completions bash > ~/.local/share/bash-completion/completions/bucketlog")]
pub struct Completions {
    /// The shell to write for
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Outcome {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "bucketlog", &mut script);
        terminal::print(String::from_utf8_lossy(&script).lines())
    }
}
