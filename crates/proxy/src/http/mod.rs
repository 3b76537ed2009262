//! The HTTP listener: metrics, health, the JSON API and the page.

mod api;
mod callers;
mod connection;
mod covered;
mod diff;
mod guard;
mod large_json;
mod page;
mod parameters;
mod refusal;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Router, middleware};
use tokio::net::TcpStream;

use self::connection::Unsent;
use self::refusal::Refusal;
use crate::control::Control;
use crate::metrics;

/// What the connections of one listener share.
#[derive(Clone)]
pub(crate) struct Server {
    router: Router,
    unsent: Arc<Unsent>,
}

impl Server {
    pub fn new(control: Arc<Control>) -> Server {
        Server { router: router(control), unsent: Arc::default() }
    }

    pub async fn serve(self, stream: TcpStream, peer: SocketAddr) {
        connection::serve(stream, peer, self.router, self.unsent).await;
    }
}

fn router(control: Arc<Control>) -> Router {
    Router::new()
        // A new series shows zero in its first scrape only, so HEAD must not count as a scrape.
        .route("/metrics", get(scrape).head(async || ()))
        .nest("/api/v1", api::routes())
        .merge(page::routes())
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "no such route"))
        .method_not_allowed_fallback(async || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method")
        })
        .layer(middleware::from_fn_with_state(Arc::clone(&control), guard::guard))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .layer(middleware::map_response(with_common_headers))
        .with_state(control)
}

async fn scrape(State(control): State<Arc<Control>>) -> Result<impl IntoResponse, Refusal> {
    match metrics::render(&control).await {
        Ok(text) => {
            Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
        }
        Err(error) => Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error)),
    }
}

async fn readiness(State(control): State<Arc<Control>>) -> (StatusCode, &'static str) {
    if control.is_ready() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "draining\n")
    }
}

async fn with_common_headers(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
