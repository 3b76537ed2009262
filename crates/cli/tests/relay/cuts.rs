//! Conversations with a real server give the same events wherever their bytes are cut.

use pgtally_session::{Budgets, Context, Event, Session, Settings};
use pgtally_testkit::{Batch, Postgres, Script};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// The bytes of a request, and of its answers.
type Turn = [Vec<u8>; 2];

fn conversation() -> Vec<(Batch, u8)> {
    let batch = Batch::new;
    let long = format!("SELECT length('{}') /*job:Long*/", "x".repeat(9000));
    let series = "SELECT generate_series(1, 7)";
    vec![
        (batch().query("CREATE TABLE t (a int UNIQUE DEFERRABLE INITIALLY DEFERRED)"), b'Z'),
        (batch().query("SELECT 1; SELECT 1/0; SELECT 3"), b'Z'),
        (batch().query("SELECT 'é'; SELEC 'it's'"), b'Z'),
        (batch().query(""), b'Z'),
        (batch().query(long), b'Z'),
        (batch().query("SET application_name = 'cut'; PREPARE p AS SELECT 1; EXECUTE p"), b'Z'),
        (batch().parse("s", "INSERT INTO t VALUES ($1)").describe_statement("s").flush(), b'n'),
        (batch().prepared("s", &["1"]).prepared("s", &["1"]).sync(), b'Z'),
        (batch().prepared("s", &["x"]).extended("SELECT 2", &[]).close_statement("s").sync(), b'Z'),
        (
            batch()
                .extended("BEGIN", &[])
                .parse("", series)
                .bind("c", "", &[])
                .execute("c", 3)
                .sync(),
            b'Z',
        ),
        (batch().execute("c", 3).flush(), b's'),
        (batch().execute("c", 3).extended("COMMIT", &[]).sync(), b'Z'),
        (batch().extended("COPY t FROM STDIN", &[]).sync(), b'G'),
        (batch().copy_data("5\n6\n").copy_done().sync(), b'Z'),
        (
            batch()
                .query("COPY t TO STDOUT; LISTEN n; NOTIFY n; DO 'BEGIN RAISE NOTICE ''n''; END'"),
            b'Z',
        ),
        (batch().query("BEGIN; DECLARE d CURSOR FOR TABLE t; FETCH 1 FROM d"), b'Z'),
        (batch().query("SELECT pg_terminate_backend(pg_backend_pid())"), b'E'),
    ]
}

fn record() -> Vec<Turn> {
    let postgres = Postgres::start();
    let mut script = Script::connect(postgres.port());
    let turns = conversation().into_iter().map(|(request, last)| {
        script.send(&request);
        let reply = script.until(last);
        let answers = reply.messages.iter();
        let answers = answers.fold(Batch::new(), |all, one| all.message(one.kind, &one.body));
        [request.as_ref().to_vec(), answers.as_ref().to_vec()]
    });
    turns.collect()
}

/// The events, and the places of added Flushes, when chunks have the lengths of `cut`.
fn replay(turns: &[Turn], settings: &Settings, mut cut: impl FnMut() -> usize) -> Vec<String> {
    let mut context = Context::new(settings.clone(), Budgets::default());
    let mut session = Session::new(0, false);
    let (mut events, mut flushes) = (Vec::new(), Vec::new());
    let mut sink = |event: Event<'_>| {
        events.push(match event {
            Event::Call(call) => {
                format!("call {:?}", (&call.statement.text, call.tags, call.tally, call.error))
            }
            Event::Batch(batch) => format!("batch {:?}", (&batch.statement.text, batch.tally)),
            Event::IdleInTransaction { after, nanos } => format!("idle {} {nanos}", after.text),
            other => format!("{other:?}"),
        });
    };
    for (step, bytes) in turns.iter().flatten().enumerate() {
        let (now, mut start) = (1000 * step as u64, 0);
        while start < bytes.len() {
            let chunk = &bytes[start..][..cut().min(bytes.len() - start)];
            if step % 2 == 0 {
                session.client_sent(chunk, now, &mut context, &mut sink).unwrap();
                flushes.extend(
                    context.flush_offsets().iter().map(|at| format!("{step}: {}", start + at)),
                );
            } else {
                session.server_sent(chunk, now, &mut context, &mut sink).unwrap();
            }
            start += chunk.len();
        }
    }
    session.close(1 << 20, &mut context, &mut sink);
    [events, flushes].concat()
}

#[test]
fn any_cuts_give_the_same_events() {
    let turns = record();
    let plain = Settings { tags: vec!["job".to_owned()], ..Settings::default() };
    let flushing = Settings { track_planning: true, track_pipelines: true, ..plain.clone() };
    let truncating = Settings { max_observed_bytes: 100, ..plain.clone() };
    let mut random = SmallRng::seed_from_u64(3);
    for settings in [plain, flushing, truncating] {
        let whole = replay(&turns, &settings, || usize::MAX);
        assert_eq!(
            whole.iter().filter(|event| event.starts_with("call")).count(),
            23,
            "{whole:#?}"
        );
        for longest in (1..=100).chain([5000; 20]) {
            assert_eq!(replay(&turns, &settings, || random.random_range(1..=longest)), whole);
        }
    }
}
