use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

/// A request that is not served, answered as `{"error": …}`.
pub(super) struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn new(status: StatusCode, cause: impl ToString) -> Refusal {
        Refusal(status, cause.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}
