//! Joining late, and picking up again after a gap or an error.

use pgtally_session::{Lost, Sender, Session};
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
    for seed in 0..2000 {
        let mut random = SmallRng::seed_from_u64(seed);
        let mut pair = if seed % 2 == 0 { joined() } else { Pair::new() };
        let mut unseen = if seed % 2 == 0 { random.random_range(0..12) } else { 0 };
        for n in 1..=30 {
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
        let is_true = |event: &String| (1..=30).any(|n| *event == format!("TABLE t{n}: {n}"));
        assert!(pair.events.iter().all(is_true), "seed {seed}: {:?}", pair.events);
        assert!(
            pair.events.ends_with(&["TABLE t30: 30".to_owned()]),
            "seed {seed}: {:?}",
            pair.events
        );
    }
}
