//! Tags in comments.

use pgtally_sql::{Dialect, TagKeys, Tags};

fn read(sql: &str) -> Tags {
    let keys = TagKeys::new(&["route", "job", "controller", "action"].map(String::from));
    let mut tags = Tags::from_iter([("stale", "tag")]);
    tags.read(sql.as_bytes(), Dialect::default(), &keys);
    tags
}

#[test]
fn both_formats_give_sorted_tags() {
    for (sql, expected) in [
        (
            "SELECT 1 /*application:Shop,controller:posts,action:index*/",
            &[("action", "index"), ("controller", "posts")][..],
        ),
        ("/* team:7 controller:cart */ SELECT 1", &[("controller", "cart")]),
        (
            "SELECT 1 -- job='a b' route:/x action:y",
            &[("action", "y"), ("job", "a b"), ("route", "/x")],
        ),
        ("SELECT 1 /*job:Daily digest,action:run*/", &[("action", "run"), ("job", "Daily")]),
        ("/* job:Mail::DigestJob */ SELECT 1", &[("job", "Mail::DigestJob")]),
        (
            r"SELECT 1; /*route='%2Fa%2C%20%C3%A9%', action='it\'s'*/",
            &[("action", "it's"), ("route", "/a, é%")],
        ),
        ("SELECT 1 /*route='%%2Fcart'*/", &[("route", "/cart")]),
        ("-- action='first'\nSELECT 1 /*action='second'*/", &[("action", "first")]),
        ("SELECT 1 /*action='a%0Ab%1B%FF'*/", &[("action", "a b \u{fffd}")]),
    ] {
        assert_eq!(Vec::from_iter(read(sql).iter()), expected);
        assert_eq!(read(sql), expected.iter().rev().copied().collect());
    }
}

#[test]
fn nothing_else_is_a_tag() {
    for sql in [
        "SELECT '/*action:zq*/', \"/*action:zq*/\", $$ --action:zq $$",
        "SELECT 1 /*email='a,action:zq',transaction='zq'*/",
        "SELECT 1 -- WHERE a=1,action='zq'",
        "SELECT 1 -- action = 'zq'",
        "SELECT 1 /* action: call zq */",
        "SELECT 1 /* todo: action=zq */",
        "SELECT 1 -- a=1 AND action='zq'",
        "SELECT 1 /*email='o'action:zq'*/",
        "SELECT 1 /*action='zq*/",
        "SELECT 1 /*action:zq",
    ] {
        assert!(read(sql).is_empty(), "{sql}");
    }
    assert_eq!(read("/*action:show email:zq*/").as_str(), "action=show");
}

#[test]
fn tags_are_bounded() {
    let tags = read(&format!("/*route='a{}'*/", "%C3%A9".repeat(1000)));
    assert_eq!(tags.as_str(), format!("route=a{}", "é".repeat(63)));
    let many = Tags::from_iter((0..100).map(|key| (key.to_string(), "v".repeat(100))));
    assert_eq!(many.iter().count(), 9);
}
