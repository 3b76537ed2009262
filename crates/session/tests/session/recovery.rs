//! Joining late, and picking up again after a gap or an error.

use pgtally_session::{Event, Lost, Sender, Session};
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use crate::pair::*;

const UNKNOWN: &str = "(unknown prepared statement or portal)";

fn joined() -> Pair {
    Pair { session: Session::join(0), ..Pair::new() }
}

fn selected() -> Vec<u8> {
    complete("SELECT 1")
}

fn gap(pair: &mut Pair, sender: Sender) {
    pair.session.gap(sender, &mut pair.context, &mut |_| {});
}

#[test]
fn an_idle_connection_is_joined_without_losing_a_call() {
    let mut pair = joined();
    pair.ask("TABLE a", &[&selected()]);
    assert!(!pair.session.is_following() && pair.events.is_empty());
    pair.ask("TABLE b", &[&selected()]);
    assert_eq!(pair.calls(), ["TABLE a", "TABLE b"]);
}

#[test]
fn a_connection_joined_in_a_result_counts_from_the_next_request() {
    let mut pair = joined();
    pair.server(0, &[b"the middle of a row", &query("TABLE forged")]);
    pair.server(1, &[b"its end", &selected(), IDLE]);
    pair.client(2, &[&query("TABLE a")]);
    pair.server(9, &[&selected(), IDLE]);
    assert_eq!(pair.events, ["TABLE a: 7"]);
}

#[test]
fn copy_data_that_looks_like_a_request_is_no_statement() {
    for (forged, end) in [("secret words", complete("COPY 1")), ("copy secret", error("C22P04"))] {
        let mut pair = joined();
        pair.client(0, &[&query(forged)]);
        pair.client(0, &[&message(b'c', "")]);
        pair.server(1, &[&end, IDLE]);
        pair.ask("TABLE a", &[&selected()]);
        pair.ask("TABLE b", &[&selected()]);
        assert_eq!(pair.calls(), ["TABLE a", "TABLE b"]);
    }
}

#[test]
fn the_answer_to_an_earlier_request_is_not_given_to_a_later_one() {
    let mut pair = joined();
    pair.client(0, &[&query("TABLE later")]);
    pair.server(1, &[&selected(), IDLE]);
    pair.server(2, &[&selected(), IDLE]);
    pair.ask("TABLE a", &[&selected()]);
    pair.ask("TABLE b", &[&selected()]);
    assert_eq!(pair.calls(), ["TABLE a", "TABLE b"]);
}

#[test]
fn prepared_statements_outlast_a_gap_only_if_the_client_was_heard_throughout() {
    for (sender, shown) in [(Sender::Server, "TABLE a"), (Sender::Client, UNKNOWN)] {
        let mut pair = Pair::new();
        pair.client(0, &[&prepare("a", "TABLE a"), &prepare("b", "TABLE b"), SYNC]);
        pair.server(1, &[PARSED, PARSED, IDLE]);
        pair.client(2, &[&message(b'C', "Sb\0"), &prepare("b", "TABLE other"), SYNC]);
        gap(&mut pair, sender);
        pair.server(3, &[PARSED, IDLE]);
        for name in ["a", "b"] {
            pair.client(4, &[&run_prepared(name)]);
            pair.server(5, &[BOUND, &selected(), IDLE]);
        }
        assert_eq!(pair.calls(), [shown, UNKNOWN]);
    }
}

#[test]
fn a_lost_session_picks_up_once_every_answer_that_is_owed_has_come() {
    let mut pair = Pair::new();
    let lost = pair.try_client(0, &[&SYNC.repeat(500_002)]);
    assert!(matches!(lost, Err(Lost::Limit { .. })));
    pair.server(1, &[&IDLE.repeat(500_001)]);
    assert!(!pair.session.is_following());
    pair.server(1, &[IDLE]);
    assert!(pair.session.is_following());

    assert_eq!(pair.try_server(2, &[BOUND]), Err(Lost::UnexpectedAnswer(b'2')));
    pair.ask("TABLE a", &[&selected()]);
    pair.ask("TABLE b", &[&selected()]);
    assert_eq!(pair.calls(), ["TABLE a", "TABLE b"]);
}

/// Statement `tN` takes N nanoseconds, so a call that is paired with the wrong answer shows.
#[test]
fn lost_segments_give_fewer_calls_and_never_a_wrong_one() {
    let forged = [query("TABLE forged"), selected(), IDLE.to_vec()].concat();
    let forged = String::from_utf8(forged).unwrap().repeat(3);
    for seed in 0..1000 {
        let mut random = SmallRng::seed_from_u64(seed);
        let mut pair = if seed % 2 == 0 { joined() } else { Pair::new() };
        let mut unseen = if seed % 2 == 0 { random.random_range(0..12) } else { 0 };
        for n in 1..=90 {
            let (sql, row) = (format!("TABLE t{n}"), message(b'D', &forged));
            let bind = message(b'B', &format!("\0\0{forged}"));
            let (request, answer) = match random.random() {
                true => (query(&sql), [&row, &selected(), IDLE].concat()),
                false => (
                    [&parse(&sql), &bind, &execute(), SYNC].concat(),
                    [PARSED, BOUND, &row, &selected(), IDLE].concat(),
                ),
            };
            for (sender, bytes, now) in
                [(Sender::Client, request, 100 * n), (Sender::Server, answer, 101 * n)]
            {
                for segment in bytes.chunks(random.random_range(20..200)) {
                    if unseen > 0 {
                        unseen -= 1;
                    } else if n < 25 && random.random_ratio(1, 12) {
                        gap(&mut pair, sender);
                    } else if sender == Sender::Client {
                        _ = pair.try_client(now, &[segment]);
                    } else {
                        _ = pair.try_server(now, &[segment]);
                    }
                }
            }
        }
        let is_true = |event: &String| (1..=90).any(|n| *event == format!("TABLE t{n}: {n}"));
        assert!(pair.events.iter().all(is_true), "seed {seed}: {:?}", pair.events);
        assert!(
            pair.events.ends_with(&["TABLE t90: 90".to_owned()]),
            "seed {seed}: {:?}",
            pair.events
        );
    }
}

/// Statement `tN` returns N rows, so a call that is paired with a neighbour's answer shows.
#[test]
fn a_client_that_pipelines_gets_no_neighbours_answer_after_a_loss() {
    for seed in 0..500 {
        let mut random = SmallRng::seed_from_u64(seed);
        let (mut segments, mut asked, mut answered) = (Vec::new(), 0, 0);
        for _ in 0..200 {
            let rows = random.random_range(1..=5);
            asked += random.random_range(1..12);
            answered = rows + answered.max(asked);
            segments.push((asked, Sender::Client, query(&format!("TABLE t{rows}"))));
            let answer = [&complete(&format!("SELECT {rows}")), IDLE].concat();
            segments.push((answered, Sender::Server, answer));
        }
        segments.sort_by_key(|(time, ..)| *time);

        let (mut pair, lost, mut calls) = (Pair::new(), random.random_range(100..200), 0);
        for (index, (now, sender, bytes)) in segments.into_iter().enumerate() {
            let Pair { session, context, .. } = &mut pair;
            let sink = &mut |event: Event<'_>| {
                if let Event::Call(call) = event {
                    let rows = call.tally.rows;
                    assert_eq!(*call.statement.text, format!("TABLE t{rows}"), "seed {seed}");
                    calls += 1;
                }
            };
            match sender {
                _ if index == lost => session.gap(sender, context, sink),
                Sender::Client => _ = session.client_sent(&bytes, now, context, sink),
                _ => _ = session.server_sent(&bytes, now, context, sink),
            }
        }
        assert!(calls > 150, "seed {seed}: {calls}");
    }
}

#[test]
fn the_batches_of_a_portal_from_before_the_join_are_one_call() {
    let mut pair = joined();
    for now in 0..5 {
        pair.client(now, &[&execute(), SYNC]);
        pair.server(now, &[ROW, SUSPENDED, IN_TRANSACTION]);
    }
    let calls = pair.events.iter().filter(|event| **event == format!("{UNKNOWN}: 0"));
    assert_eq!(calls.count(), 1, "{:?}", pair.events);
}
