//! Measures memory and scrape time after a million distinct statements, and the cost of one call.
//!
//! `cargo run --release -p pgtally-stats --example load`. It reads `/proc`, so it needs Linux.

use std::error::Error;
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, UNIX_EPOCH};
use std::{fs, thread};

use dashmap::DashMap;
use pgtally_sql::{Fingerprint, MAX_TEXT_BYTES, Tags};
use pgtally_stats::{Call, Query, Registry, Settings};

const WORKERS: u64 = 8;
const STATEMENTS: u64 = 1_000_000;
const HOT: u64 = 0;
const CALLS_PER_THREAD: u64 = 10_000_000;

fn main() -> Result<(), Box<dyn Error>> {
    flood()?;
    println!("\nCPU per call on one statement, in ns");
    println!(
        "{:>8} {:>8} {:>9} {:>8} {:>15}",
        "threads", "rate 1", "rate 0.1", "tagged", "shared counter"
    );
    let tags = Tags::from_iter([("action", "show"), ("controller", "orders")]);
    for threads in [1, 2, 8] {
        let plain = recording_cost(threads, 1.0, &Tags::default());
        let sampled = recording_cost(threads, 0.1, &Tags::default());
        let tagged = recording_cost(threads, 1.0, &tags);
        let shared = shared_counter_cost(threads);
        println!("{threads:>8} {plain:>8.1} {sampled:>9.1} {tagged:>8.1} {shared:>15.1}");
    }
    Ok(())
}

/// Every statement runs once, every other one has the longest text, and a hot one runs in between.
fn flood() -> Result<(), Box<dyn Error>> {
    let registry = Registry::new(Settings::default(), now());
    let started = Instant::now();
    maintained(&registry, || {
        on_threads(WORKERS, |worker| {
            let mut recorder = registry.recorder(worker);
            let mut client = registry.client("main", "shop", "app");
            let (hot_text, tags) = (Arc::from("SELECT $1"), Tags::default());
            for number in (1 + worker..=STATEMENTS).step_by(WORKERS as usize) {
                let text = "x".repeat(if number % 16 < 8 { MAX_TEXT_BYTES } else { 80 }).into();
                recorder.record(&mut client, &call(number, &text, &tags, now()));
                recorder.record(&mut client, &call(HOT, &hot_text, &tags, now()));
                // A relay waits for its sockets now and then, and lets maintenance have a core.
                if number % 256 < WORKERS {
                    thread::sleep(Duration::from_millis(1));
                }
            }
        });
    });
    println!(
        "{STATEMENTS} distinct statements on {WORKERS} workers took {:.1?}",
        started.elapsed()
    );
    println!("memory at its peak: {}", peak_memory()?);

    let started = Instant::now();
    let series = registry.scrape();
    println!("a scrape of {} series: {:.1?}", series.statements.len(), started.elapsed());
    println!(
        "{} entries with {} kB of text, {} evictions",
        series.entries,
        series.text_bytes / 1024,
        series.evictions
    );

    let snapshot = registry.snapshot(now());
    let statements = snapshot.statements();
    let json = serde_json::to_vec(&statements)?;
    let listed: u64 = statements.iter().map(|statement| statement.calls).sum();
    assert_eq!(listed + snapshot.other().calls, 2 * STATEMENTS);
    assert_eq!((statements[0].fingerprint.to_bits(), statements[0].calls), (HOT, STATEMENTS));
    println!("the hot statement is exact, and entries plus other equal the total");
    println!("peak after listing all as {} kB of JSON: {}", json.len() / 1024, peak_memory()?);
    Ok(())
}

fn recording_cost(threads: u64, sample_rate: f64, tags: &Tags) -> f64 {
    let started = now();
    let registry = Registry::new(Settings { sample_rate, ..Settings::default() }, started);
    maintained(&registry, || {
        cpu_per_call(threads, |worker| {
            let mut recorder = registry.recorder(worker);
            let mut client = registry.client("main", "shop", "app");
            let text = Arc::from("SELECT $1");
            for number in 0..CALLS_PER_THREAD {
                recorder.record(&mut client, black_box(&call(HOT, &text, tags, started + number)));
            }
        })
    })
}

/// For comparison: one counter in a concurrent map, and nothing else.
fn shared_counter_cost(threads: u64) -> f64 {
    let map = DashMap::<u64, u64>::new();
    cpu_per_call(threads, |_| {
        (0..CALLS_PER_THREAD).for_each(|_| *map.entry(black_box(HOT)).or_default() += 1);
    })
}

/// A call that takes from 50 to 570 µs, in no order that a processor could learn.
fn call<'a>(number: u64, text: &'a Arc<str>, tags: &'a Tags, finished: u64) -> Call<'a> {
    let scrambled = finished.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let fingerprint = Fingerprint::from_bits(number);
    Call {
        query: Query { fingerprint, text, truncated: false, is_select: true },
        tags,
        finished,
        nanos: 50_000 + (scrambled.wrapping_mul(scrambled) >> 45),
        plan_nanos: 0,
        shared_time: false,
        rows: 1,
        bytes_in: 60,
        bytes_out: 90,
        error: None,
    }
}

/// Runs `work` while a thread does maintenance, as in the proxy.
fn maintained<T>(registry: &Registry, work: impl FnOnce() -> T) -> T {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                registry.wait_for_work(Duration::from_secs(1));
                registry.maintain(now());
            }
        });
        let result = work();
        is_done.store(true, Relaxed);
        registry.wake();
        result
    })
}

/// CPU time and not the clock's, since there may be more threads than cores.
fn cpu_per_call(threads: u64, work: impl Fn(u64) + Sync) -> f64 {
    let nanos = on_threads(threads, |worker| {
        work(worker);
        let stat = fs::read_to_string("/proc/thread-self/schedstat").expect("Linux has schedstat");
        stat.split(' ')
            .next()
            .and_then(|nanos| nanos.parse::<f64>().ok())
            .expect("it starts with a time")
    });
    nanos.iter().sum::<f64>() / (threads * CALLS_PER_THREAD) as f64
}

fn on_threads<T: Send>(threads: u64, work: impl Fn(u64) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let work = &work;
        let handles: Vec<_> =
            (0..threads).map(|worker| scope.spawn(move || work(worker))).collect();
        handles.into_iter().map(|handle| handle.join().expect("no worker panics")).collect()
    })
}

fn peak_memory() -> Result<String, Box<dyn Error>> {
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    Ok(peak.ok_or("/proc/self/status has no VmHWM")?.trim().to_owned())
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}
