//! The binary, a shared server, and what a run of the binary left behind.

use std::io::{Seek, Write};
use std::process::Command;
use std::sync::LazyLock;

use pgtally_testkit::{Config, Postgres, Proxy, Value};

pub const BINARY: &str = env!("CARGO_BIN_EXE_pgtally");

/// Tests share it, each with a proxy and tables of its own.
pub static POSTGRES: LazyLock<Postgres> = LazyLock::new(Postgres::start);

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// The binary, in an environment that has none of the developer's settings.
pub fn pgtally(arguments: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("HOME", "/nonexistent");
    command
}

pub fn config() -> Config {
    Config::new(POSTGRES.address())
}

pub fn proxy() -> Proxy {
    Proxy::start(BINARY, config())
}

/// `pgtally run` with the shared server's login, up to its `--`.
pub fn pgtally_run(options: &[&str]) -> Command {
    let mut command = pgtally(&["run", "--upstream", &POSTGRES.address()]);
    POSTGRES.aim(&mut command, POSTGRES.port()).args(options).arg("--");
    command
}

/// The path of one of the shared server's client programs.
pub fn client(program: &str) -> String {
    POSTGRES.installation().program(program).display().to_string()
}

pub fn outcome(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    Outcome {
        status: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

pub fn outcome_with_input(command: &mut Command, input: impl AsRef<[u8]>) -> Outcome {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_ref()).unwrap();
    file.rewind().unwrap();
    outcome(command.stdin(file))
}

/// What a command that must succeed prints.
#[track_caller]
pub fn stdout(arguments: &[&str]) -> String {
    outcome(&mut pgtally(arguments)).success()
}

#[track_caller]
pub fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error} in {text}"))
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

impl Outcome {
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.status, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts the status of an error, and a message with all of `parts`.
    #[track_caller]
    pub fn fails_with(self, parts: &[&str]) -> Outcome {
        assert_eq!(self.status, Some(2), "{self:?}");
        assert_has(&self.stderr, parts);
        self
    }
}
