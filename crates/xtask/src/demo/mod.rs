//! A first look: pgbench and a small shop with three planted faults, through the proxy.

mod shop;

use std::io;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use pgtally_testkit::{Config, Postgres, Proxy, build_proxy, poll, show, try_run};

use self::shop::Shop;

const VISITORS: usize = 6;
const FIRST_CALM_SECONDS: u64 = 10;
const PILE_UP_SECONDS: u64 = 15;
const CALM_SECONDS: u64 = 90;

#[derive(clap::Args)]
pub struct Options {
    /// Keep the server, the proxy and the workload running, to look at the page or `pgtally top`
    #[arg(long)]
    keep: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let binary = build_proxy()?;
    let postgres = Postgres::builder().try_start()?;
    try_run(postgres.command("pgbench", postgres.port()).args(["--initialize", "--quiet"]))?;
    postgres.sql(shop::SCHEMA);
    let proxy = Proxy::try_start(Command::new(&binary), Config::new(postgres.address()))?;
    let major = postgres.installation().major();
    println!("pgtally listens on {}, in front of a scratch PostgreSQL {major}.", proxy.address());

    println!("Running pgbench (4 clients, 500 transactions each) and a shop with three faults:");
    println!("an N+1 loop, a transaction left idle and a statement that fails.\n");
    pgbench(&postgres, &proxy, &["--client=4", "--transactions=500"])?;
    let mut shop = Shop::open(proxy.port());
    (0..3).for_each(|_| shop.serve_faulty_requests());
    wait_for_findings(&proxy)?;
    show(Command::new(&binary).args(["report", "--url", &proxy.url()]))?;

    if !options.keep {
        println!("\nThe scratch server is now removed. Next:");
        println!(
            "  cargo xtask demo --keep             the same, live, with a pile-up and the web page"
        );
        println!("  cargo run -- --upstream HOST:PORT   in front of your own server");
        println!("  docs/getting-started.md             the rest of the way");
        return Ok(());
    }
    println!("\nThe workload goes on. Press Enter or Ctrl-C to stop and clean up.");
    println!("  web page   {}", proxy.url());
    println!("  metrics    {}/metrics", proxy.url());
    println!("  terminal   {} top --url {}", binary.display(), proxy.url());
    println!("  your SQL   psql {}", postgres.url(proxy.port()));
    println!(
        "A migration blocks the shop for {PILE_UP_SECONDS} s: in {FIRST_CALM_SECONDS} s, and again \
         after every {CALM_SECONDS} s."
    );
    keep_working(&postgres, &proxy, shop)
}

fn keep_working(postgres: &Postgres, proxy: &Proxy, mut shop: Shop) -> Result<()> {
    static STOPPED: AtomicBool = AtomicBool::new(false);
    // Waits, and says whether the demo goes on.
    let pause = |length| poll(length, || STOPPED.load(Relaxed).then_some(())).is_none();
    // With no input at all, as in the background, only a signal ends the demo.
    thread::spawn(|| STOPPED.fetch_or(io::stdin().lines().next().is_some(), Relaxed));
    let port = proxy.port();
    thread::scope(|scope| {
        for customer in 1..=VISITORS {
            scope.spawn(move || {
                let mut shop = Shop::open(port);
                while pause(Duration::from_millis(100 + 17 * customer as u64)) {
                    shop.serve_a_visitor(customer);
                }
            });
        }
        scope.spawn(|| {
            let mut calm = FIRST_CALM_SECONDS;
            while pause(Duration::from_secs(calm)) {
                shop::pile_up(port, || _ = pause(Duration::from_secs(PILE_UP_SECONDS)));
                calm = CALM_SECONDS;
            }
        });
        while !STOPPED.load(Relaxed) {
            pgbench(postgres, proxy, &["--client=2", "--rate=100", "--time=1"])
                .inspect_err(|_| STOPPED.store(true, Relaxed))?;
            shop.serve_faulty_requests();
        }
        Ok(())
    })
}

fn pgbench(postgres: &Postgres, proxy: &Proxy, options: &[&str]) -> Result<String> {
    try_run(postgres.command("pgbench", proxy.port()).arg("--no-vacuum").args(options))
}

/// The proxy works out its findings in the background.
fn wait_for_findings(proxy: &Proxy) -> Result<()> {
    let all_found = || {
        let findings = proxy.findings();
        let found = |kind: &&str| findings.iter().any(|finding| finding["kind"] == *kind);
        ["n_plus_one", "idle_in_transaction", "errors"].iter().all(found).then_some(())
    };
    poll(Duration::from_secs(20), all_found)
        .with_context(|| format!("the proxy missed a planted fault: {:#?}", proxy.findings()))
}
