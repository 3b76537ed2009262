//! The routes under `/api/v1`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use pgtally_history::{SCHEMA_VERSION, Split};
use pgtally_stats::Totals;
use pgtally_stats::internal::{Detailed, Listing};
use pgtally_stats::units::rfc3339;
use serde::Serialize;
use serde_json::json;

use super::covered::Covered;
use super::large_json::LargeJson;
use super::parameters::{FILTERS, ORDER, Parameters, WINDOW};
use super::refusal::Refusal;
use crate::control::{Active, Control, ReloadError};

pub(super) fn routes() -> Router<Arc<Control>> {
    Router::new()
        .route("/statements", get(statements))
        .route("/callers", get(super::callers::callers))
        .route("/transactions", get(super::callers::transactions))
        .route("/snapshot", get(snapshot))
        .route("/history", get(history))
        .route("/distribution", get(distribution))
        .route("/findings", get(findings))
        .route("/incidents", get(incidents))
        .route("/diff", get(super::diff::diff))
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
    statements: Vec<Detailed>,
    other: Totals,
    /// Of all entries and `other`, unless the filters name callers.
    totals: Totals,
    /// How many there are without `limit`.
    matched: usize,
}

async fn statements(State(control): Shared, uri: Uri) -> Answer {
    let Parameters { question, order, .. } = Parameters::parse(&uri, &[FILTERS, WINDOW, ORDER])?;
    let is_detailed = question.filter.fingerprint.is_some();
    let answer =
        control.list(question, order, move |Listing { snapshot, totals, matched, .. }| {
            let mut statements = snapshot.statements();
            order.sort(&mut statements);
            let statements = statements.into_iter().map(|one| snapshot.detailed(one, is_detailed));
            let (statements, other) = (statements.collect(), snapshot.other());
            let figures = Statements { statements, other, totals, matched };
            LargeJson::measure(Covered::new(figures, &snapshot))
        });
    Ok(answer.await.into_response())
}

async fn snapshot(State(control): Shared, uri: Uri) -> Answer {
    let snapshot = control.select(Parameters::parse(&uri, &[FILTERS, WINDOW])?.question).await;
    Ok(control.read(|_, _| LargeJson::measure(snapshot)).await.into_response())
}

async fn history(State(control): Shared, uri: Uri) -> Answer {
    let Parameters { question, split, .. } = Parameters::parse(&uri, &[FILTERS, WINDOW, &["by"]])?;
    // A tag that is not kept would be one value for all, and pass for a true answer.
    if let Some(Split::Tag(key)) = &split
        && !control.active().settings.stats.tags.contains(key)
    {
        let cause =
            "by: expected statement, application, database, user, upstream or one of stats.tags";
        return Err(Refusal::new(StatusCode::BAD_REQUEST, cause));
    }
    Ok(Json(control.chart(question, split).await).into_response())
}

async fn distribution(State(control): Shared, uri: Uri) -> Answer {
    let Parameters { question, order, .. } = Parameters::parse(&uri, &[FILTERS, WINDOW])?;
    let answer = control.list(question, order, |Listing { snapshot, .. }| {
        Covered::new(json!({ "buckets": snapshot.distribution() }), &snapshot)
    });
    Ok(Json(answer.await).into_response())
}

async fn findings(State(control): Shared, uri: Uri) -> Answer {
    let question = Parameters::parse(&uri, &[FILTERS, WINDOW])?.question;
    Ok(listing("findings", control.findings(question).await))
}

async fn incidents(State(control): Shared, uri: Uri) -> Answer {
    let question = Parameters::parse(&uri, &[&["upstream"], WINDOW])?.question;
    Ok(listing("incidents", control.incidents(question).await))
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
        json!({ "pid": old.pid, "version": old.version, "since": rfc3339(old.since), "connections": connections })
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
        "started_at": rfc3339(control.registry.wall_time(control.started)),
        "ready": control.is_ready(),
        "sample_rate": settings.stats.sample_rate,
        "track": settings.stats.track.to_string(),
        "tags": settings.stats.tags,
        "track_activity": settings.stats.track_activity,
        "history": {
            "path": settings.history.path.as_ref().map(|path| path.to_string_lossy()),
            "version": SCHEMA_VERSION,
            "problem": control.history.problem(),
        },
        "proxies": proxies.collect::<Vec<_>>(),
        "taps": taps.collect::<Vec<_>>(),
    });
    Ok(Json(status).into_response())
}

async fn reset(State(control): Shared, uri: Uri) -> Answer {
    Parameters::parse(&uri, &[])?;
    if control.has_handed_over.load(Ordering::Relaxed) {
        return Err(Refusal::new(
            StatusCode::CONFLICT,
            "pgtally has just been upgraded; ask again",
        ));
    }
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
