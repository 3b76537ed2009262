//! A real terminal: a tmux server of the test's own.

use std::process::Command;

use pgtally_testkit::{PATIENCE, poll, run, tools};
use tempfile::TempDir;

/// Runs the command, then says how it ended and whether it left the terminal's modes as they were.
const WRAPPER: &str = r#"trap : INT; modes=$(stty -g); "$@"; status=$?
[ "$modes" = "$(stty -g)" ] && echo "modes restored"; echo "exited with $status"; read -r _"#;

pub struct Terminal {
    folder: TempDir,
}

impl Terminal {
    pub fn start(command: &Command, width: u16, height: u16) -> Terminal {
        let terminal = Terminal { folder: TempDir::new().unwrap() };
        let mut tmux = terminal.tmux();
        tmux.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        tmux.args(["new-session", "-d", "-x", &width.to_string(), "-y", &height.to_string()]);
        tmux.args(["sh", "-c", WRAPPER, "sh"]).arg(command.get_program()).args(command.get_args());
        run(&mut tmux);
        terminal
    }

    /// Keys by tmux's names for them; any other word is typed.
    pub fn press(&self, keys: &[&str]) {
        run(self.tmux().arg("send-keys").args(keys));
    }

    pub fn resize(&self, width: u16, height: u16) {
        let (width, height) = (width.to_string(), height.to_string());
        run(self.tmux().args(["resize-window", "-x", &width, "-y", &height]));
    }

    /// One of tmux's variables, such as `alternate_on`.
    pub fn variable(&self, name: &str) -> String {
        run(self.tmux().args(["display-message", "-p", &format!("#{{{name}}}")])).trim().to_owned()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_until(|screen| screen.contains(text))
    }

    /// The first screen of which `condition` holds.
    #[track_caller]
    pub fn wait_until(&self, condition: impl Fn(&str) -> bool) -> String {
        let screen = || run(self.tmux().args(["capture-pane", "-p"]));
        match poll(PATIENCE, || Some(screen()).filter(|screen| condition(screen))) {
            Some(screen) => screen,
            None => panic!("the screen stayed:\n{}", screen()),
        }
    }

    fn tmux(&self) -> Command {
        let mut tmux = tools::command("tmux");
        tmux.env_clear().env("LC_ALL", "C.UTF-8");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.folder.path().join("socket"));
        tmux
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.tmux().arg("kill-server").output();
    }
}
