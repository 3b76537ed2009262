//! Encodings and `standard_conforming_strings`.

use pgtally_sql::{Dialect, Encoding, Normalizer};

use crate::{fingerprint, split};

fn in_encoding(name: &str) -> Dialect {
    Dialect { encoding: Encoding::from_name(name.as_bytes()), ..Dialect::default() }
}

#[test]
fn without_standard_strings_a_backslash_escapes() {
    let dialect = Dialect { standard_conforming_strings: false, ..Dialect::default() };
    assert_eq!(
        split(br"SELECT 'a\' zq;', N'\' zq', $$\$$, b; END", dialect),
        ["SELECT $1, $2, $3, b", "END"]
    );
}

#[test]
fn a_second_byte_is_no_backslash() {
    for encoding in ["SJIS", "SHIFT_JIS_2004", "BIG5", "GBK", "UHC", "GB18030", "JOHAB"] {
        let sql =
            b"SELECT E'\x95\\', 'zq', E'\\\x95\\', 'zq', E'\x95\\\\' zq', $\x95\\$ zq $\x95\\$";
        assert_eq!(
            split(sql, in_encoding(encoding)),
            ["SELECT $1, $2, $3, $4, $5, $6"],
            "{encoding}"
        );
    }
    assert_eq!(
        split(b"SELECT E'\xb1\\' zq'", in_encoding("SJIS")),
        ["SELECT $1"],
        "a one-byte kana"
    );
    assert_eq!(split(b"SELECT E'\x95\\' zq'", in_encoding("LATIN1")), ["SELECT $1"]);
}

#[test]
fn a_broken_character_does_not_swallow_a_quote() {
    for encoding in ["UTF8", "SJIS"] {
        assert_eq!(split(b"SELECT E'\xe9', 'zq'", in_encoding(encoding)), ["SELECT $1, $2"]);
    }
}

#[test]
fn a_name_counts_the_same_in_every_encoding() {
    for (encoding, sql, expected) in [
        ("LATIN1", &b"SELECT Caf\xe9, \"\xc9\""[..], "SELECT Café, \"É\""),
        ("SJIS", b"SELECT \x95\\, \x83A", "SELECT 表, ア"),
        ("WIN1251", b"SELECT \xe8\xec\xff", "SELECT имя"),
        ("SQL_ASCII", "SELECT größe".as_bytes(), "SELECT größe"),
    ] {
        let statement = Normalizer::default().scan(sql, in_encoding(encoding)).unwrap();
        assert_eq!(statement.fingerprint, fingerprint(expected), "{encoding}");
        assert_eq!(split(sql, in_encoding(encoding)), [expected]);
    }
    assert_eq!(split(b"SELECT a\xff", Dialect::default()), ["SELECT a\u{fffd}"]);
}

#[test]
fn while_unsettled_nothing_is_kept_past_a_backslash() {
    let dialect = Dialect { unsettled: true, ..Dialect::default() };
    assert_eq!(
        split(br"SELECT 'a', b; SELECT 'c\' zq; zq', d", dialect),
        ["SELECT $1, b", "SELECT $1 /* ... */"]
    );
    let cut = Normalizer::default().scan(br"SELECT '\', a", dialect).unwrap();
    assert_ne!(cut.fingerprint, fingerprint("SELECT 'a'"));
}

#[test]
fn positions_count_characters() {
    let offset = |encoding, sql: &[u8], characters| {
        in_encoding(encoding).encoding.byte_offset(sql, characters)
    };
    assert_eq!(offset("UTF8", "é表😀a".as_bytes(), 3), 9);
    assert_eq!(offset("SQL_ASCII", "é表".as_bytes(), 3), 3);
    assert_eq!(offset("SJIS", b"\xb1\x95\\a", 2), 3);
    assert_eq!(offset("GB18030", b"\x81\x30\x81\x30\x95\\a", 2), 6);
    assert_eq!(offset("UTF8", b"a\xf0", 99), 2);
}
