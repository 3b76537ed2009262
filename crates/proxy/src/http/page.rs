//! The web page: the files of `web/`, built into the binary.

use aws_lc_rs::digest::{SHA256, digest};
use axum::Router;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use base64::prelude::{BASE64_STANDARD, Engine};

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |router, &(path, content_type, body)| {
        let headers = [
            (CONTENT_TYPE, content_type),
            (CONTENT_SECURITY_POLICY, POLICY),
            (REFERRER_POLICY, "no-referrer"),
        ];
        router.route(path, get((headers, body)))
    })
}

/// What a browser shows in place of the page. It can load no other file, so its style is inline.
pub(super) fn refusal(advice: &'static str) -> Response {
    let style = ":root { color-scheme: light dark; font: 1rem/1.5 system-ui, sans-serif } \
        main { max-width: 34rem; margin: 20vh auto; padding: 0 1rem } h1 { font-size: 1.3rem }";
    let hash = BASE64_STANDARD.encode(digest(&SHA256, style.as_bytes()));
    let policy = format!("default-src 'none'; style-src 'sha256-{hash}'; frame-ancestors 'none'");
    let body = format!(
        "<!doctype html><html lang=en><meta name=viewport content='width=device-width'>\
         <title>pgtally</title><style>{style}</style>\
         <main><h1>pgtally did not let you in</h1><p>{advice}</p></main></html>"
    );
    ([(CONTENT_TYPE, HTML), (CONTENT_SECURITY_POLICY, &policy)], body).into_response()
}

/// Only the proxy's own files, nothing inline, and no way for a script to turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HTML: &str = "text/html; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

macro_rules! web_file {
    ($name:literal, $content_type:expr) => {
        (concat!("/web/", $name), $content_type, include_str!(concat!("../../web/", $name)))
    };
}

const FILES: &[(&str, &str, &str)] = &[
    ("/", HTML, include_str!("../../web/index.html")),
    web_file!("icon.svg", "image/svg+xml"),
    web_file!("load.css", STYLE),
    web_file!("page.css", STYLE),
    web_file!("panel.css", STYLE),
    web_file!("table.css", STYLE),
    web_file!("api.js", SCRIPT),
    web_file!("app.js", SCRIPT),
    web_file!("charts.js", SCRIPT),
    web_file!("controls.js", SCRIPT),
    web_file!("dom.js", SCRIPT),
    web_file!("findings.js", SCRIPT),
    web_file!("format.js", SCRIPT),
    web_file!("health.js", SCRIPT),
    web_file!("incidents.js", SCRIPT),
    web_file!("keys.js", SCRIPT),
    web_file!("overview.js", SCRIPT),
    web_file!("reading.js", SCRIPT),
    web_file!("search.js", SCRIPT),
    web_file!("span.js", SCRIPT),
    web_file!("splits.js", SCRIPT),
    web_file!("sql.js", SCRIPT),
    web_file!("sqlstate.js", SCRIPT),
    web_file!("states.js", SCRIPT),
    web_file!("theme.js", SCRIPT),
    web_file!("view.js", SCRIPT),
    web_file!("load/chart.js", SCRIPT),
    web_file!("load/legend.js", SCRIPT),
    web_file!("load/plot.js", SCRIPT),
    web_file!("panels/connection.js", SCRIPT),
    web_file!("panels/content.js", SCRIPT),
    web_file!("panels/entry.js", SCRIPT),
    web_file!("panels/incident.js", SCRIPT),
    web_file!("panels/panel.js", SCRIPT),
    web_file!("panels/parts.js", SCRIPT),
    web_file!("panels/statement.js", SCRIPT),
    web_file!("panels/transaction.js", SCRIPT),
    web_file!("tables/compare.js", SCRIPT),
    web_file!("tables/connections.js", SCRIPT),
    web_file!("tables/routes.js", SCRIPT),
    web_file!("tables/statements.js", SCRIPT),
    web_file!("tables/table.js", SCRIPT),
    web_file!("tables/tabs.js", SCRIPT),
    web_file!("tables/transactions.js", SCRIPT),
];
