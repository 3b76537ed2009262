//! `GET /api/v1/diff`: one span of history against another.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use pgtally_stats::Snapshot;
use pgtally_stats::internal::{Gate, compare};
use serde_json::{Value, json};

use super::covered::Covered;
use super::parameters::{FILTERS, Parameters, WINDOW};
use super::refusal::Refusal;
use crate::control::{Control, Question};

pub(super) async fn diff(
    State(control): State<Arc<Control>>,
    uri: Uri,
) -> Result<Json<Value>, Refusal> {
    let own = ["before_from", "before_to", "limit"];
    let Parameters { question, order, before, .. } =
        Parameters::parse(&uri, &[FILTERS, WINDOW, &own])?;
    let bad = |cause| Err(Refusal::new(StatusCode::BAD_REQUEST, cause));
    let [Some(from), Some(to)] = before else {
        return bad("give the baseline as before_from and before_to");
    };
    if from >= to {
        return bad("before_from: expected a time before before_to");
    }
    if question.since.is_none() && question.from.is_none() {
        return bad("give the span to judge as since, or from and to");
    }

    let after = control.select(question.clone()).await;
    // A period that both spans touch belongs to the later one alone.
    let to = if from < after.started() { to.min(after.started()) } else { to };
    let baseline = Question { since: None, from: Some(from), to: Some(to), ..question };
    let before = control.select(baseline).await;
    let answer = control.read(move |_, _| {
        let mut comparison = compare(&before, &after, &Gate::default());
        let regressions = comparison.changes.iter().filter(|change| change.regression).count();
        let matched = comparison.changes.len();
        comparison.changes.truncate(order.limit);
        json!({
            "changes": comparison.changes,
            "matched": matched,
            "regressions": regressions,
            "before": side(&before),
            "after": side(&after),
        })
    });
    Ok(Json(answer.await))
}

fn side(snapshot: &Snapshot) -> Covered<Value> {
    Covered::new(json!({ "totals": snapshot.totals() }), snapshot)
}
