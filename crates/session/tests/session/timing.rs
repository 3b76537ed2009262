//! How time is divided.

use pgtally_session::{Budgets, Settings, State};

use crate::pair::*;

#[test]
fn completions_that_arrive_together_share_all_of_the_interval() {
    let mut pair = Pair::new();
    pair.client(100, &[&query("BEGIN; TABLE a; TABLE b; TABLE c")]);
    let done = complete("SELECT 0");
    pair.server(200, &[&complete("BEGIN"), &done, &done, &done, IN_TRANSACTION]);
    let shares =
        ["BEGIN: 0 shared", "TABLE a: 33 shared", "TABLE b: 33 shared", "TABLE c: 34 shared"];
    assert_eq!(pair.events, shares);
}

#[test]
fn a_begin_ahead_of_a_long_result_takes_none_of_its_time() {
    let mut pair = Pair::new();
    pair.client(0, &[&extended("BEGIN"), &extended("TABLE a"), SYNC]);
    assert_eq!(pair.running(1 << 30).unwrap(), "TABLE a");
    pair.server(900, &[PARSED, BOUND, &complete("BEGIN"), PARSED, BOUND, ROW]);
    pair.server(1000, &[ROW, &complete("SELECT 2"), IN_TRANSACTION]);
    assert_eq!(pair.events, ["BEGIN: 0 shared", "TABLE a: 1000"]);
}

#[test]
fn a_queued_request_is_timed_from_the_previous_completion() {
    let mut pair = Pair::new();
    pair.client(0, &[&query("TABLE a"), &query("TABLE b")]);
    pair.server(700, &[&complete("SELECT 0"), IDLE]);
    pair.server(750, &[&complete("SELECT 0"), IDLE]);
    assert_eq!(pair.events, ["TABLE a: 700", "TABLE b: 50"]);
}

#[test]
fn a_parse_and_a_commit_count_but_the_clients_pauses_do_not() {
    let mut pair = Pair::new();
    pair.client(0, &[&parse("TABLE a"), FLUSH]);
    pair.server(300, &[PARSED]);
    pair.client(5000, &[&bind_and_execute(), FLUSH]);
    pair.server(5020, &[BOUND, &complete("SELECT 0")]);
    assert_eq!(pair.session.status().state, State::IdleInTransaction);
    pair.client(9000, &[SYNC]);
    pair.server(9001, &[IDLE]);
    pair.client(9100, &[&bind_and_execute(), SYNC]);
    pair.server(9107, &[BOUND, &complete("SELECT 0"), IDLE]);
    assert_eq!(pair.events, ["TABLE a: 321", "TABLE a: 7"]);
}

#[test]
fn a_suspended_portal_is_one_call_without_the_waits() {
    let mut pair = Pair::new();
    pair.client(0, &[&extended("TABLE a"), SYNC]);
    pair.server(10, &[PARSED, BOUND, ROW, SUSPENDED, IN_TRANSACTION]);
    pair.client(500, &[&execute(), SYNC]);
    pair.server(505, &[ROW, &complete("SELECT 1"), IN_TRANSACTION]);
    assert_eq!(pair.events, ["TABLE a: 10", "idle 490 after TABLE a", "TABLE a: +5"]);
}

#[test]
fn added_flushes_time_planning_and_each_statement() {
    let settings = Settings { track_planning: true, track_pipelines: true, ..Settings::default() };
    let mut pair = Pair::with(settings, Budgets::default());
    pair.client(0, &[&extended("TABLE a"), &extended("TABLE b"), SYNC]);
    assert_eq!(pair.context.flush_offsets(), [29, 39, 68]);
    pair.server(40, &[PARSED, BOUND]);
    pair.server(100, &[&complete("SELECT 0"), PARSED, BOUND]);
    pair.server(103, &[&complete("SELECT 0"), IDLE]);
    assert_eq!(pair.events, ["TABLE a: 100 plan 40", "TABLE b: 3"]);
}

#[test]
fn a_statement_is_not_shown_while_the_server_may_yet_reject_it() {
    let mut pair = Pair::new();
    pair.client(0, &[&query("SELECT 'it's my secret'")]);
    assert_eq!(pair.running(1000), None);
}

#[test]
fn a_stray_quote_shows_no_value_however_long_the_server_is_silent() {
    let sql = "SELECT 'it's my secret'";
    for request in [query(sql), [extended("BEGIN"), extended(sql), SYNC.to_vec()].concat()] {
        let mut pair = Pair::new();
        pair.client(0, &[&request]);
        assert_eq!(pair.running(1 << 40).unwrap(), "SELECT");
        assert_eq!(pair.close(7), ["SELECT: 7"]);
    }
}

#[test]
fn a_statement_behind_an_unanswered_set_shows_no_value() {
    let mut pair = Pair::new();
    let set = extended("SET standard_conforming_strings = off");
    pair.client(0, &[&set, &extended(r"SELECT 'a\' secret \''"), SYNC]);
    assert_eq!(pair.running(1 << 40).unwrap(), "SELECT");
}

#[test]
fn a_parse_that_nothing_follows_is_no_call_when_the_connection_ends() {
    let mut pair = Pair::new();
    pair.client(0, &[&parse("TABLE a")]);
    assert_eq!(pair.close(7), [""; 0]);
}

#[test]
fn a_share_of_a_pipeline_is_not_planning_time() {
    let settings = Settings { track_planning: true, ..Settings::default() };
    let mut pair = Pair::with(settings, Budgets::default());
    pair.client(0, &[&extended("TABLE a"), &extended("TABLE b"), SYNC]);
    pair.server(10, &[PARSED, BOUND]);
    pair.server(1010, &[&complete("SELECT 0"), PARSED, BOUND]);
    pair.server(1013, &[&complete("SELECT 0"), IDLE]);
    assert_eq!(pair.events, ["TABLE a: 510 shared plan 10", "TABLE b: 503 shared"]);
}
