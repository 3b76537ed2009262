//! The proxy's resident memory under the traffic that could inflate it. Each check has a fresh
//! process in front of the stand-in server.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use pgtally_testkit::{Batch, Config, Proxy};

use crate::load::Client;
use crate::pgtally::{Counts, Pgtally, unobserved_connections};
use crate::procfs::{peak_resident_bytes, resident_bytes};
use crate::report::{Report, Summary, Table, figure};
use crate::stubs::{Stub, stream_query};

pub fn run(pgtally: &Pgtally, mut report: Report) -> Result<()> {
    let checks: [(&str, usize, Check); 6] = [
        ("A 100 MB string in a statement", 2, huge_string),
        ("A 100 MB VALUES list", 2, huge_list),
        ("A 100 MB bind parameter", 2, huge_parameter),
        ("A 1 GB result to a slow reader", 2, slow_reader),
        ("9,000 idle connections", 2, idle_connections),
        ("A million distinct statements on 8 workers", 8, distinct_statements),
    ];
    let mut table = Table::new(&["check", "driver", "figure", "measured", "limit", "verdict"]);
    for (name, workers, check) in checks {
        for driver in pgtally.drivers() {
            eprintln!("{name}, on {}", driver.name());
            let stand_in = Stub::stand_in()?;
            let config = Config::new(stand_in.address()).top(&format!("workers = {workers}"));
            let proxy = pgtally.start(driver, config)?;
            let readings = check(&proxy).unwrap_or_else(|error| {
                report.fail(format!("{name}, on {}: {error:#}", driver.name()));
                Vec::new()
            });
            for Reading { what, value, limit, unit } in readings {
                let [measured, allowed] =
                    [figure(value), limit.to_string()].map(|n| format!("{n} {unit}"));
                if value > limit {
                    report.fail(format!("{name}, on {}: {what} is {measured}", driver.name()));
                }
                let verdict = if value > limit { "**missed**" } else { "met" };
                table.row(
                    [name, driver.name(), what, &measured, &allowed, verdict].map(str::to_owned),
                );
            }
        }
    }
    report.section("memory", "Memory", &table.to_string())?;
    report.finish()
}

/// Fails if a count is wrong.
type Check = fn(&Proxy) -> Result<Vec<Reading>>;

struct Reading {
    what: &'static str,
    value: f64,
    limit: f64,
    unit: &'static str,
}

const MB: usize = 1_000_000;

fn huge_string(proxy: &Proxy) -> Result<Vec<Reading>> {
    one_call(proxy, Batch::new().query(format!("SELECT length('{}')", "x".repeat(100 * MB))), || ())
}

fn huge_list(proxy: &Proxy) -> Result<Vec<Reading>> {
    let rows = "(12345, 'abcdefg'), ".repeat(5 * MB);
    one_call(proxy, Batch::new().query(format!("INSERT INTO t VALUES {rows}(1, '')")), || ())
}

fn huge_parameter(proxy: &Proxy) -> Result<Vec<Reading>> {
    one_call(
        proxy,
        Batch::new().extended("SELECT length($1)", &[&"x".repeat(100 * MB)]).sync(),
        || (),
    )
}

/// Reads nothing for two seconds, and then far more slowly than the server sends.
fn slow_reader(proxy: &Proxy) -> Result<Vec<Reading>> {
    let mut pause = Duration::from_secs(2);
    let dawdle = || sleep(std::mem::replace(&mut pause, Duration::from_micros(200)));
    let readings = one_call(proxy, Batch::new().query(stream_query(MB, 1000)), dawdle)?;
    expect("rows", Counts::read(proxy).total("rows"), MB as u64)?;
    Ok(readings)
}

fn one_call(proxy: &Proxy, request: Batch, before_read: impl FnMut()) -> Result<Vec<Reading>> {
    let mut client = Client::connect(proxy.port())?;
    let before = resident_bytes(proxy.pid())?;
    client.send(request, 1)?;
    client.receive(before_read)?;
    let extra = peak_resident_bytes(proxy.pid())?.saturating_sub(before);
    expect_calls(proxy, 1)?;
    Ok(vec![Reading {
        what: "peak extra memory",
        value: extra as f64 / 1e6,
        limit: 64.0,
        unit: "MB",
    }])
}

/// Each has run a statement, so that whatever that leaves behind is included.
fn idle_connections(proxy: &Proxy) -> Result<Vec<Reading>> {
    const CONNECTIONS: usize = 9000;
    let before = resident_bytes(proxy.pid())?;
    let connect = |number| {
        let mut client =
            Client::connect(proxy.port()).with_context(|| format!("connection {number}"))?;
        client.send(Batch::new().query("SELECT 1"), 1)?;
        client.receive(|| ())?;
        Ok(client)
    };
    let clients = (0..CONNECTIONS).map(connect).collect::<Result<Vec<_>>>()?;
    let each = resident_bytes(proxy.pid())?.saturating_sub(before) as f64 / clients.len() as f64;
    expect_calls(proxy, CONNECTIONS as u64)?;
    Ok(vec![Reading { what: "memory per connection", value: each / 1e3, limit: 8.0, unit: "kB" }])
}

fn distinct_statements(proxy: &Proxy) -> Result<Vec<Reading>> {
    thread::scope(|scope| {
        let flooders: Vec<_> =
            (0..FLOODERS).map(|id| scope.spawn(move || flood(proxy.port(), id))).collect();
        flooders
            .into_iter()
            .try_for_each(|flooder| flooder.join().ok().context("a client panicked")?)
    })?;
    let scrapes = (0..9).map(|_| {
        let start = Instant::now();
        proxy.metrics();
        start.elapsed().as_secs_f64() * 1e3
    });
    let scrape = Summary::of(scrapes).context("no scrape")?.median;
    let peak = peak_resident_bytes(proxy.pid())? as f64 / 1e6;

    let hot = (FLOODERS * BATCHES * HOT_PER_BATCH) as u64;
    let all = hot + (FLOODERS * BATCHES * DISTINCT_PER_BATCH) as u64;
    expect("calls of the hot statement", Counts::read(proxy).of("hot_table", "calls"), hot)?;
    expect_calls(proxy, all)?;
    let total = proxy.metric("pgtally_statements_total", &[]).unwrap_or_default();
    expect("pgtally_statements_total", total as u64, all)?;
    Ok(vec![
        Reading { what: "peak memory", value: peak, limit: 100.0, unit: "MB" },
        Reading { what: "median scrape", value: scrape, limit: 50.0, unit: "ms" },
    ])
}

const FLOODERS: usize = 16;
const BATCHES: usize = 1250;
const DISTINCT_PER_BATCH: usize = 50;
const HOT_PER_BATCH: usize = 5;

/// One distinct statement in fifty is 6 kB long and one in 5,000 is 120 kB. The last 6,400 are all
/// long, so that the table ends up full of them.
fn flood(port: u16, id: usize) -> Result<()> {
    let mut client = Client::connect(port)?;
    let columns = |count| (0..count).map(|n| format!("column_{n:04}, ")).collect::<String>();
    let (long, huge) = (columns(460), columns(9200));
    for round in 0..BATCHES {
        let mut batch = Batch::new();
        for number in 0..DISTINCT_PER_BATCH {
            let columns = match number {
                0 if round % 100 == 0 => huge.as_str(),
                _ if number == 0 || round >= BATCHES - 8 => long.as_str(),
                _ => "",
            };
            batch = batch
                .query(format!("SELECT {columns}id FROM t_{id}_{round}_{number} WHERE id = 1"));
        }
        for number in 0..HOT_PER_BATCH {
            batch = batch.query(format!("SELECT * FROM hot_table WHERE id = {round}{number}"));
        }
        client.send(batch, DISTINCT_PER_BATCH + HOT_PER_BATCH)?;
        client.receive(|| ())?;
    }
    Ok(())
}

fn expect_calls(proxy: &Proxy, calls: u64) -> Result<()> {
    expect("unobserved connections", unobserved_connections(proxy)?, 0)?;
    expect("calls in entries and other", Counts::read(proxy).total("calls"), calls)
}

fn expect(what: &str, counted: u64, expected: u64) -> Result<()> {
    ensure!(counted == expected, "{what}: {counted}, not {expected}");
    Ok(())
}
