//! What the tap costs. Its slices are long, since it works up to 50 ms behind the traffic.

use super::{ORM, clients};
use crate::case::Bound::{AtLeast, AtMost};
use crate::case::Metric::{Cpu, Throughput};
use crate::case::{Arm, Case, Experiment};
use crate::kind::Kind::*;
use crate::load::{Generator, Load, Pgbench, Psql};

const SLICE_FACTOR: u64 = 3;

pub fn beside() -> Experiment {
    let select = |mode: &'static str, count| {
        let title = format!("pgbench -S -M {mode}, {}", clients(count));
        (format!("{mode}-{count}"), title, Pgbench::select_only(mode, count))
    };
    let orm = "An ORM's join of 800 bytes with tags, -M simple, 16 clients".to_owned();
    let case = |(name, title, pgbench): (String, String, Pgbench)| {
        let seconds = if name == "prepared-16" { 80.0 } else { 35.0 };
        Case {
            slice_factor: SLICE_FACTOR,
            ..Case::new(&name, title, Load::Pgbench(pgbench), seconds)
        }
        .with([Direct, Pgss, Capture, Tap, Haproxy, Epoll])
        .quick(name == "prepared-16")
        .target(Cpu, "tap", "haproxy", AtMost(0.06))
        .target(Throughput, "tap", "direct", AtLeast(0.95))
        .compare(Throughput, "tap", "capture")
        .compare(Throughput, "tap", "pgss")
    };
    let cases = [
        select("prepared", 16),
        select("simple", 16),
        select("prepared", 1),
        ("orm".to_owned(), orm, Pgbench::script(ORM, "simple", 16)),
    ];
    Experiment { name: "tap", title: "The cost of the tap", cases: cases.map(case).into() }
}

pub fn hot() -> Experiment {
    let sampled =
        |rate| Arm::stats(Tap, &format!("rate {rate}"), &format!("sample_rate = {rate:?}"));
    let title = "SELECT now(), 16 clients, after 100 statements that run once";
    let load = Load::Pgbench(Pgbench::script("SELECT now()", "simple", 16));
    let case = Case::new("now", title, load, 60.0)
        .with([Direct, Pgss, Tap])
        .with([0.5_f64, 0.2, 0.0].map(sampled))
        .with([Arm::off(Tap)])
        .compare(Throughput, "tap", "pgss")
        .compare(Throughput, "tap", "tap, off")
        .compare(Cpu, "tap, rate 0", "tap")
        .compare(Cpu, "tap, off", "tap");
    Experiment {
        name: "tap-hot",
        title: "One hot statement, and sampling, with the tap",
        cases: vec![Case { rare_statements: 100, slice_factor: SLICE_FACTOR, ..case }],
    }
}

/// An arm that drops a packet is invalid.
pub fn floods() -> Experiment {
    const COPY_OUT: &str =
        "COPY (SELECT repeat('x', 999) FROM generate_series(1, 1000000)) TO STDOUT;";
    const COPY_IN: &str =
        "\\copy wide FROM PROGRAM 'for _ in $(seq 50); do cat WIDE_FILE; done' WHERE false";
    let sql = "SELECT abalance FROM pgbench_accounts WHERE aid = 54321";
    let stand_in = |depth| Load::Generator(Generator { sql: sql.to_owned(), depth, clients: 16 });
    let cases = [
        ("16x1", "The stand-in server, 16 clients, 1 at a time", stand_in(1)),
        ("16x8", "The stand-in server, 16 clients, 8 at a time", stand_in(8)),
        ("copy-out", "COPY TO STDOUT, 1 GB", Load::Psql(Psql { line: COPY_OUT, repeats: 1 })),
        ("copy-in", "COPY FROM STDIN, 1 GB", Load::Psql(Psql { line: COPY_IN, repeats: 1 })),
    ];
    // With the rings of a default configuration, each of which holds a part of the buffer.
    let case = |(name, title, load)| {
        Case { slice_factor: 10, ..Case::new(name, title, load, 15.0) }
            .with([Arm::from(Direct), Arm { workers: 0, ..Arm::from(Tap) }])
    };
    Experiment { name: "tap-floods", title: "The tap under floods", cases: cases.map(case).into() }
}
