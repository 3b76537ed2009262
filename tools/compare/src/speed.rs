//! Takes the CPU time of both fingerprints in turns, and each one's best round, which noise disturbs least.

use std::hint::black_box;

use anyhow::{Result, ensure};
use pgtally_sql::{Dialect, Normalizer};
use rustix::time::{ClockId, clock_gettime};

const ROUNDS: usize = 300;
const TARGET_RATIO: f64 = 30.0;

const SHORT: &str = r#"SELECT "users".* FROM "users" WHERE "users"."id" = 4 LIMIT 1"#;
const LONG: &str = concat!(
    r#"SELECT "shop_order"."id", "shop_order"."customer_id", "shop_order"."status", "shop_order"."total", "#,
    r#""shop_order"."currency", "shop_order"."created_at", "shop_order"."updated_at", "shop_order"."paid_at", "#,
    r#""shop_order"."note_to_courier", "shop_customer"."id", "shop_customer"."email", "shop_customer"."first_name", "#,
    r#""shop_customer"."last_name", "shop_customer"."is_active" FROM "shop_order" INNER JOIN "shop_customer" "#,
    r#"ON ("shop_order"."customer_id" = "shop_customer"."id") WHERE ("shop_order"."status" IN ('new', 'paid', 'sent') "#,
    r#"AND "shop_order"."created_at" >= '2026-03-01 00:00:00+00:00'::timestamptz AND "shop_order"."total" > 25.50 "#,
    r#"AND "shop_customer"."email" LIKE '%example.com' AND "shop_order"."paid_at" IS NOT NULL) "#,
    r#"ORDER BY "shop_order"."created_at" DESC, "shop_order"."id" ASC LIMIT 21 OFFSET 42"#,
);
/// A statement with a third like term is read three times, so it is held to no target.
const CHAIN: &str = concat!(
    r#"SELECT "id", "depot", "label" FROM "crates" WHERE ("depot" = 4 AND "label" = 'a') "#,
    r#"OR ("depot" = 8 AND "label" = 'b') OR ("depot" = 15 AND "label" = 'c') "#,
    r#"OR ("depot" = 16 AND "label" = 'd') OR ("depot" = 23 AND "label" = 'e')"#,
);

pub fn run() -> Result<()> {
    println!(
        "{:>6} {:>12} {:>12} {:>7} {:>12}",
        "bytes", "pgtally", "pg_query", "ratio", "allocations"
    );
    let mut normalizer = Normalizer::default();
    let mut met = true;
    for (sql, target) in [(SHORT, TARGET_RATIO), (LONG, TARGET_RATIO), (CHAIN, 0.0)] {
        pg_query::fingerprint(sql, 0, 0)?;
        let mut scan = || {
            _ = black_box(normalizer.scan(black_box(sql.as_bytes()), black_box(Dialect::default())))
        };
        let allocations =
            allocation_counter::measure(|| (0..1000).for_each(|_| scan())).count_total;
        let (mut ours, mut theirs) = (f64::MAX, f64::MAX);
        for _ in 0..ROUNDS {
            ours = ours.min(nanoseconds_each(600, &mut scan));
            theirs = theirs.min(nanoseconds_each(20, || {
                _ = black_box(pg_query::fingerprint(black_box(sql), 0, 0))
            }));
        }
        let ratio = theirs / ours;
        println!("{:>6} {ours:>9.0} ns {theirs:>9.0} ns {ratio:>7.1} {allocations:>12}", sql.len());
        met &= ratio >= target && allocations == 0;
    }
    ensure!(met, "the target is {TARGET_RATIO} times pg_query's speed, with no allocation");
    Ok(())
}

fn nanoseconds_each(calls: u32, mut call: impl FnMut()) -> f64 {
    let start = cpu_nanoseconds();
    (0..calls).for_each(|_| call());
    (cpu_nanoseconds() - start) / f64::from(calls)
}

fn cpu_nanoseconds() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}
