//! The conversation after the login. Only simple Queries are answered.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::SinkExt;
use pgtally_stats::internal::{Dimension, Order};
use pgwire::api::query::{send_execution_response, send_query_response, send_ready_for_query};
use pgwire::api::results::Tag;
use pgwire::error::{ErrorInfo, PgWireResult};
use pgwire::messages::response::{EmptyQueryResponse, TransactionStatus};
use pgwire::messages::{PgWireBackendMessage as Backend, PgWireFrontendMessage as Frontend};
use tokio::time::timeout;

use super::command::{self, Command, HELP};
use super::socket::{Socket, close_with, fatal, receive};
use super::tables;
use crate::control::{Control, Question};
use crate::escape::printable;

const IDLE_TIMEOUT: Duration = Duration::from_secs(60 * 60);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) async fn run(mut socket: Socket, control: &Arc<Control>) {
    let mut awaiting_sync = false;
    let error = loop {
        let message = match timeout(IDLE_TIMEOUT, receive(&mut socket)).await {
            Ok(Ok(Some(message))) => message,
            Ok(Ok(None)) => return,
            Ok(Err(error)) => break error,
            Err(_) => break fatal("57P05", "the console session was idle for an hour"),
        };
        let answered =
            timeout(ANSWER_TIMEOUT, answer(&mut socket, message, &mut awaiting_sync, control));
        if !matches!(answered.await, Ok(Ok(()))) {
            return;
        }
    };
    let _stalled = timeout(ANSWER_TIMEOUT, close_with(socket, error)).await;
}

async fn answer(
    socket: &mut Socket,
    message: Frontend,
    awaiting_sync: &mut bool,
    control: &Arc<Control>,
) -> PgWireResult<()> {
    match message {
        Frontend::Sync(_) => *awaiting_sync = false,
        _ if *awaiting_sync => return Ok(()),
        Frontend::Query(query) => run_query(socket, &query.query, control).await?,
        _ => {
            *awaiting_sync = true;
            return send_error(
                socket,
                "0A000",
                "the console speaks only the simple query protocol",
            )
            .await;
        }
    }
    send_ready_for_query(socket, TransactionStatus::Idle).await
}

async fn run_query(socket: &mut Socket, text: &str, control: &Arc<Control>) -> PgWireResult<()> {
    if control.has_handed_over.load(Ordering::Relaxed) {
        return send_error(
            socket,
            "57P01",
            "pgtally has been upgraded; reconnect to see the new process",
        )
        .await;
    }
    let Some(commands) = command::parse(text) else {
        let known = HELP.map(|(command, _)| command).join(", ");
        return send_error(socket, "42601", &format!("unknown command; the console knows {known}"))
            .await;
    };
    if commands.is_empty() {
        socket.feed(Backend::EmptyQueryResponse(EmptyQueryResponse::new())).await?;
    }
    for command in commands {
        let table = match command {
            Command::ShowStatements { limit } => {
                let mut order = Order::default();
                order.limit = limit;
                control
                    .list(Question::default(), order, |list| tables::statements(&list.snapshot))
                    .await
            }
            Command::ShowCallers { by: Dimension::Tag(key), .. }
                if !control.active().settings.stats.tags.contains(&key) =>
            {
                let cause = format!("{key} is neither application nor one of stats.tags");
                return send_error(socket, "42704", &cause).await;
            }
            Command::ShowCallers { by, limit } => {
                tables::callers(&control.callers(Question::default(), by, limit).await.0.callers)
            }
            Command::ShowTransactions { limit } => {
                let snapshot = control.transactions(Question::default()).await;
                tables::transactions(&snapshot.transactions().list(limit).transactions)
            }
            Command::ShowActivity => control.activity(|all| tables::activity(&all)).await,
            Command::ShowFindings => tables::findings(&control.findings(Question::default()).await),
            Command::ShowIncidents => {
                tables::incidents(&control.incidents(Question::default()).await)
            }
            Command::ShowConfig => tables::config(&control.active().settings.list()),
            Command::ShowHelp => tables::help(),
            Command::Reset => {
                control.reset().await;
                send_execution_response(socket, Tag::new("RESET")).await?;
                continue;
            }
            Command::Reload => {
                if let Err(error) = control.reload().await {
                    return send_error(socket, "F0000", &error.to_string()).await;
                }
                send_execution_response(socket, Tag::new("RELOAD")).await?;
                continue;
            }
        };
        send_query_response(socket, table, true).await?;
    }
    Ok(())
}

async fn send_error(socket: &mut Socket, sqlstate: &str, message: &str) -> PgWireResult<()> {
    let error = ErrorInfo::new("ERROR".to_owned(), sqlstate.to_owned(), printable(message));
    Ok(socket.send(Backend::ErrorResponse(error.into())).await?)
}
