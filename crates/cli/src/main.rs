//! The `pgtally` binary: the proxy, and the commands that read its statistics.

mod api;
mod callers;
mod capture;
mod check;
mod diff;
mod escape;
mod input;
mod logging;
mod normalize;
mod output;
mod report;
mod request;
mod run;
mod script;
mod serve;
mod snapshot;
mod source;
mod top;
mod upstream;
mod view;
mod window;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  pgtally --upstream db.example:5432     Start the proxy, then connect to 127.0.0.1:6433
  pgtally tap --interface any            Or read the traffic from beside it, with no hop
  pgtally --config pgtally.toml          Start either from a file
  pgtally top                            Watch the traffic live
  pgtally report --since 15m             See what took the time lately
  pgtally report prod.pcap               The same, from a packet capture
  pgtally run --upstream db -- pytest    Profile one command, with no proxy running

`pgtally COMMAND --help` has examples of each command.";

/// Per-statement statistics for PostgreSQL, from a proxy in front of it or a tap beside it
///
/// Without a command, pgtally is the proxy: SIGHUP reloads its file, SIGUSR2 upgrades it, and
/// SIGTERM drains it.
#[derive(Parser)]
#[command(
    name = "pgtally",
    version,
    max_term_width = 100,
    after_help = EXAMPLES,
    override_usage = "pgtally --upstream <HOST:PORT> [OPTIONS]\n       \
                      pgtally --config <FILE> [OPTIONS]\n       \
                      pgtally <COMMAND>",
    arg_required_else_help = true,
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: serve::Serve,
}

#[derive(Subcommand)]
enum Command {
    Tap(serve::Tap),
    Top(top::Top),
    Report(report::Report),
    Run(run::Run),
    Snapshot(snapshot::Save),
    Diff(diff::Compare),
    Reset(api::Reset),
    Reload(request::Reload),
    Upgrade(request::Upgrade),
    Check(check::Check),
    Normalize(normalize::Normalize),
    /// Print a completion script for a shell
    #[command(after_help = "Examples:
  pgtally completions bash > ~/.local/share/bash-completion/completions/pgtally
  pgtally completions fish > ~/.config/fish/completions/pgtally.fish")]
    Completions {
        /// The shell that will read the script
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    // With any handler, a write past RLIMIT_FSIZE is an error and does not end the process.
    let _default_stays =
        signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Default::default());
    let outcome = match cli.command {
        None => cli.serve.execute(),
        Some(Command::Tap(command)) => command.execute(),
        Some(Command::Top(command)) => command.execute(),
        Some(Command::Report(command)) => command.execute(),
        Some(Command::Run(command)) => command.execute(),
        Some(Command::Snapshot(command)) => command.execute(),
        Some(Command::Diff(command)) => command.execute(),
        Some(Command::Reset(command)) => command.execute(),
        Some(Command::Reload(command)) => command.execute(),
        Some(Command::Upgrade(command)) => command.execute(),
        Some(Command::Check(command)) => command.execute(),
        Some(Command::Normalize(command)) => command.execute(),
        Some(Command::Completions { shell }) => completions(shell),
    };
    outcome.unwrap_or_else(|error| {
        output::complain(format_args!("{error:#}"));
        ExitCode::from(output::FAILURE)
    })
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "pgtally", &mut script);
    output::print(script)?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arguments_are_consistent() {
        Cli::command().debug_assert();
    }
}
