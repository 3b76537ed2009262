//! Who gets an answer from the HTTP listener, and what a stalled peer can hold up.

use std::io::{Read, Write};
use std::net::TcpStream;

use pgtally_testkit::{Proxy, Script};

use crate::{config, secret_file, start};

fn status(proxy: &Proxy, method: &str, path: &str, headers: &[(&str, &str)]) -> u16 {
    proxy.request(method, path, headers).unwrap().status
}

#[test]
fn foreign_hosts_and_origins_can_neither_read_nor_reset() {
    let proxy = start(config());
    Script::connect(proxy.port()).query("SELECT 1");
    for header in [
        ("Host", "elsewhere.example"),
        ("Host", "localhost.elsewhere.example:6434"),
        ("Host", "127.0.0.1.elsewhere.example"),
        ("Origin", "https://elsewhere.example"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", "null"),
    ] {
        for (method, path) in [("GET", "/"), ("GET", "/api/v1/snapshot"), ("POST", "/api/v1/reset")]
        {
            assert_eq!(status(&proxy, method, path, &[header]), 403, "{path} with {header:?}");
        }
        assert_eq!(status(&proxy, "GET", "/healthz", &[header]), 200);
    }
    assert_eq!(proxy.statement("SELECT $1")["calls"], 1);

    assert_eq!(status(&proxy, "GET", "/metrics", &[("Host", "db-proxy.example:6434")]), 200);
    assert_eq!(status(&proxy, "GET", "/api/v1/statements", &[("Host", "localhost:1")]), 200);
    assert_eq!(status(&proxy, "POST", "/api/v1/reset", &[("Origin", &proxy.url())]), 200);
}

#[test]
fn a_token_guards_all_but_the_health_routes_and_changes_on_reload() {
    let token = secret_file("sesame");
    let proxy = start(config().set("http", &format!("token_file = {:?}", token.path())));
    let bearer = ("Authorization", "Bearer sesame");
    // "anyone:sesame", as a browser sends it.
    let basic = ("Authorization", "Basic YW55b25lOnNlc2FtZQ==");
    for path in ["/", "/metrics", "/api/v1/statements", "/api/v1/activity", "/api/v1/status"] {
        for wrong in [&[][..], &[("Authorization", "Bearer sesam")], &[("Authorization", "sesame")]]
        {
            assert_eq!(status(&proxy, "GET", path, wrong), 401, "{path} with {wrong:?}");
        }
        assert_eq!([bearer, basic].map(|right| status(&proxy, "GET", path, &[right])), [200, 200]);
    }
    assert_eq!(["/healthz", "/readyz"].map(|path| proxy.get(path).status), [200, 200]);
    assert_eq!(proxy.post("/api/v1/reset").status, 401);
    assert_eq!(
        status(&proxy, "POST", "/api/v1/reset", &[basic, ("Origin", "https://elsewhere.example")]),
        403
    );

    std::fs::write(&token, "").unwrap();
    assert_eq!(status(&proxy, "POST", "/api/v1/reload", &[bearer]), 422);
    std::fs::write(&token, "barley").unwrap();
    assert_eq!(status(&proxy, "POST", "/api/v1/reload", &[bearer]), 200);
    assert_eq!(status(&proxy, "GET", "/metrics", &[bearer]), 401);
    assert_eq!(status(&proxy, "GET", "/metrics", &[("Authorization", "Bearer barley")]), 200);
    assert!(!proxy.log().contains("sesame") && !proxy.log().contains("barley"));
}

#[test]
fn stalled_peers_make_way_and_hold_nothing_up() {
    let proxy = start(config());
    let stall = |_| {
        let mut stream = TcpStream::connect(proxy.http_address()).unwrap();
        stream.write_all(b"GET /metrics HTTP/1.1\r\nHost: local").unwrap();
        stream
    };
    let mut stalled: Vec<_> = (0..200).map(stall).collect();

    Script::connect(proxy.port()).query("SELECT 1");
    assert_eq!(proxy.get("/readyz").status, 200);
    assert_eq!(proxy.metric("pgtally_statements_total", &[]), Some(1.0));
    assert!(proxy.metric("process_open_fds", &[]) < Some(180.0));
    assert!(!matches!(stalled[0].read(&mut [0]), Ok(1)), "the oldest is closed without an answer");
}
