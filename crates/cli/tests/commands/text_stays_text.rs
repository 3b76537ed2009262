//! Tables and users with names that a terminal, a browser or a spreadsheet would act on.

use pgtally_testkit::{PASSWORD, Script, Startup};

use crate::harness::*;
use crate::terminal::Terminal;

const TABLE: &str = "<img src=x>|[a](b)\x1b]2;title\x07\u{9b}2J\u{202e}\n#";
const SHOWN: &str = r"<img src=x>|[a](b)\u001b]2;title\u0007\u009b2J\u202e\u000a#";
const USER: &str = "=1+1";

#[track_caller]
fn inert(text: String) -> String {
    let steers = |c: char| c != '\n' && c.is_control() || c == '\u{202e}';
    assert!(!text.contains(steers) && !text.contains("\n#\""), "{text:?}");
    text
}

#[test]
fn in_every_output() {
    POSTGRES.sql(&format!("CREATE ROLE \"{USER}\" LOGIN PASSWORD '{PASSWORD}'"));
    let proxy = proxy();
    let url = proxy.url();
    let empty = stdout(&["snapshot", "--url", &url]);
    let mut client = Script::connect_with(proxy.port(), &Startup::new().parameter("user", USER));
    let sql = format!("SELECT * FROM \"{TABLE}\"");
    for _ in 0..20 {
        client.try_query(&sql).fails("42P01");
    }
    let report = |options: &[&str]| inert(stdout(&[&["report", "--url", &url], options].concat()));

    assert_has(&report(&["--details"]), &[SHOWN, "1 finding"]);
    assert_eq!(json(&report(&["--json"]))["statements"][0]["query"], sql);
    assert_has(&report(&["--format", "csv"]), &[SHOWN, ",'=1+1,"]);
    let markdown = report(&["--format", "markdown"]);
    assert_has(&markdown, &[r"&lt;img src=x&gt;\|\[a\](b)"]);
    assert!(!markdown.contains('<'), "{markdown}");

    let snapshot = inert(stdout(&["snapshot", "--url", &url]));
    let reread = outcome_with_input(&mut pgtally(&["report", "--json", "-"]), snapshot).success();
    assert_eq!(json(&reread)["statements"][0]["query"], sql);
    for (arguments, input) in [(&["diff", "-", &url][..], &empty), (&["normalize"], &sql)] {
        let printed = |options: &[&str]| {
            inert(outcome_with_input(pgtally(arguments).args(options), input).success())
        };
        assert_has(&printed(&[]), &[SHOWN]);
        assert_has(&printed(&["--json"]), &[r"\u009b2J\u202e"]);
    }

    let terminal = Terminal::start(&pgtally(&["top", "--url", &url]), 200, 30);
    terminal.wait_for(SHOWN);
    for (keys, heading) in [(["Enter", "1"], "Latency"), (["2", "2"], "PID"), (["3", "3"], "Cost")]
    {
        terminal.press(&keys);
        terminal.wait_until(|screen| screen.contains(heading) && screen.matches(SHOWN).count() > 1);
    }
    assert_ne!(terminal.variable("pane_title"), "title");
}
