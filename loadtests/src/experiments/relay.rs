//! What the hop costs, beside other relays.

use std::thread::available_parallelism;

use super::clients;
use crate::case::Bound::{AtLeast, AtMost, Below};
use crate::case::Metric::{Cpu, P99, Throughput};
use crate::case::{Arm, Case, Experiment, Sockets};
use crate::kind::Kind::{self, *};
use crate::load::{Generator, Load, Neighbours, Pgbench, Psql};
use crate::stubs::stream_query;

pub fn relay() -> Experiment {
    let case = |(mode, count): (&'static str, usize)| {
        let title = format!("pgbench -S -M {mode}, {}", clients(count));
        let load = Load::Pgbench(Pgbench::select_only(mode, count));
        let case = Case::new(format!("{mode}-{count}"), title, load, 28.0)
            .with([Direct, Pgss, Haproxy, Pgbouncer, Floor, RingFloor, Tokio, Epoll, IoUring])
            .quick(mode == "prepared")
            .target(Cpu, "epoll", "haproxy", Below(1.0))
            .target(Cpu, "epoll", "pgbouncer", AtMost(1.05))
            .compare(Cpu, "epoll", "floor")
            .compare(Cpu, "tokio", "floor");
        if count == 1 {
            return case.compare(Cpu, "io_uring", "haproxy").compare(Cpu, "io_uring", "ring_floor");
        }
        case.target(Cpu, "io_uring", "haproxy", AtMost(0.8))
            .target(Cpu, "io_uring", "ring_floor", AtMost(1.1))
            .compare(Cpu, "ring_floor", "haproxy")
            .target(Cpu, "io_uring", "pgbouncer", Below(1.0))
            .target(Cpu, "io_uring", "floor", Below(1.0))
    };
    let cases = [("prepared", 16), ("prepared", 1), ("simple", 16), ("simple", 1)].map(case).into();
    Experiment { name: "relay", title: "The cost of the hop", cases }
}

pub fn pipelines() -> Experiment {
    const DEPTH: usize = 100;
    let statement = "SELECT abalance FROM pgbench_accounts WHERE aid = :aid;\n";
    let script = format!(
        "\\set aid random(1, 100000)\n\\startpipeline\n{}\\endpipeline\n",
        statement.repeat(DEPTH)
    );
    let pgbench = Pgbench::script(script, "prepared", 4);
    let load = Load::Pgbench(Pgbench { statements_per_script: DEPTH as u64, ..pgbench });
    let case = Case::new("100", "Pipelines of 100 prepared SELECTs, 4 clients", load, 15.0)
        .with([Direct, Pgss, Haproxy, Pgbouncer, Floor, Epoll, IoUring])
        .with([Arm::off(Epoll), Arm::stats(Epoll, "track_pipelines", "track_pipelines = true")])
        .compare(Throughput, "epoll", "epoll, off")
        .compare(Throughput, "epoll, track_pipelines", "epoll");
    Experiment { name: "pipelines", title: "Deep pipelines", cases: vec![case] }
}

pub fn bulk() -> Experiment {
    let once = |line| Load::Psql(Psql { line, repeats: 1 });
    let stream = Generator { sql: stream_query(200_000, 100), depth: 1, clients: 1 };
    let cases = [
        (
            "copy-out",
            "COPY TO STDOUT, 200,000 short rows",
            once("COPY pgbench_accounts TO STDOUT;"),
        ),
        ("copy-in", "COPY FROM STDIN, 20 MB", once("\\copy wide FROM 'WIDE_FILE' WHERE false")),
        ("result", "A result of 20 MB in rows of 1 kB", once("SELECT * FROM wide;")),
        ("stand-in", "A result of 200,000 short rows from the stand-in", Load::Generator(stream)),
    ];
    let case = |(name, title, load)| {
        Case::new(name, title, load, 12.0)
            .with([Direct, Haproxy, Pgbouncer, Epoll, IoUring])
            .quick(name == "copy-out")
            .per_driver(|case, driver| {
                case.target(Throughput, driver.name(), "haproxy", AtLeast(0.9))
            })
    };
    Experiment { name: "bulk", title: "COPY and large results", cases: cases.map(case).into() }
}

pub fn neighbours() -> Experiment {
    let rows: Vec<_> = (0..120_000).map(|id| format!("({id}, 'name {id}', 1.5)")).collect();
    let load = Load::Neighbours(Neighbours {
        set_up: "CREATE TEMP TABLE t (id int, name text, price float8) ON COMMIT DELETE ROWS",
        long_statement: format!("INSERT INTO t VALUES {}", rows.join(",")),
    });
    let case =
        Case::new("insert", "200 small queries a second beside INSERTs of 3.5 MB", load, 60.0)
            .with([Direct, Haproxy, Epoll, IoUring])
            .per_driver(|case, driver| case.target(P99, driver.name(), "haproxy", AtMost(2.0)));
    let cases = vec![Case { slice_factor: 12, ..case }];
    Experiment { name: "neighbours", title: "Long statements and their neighbours", cases }
}

pub fn tls() -> Experiment {
    let select = Load::Pgbench(Pgbench::select_only("prepared", 16));
    let result = Load::Psql(Psql { line: "SELECT * FROM wide;", repeats: 1 });
    let case = |(name, title, load)| {
        Case { tls: true, ..Case::new(name, title, load, 11.0) }
            .with([Arm::from(Direct), Arm::variant(Haproxy, "not decrypting")])
            .with([Pgbouncer, Epoll, IoUring])
            .per_driver(|case, driver| case.compare(Cpu, driver.name(), "pgbouncer"))
    };
    let cases = [
        ("select", "TLS on both legs: pgbench -S -M prepared, 16 clients", select),
        ("result", "TLS on both legs: a result of 20 MB", result),
    ];
    Experiment { name: "tls", title: "TLS", cases: cases.map(case).into() }
}

pub fn churn() -> Experiment {
    let load = Load::Pgbench(Pgbench { reconnect: true, ..Pgbench::select_only("simple", 2) });
    let case =
        Case::new("scram", "pgbench -S -C: a SCRAM login for each query, 2 clients", load, 12.0)
            .with([
                Arm::from(Direct),
                Arm::from(Haproxy),
                Arm::variant(Pgbouncer, "reusing servers"),
            ])
            .with([Epoll, IoUring])
            .per_driver(|case, driver| case.compare(Cpu, driver.name(), "haproxy"));
    Experiment {
        name: "churn",
        title: "Connection churn",
        cases: vec![Case { slice_factor: 2, ..case }],
    }
}

pub fn unix() -> Experiment {
    let over = |kind, variant, sockets| Arm { sockets, ..Arm::variant(kind, variant) };
    let case = |count| {
        let title = format!("pgbench -S -M prepared, {}", clients(count));
        let load = Load::Pgbench(Pgbench::select_only("prepared", count));
        Case::new(count, title, load, 13.0)
            .with([Arm::from(Direct), over(Direct, "Unix", Sockets::Unix)])
            .per_driver(|case, driver| {
                let near = over(driver, "Unix to the proxy", Sockets::UnixToProxy);
                let both = over(driver, "Unix on both legs", Sockets::Unix);
                case.compare(Cpu, &near.label, driver.name())
                    .compare(Cpu, &both.label, driver.name())
                    .with([Arm::from(driver), near, both])
            })
    };
    Experiment { name: "unix", title: "Unix sockets against TCP", cases: [1, 16].map(case).into() }
}

pub fn ceiling() -> Experiment {
    let case = |(count, depth): (usize, usize)| {
        let title = format!("The stand-in server, {}, {depth} at a time", clients(count));
        Case::new(format!("{count}x{depth}"), title, hot_statement(count, depth), 11.0)
            .with([Direct, Haproxy, Pgbouncer, Floor, RingFloor, Tokio, Epoll, IoUring])
            .with([Arm::off(Epoll)])
            .quick((count, depth) == (16, 1))
            .compare(Cpu, "tokio", "floor")
            .compare(Cpu, "io_uring", "ring_floor")
            .compare(Cpu, "epoll", "epoll, off")
    };
    let cases = [(1, 1), (16, 1), (16, 64)].map(case).into();
    Experiment { name: "ceiling", title: "The proxy's own ceiling", cases }
}

pub fn workers() -> Experiment {
    let cores = available_parallelism().map_or(1, usize::from);
    let title = "One hot statement on the stand-in, 32 clients, 256 at a time";
    let with_workers = |driver: Kind, workers| Arm {
        workers,
        ..Arm::variant(driver, &format!("{workers} workers"))
    };
    let case = Case::new("hot", title, hot_statement(32, 256), 14.0).quick(true).per_driver(
        |case, driver| {
            let counts = [2, 4, 8, 16].into_iter().filter(|workers| *workers <= cores.max(4));
            counts
                .map(|workers| with_workers(driver, workers))
                .fold(case.with([driver]), |case, arm| {
                    case.target(Cpu, &arm.label, driver.name(), AtMost(1.1)).with([arm])
                })
        },
    );
    Experiment { name: "workers", title: "Scaling with workers", cases: vec![case] }
}

fn hot_statement(clients: usize, depth: usize) -> Load {
    let sql = "SELECT abalance FROM pgbench_accounts WHERE aid = 54321".to_owned();
    Load::Generator(Generator { sql, depth, clients })
}
