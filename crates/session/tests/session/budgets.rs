//! Over a budget, text is dropped and counting goes on.

use std::sync::Arc;

use pgtally_session::{Budgets, Event, Session, Settings};

use crate::pair::*;

const UNREAD: &str = "(statement relayed unread)";

fn large(table: &str) -> Vec<u8> {
    query(&format!("SELECT '{}' FROM {table}", "x".repeat(300 << 10)))
}

#[test]
fn statements_that_have_been_read_need_no_budget_to_be_counted_whole() {
    let budgets = Budgets::new(1 << 20, 1 << 20);
    let mut pairs = [(); 20].map(|()| Pair::with(Settings::default(), budgets.clone()));
    for pair in &mut pairs {
        large("t").chunks(64 << 10).for_each(|chunk| pair.client(0, &[chunk]));
    }
    for (index, pair) in pairs.iter_mut().enumerate() {
        let answer = if index % 2 == 0 { error("C57014") } else { complete("SELECT 1") };
        pair.server(1, &[&answer, IDLE]);
        assert_eq!(pair.calls(), ["SELECT $1 FROM t"]);
    }
}

#[test]
fn queued_statements_lose_their_text_until_the_budget_is_given_back() {
    let mut pair = Pair::with(Settings::default(), Budgets::new(1 << 20, 1 << 20));
    let answer = [&complete("SELECT 1"), IDLE].concat();
    pair.client(0, &[&large("a"), &large("b"), &large("c"), &large("d"), &query("TABLE e")]);
    pair.server(1, &[&answer.repeat(5)]);
    assert_eq!(pair.calls(), ["SELECT $1 FROM a", UNREAD, UNREAD, UNREAD, "TABLE e"]);
    pair.client(2, &[&large("a"), &large("b")]);
    pair.server(3, &[&answer.repeat(2)]);
    assert_eq!(pair.calls(), ["SELECT $1 FROM a", "SELECT $1 FROM b"]);
}

#[test]
fn a_message_that_is_still_arriving_is_cut_short_and_counted() {
    let mut pair = Pair::with(Settings::default(), Budgets::new(1 << 20, 100 << 10));
    large("a").chunks(8 << 10).for_each(|chunk| pair.client(0, &[chunk]));
    pair.server(1, &[&complete("SELECT 1"), IDLE]);
    assert_eq!(pair.calls(), ["SELECT $1"]);
}

#[test]
fn connections_that_prepare_the_same_statements_share_one_copy_of_each() {
    let mut pair = Pair::new();
    let texts = [(); 2].map(|()| {
        let mut session = Session::new(0, false);
        let mut texts = Vec::new();
        let mut sink = |event: Event<'_>| {
            if let Event::Call(call) = event {
                texts.push(Arc::clone(&call.statement.text));
            }
        };
        for n in 0..256 {
            let (name, sql) = (format!("s{n}"), format!("SELECT c{n}{}", ", column".repeat(475)));
            let request = [prepare(&name, &sql), run_prepared(&name)].concat();
            session.client_sent(&request, 0, &mut pair.context, &mut sink).unwrap();
            let answer = [PARSED, BOUND, &complete("SELECT 1"), IDLE].concat();
            session.server_sent(&answer, 1, &mut pair.context, &mut sink).unwrap();
        }
        (session, texts)
    });
    assert_eq!(texts[0].1.len(), 256);
    assert!(texts[0].1.iter().zip(&texts[1].1).all(|(one, other)| Arc::ptr_eq(one, other)));
}

#[test]
fn prepared_text_and_tags_are_charged_and_dropped_past_the_budget() {
    let settings = Settings { tags: vec!["job".to_owned()], ..Settings::default() };
    for (vary_tags, last) in [(true, "TABLE t"), (false, UNREAD)] {
        let mut pair = Pair::with(settings.clone(), Budgets::new(10_000, 1 << 20));
        for n in 0..100 {
            let sql =
                if vary_tags { format!("TABLE t /*job:{n}*/") } else { format!("TABLE t{n}") };
            pair.client(0, &[&prepare(&n.to_string(), &sql), &run_prepared(&n.to_string())]);
            pair.server(1, &[PARSED, BOUND, &complete("SELECT 1"), IDLE]);
        }
        pair.ask("TABLE unprepared", &[&complete("SELECT 1")]);
        let calls = pair.calls();
        assert_ne!(calls[0], last);
        assert_eq!(calls[99..], [last, "TABLE unprepared"]);
    }
}
