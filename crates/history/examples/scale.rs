//! Measures history at the sizes that the manual states.
//!
//! `cargo run --release -p pgtally-history --example scale [flood|month|entries]`. Each is a
//! process of its own, so that its peak of memory is its own. It reads `/proc`, so it needs Linux.

use std::error::Error;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use pgtally_history::{History, Settings, Span};
use pgtally_sql::{Fingerprint, MAX_TEXT_BYTES, Tags};
use pgtally_stats::internal::{Call, Delta, Filter, Order, PERIOD, Samples, Subscriber};
use pgtally_stats::units::{HOUR, MILLISECOND, MINUTE, SECOND, bytes};
use pgtally_stats::{Query, Registry};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rustix::time::{ClockId, clock_gettime};

/// 2027-01-15T08:00:00Z
const START: u64 = 1_800_000_000 * SECOND;
const DAY: u64 = 24 * HOUR;
const STATEMENTS: u64 = 1000;

type Outcome = Result<(), Box<dyn Error>>;

fn main() -> Outcome {
    match env::args().nth(1).as_deref() {
        Some("flood") => flood(),
        Some("month") => month(),
        Some("entries") => entries(),
        Some(_) => Err("give flood, month or entries, or nothing for all three".into()),
        None => ["flood", "month", "entries"].into_iter().try_for_each(run_apart),
    }
}

fn run_apart(name: &str) -> Outcome {
    println!("\n{name}");
    let status = Command::new(env::current_exe()?).arg(name).status()?;
    if status.success() { Ok(()) } else { Err(format!("{name} ended with {status}").into()) }
}

/// A million distinct statements without a file, half of them 4 KiB long, 5,000 a second.
fn flood() -> Outcome {
    let registry = Registry::new(Default::default(), START);
    let history = History::new(&registry, Settings::default(), START);
    let (mut recorder, mut client) = (registry.recorder(1), registry.client("main", "shop", "app"));
    let (tags, hot, mut now) = (Tags::default(), "SELECT $1".into(), START);
    for number in 1..=1_000_000 {
        now += MILLISECOND / 5;
        let text = "x".repeat(if number % 2 == 0 { MAX_TEXT_BYTES } else { 80 }).into();
        recorder.count_call(&mut client, &call(number, &text, &tags, now));
        recorder.count_call(&mut client, &call(0, &hot, &tags, now));
        if number % 250 == 0 {
            registry.maintain(now);
            history.write(&[], now);
        }
    }
    println!("memory at its peak: {}", peak_memory()?);
    let list = history.list(Span::between(None, None), &Filter::default(), top_50(), now);
    assert_eq!((list.totals.calls, list.snapshot.statements()[0].calls), (2_000_000, 1_000_000));
    println!("the hot statement and the totals are exact; {:?}", list.snapshot.partial_causes());
    println!("after a read of all of it: {}", peak_memory()?);
    Ok(())
}

/// Thirty days in a file. One period of each length is simulated call by call, and then repeated.
fn month() -> Outcome {
    let folder = tempfile::tempdir()?;
    let mut settings = Settings::default();
    (settings.path, settings.max_size) = (Some(folder.path().join("history.db")), u64::MAX);
    let registry = Registry::new(Default::default(), START);
    let history = History::new(&registry, settings, START);
    let (mut now, end) = (START, START + 30 * DAY);
    for (length, until) in [(HOUR, end - 2 * DAY - HOUR), (MINUTE, end - HOUR), (PERIOD, end)] {
        let (deltas, mut writes) = (simulate(length), Vec::new());
        let calls: u64 = deltas.iter().map(|delta| delta.pending.sums.counters.calls).sum();
        while now < until {
            registry.absorb(deltas.iter().map(|delta| moved(delta, now, length)).collect());
            now += length;
            writes
                .push(timed(|| assert!(history.write_as(length, now), "{:?}", history.problem())));
        }
        println!(
            "{} periods of {} s and {calls} calls, written in {}",
            writes.len(),
            length / SECOND,
            spread(writes)
        );
    }
    println!("the file: {}", bytes(fs::metadata(folder.path().join("history.db"))?.len()));

    let (mut random, all) = (SmallRng::seed_from_u64(2), Filter::default());
    let mut ago = |longest| end - random.random_range(0..longest);
    // The most periods are read for a span that ends late in an hour and begins early in a day.
    let mut spans = vec![
        (START, end),
        (START + 17 * HOUR, end - 8 * HOUR - MINUTE),
        (end - 2 * DAY + MINUTE, end - PERIOD),
    ];
    spans.extend(
        [HOUR, 2 * DAY, 30 * DAY]
            .repeat(10)
            .into_iter()
            .map(|longest| (ago(longest), ago(longest))),
    );
    let spans: Vec<_> =
        spans.into_iter().map(|(a, b)| Span::between(Some(a.min(b)), Some(a.max(b)))).collect();
    let each =
        |read: &dyn Fn(Span)| spread(spans.iter().map(|&span| timed(|| read(span))).collect());
    let top = each(&|span| {
        assert_eq!(history.list(span, &all, top_50(), end).snapshot.statements().len(), 50)
    });
    println!("{} spans, the top 50: {top}", spans.len());
    for by in [None, Some("statement"), Some("route")] {
        let split = by.map(str::parse).transpose()?;
        println!(
            "their load, by {by:?}: {}",
            each(&|span| drop(history.chart(span, &all, split.as_ref(), &[], end)))
        );
    }
    let expiry = timed(|| assert!(history.write_as(PERIOD, end + 2 * HOUR)));
    println!("the daily write that deletes unused text: {}", spread(vec![expiry]));
    println!("memory at its peak: {}", peak_memory()?);
    Ok(())
}

/// Half a million entries: the top 50, and scrapes alone and beside a reader who never pauses.
fn entries() -> Outcome {
    let settings = pgtally_stats::Settings { max_entries: 500_000, ..Default::default() };
    let registry = Registry::new(settings, START);
    let (mut recorder, mut client) = (registry.recorder(1), registry.client("main", "shop", "app"));
    for number in 0..500_000 {
        let text = format!("SELECT * FROM t{number}").into();
        recorder.count_call(&mut client, &call(number, &text, &Tags::default(), START + number));
        if number % 5000 == 4999 {
            registry.maintain(START + SECOND);
        }
    }
    let list =
        || assert_eq!(registry.list(&Filter::default(), top_50(), START + SECOND).matched, 500_000);
    let scrapes = || spread((0..30).map(|_| timed(|| drop(registry.scrape()))).collect());
    println!("memory at its peak: {}", peak_memory()?);
    println!("the top 50: {}", spread((0..10).map(|_| timed(list)).collect()));
    println!("memory at its peak: {}", peak_memory()?);
    println!("a scrape alone: {}", scrapes());
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                list()
            }
        });
        println!("a scrape beside a reader: {}", scrapes());
        is_done.store(true, Relaxed);
    });
    Ok(())
}

#[derive(Default)]
struct Collected(Mutex<Vec<Delta>>);

impl Subscriber for Collected {
    fn count(&self, deltas: &[Delta]) {
        self.0.lock().expect("nothing panics").extend_from_slice(deltas);
    }
}

/// Statement *n* runs 5 + 1000/*n* times a second, from three callers, with a trace id in every call.
/// Durations are log-normal with a sigma of 0.6, and one call in a thousand fails.
fn simulate(length: u64) -> Vec<Delta> {
    let (registry, collected) =
        (Registry::new(Default::default(), START), Arc::<Collected>::default());
    registry.subscribe(collected.clone());
    let (mut recorder, mut client) = (registry.recorder(1), registry.client("main", "shop", "app"));
    client.set_pid(Some(1_234_567));
    let mut random = SmallRng::seed_from_u64(1);
    for number in 1..=STATEMENTS {
        let text =
            format!("SELECT {} FROM t{number} WHERE id = $1", "some_column, ".repeat(40)).into();
        let tags = [0, 1, 2]
            .map(|caller| Tags::from_iter([("route", format!("/shop/{}", number % 200 + caller))]));
        let median = random.random_range(100_000.0..5_000_000.0);
        for index in 0..length / SECOND * (5 + 1000 / number) {
            let radius = (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt();
            let normal = radius * (std::f64::consts::TAU * random.random::<f64>()).cos();
            let mut call = call(number, &text, &tags[index as usize % 3], START + 9 * SECOND);
            (call.nanos, call.trace_id) =
                ((median * (0.6 * normal).exp()) as u64, Some(random.random()));
            call.error = random.random_bool(0.001).then_some(*b"40001");
            recorder.count_call(&mut client, &call);
        }
    }
    registry.maintain(START + 9 * SECOND);
    std::mem::take(&mut *collected.0.lock().expect("nothing panics"))
}

fn moved(delta: &Delta, start: u64, length: u64) -> Delta {
    let mut delta = delta.clone();
    let sums = &mut delta.pending.sums;
    (sums.counters.first_seen, sums.counters.last_seen) =
        (start + 99 * MILLISECOND, start + length - 1);
    let mut samples = Samples::default();
    for mut sample in sums.samples.as_slice().iter().cloned() {
        sample.finished = start + length / 2 + sample.nanos;
        samples.add(sample);
    }
    (sums.samples, delta.pending.period) = (samples, start);
    delta
}

fn call<'a>(number: u64, text: &'a Arc<str>, tags: &'a Tags, finished: u64) -> Call<'a> {
    let query = Query {
        fingerprint: Fingerprint::from_bits(number),
        text,
        truncated: false,
        is_select: true,
    };
    let mut call = Call::new(query, tags, finished);
    (call.nanos, call.rows, call.bytes_in, call.bytes_out) = (100_000 + number % 1000, 1, 600, 900);
    call
}

fn top_50() -> Order {
    let mut order = Order::default();
    order.limit = 50;
    order
}

/// By the clock, and in this thread's CPU time, which other work on the machine does not spoil.
fn timed(work: impl FnOnce()) -> [Duration; 2] {
    let (cpu, started) = (cpu_time(), Instant::now());
    work();
    [started.elapsed(), cpu_time() - cpu]
}

fn cpu_time() -> Duration {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    Duration::try_from(time).expect("it is not negative")
}

fn spread(mut times: Vec<[Duration; 2]>) -> String {
    let [clock, cpu] = [0, 1].map(|kind| {
        times.sort_by_key(|time| time[kind]);
        let [median, most] = [times.len() / 2, times.len() - 1].map(|index| times[index][kind]);
        format!("median {median:.1?}, at most {most:.1?}")
    });
    format!("{clock} (CPU: {cpu})")
}

fn peak_memory() -> Result<String, Box<dyn Error>> {
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    Ok(peak.ok_or("/proc/self/status has no VmHWM")?.trim().to_owned())
}
