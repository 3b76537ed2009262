//! Help, completions, `check`, and behaviour that all commands share.

use std::{fs, io};

use pgtally_testkit::{Config, free_port};

use crate::harness::*;

const COMMANDS: [&str; 10] = [
    "tap",
    "top",
    "report",
    "run",
    "snapshot",
    "diff",
    "reset",
    "check",
    "normalize",
    "completions",
];

#[test]
fn every_command_has_examples_and_a_place_in_the_manual() {
    let manual = pgtally_testkit::tools::workspace().join("docs/commands.md");
    let manual = fs::read_to_string(manual).unwrap();
    assert_has(&stdout(&["--help"]), &COMMANDS);
    for command in COMMANDS {
        let help = stdout(&[command, "--help"]);
        assert_has(&help, &["Examples:"]);
        let words = help.split([' ', '\n']).map(|word| word.trim_end_matches([',', '.', ';']));
        let options: Vec<_> = words.filter(|word| word.starts_with("--")).collect();
        assert_has(&manual, &options);
        assert_has(&manual, &[&format!("pgtally {command}")]);
    }
}

#[test]
fn the_version_is_the_packages() {
    assert_eq!(stdout(&["--version"]), format!("pgtally {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn no_arguments_show_how_to_start() {
    outcome(&mut pgtally(&[])).fails_with(&["pgtally --upstream"]);
}

#[test]
fn bash_completes_commands() {
    let script = stdout(&["completions", "bash"])
        + "COMP_WORDS=(pgtally sna); COMP_CWORD=1; _pgtally pgtally sna pgtally; echo $COMPREPLY";
    let mut bash = pgtally_testkit::tools::command("bash");
    assert_eq!(outcome_with_input(&mut bash, script).success(), "snapshot\n");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let proxy = proxy();
    let url = proxy.url();
    for arguments in
        [&["completions", "zsh"][..], &["report", "--url", &url], &["snapshot", "--url", &url]]
    {
        let (_, writer) = io::pipe().unwrap();
        let outcome = outcome(pgtally(arguments).stdout(writer));
        assert_eq!((outcome.status, outcome.stderr.as_str()), (Some(0), ""));
    }
}

#[test]
fn a_password_in_a_misplaced_url_is_not_repeated() {
    let url = "postgres://app:hunter2@localhost/app";
    for arguments in [&["--upstream", url][..], &["run", "--upstream", url, "--", "true"]] {
        let outcome = outcome(&mut pgtally(arguments)).fails_with(&["--upstream"]);
        assert!(!outcome.stderr.contains("hunter2"), "{outcome:?}");
    }
}

fn check(config: impl ToString, options: &[&str]) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.toml"), config.to_string()).unwrap();
    outcome(pgtally(&["check", "a.toml"]).args(options).current_dir(&folder))
}

#[test]
fn check_names_the_line_the_key_and_the_cause() {
    let good = "\u{feff}[[proxy]]\r\nupstream = 'db:5432'\r\n";
    assert_has(&check(good, &[]).success(), &["a.toml is valid", "db:5432"]);
    check(format!("{good}[stats]\nsample_rate = 1.5\n"), &[]).fails_with(&[
        "a.toml:4",
        "sample_rate",
        "1.5",
    ]);
    check(format!("{good}[http]\ntoken_file = 'absent'\n"), &[]).fails_with(&["absent"]);
    outcome(&mut pgtally(&["check", "absent.toml"])).fails_with(&["absent.toml"]);
}

#[test]
fn check_connects_only_when_asked() {
    assert_has(&check(config(), &["--connect"]).success(), &["  ok "]);
    let nobody = format!("127.0.0.1:{}", free_port());
    check(Config::new(&nobody), &[]).success();
    check(Config::new(&nobody), &["--connect"]).fails_with(&[&nobody, "refused"]);
}
