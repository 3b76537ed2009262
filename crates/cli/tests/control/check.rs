//! What `check` and a failing start say about a file.

use std::net::TcpListener;
use std::process::Command;

use pgtally_testkit::Proxy;
use tempfile::TempDir;

use crate::{BINARY, config};

fn refusal(content: impl AsRef<[u8]>) -> String {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("f.toml"), content).unwrap();
    let output =
        Command::new(BINARY).current_dir(&folder).args(["check", "f.toml"]).output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_fault_is_named_with_its_place() {
    const PROXY: &str = "[[proxy]]\nupstream = 'db'\n";
    for (content, expected) in [
        (
            format!("{PROXY}lisen = 1").into_bytes(),
            "f.toml:3: proxy.lisen: unknown key; did you mean `listen`?",
        ),
        (
            format!("{PROXY}[http]\ntoken_file = 'absent'").into_bytes(),
            "http.token_file: cannot use absent",
        ),
        ([PROXY.as_bytes(), b"name = 'caf\xe9'"].concat(), "f.toml:3: not UTF-8"),
        (vec![b'#'; 2 << 20], "limit of 1 MiB"),
    ] {
        let message = refusal(content);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_start_fails_on_an_address_in_use() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let config = config().set("http", &format!("listen = '{address}'"));
    let error = Proxy::try_start(Command::new(BINARY), config).unwrap_err().to_string();
    assert!(
        error.contains(&format!("http.listen: cannot listen on {address}: Address already in use")),
        "{error}"
    );
}
