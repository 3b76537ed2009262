//! A true conversation, joined anywhere, cut anywhere and with any segments lost, gives only calls
//! that were made, each once and with its own rows and time. Its values look like messages,
//! and are never shown as a running statement.
#![no_main]

use libfuzzer_sys::fuzz_target;
use pgtally_session::{Budgets, Context, Event, Sender, Session, Settings};

const ROUND: u64 = 1_000_000;
const MAX_ROUNDS: u64 = 12;

fuzz_target!(|input: &[u8]| {
    let mut input = input.iter().copied();
    let mut next = || input.next().unwrap_or(u8::MAX);
    let mut context = Context::new(Settings::default(), Budgets::default());
    let mut session = Session::join(0);
    let mut last = 0;
    let mut sink = |event: Event<'_>| {
        let Event::Call(call) = event else { return };
        let text = &call.statement.text;
        let round =
            text.split_once(" t").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        let round: u64 = round.unwrap_or_else(|| panic!("nobody sent {text}"));
        assert!(round > std::mem::replace(&mut last, round), "{text} came twice");
        assert_eq!((call.tally.rows, call.tally.nanos, call.error), (round, round, None), "{text}");
    };

    let mut unseen_segments = next() % 16;
    for (sender, bytes, now) in conversation(&mut next) {
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            // The low six bits are the segment's length, and the top two whether it is lost.
            let choice = next();
            let length =
                if choice & 0x3f == 0x3f { rest.len() } else { usize::from(choice & 0x3f) + 1 };
            let segment = rest.split_off(..length.min(rest.len())).unwrap_or_default();
            if unseen_segments > 0 {
                unseen_segments -= 1;
            } else if choice < 0x40 {
                session.gap(sender, &mut context, &mut sink);
            } else if sender == Sender::Client {
                let _ = session.client_sent(segment, now, &mut context, &mut sink);
            } else {
                let _ = session.server_sent(segment, now, &mut context, &mut sink);
            }
            let shown = session.statement(u64::MAX, &mut context);
            assert!(shown.is_none_or(|shown| !shown.text.contains("secret")));
        }
    }
    session.abandon(&context, &mut sink);
});

/// Statement N takes N nanoseconds. Some are sent before the one before them has its answer.
fn conversation(next: &mut impl FnMut() -> u8) -> Vec<(Sender, Vec<u8>, u64)> {
    let (mut turns, mut can_overtake) = (Vec::<(Sender, Vec<u8>, u64)>::new(), false);
    for round in 1..=MAX_ROUNDS {
        let choice = next();
        let mut own = exchange(choice, round);
        let (is_copy_in, answer) = (own.len() > 2, own.pop().unwrap().1);
        let mut now = round * ROUND;
        if can_overtake && !is_copy_in && choice & 8 == 0 {
            let (previous, (sender, request)) = (turns.len() - 1, own.remove(0));
            now = turns[previous].2;
            turns.insert(previous, (sender, request, turns[previous - 1].2));
            can_overtake = false;
        } else {
            turns.extend(own.into_iter().map(|(sender, bytes)| (sender, bytes, now)));
            can_overtake = !is_copy_in;
        }
        turns.push((Sender::Server, answer, now + round));
    }
    turns
}

/// A statement on the table `t{round}`, which has `round` rows.
fn exchange(choice: u8, round: u64) -> Vec<(Sender, Vec<u8>)> {
    let requests = message(b'Q', b"SELECT secret\0").repeat(2);
    let answers = [message(b'C', b"SELECT 99\0"), message(b'Z', b"I")].concat();
    let value = if choice & 4 == 0 { requests } else { answers };
    let one_value = [&[0, 1][..], &(value.len() as u32).to_be_bytes(), &value].concat();
    let query = |sql: String| (Sender::Client, message(b'Q', format!("{sql}\0").as_bytes()));
    let end = |before: Vec<u8>, tag: &str| {
        let complete = message(b'C', format!("{tag} {round}\0").as_bytes());
        (Sender::Server, [before, complete, message(b'Z', b"I")].concat())
    };
    let row = message(b'D', &one_value);
    match choice % 4 {
        0 => vec![query(format!("SELECT a FROM t{round}")), end(row, "SELECT")],
        1 => {
            let parse = message(b'P', format!("\0SELECT $1 FROM t{round}\0\0\0").as_bytes());
            let bind = message(b'B', &[&[0; 4][..], &one_value, &[0; 2]].concat());
            let request = [parse, bind, message(b'E', &[0; 5]), message(b'S', b"")].concat();
            let before = [message(b'1', b""), message(b'2', b""), row].concat();
            vec![(Sender::Client, request), end(before, "SELECT")]
        }
        2 => vec![
            query(format!("COPY t{round} FROM STDIN")),
            (Sender::Server, message(b'G', &[0; 3])),
            (Sender::Client, [message(b'd', &value), message(b'c', b"")].concat()),
            end(Vec::new(), "COPY"),
        ],
        _ => {
            let data = [message(b'H', &[0; 3]), message(b'd', &value), message(b'c', b"")];
            vec![query(format!("COPY t{round} TO STDOUT")), end(data.concat(), "COPY")]
        }
    }
}

fn message(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}
