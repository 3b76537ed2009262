//! The routes under `/api/v1`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use pgtally_stats::{Statement, Totals};
use serde::Serialize;
use serde_json::json;

use super::large_json::LargeJson;
use super::parameters::{FILTERS, ORDER, Parameters, WINDOW};
use super::refusal::Refusal;
use crate::control::{Active, Control, ReloadError};

pub(super) fn routes() -> Router<Arc<Control>> {
    Router::new()
        .route("/statements", get(statements))
        .route("/snapshot", get(snapshot))
        .route("/history", get(history))
        .route("/distribution", get(distribution))
        .route("/findings", get(findings))
        .route("/activity", get(activity))
        .route("/status", get(status))
        .route("/reset", post(reset))
        .route("/reload", post(reload))
        .route("/upgrade", post(upgrade))
}

type Shared = State<Arc<Control>>;
type Answer = Result<Response, Refusal>;

#[derive(Serialize)]
struct Statements {
    statements: Vec<Statement>,
    other: Totals,
    /// Of all entries and `other`, whatever the filters.
    totals: Totals,
    /// How many there are without `limit`.
    matched: usize,
    started: String,
    taken: String,
}

async fn statements(State(control): Shared, uri: Uri) -> Answer {
    let parameters = Parameters::parse(&uri, &[FILTERS, WINDOW, ORDER])?;
    let answer = control.read(move |registry, now| {
        let mut snapshot = parameters.window(registry, now);
        let totals = snapshot.totals();
        snapshot.retain(&parameters.filter);
        let (started, taken) = (timestamp(snapshot.started()), timestamp(snapshot.taken()));
        let (mut statements, other) = (snapshot.statements(), snapshot.other());
        drop(snapshot);
        let matched = statements.len();
        parameters.arrange(&mut statements);
        LargeJson::measure(Statements { statements, other, totals, matched, started, taken })
    });
    Ok(answer.await.into_response())
}

async fn snapshot(State(control): Shared, uri: Uri) -> Answer {
    let parameters = Parameters::parse(&uri, &[FILTERS, WINDOW])?;
    let pauses = control.open_pauses().await;
    let answer = control.read(move |registry, now| {
        let mut snapshot = parameters.select(registry, now);
        snapshot.add_open_pauses(pauses);
        snapshot.retain(&parameters.filter);
        LargeJson::measure(snapshot)
    });
    Ok(answer.await.into_response())
}

async fn history(State(control): Shared, uri: Uri) -> Answer {
    let filter = Parameters::parse(&uri, &[FILTERS])?.filter;
    Ok(Json(control.read(move |registry, now| registry.history(&filter, now)).await)
        .into_response())
}

async fn distribution(State(control): Shared, uri: Uri) -> Answer {
    let parameters = Parameters::parse(&uri, &[FILTERS, WINDOW])?;
    let buckets =
        control.read(move |registry, now| parameters.select(registry, now).distribution());
    Ok(listing("buckets", buckets.await))
}

async fn findings(State(control): Shared, uri: Uri) -> Answer {
    Parameters::parse(&uri, &[])?;
    Ok(listing("findings", control.findings().await))
}

async fn activity(State(control): Shared, uri: Uri) -> Answer {
    Parameters::parse(&uri, &[])?;
    Ok(control.activity(|connections| listing("connections", connections)).await)
}

async fn status(State(control): Shared, uri: Uri) -> Answer {
    Parameters::parse(&uri, &[])?;
    let Active { settings, listeners: bound, .. } = &*control.active();
    let proxies = settings.proxies.iter().map(|proxy| {
        let listen = bound.iter().find(|(name, _)| *name == proxy.name).map_or(&proxy.listen, |(_, at)| at);
        json!({ "name": proxy.name, "listen": listen.to_string(), "upstream": proxy.upstream.to_string() })
    });
    let predecessors = control.predecessors.list().into_iter().map(|old| {
        let connections: usize = old.connections.values().sum();
        json!({ "pid": old.pid, "version": old.version, "since": timestamp(old.since), "connections": connections })
    });
    let taps = control.taps.figures().into_iter().map(|(tap, figures)| {
        let problem = figures.diagnose(tap.server()).map(|problem| problem.to_string());
        json!({ "name": tap.name, "interface": tap.interface, "port": tap.port, "host": tap.host, "problem": problem })
    });
    let status = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "pid": std::process::id(),
        "predecessors": predecessors.collect::<Vec<_>>(),
        "io": control.driver,
        "started_at": timestamp(control.started),
        "ready": control.is_ready(),
        "sample_rate": settings.stats.sample_rate,
        "track": settings.stats.track.to_string(),
        "track_activity": settings.stats.track_activity,
        "proxies": proxies.collect::<Vec<_>>(),
        "taps": taps.collect::<Vec<_>>(),
    });
    Ok(Json(status).into_response())
}

async fn reset(State(control): Shared, uri: Uri) -> Answer {
    Parameters::parse(&uri, &[])?;
    control.reset().await;
    Ok(Json(json!({ "reset": true })).into_response())
}

async fn upgrade(State(control): Shared, uri: Uri) -> Answer {
    Parameters::parse(&uri, &[])?;
    let upgraded =
        control.upgrade().await.map_err(|error| Refusal::new(StatusCode::CONFLICT, error))?;
    Ok(Json(upgraded).into_response())
}

async fn reload(State(control): Shared, uri: Uri) -> Answer {
    Parameters::parse(&uri, &[])?;
    match control.reload().await {
        Ok(()) => Ok(Json(json!({ "reloaded": true })).into_response()),
        Err(error @ ReloadError::Refused(_)) => {
            Err(Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, error))
        }
        Err(error) => Err(Refusal::new(StatusCode::CONFLICT, error)),
    }
}

/// `{"NAME": [ITEMS]}`
fn listing(name: &str, items: Vec<impl Serialize>) -> Response {
    Json(BTreeMap::from([(name, items)])).into_response()
}

fn timestamp(nanos: u64) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_nanos(nanos)).to_string()
}
