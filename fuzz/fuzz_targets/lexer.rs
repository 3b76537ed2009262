//! Any bytes in any dialect: no panic, every limit kept, and the fast path agrees with the slow one.
//!
//! `cargo +nightly fuzz run lexer --sanitizer none -- -max_total_time=600 -timeout=10`

#![no_main]

use libfuzzer_sys::fuzz_target;
use pgtally_sql::{Dialect, Encoding, Folding, MAX_TEXT_BYTES, Normalizer, TagKeys, Tags};

const ENCODINGS: [&str; 8] =
    ["UTF8", "SQL_ASCII", "LATIN1", "SJIS", "BIG5", "GB18030", "JOHAB", "EUC_TW"];

fuzz_target!(|input: &[u8]| {
    let Some((&settings, sql)) = input.split_last() else { return };
    let dialect = Dialect {
        encoding: Encoding::from_name(ENCODINGS[usize::from(settings % 8)].as_bytes()),
        standard_conforming_strings: settings & 8 != 0,
        unsettled: settings & 16 != 0,
    };
    statements(sql, dialect);

    let mut normalizer = Normalizer::new(Folding::new(true, &["t*_*s".into()]).unwrap());
    assert!(normalizer.text(sql, dialect).len() <= MAX_TEXT_BYTES);
    let offset = dialect.encoding.byte_offset(sql, settings.into());
    assert!(normalizer.rejected(sql, dialect, Some(offset)).1.len() <= MAX_TEXT_BYTES);

    let mut tags = Tags::default();
    tags.read(sql, dialect, &TagKeys::new(&["a".into(), "action".into()]));
    assert_eq!(tags, tags.iter().collect());
    let mut name = Vec::new();
    pgtally_sql::identifier(sql, dialect, &mut name);
    assert!(name.len() <= 63);
});

fn statements(mut sql: &[u8], dialect: Dialect) {
    let mut normalizer = Normalizer::default();
    // Any folding takes the walk off its fast path, and this pattern matches no short name.
    let mut careful = Normalizer::new(Folding::new(false, &["\u{1}".repeat(62) + "*"]).unwrap());
    let could_fold = sql.iter().filter(|&&byte| byte == 1).count() >= 62;
    while let Some(statement) = normalizer.scan(sql, dialect) {
        assert!(statement.start < statement.end && statement.end <= sql.len());
        assert!(could_fold || careful.scan(sql, dialect).as_ref() == Some(&statement));
        assert_eq!(normalizer.scan(&sql[..statement.end], dialect).as_ref(), Some(&statement));

        let text = normalizer.text(sql, dialect);
        assert!(!text.is_empty() && text.len() <= MAX_TEXT_BYTES);
        assert!(!text.contains('\'') || sql.contains(&b'"'), "a string survived in {text}");
        sql = &sql[statement.end..];
    }
}
