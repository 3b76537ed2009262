//! Loss gives fewer calls. It never gives a wrong call, a wrong time or a value.

use pgtally_testkit::packets::{Conversation, MILLISECOND};
use pgtally_testkit::{Batch, Startup};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::captures::report;
use crate::harness::json;

const CONNECTIONS: u16 = 40;
const ROUNDS: usize = 50;

/// Table `tN` takes N milliseconds and has N rows. Results and `COPY` data look like requests.
fn workload(port: u16, random: &mut SmallRng) -> Conversation {
    let mut talk = Conversation::new(port);
    talk.max_segment_bytes = random.random_range(60..400);
    talk.log_in(&Startup::new());
    let decoy = Batch::new().query("TABLE secret").as_ref().repeat(20);
    let row = [&[0, 1][..], &(decoy.len() as u32).to_be_bytes(), &decoy].concat();
    for _ in 0..ROUNDS {
        let table = random.random_range(1..6);
        let (answer, tag) = match random.random_range(0..3) {
            0 => {
                talk.client(Batch::new().query(format!("SELECT 'secret' FROM t{table}")));
                ((0..table).fold(Batch::new(), |rows, _| rows.message(b'D', &row)), "SELECT")
            }
            1 => {
                let sql = format!("UPDATE t{table} SET a = $1");
                talk.client(Batch::new().extended(sql, &[&"secret ".repeat(30)]).sync());
                (Batch::new().message(b'1', b"").message(b'2', b""), "UPDATE")
            }
            _ => {
                talk.client(Batch::new().query(format!("COPY t{table} FROM STDIN")));
                talk.server(Batch::new().message(b'G', b"\0\0\0"));
                talk.client(Batch::new().copy_data(&decoy).copy_data(&decoy).copy_done());
                (Batch::new(), "COPY")
            }
        };
        let answer =
            answer.message(b'C', format!("{tag} {table}\0").as_bytes()).message(b'Z', b"I");
        talk.wait(table * MILLISECOND).server(answer).wait(10 * MILLISECOND);
    }
    talk.client(Batch::new().terminate()).close();
    talk
}

#[test]
fn whatever_is_lost_the_calls_that_are_left_are_right() {
    for (seed, loss, least) in [(1, 0.0, 1.0), (2, 0.005, 0.8), (3, 0.05, 0.3), (4, 0.3, 0.0)] {
        let random = &mut SmallRng::seed_from_u64(seed);
        let mut segments: Vec<_> =
            (0..CONNECTIONS).flat_map(|port| workload(40000 + port, random).segments).collect();
        segments.sort_by_key(|segment| segment.time);
        segments.retain(|_| !random.random_bool(loss));

        let text = report(&segments, &["--json"]).success();
        assert!(!text.contains("secret"), "{text}");
        let all = json(&text);
        for entry in all["statements"].as_array().unwrap() {
            let table =
                entry["query"].as_str().unwrap().split_once(" t").map(|(_, name)| &name[..1]);
            let table: f64 = table.and_then(|digit| digit.parse().ok()).expect(&text);
            let figure = |name: &str| entry[name].as_f64().unwrap();
            assert_eq!(
                (figure("rows"), figure("errors")),
                (table * figure("calls"), 0.0),
                "{entry}"
            );
            assert!(figure("min_ms") >= table && figure("max_ms") < table + 0.1, "{entry}");
        }
        let share =
            all["totals"]["calls"].as_f64().unwrap() / f64::from(CONNECTIONS) / ROUNDS as f64;
        assert!((least..=1.0).contains(&share), "{share} of the calls at a loss of {loss}");
    }
}
