//! A first look: pgbench and a small shop with three planted faults, through the proxy.

use std::io;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use pgtally_testkit::{
    Batch, Config, Postgres, Proxy, Script, Startup, build_proxy, poll, show, try_run,
};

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
    postgres.sql(SHOP_SCHEMA);
    let proxy = Proxy::try_start(Command::new(&binary), Config::new(postgres.address()))?;
    let major = postgres.installation().major();
    println!("pgtally listens on {}, in front of a scratch PostgreSQL {major}.", proxy.address());

    println!("Running pgbench (4 clients, 500 transactions each) and a shop with three faults:");
    println!("an N+1 loop, a transaction left idle and a statement that fails.\n");
    pgbench(&postgres, &proxy, &["--client=4", "--transactions=500"])?;
    let mut shop = Shop::open(proxy.port());
    (0..3).for_each(|_| shop.serve_requests());
    wait_for_findings(&proxy)?;
    show(Command::new(&binary).args(["report", "--url", &proxy.url()]))?;

    if !options.keep {
        println!("\nThe scratch server is now removed. Next:");
        println!("  cargo xtask demo --keep             the same, live, with the web page");
        println!("  cargo run -- --upstream HOST:PORT   in front of your own server");
        println!("  docs/getting-started.md             the rest of the way");
        return Ok(());
    }
    println!("\nThe workload goes on. Press Enter or Ctrl-C to stop and clean up.");
    println!("  web page   {}", proxy.url());
    println!("  metrics    {}/metrics", proxy.url());
    println!("  terminal   {} top --url {}", binary.display(), proxy.url());
    println!("  your SQL   psql {}", postgres.url(proxy.port()));
    let stopped = AtomicBool::new(false);
    thread::scope(|scope| {
        // With no input at all, as in the background, only a signal ends the demo.
        scope.spawn(|| stopped.store(io::stdin().lines().next().is_some(), Ordering::Relaxed));
        while !stopped.load(Ordering::Relaxed) {
            pgbench(&postgres, &proxy, &["--client=2", "--rate=100", "--time=1"])?;
            shop.serve_requests();
        }
        Ok(())
    })
}

const SHOP_SCHEMA: &str = "
    CREATE TABLE customers (id int PRIMARY KEY, email text UNIQUE);
    CREATE TABLE orders (id int PRIMARY KEY, customer_id int, status text);
    INSERT INTO customers SELECT n, n || '@example.com' FROM generate_series(1, 200) n;
    INSERT INTO orders SELECT n, n, 'open' FROM generate_series(1, 200) n;
    ANALYZE";

/// An application that tags its statements as sqlcommenter does.
struct Shop {
    connection: Script,
}

impl Shop {
    fn open(port: u16) -> Shop {
        let startup = Startup::new().parameter("application_name", "shop");
        Shop { connection: Script::connect_with(port, &startup) }
    }

    fn serve_requests(&mut self) {
        self.list_orders_one_customer_at_a_time();
        self.pay_while_the_transaction_is_open();
        self.sign_up_with_a_taken_address();
    }

    fn list_orders_one_customer_at_a_time(&mut self) {
        let tags = "/*controller='orders',action='index'*/";
        let orders = format!("SELECT id, customer_id FROM orders WHERE status = 'open' {tags}");
        for order in self.connection.query(orders).rows() {
            let customer = format!("SELECT email FROM customers WHERE id = $1 {tags}");
            self.connection.exchange(Batch::new().extended(customer, &[&order[1]]).sync()).ok();
        }
    }

    fn pay_while_the_transaction_is_open(&mut self) {
        let tags = "/*controller='payments',action='create'*/";
        self.connection.query("BEGIN");
        self.connection.query(format!("UPDATE orders SET status = 'paid' WHERE id = 7 {tags}"));
        let payment_provider_answers = Duration::from_millis(1200);
        thread::sleep(payment_provider_answers);
        self.connection.query("COMMIT");
    }

    fn sign_up_with_a_taken_address(&mut self) {
        let tags = "/*controller='customers',action='create'*/";
        for id in 1000..1010 {
            let insert = format!("INSERT INTO customers VALUES ({id}, '1@example.com') {tags}");
            self.connection.try_query(insert).fails("23505");
        }
    }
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
