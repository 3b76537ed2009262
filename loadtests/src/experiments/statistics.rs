//! What the statistics cost. The first five are the experiments by which PostgreSQL's developers
//! judged pg_stat_statements.

use super::clients;
use crate::case::Bound::AtLeast;
use crate::case::Metric::{Cpu, Throughput};
use crate::case::{Arm, Case, Experiment};
use crate::kind::Kind::{self, *};
use crate::load::{Load, Pgbench, Psql, Sysbench};

pub const CALL: &str = "CALL test(:x)";
pub const SET: &str = "SET application_name = ':x'";
pub const ORM: &str = include_str!("../../orm.sql");

/// Unique and fixed arguments have the same length, and cost pgbench the same.
pub fn with_argument(statement: &str, unique: bool) -> Pgbench {
    let highest = if unique { 1_999_999_999 } else { 1_000_000_000 };
    Pgbench::script(format!("\\set x random(1000000000, {highest})\n{statement}"), "simple", 32)
}

pub fn hot() -> Experiment {
    let sampled =
        |rate| Arm::stats(Epoll, &format!("rate {rate}"), &format!("sample_rate = {rate:?}"));
    let case = |(name, title, pgbench)| {
        let title = format!("{title}, 16 clients, after 100 statements that run once");
        Case { rare_statements: 100, ..Case::new(name, title, Load::Pgbench(pgbench), 38.0) }
            .with([Direct, Pgss])
            .with([0.8_f64, 0.5, 0.2, 0.0].map(sampled))
            .with([Arm::variant(Epoll, "again")])
            .per_driver(on_and_off)
            .quick(name == "now")
            .compare(Throughput, "epoll, again", "epoll")
            .compare(Throughput, "pgss", "direct")
            .compare(Cpu, "epoll, rate 0", "epoll")
            .compare(Cpu, "epoll, off", "epoll")
    };
    let cases = [
        ("now", "SELECT now()", Pgbench::script("SELECT now()", "simple", 16)),
        ("select", "pgbench -S -M prepared", Pgbench::select_only("prepared", 16)),
    ];
    Experiment {
        name: "hot",
        title: "One hot statement, and sampling",
        cases: cases.map(case).into(),
    }
}

pub fn arguments() -> Experiment {
    let case = |(name, statement): (&str, &str)| {
        let load = |unique| Load::Pgbench(with_argument(statement, unique));
        let unique = |kind| Arm { load: Some(load(true)), ..Arm::variant(kind, "unique") };
        let title = format!("{statement} with a fixed and with unique arguments, 32 clients");
        Case::new(name, title, load(false), 30.0)
            .with(
                [Direct, Pgss, Epoll, IoUring]
                    .into_iter()
                    .flat_map(|kind| [kind.into(), unique(kind)]),
            )
            .quick(name == "call")
            .per_driver(|case, driver| {
                case.target(Throughput, &unique(driver).label, driver.name(), AtLeast(0.99))
            })
            .compare(Throughput, "direct, unique", "direct")
            .compare(Throughput, "pgss, unique", "pgss")
    };
    let cases = [("call", CALL), ("set", SET)].map(case).into();
    Experiment { name: "arguments", title: "Unique against fixed arguments", cases }
}

pub fn protocols() -> Experiment {
    let case = |mode| {
        let load = Load::Pgbench(Pgbench::select_only(mode, 16));
        Case::new(mode, format!("pgbench -S -M {mode}, 16 clients"), load, 21.0)
            .with([Direct, Pgss])
            .quick(mode == "extended")
            .per_driver(|case, driver| {
                let planning = Arm::stats(driver, "track_planning", "track_planning = true");
                let case = on_and_off(case, driver);
                case.compare(Throughput, &planning.label, driver.name()).with([planning])
            })
    };
    let cases = ["simple", "extended", "prepared"].map(case).into();
    Experiment { name: "protocols", title: "Protocols, track and track_planning", cases }
}

pub fn activity() -> Experiment {
    let load = Load::Psql(Psql { line: "SELECT 1;", repeats: 10_000 });
    let case = Case::new("psql", "10,000 SELECT 1 from one psql", load, 30.0)
        .with([Direct])
        .per_driver(|case, driver| {
            let without = Arm::stats(driver, "no activity", "track_activity = false");
            case.compare(Throughput, driver.name(), &without.label).with([driver.into(), without])
        });
    Experiment { name: "activity", title: "track_activity", cases: vec![case] }
}

pub fn sysbench() -> Experiment {
    const RANGE: &[&str] = &[
        "--skip_trx=on",
        "--point_selects=0",
        "--order_ranges=0",
        "--distinct_ranges=0",
        "--sum_ranges=0",
    ];
    const SUM: &[&str] = &[
        "--skip_trx=on",
        "--point_selects=0",
        "--order_ranges=0",
        "--distinct_ranges=0",
        "--simple_ranges=0",
    ];
    let tests = [
        ("point", "oltp_point_select", &[][..]),
        ("range", "oltp_read_only", RANGE),
        ("aggregate", "oltp_read_only", SUM),
        ("write", "oltp_update_index", &[]),
    ];
    let cases = tests.into_iter().flat_map(|(name, test, options)| {
        [1, 40].map(|count| {
            let load = Load::Sysbench(Sysbench { test, options, clients: count });
            let title = format!("sysbench {name} queries, {}", clients(count));
            Case::new(format!("{name}-{count}"), title, load, 11.0)
                .with([Direct, Pgss, Haproxy, Pgbouncer, Epoll, IoUring])
                .quick((name, count) == ("point", 40))
        })
    });
    Experiment { name: "sysbench", title: "sysbench", cases: cases.collect() }
}

pub fn orm() -> Experiment {
    let case = |mode| {
        let title = format!("An ORM's join of 800 bytes with tags, -M {mode}, 16 clients");
        Case::new(mode, title, Load::Pgbench(Pgbench::script(ORM, mode, 16)), 15.0)
            .with([Direct, Pgss, Haproxy, Pgbouncer])
            .per_driver(on_and_off)
    };
    let cases = ["simple", "extended"].map(case).into();
    Experiment { name: "orm", title: "Long ORM statements", cases }
}

pub fn scrape() -> Experiment {
    let title = "pgbench -S -M prepared, 16 clients, 4,000 entries, ten scrapes a second";
    let load = Load::Pgbench(Pgbench::select_only("prepared", 16));
    let case = Case { rare_statements: 4000, ..Case::new("metrics", title, load, 14.0) }
        .with([Direct])
        .per_driver(|case, driver| {
            let scraped = Arm { scraped: true, ..Arm::variant(driver, "scraped") };
            case.compare(Throughput, &scraped.label, driver.name()).with([driver.into(), scraped])
        });
    Experiment { name: "scrape", title: "Scraping under load", cases: vec![case] }
}

fn on_and_off(case: Case, driver: Kind) -> Case {
    let off = Arm::off(driver);
    case.target(Throughput, driver.name(), &off.label, AtLeast(0.99)).with([driver.into(), off])
}
