//! A small application with planted faults. It tags its statements as sqlcommenter does.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use pgtally_testkit::{Batch, Script, Startup};

pub const SCHEMA: &str = "
    CREATE TABLE customers (id int PRIMARY KEY, email text UNIQUE);
    CREATE TABLE orders (id int PRIMARY KEY, customer_id int, status text);
    CREATE TABLE products (id int PRIMARY KEY, category int, name text, price int, stock int);
    INSERT INTO customers SELECT n, n || '@example.com' FROM generate_series(1, 200) n;
    INSERT INTO orders SELECT n, n, 'open' FROM generate_series(1, 200) n;
    INSERT INTO products SELECT n, n % 20, md5(n::text), n % 97, 0 FROM generate_series(1, 20000) n;
    ANALYZE";

static REQUESTS: AtomicU64 = AtomicU64::new(1);

pub struct Shop {
    connection: Script,
}

impl Shop {
    pub fn open(port: u16) -> Shop {
        Shop { connection: connect(port, "shop") }
    }

    pub fn serve_faulty_requests(&mut self) {
        self.list_orders_one_customer_at_a_time();
        self.pay_while_the_transaction_is_open();
        self.sign_up_with_a_taken_address();
    }

    pub fn serve_a_visitor(&mut self, customer: usize) {
        let tags = request("/products");
        self.connection.query(format!(
            "SELECT name, price FROM products WHERE category = 3 ORDER BY price LIMIT 24 {tags}"
        ));
        if customer.is_multiple_of(3) {
            let tags = request("/cart");
            self.connection.query(format!("BEGIN {tags}"));
            self.connection.query(format!(
                "UPDATE products SET stock = stock - 1 WHERE id = {customer} {tags}"
            ));
            self.connection.query(format!(
                "UPDATE orders SET status = 'open' WHERE id = {} {tags}",
                100 + customer
            ));
            self.connection.query(format!("COMMIT {tags}"));
        } else {
            let tags = request("/account");
            self.connection.query(format!(
                "SELECT id, status FROM orders WHERE customer_id = {customer} {tags}"
            ));
        }
    }

    fn list_orders_one_customer_at_a_time(&mut self) {
        let tags = request("/orders");
        let orders = format!("SELECT id, customer_id FROM orders WHERE status = 'open' {tags}");
        for order in self.connection.query(orders).rows() {
            let customer = format!("SELECT email FROM customers WHERE id = $1 {tags}");
            self.connection.exchange(Batch::new().extended(customer, &[&order[1]]).sync()).ok();
        }
    }

    fn pay_while_the_transaction_is_open(&mut self) {
        let tags = request("/pay");
        self.connection.query(format!("BEGIN {tags}"));
        self.connection
            .query(format!("UPDATE orders SET status = 'paid' WHERE id IN (7, 8) {tags}"));
        let payment_provider_answers = Duration::from_millis(1200);
        thread::sleep(payment_provider_answers);
        self.connection.query(format!("COMMIT {tags}"));
    }

    fn sign_up_with_a_taken_address(&mut self) {
        for id in 1000..1010 {
            let tags = request("/signup");
            let insert = format!("INSERT INTO customers VALUES ({id}, '1@example.com') {tags}");
            self.connection.try_query(insert).fails("23505");
        }
    }
}

/// A report leaves its transaction open while `wait` runs. A migration queues behind it, and every
/// request that needs `orders` behind the migration.
pub fn pile_up(port: u16, wait: impl FnOnce()) {
    let (mut report, mut migration) = (connect(port, "reports"), connect(port, "migrate"));
    report.query("BEGIN");
    report.query("SELECT status, count(*) FROM orders GROUP BY status");
    thread::scope(|scope| {
        scope.spawn(|| migration.query("ALTER TABLE orders ADD COLUMN IF NOT EXISTS note text"));
        wait();
        report.query("COMMIT");
    });
}

fn connect(port: u16, application: &str) -> Script {
    Script::connect_with(port, &Startup::new().parameter("application_name", application))
}

/// The comment of a new request's statements.
fn request(route: &str) -> String {
    let (route, id) = (route.replace('/', "%2F"), REQUESTS.fetch_add(1, Ordering::Relaxed));
    format!("/*route='{route}',traceparent='00-{id:032x}-{id:016x}-01'*/")
}
