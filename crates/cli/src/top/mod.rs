//! `pgtally top`: a live view of statements, connections, findings, incidents, callers and transactions.

mod callers;
mod feed;
mod fleet;
mod lists;
mod screen;
mod state;

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use self::feed::Feed;
use self::fleet::Fleet;
use self::state::State;
use crate::api::Proxies;
use crate::callers::CallerOptions;

const TICK: Duration = Duration::from_millis(50);
const TIME_TO_RESTORE: Duration = Duration::from_secs(2);

/// Watch statements, connections, findings, incidents, callers and transactions live
#[derive(clap::Args)]
#[command(after_help = "Keys:
  Tab, 1 to 6    statements, connections, findings, incidents, callers, transactions
  ↑ ↓, j k       select a row                         Enter   its details
  ← →, s         sort by another column               Space   pause
  /              filter; Esc clears it                q       quit

Examples:
  pgtally top
  pgtally top --tag route:/cart
  pgtally top --url app1:6434 --url app2:6434 --token-file token")]
pub struct Top {
    #[command(flatten)]
    proxies: Proxies,
    /// The time between refreshes, over which rates are measured; from 100ms to 1h
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = interval)]
    interval: Duration,
    #[command(flatten)]
    callers: CallerOptions,
}

impl Top {
    pub fn execute(self) -> Result<ExitCode> {
        ensure!(
            io::stdout().is_terminal() && io::stdin().is_terminal(),
            "top needs a terminal; for a pipe or a script, use `pgtally report`"
        );
        let apis = self.proxies.apis()?;
        let mut fleet = Fleet::new(apis.iter().map(|api| api.url.clone()), self.callers);
        let feed = Feed::start(apis, self.interval)?;
        // A wrong address or token is told on the ordinary screen, where it stays.
        while !fleet.is_up() {
            let (source, reading) = feed.wait()?;
            fleet.update(source, reading);
            ensure!(!fleet.is_down(), "{}", fleet.problems().collect::<Vec<_>>().join("; "));
        }

        let stop = Arc::new(AtomicBool::new(false));
        stop_on_signals(Arc::clone(&stop))?;
        let outcome = ratatui::try_init()
            .and_then(|mut terminal| watch(&mut terminal, fleet, &feed, &stop))
            .context("cannot use the terminal");
        ratatui::try_restore().context("cannot restore the terminal")?;
        outcome.map(|()| ExitCode::SUCCESS)
    }
}

fn interval(text: &str) -> Result<Duration> {
    let interval = humantime::parse_duration(text)?;
    let allowed = Duration::from_millis(100)..=Duration::from_secs(3600);
    ensure!(allowed.contains(&interval), "it must be from 100ms to 1h");
    Ok(interval)
}

/// If the terminal is gone, reading its keys may never return. So after a while the signal is fatal.
fn stop_on_signals(stop: Arc<AtomicBool>) -> io::Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    thread::Builder::new().name("signals".to_owned()).spawn(move || {
        for signal in &mut signals {
            stop.store(true, Ordering::Relaxed);
            thread::sleep(TIME_TO_RESTORE);
            let _only_for_unknown_signals = emulate_default_handler(signal);
        }
    })?;
    Ok(())
}

fn watch(
    terminal: &mut DefaultTerminal,
    mut fleet: Fleet,
    feed: &Feed,
    stop: &AtomicBool,
) -> io::Result<()> {
    let mut state = State::new(fleet.overview(""));
    // Readings wait here during a pause, so that a filter works on what is shown.
    let (mut news, mut shown_for, mut needs_drawing) = (BTreeMap::new(), None, true);
    while !stop.load(Ordering::Relaxed) && !state.has_quit {
        news.extend(feed.arrived());
        while let Some((source, reading)) = (!state.is_paused).then(|| news.pop_first()).flatten() {
            fleet.update(source, reading);
            shown_for = None;
        }
        if shown_for.as_ref() != Some(&state.filter) {
            state.show(fleet.overview(&state.filter));
            (shown_for, needs_drawing) = (Some(state.filter.clone()), true);
        }
        if needs_drawing {
            terminal.draw(|frame| screen::draw(frame, &mut state))?;
        }
        needs_drawing = event::poll(TICK)?;
        if needs_drawing && let Event::Key(key) = event::read()? {
            state.press(key);
        }
    }
    Ok(())
}
