//! `GET /api/v1/callers` and `/transactions`: the calls by who made them, and by what they ran with.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use pgtally_history::Split;
use pgtally_stats::internal::Dimension;

use super::covered::Covered;
use super::large_json::LargeJson;
use super::parameters::{FILTERS, Parameters, WINDOW};
use super::refusal::Refusal;
use crate::control::Control;

pub(super) async fn callers(
    State(control): State<Arc<Control>>,
    uri: Uri,
) -> Result<Response, Refusal> {
    let Parameters { question, order, split, .. } =
        Parameters::parse(&uri, &[FILTERS, WINDOW, &["by", "limit"]])?;
    let tags = &control.active().settings.stats.tags;
    let by = match split {
        None | Some(Split::Application) => Dimension::Application,
        Some(Split::Tag(key)) if tags.contains(&key) => Dimension::Tag(key),
        // A tag that is not kept would be one value for all, and pass for a true answer.
        Some(_) => {
            let cause =
                format!("by: expected application or one of stats.tags: {}", tags.join(", "));
            return Err(Refusal::new(StatusCode::BAD_REQUEST, cause));
        }
    };
    let (callers, snapshot) = control.callers(question, by, order.limit).await;
    Ok(Json(Covered::new(callers, &snapshot)).into_response())
}

pub(super) async fn transactions(
    State(control): State<Arc<Control>>,
    uri: Uri,
) -> Result<Response, Refusal> {
    let Parameters { question, order, .. } =
        Parameters::parse(&uri, &[FILTERS, WINDOW, &["limit"]])?;
    let mut snapshot = control.transactions(question).await;
    let answer = control.read(move |_, _| {
        let list = snapshot.transactions().list(order.limit);
        list.partial_cause().inspect(|cause| snapshot.add_partial_cause(cause));
        LargeJson::measure(Covered::new(list, &snapshot))
    });
    Ok(answer.await.into_response())
}
