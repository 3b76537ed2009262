//! Tags and ids, and the order of events.

use pgtally_session::{Budgets, Event, Settings};

use crate::pair::*;

fn tagging() -> Pair {
    let tags = ["route", "job", "traceparent"].map(str::to_owned).to_vec();
    Pair::with(Settings { tags, ..Settings::default() }, Budgets::default())
}

#[test]
fn a_comment_after_the_final_semicolon_tags_the_statement() {
    let mut pair = tagging();
    pair.ask("TABLE a; -- route='cart'", &[&complete("SELECT 0")]);
    pair.ask("/*job:b*/ TABLE a; /*route:cart*/", &[&complete("SELECT 0")]);
    assert_eq!(pair.calls(), ["TABLE a [route=cart]", "TABLE a [job=b\nroute=cart]"]);
}

#[test]
fn a_comment_on_a_query_tags_each_statement_that_has_none() {
    let mut pair = tagging();
    let done = complete("SELECT 0");
    pair.ask("TABLE a; TABLE b /*route:x*/; TABLE c /*route:y*/; TABLE d", &[&done.repeat(4)]);
    pair.ask("TABLE e", &[&done]);
    let tagged =
        ["TABLE a [route=x]", "TABLE b [route=x]", "TABLE c [route=y]", "TABLE d [route=x]"];
    assert_eq!(pair.calls(), [&tagged[..], &["TABLE e"]].concat());
}

#[test]
fn ids_are_read_and_are_never_tags() {
    let mut pair = tagging();
    let trace = "00-0000000000000000000000000000002a-00f067aa0ba902b7-01";
    pair.client(
        0,
        &[&query(&format!("TABLE a /*request_id='r',route='x',traceparent='{trace}'*/"))],
    );
    let mut seen = None;
    let mut sink = |event: Event<'_>| {
        if let Event::Call(call) = event {
            seen = Some((
                call.tags.unwrap().as_str().to_owned(),
                call.trace_id,
                call.request_id.is_some(),
            ));
        }
    };
    let answer = [&complete("SELECT 0"), IDLE].concat();
    pair.session.server_sent(&answer, 1, &mut pair.context, &mut sink).unwrap();
    assert_eq!(seen, Some(("route=x".to_owned(), Some(42), true)));
}

#[test]
fn the_end_of_a_transaction_follows_its_calls() {
    let mut pair = Pair::new();
    pair.client(0, &[&query("BEGIN; ROLLBACK; TABLE a")]);
    let mut events = Vec::new();
    let mut sink = |event: Event<'_>| match event {
        Event::Call(call) => events.push(call.statement.text.to_string()),
        Event::TransactionEnded { committed } => events.push(committed.to_string()),
        _ => {}
    };
    let answer = [&["BEGIN", "ROLLBACK", "SELECT 0"].map(complete).concat(), IDLE].concat();
    pair.session.server_sent(&answer, 1, &mut pair.context, &mut sink).unwrap();
    assert_eq!(events, ["BEGIN", "ROLLBACK", "false", "TABLE a", "true"]);
}
