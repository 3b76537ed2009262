//! Any conversation leaves the session without a panic, and never makes up time.
#![no_main]

use libfuzzer_sys::fuzz_target;
use pgtally_session::{Budgets, Context, Event, Session, Settings};

/// Random bytes seldom frame a message, so most steps pick a whole one.
const FROM_CLIENT: &[(u8, &str)] = &[
    (b'Q', "SELECT 1\0"),
    (b'Q', "BEGIN; SELECT 'é' /*job:a*/; COMMIT\0"),
    (b'Q', "PREPARE a AS SELECT 1; EXECUTE a; DEALLOCATE a\0"),
    (b'Q', "DECLARE a CURSOR WITH HOLD FOR TABLE t; FETCH a; CLOSE ALL\0"),
    (b'Q', "SET NAMES 'SJIS'; DISCARD ALL\0"),
    (b'P', "\0BEGIN\0\0\0"),
    (b'P', "\0\0\0\0"),
    (b'P', "a\0TABLE t\0\0\0"),
    (b'B', "\0\0"),
    (b'B', "a\0a\0"),
    (b'D', "Sa\0"),
    (b'D', "P\0"),
    (b'E', "\0"),
    (b'E', "a\0"),
    (b'C', "Sa\0"),
    (b'C', "Pa\0"),
    (b'S', ""),
    (b'H', ""),
    (b'F', ""),
    (b'd', "1"),
    (b'c', ""),
];
const FROM_SERVER: &[(u8, &str)] = &[
    (b'1', ""),
    (b'2', ""),
    (b'3', ""),
    (b'n', ""),
    (b'D', ""),
    (b's', ""),
    (b'I', ""),
    (b'G', ""),
    (b'W', ""),
    (b'N', ""),
    (b'C', "SELECT 3\0"),
    (b'C', "ROLLBACK\0"),
    (b'E', "C42601\0P9\0\0"),
    (b'E', "C22012\0P40\0\0"),
    (b'E', "VFATAL\0C57P01\0\0"),
    (b'S', "client_encoding\0SJIS\0"),
    (b'S', "application_name\0a\0"),
    (b'Z', "I"),
    (b'Z', "T"),
    (b'Z', "E"),
];

fuzz_target!(|input: &[u8]| {
    let Some((&options, mut steps)) = input.split_first() else { return };
    let option = |bit: u8| options >> bit & 1 == 1;
    let settings = Settings {
        track: !option(0),
        track_activity: !option(1),
        track_planning: option(2),
        track_pipelines: option(3),
        max_observed_bytes: if option(4) { 20 } else { 4096 },
        tags: vec!["job".to_owned()],
        ..Settings::default()
    };
    let mut context = Context::new(settings, Budgets::default());
    let mut session = Session::new(0, option(5));
    let (mut now, mut counted) = (0, 0);
    let mut sink = |event: Event<'_>| {
        if let Event::Call(call) | Event::Batch(call) = event {
            assert!(call.tally.plan_nanos <= call.tally.nanos);
            counted += call.tally.nanos;
        }
    };

    while let Some((&step, rest)) = steps.split_first() {
        steps = rest;
        let from_client = step & 0x80 == 0;
        now += u64::from(step & 0x40);
        let bytes =
            next_bytes(if from_client { FROM_CLIENT } else { FROM_SERVER }, step, &mut steps);
        let followed = if from_client {
            session.client_sent(&bytes, now, &mut context, &mut sink)
        } else {
            session.server_sent(&bytes, now, &mut context, &mut sink)
        };
        if followed.is_err() {
            return session.abandon(&context, &mut sink);
        }
        if option(6) {
            session.statement(u64::MAX / 2, &mut context);
        }
    }
    session.close(now, &mut context, &mut sink);
    assert!(counted <= now, "{counted} ns were counted in {now}");
});

/// A listed message, a listed type with a body from the input, or bare bytes from the input.
fn next_bytes(messages: &[(u8, &str)], step: u8, input: &mut &[u8]) -> Vec<u8> {
    let frame =
        |tag, body: &[u8]| [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat();
    let choice = usize::from(step & 0x3f);
    if let Some((tag, body)) = messages.get(choice) {
        return frame(*tag, body.as_bytes());
    }
    let length = input.split_off_first().map_or(0, |&length| usize::from(length));
    let (free, rest) = input.split_at(length.min(input.len()));
    *input = rest;
    messages
        .get(choice - messages.len())
        .map_or_else(|| free.to_vec(), |(tag, _)| frame(*tag, free))
}
