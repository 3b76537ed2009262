//! `pgtally normalize`.

use std::fs;

use pgtally_testkit::Script;

use crate::harness::*;

fn normalize(options: &[&str], sql: impl AsRef<[u8]>) -> String {
    outcome_with_input(pgtally(&["normalize"]).args(options), sql).success()
}

fn queries(options: &[&str], sql: &str) -> Vec<String> {
    let lines = normalize(&[options, &["--json"]].concat(), sql);
    lines.lines().map(|line| json(line)["query"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn it_agrees_with_the_proxy() {
    let sql = "SELECT 'a;b' WHERE 1 IN (1, 2) -- why";
    let proxy = proxy();
    Script::connect(proxy.port()).query(sql);
    let entry = &proxy.statements()[0];
    let (fingerprint, query) = (&entry["fingerprint"], &entry["query"]);
    assert_eq!(
        normalize(&["--json"], sql),
        format!("{{\"fingerprint\":{fingerprint},\"query\":{query}}}\n")
    );
    let plain = format!("{}  {}\n", fingerprint.as_str().unwrap(), query.as_str().unwrap());
    assert_eq!(normalize(&[], sql), plain);
}

#[test]
fn a_saved_file_reads_like_a_clean_one() {
    let clean = normalize(&[], "SELECT é FROM t WHERE a = 'é'; SELECT 2");
    let saved = "\u{feff}SELECT é\r\nFROM t -- note\r\nWHERE a = 'é';\r\n;\r\nSELECT 2;\r\n\r\n";
    assert_eq!(clean.lines().count(), 2);
    assert_eq!(normalize(&[], saved), clean);
    let utf16: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(normalize(&[], utf16), clean);
    assert_eq!(normalize(&[], " \n-- nothing\n"), "");
}

#[test]
fn psqls_commands_and_copied_rows_are_no_statements() {
    let dump =
        "-- dump\n\\connect o'brien\n\\set a 1\nCOPY t (a) FROM stdin;\nsecret;\n\\.\nTABLE t;";
    assert_eq!(queries(&[], dump), ["COPY t (a) FROM stdin", "TABLE t"]);
    assert_eq!(queries(&[], "COPY t FROM STDIN; TABLE t").len(), 2);
}

#[test]
fn rows_are_skipped_however_their_copy_is_written() {
    for copy in [
        r"\copy t from stdin",
        r"\COPY t (a, b) FROM pstdin WITH (FORMAT csv);",
        "COPY t(a)FROM\n/* all */ STDIN;",
        "COPY t FROM STDOUT; -- the server reads this as STDIN",
        r"COPY t FROM STDIN \g",
        "SELECT 1 \\gset\n\\copy t from stdin",
        r#"COPY "t"FROM STDIN;"#,
        r"\echo loading \copy t from stdin",
        "COPY a FROM STDIN; COPY b FROM STDIN;\nsecret;\n\\.",
    ] {
        let closed = queries(&[], &format!("{copy}\r\no'secret;\tsecret\r\n\\.\r\nTABLE t;"));
        assert_eq!(closed.last().unwrap(), "TABLE t", "{copy}");
        let unclosed = normalize(&[], format!("{copy}\nsecret;\n"));
        assert!(!format!("{closed:?}{unclosed}").contains("secret"), "{closed:?} {unclosed}");
    }
    assert_eq!(queries(&[], "\\copy t from 'file'\nTABLE a \\; TABLE b;"), ["TABLE a", "TABLE b"]);
}

#[test]
fn backslashes_are_escapes_on_request() {
    assert_eq!(queries(&["--backslash-escapes"], r"SELECT 'a\'; secret'"), ["SELECT $1"]);
}

#[test]
fn a_file_can_ask_for_the_fingerprints_of_version_1() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.toml");
    fs::write(&file, "[[proxy]]\nupstream = 'db'\n[stats]\nfingerprint_version = 1").unwrap();
    let sql = "SELECT WHERE a OR a OR a";
    assert_eq!(queries(&[], sql), ["SELECT WHERE a OR a /* OR ... */"]);
    assert_eq!(queries(&["--config", file.to_str().unwrap()], sql), [sql]);
}

#[test]
fn names_fold_by_options_or_as_a_file_says() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.toml");
    let stats = "[stats]\nfold_numbered_names = true\nfold_names = ['tenant_*']";
    fs::write(&file, format!("[[proxy]]\nupstream = 'db'\n{stats}")).unwrap();
    let sql = "TABLE tenant_a.orders_1; TABLE tenant_b.orders_22";
    let merges = |options: &[&str]| {
        let lines = normalize(options, sql);
        lines.matches(&lines[..16]).count() == 2
    };
    assert!(!merges(&["--fold-numbered-names"]));
    assert!(merges(&["--fold-numbered-names", "--fold-names", "tenant_*"]));
    assert!(merges(&["--config", file.to_str().unwrap()]));
}
