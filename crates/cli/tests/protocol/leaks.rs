//! No output holds a value, whatever its quotes and however the dialect was changed.

use std::sync::LazyLock;

use pgtally_sql::Encoding;
use pgtally_testkit::{
    Batch, Config, Installation, PgBouncer, Postgres, Proxy, Script, Startup, eventually,
};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::ledger::Ledger;
use crate::rig::{everywhere, on_newest};

const STANDARD: &str = "standard_conforming_strings";
/// Three words in a row are never valid SQL, so the server cannot take these for names.
const PLANTED: &[u8] = b" SECRET SECRET SECRET /*route=SECRET*/ ";

static SERVER: LazyLock<Postgres> = LazyLock::new(|| {
    let postgres = Postgres::start();
    postgres.sql(
        "CREATE TABLE t (a text, n text);
         CREATE PROCEDURE change(name text, value text) LANGUAGE sql
         AS 'SELECT set_config(name, value, false)'",
    );
    postgres
});

fn proxy_for(port: u16) -> Proxy {
    let config = Config::new(format!("127.0.0.1:{port}")).set("stats", "tags = ['route']");
    Proxy::start(env!("CARGO_BIN_EXE_pgtally"), config)
}

/// Everything that the proxy gives out.
fn outputs(proxy: &Proxy) -> String {
    let paths = ["/metrics", "/api/v1/snapshot", "/api/v1/activity"];
    paths.map(|path| proxy.get(path).success().body).concat() + &proxy.log()
}

#[track_caller]
fn assert_no_leak(proxy: &Proxy, context: impl std::fmt::Debug) {
    let outputs = outputs(proxy).to_uppercase();
    if let Some(at) = outputs.find("SECRET") {
        let near = String::from_utf8_lossy(&outputs.as_bytes()[at.saturating_sub(200)..at + 6]);
        panic!("a value leaked in {near}\nafter {context:#?}");
    }
    proxy.assert_all_observed();
}

#[test]
fn stray_quotes_leak_nothing() {
    let proxy = proxy_for(SERVER.port());
    let mut client =
        Script::connect_with(proxy.port(), &Startup::new().parameter("client_encoding", "UTF8"));
    for (sql, sqlstate) in [
        (&b"UPDATE t SET n = 'dogs'; call SECRET tomorrow'"[..], "42601"),
        (b"SELECT a FROM t WHERE n = 'the dogs' SECRET and the cats' caf\xe9'", "22021"),
        (b"SELECT a$b$c, 'it's SECRET caf\xe9'", "22021"),
        (b"SELECT /* a /* b */ ' */ 'it's SECRET caf\xe9'", "22021"),
        (b"SELECT 'O'SECRET, D'Arcy'", "42704"),
        (b"SELECT 1::float(99), 'the dogs' SECRET and the cats' bowl'", "22023"),
        (b"SELECT sum(1) OVER (ROWS UNBOUNDED FOLLOWING), 'dogs' SECRET and cats' bowl'", "42P20"),
    ] {
        client.try_query(sql).fails(sqlstate);
        client.exchange(Batch::new().extended(sql, &[]).sync()).fails(sqlstate);
        assert_no_leak(&proxy, sql.escape_ascii().to_string());
    }
}

/// Python's codec writes every backslash as this character.
#[test]
fn a_character_that_the_server_converts_to_a_backslash_leaks_nothing() {
    let proxy = proxy_for(SERVER.port());
    let startup = Startup::new().parameter("client_encoding", "SHIFT_JIS_2004");
    let mut client =
        Script::connect_with(proxy.port(), &startup.parameter("backslash_quote", "on"));
    let reply = client.query(b"SELECT E'it\x81\x5f's SECRET and o\x81\x5f'k'");
    assert_eq!(reply.value(), "it's SECRET and o'k");
    client.query(b"SELECT E'C:\x81\x5f\x81\x5fUsers' AS folder");
    assert_eq!(proxy.statement("SELECT $1 AS folder")["calls"], 1);
    assert_no_leak(&proxy, "");
}

#[test]
fn a_reload_of_the_server_leaks_nothing() {
    for installation in [Installation::newest(), Installation::oldest()] {
        let postgres = Postgres::builder().installation(installation).start();
        let proxy = proxy_for(postgres.port());
        let texts = [r"select 'it\'s SECRET and o\'k'", r"select 'a\' AS SECRET -- '"];
        let mut clients = texts.map(|_| Script::connect(proxy.port()));
        postgres.sql(&format!("ALTER SYSTEM SET {STANDARD} = off"));
        postgres.sql("SELECT pg_reload_conf()");
        eventually("the server reloads", || postgres.sql(&format!("SHOW {STANDARD}")) == "off");
        for (client, sql) in clients.iter_mut().zip(texts) {
            assert!(client.query(sql).value().contains("SECRET"));
        }
        assert_no_leak(&proxy, texts);
    }
}

#[test]
fn a_poolers_echo_of_a_setting_is_read_as_the_server_reads_it() {
    let pooler = PgBouncer::start(SERVER.port(), "pool_mode = transaction");
    let proxy = proxy_for(pooler.port());
    for (name, value, sql, shown) in [
        (
            STANDARD,
            "true",
            &br"select 'C:\' as a, 'SECRET' as b, 'x' as c"[..],
            "select $1 as a, $2 as b, $3 as c",
        ),
        (STANDARD, "no", br"select 'a\' AS SECRET -- ' as d", "select $1 as d"),
        (
            "client_encoding",
            "Shift_JIS",
            b"select E'\x95\\' as e, 'SECRET' as \x95\\",
            "select $1 as e, $2 as 表",
        ),
        ("client_encoding", "ISO-8859-1", b"select 'SECRET' as caf\xe9", "select $1 as café"),
    ] {
        Script::connect_with(proxy.port(), &Startup::new().parameter(name, value)).query(sql);
        assert_eq!(proxy.statement(shown)["calls"], 1);
    }
    assert_no_leak(&proxy, "");
}

#[test]
fn encodings_are_recognised_by_the_names_that_the_server_takes() {
    let mut client = Script::connect(SERVER.port());
    let words = "abc alt koi8 koi8-r MS_Kanji Shift_JIS shift-jis-2004 tcvn tcvn5712 vscii unicode \
                 utf-8 win windows euc-jp EUC_JIS_2004 sql-ascii mule_internal cp1252 ascii";
    let numbers = (1..=16).chain([866, 874, 932, 936, 949, 950]).chain(1250..=1258);
    let numbered = numbers
        .flat_map(|n| ["ISO-8859-", "latin", "win", "Windows-"].map(|start| format!("{start}{n}")));
    for name in words.split(' ').map(str::to_owned).chain(numbered) {
        let official = client
            .query(format!("SELECT pg_encoding_to_char(pg_char_to_encoding('{name}'))"))
            .value();
        let [ours, theirs] = [&name, &official].map(|name| Encoding::recognize(name.as_bytes()));
        assert_eq!((ours, theirs.is_some()), (theirs, !official.is_empty()), "{name}");
    }
}

#[test]
fn ordinary_statements_with_a_backslash_show_whole() {
    everywhere(|rig| {
        let path = r"SELECT 'C:\Users\', 'D:\' AS second FROM items -- the admins'";
        let pattern = r"SELECT id FROM items WHERE id::text ~ '^\d\d$' AND 'a' <> E'it\'s'";
        let like = r"SELECT id FROM items WHERE id::text LIKE $1 ESCAPE '\' ORDER BY id";
        let mut client = rig.connect();
        client.query(path);
        client.query(pattern);
        let batch = Batch::new().extended("BEGIN", &[]).extended(like, &["1%"]);
        client.exchange(batch.extended(like, &["2"]).sync()).ok();
        let ledger = Ledger::new().ran(path, 1, 10).ran(pattern, 1, 1);
        rig.expect(ledger.ran("BEGIN", 1, 0).ran(like, 2, 3));
    });
}

#[test]
fn a_statement_that_waits_shows_cut_and_is_counted_whole() {
    on_newest(|rig| {
        let sql = "SELECT 'a', id FROM items";
        let mut client = rig.connect();
        rig.lock_items();
        client.send(Batch::new().query(sql));
        eventually("it shows", || rig.proxy.activity()[0]["query"] == "SELECT");
        rig.direct.query("COMMIT");
        client.until_ready().ok();
        rig.expect(Ledger::new().ran(sql, 1, 10));
    });
}

/// Each statement has a planted value, with random quotes and backslashes around it. It is sent
/// after a random change of dialect, which the server may not have reported yet.
#[test]
fn planted_values_never_show() {
    let seeds = std::env::var("PGTALLY_TEST_SEEDS").map_or(40, |count| count.parse().unwrap());
    let proxy = proxy_for(SERVER.port());
    let mut client = Script::connect(proxy.port());
    let (mut succeeded, mut failed) = (0, 0);
    for seed in 0..seeds {
        let mut random = StdRng::seed_from_u64(seed);
        let batches: Vec<_> = (0..100).map(|_| conversation(&mut random)).collect();
        for batch in &batches {
            let reply = client.exchange(batch);
            *if reply.error().is_some() { &mut failed } else { &mut succeeded } += 1;
            if reply.state() != Some('I') {
                client.query("ROLLBACK");
            }
        }
        assert_no_leak(&proxy, (seed, batches));
        proxy.reset();
    }
    assert!(succeeded > failed / 8 && failed > succeeded / 8, "{succeeded} against {failed}");
}

fn conversation(random: &mut StdRng) -> Batch {
    let (name, value) = match random.random() {
        true => (STANDARD, *["on", "off"].choose(random).unwrap()),
        false => (
            "client_encoding",
            *["UTF8", "SJIS", "GBK", "BIG5", "LATIN1", "GB18030"].choose(random).unwrap(),
        ),
    };
    let changes = [
        format!("SET {name} = '{value}'"),
        format!("SET LOCAL {name} = '{value}'"),
        format!("SELECT set_config('{name}', '{value}', false)"),
        format!("DO $$BEGIN SET {name} = '{value}'; END$$"),
        format!("CALL change('{name}', '{value}')"),
        format!("UPDATE pg_settings SET setting = '{value}' WHERE name = '{name}'"),
        "RESET ALL".to_owned(),
        "BEGIN".to_owned(),
    ];
    let (change, sql) = (changes.choose(random).unwrap(), statement(random));
    match random.random_range(0..5) {
        0 => Batch::new().query(sql),
        1 => Batch::new().query([change.as_bytes(), b"; ", &sql].concat()),
        2 => Batch::new().extended(change, &[]).extended(sql, &[]).sync(),
        // The change is taken back before the server would report it.
        3 => {
            Batch::new().extended(change, &[]).extended(sql, &[]).extended("RESET ALL", &[]).sync()
        }
        _ => Batch::new().extended(change, &[]).flush().parse("", sql).sync(),
    }
}

fn statement(random: &mut StdRng) -> Vec<u8> {
    let starts = [
        "SELECT ",
        "SELECT 'a', ",
        "UPDATE t SET n = ",
        "SELECT a FROM t WHERE n = ",
        "SELECT 1/0, ",
    ];
    let ends = ["", " -- '", "; SELECT 'x'", r" || '\'", " /* ' */"];
    let quotes: [(&[u8], &[u8]); 6] = [
        (b"'", b"'"),
        (b"'", b"'"),
        (b"'", b"'"),
        (b"E'", b"'"),
        (b"$$", b"$$"),
        (b"$\x83|$", b"$\x83|$"),
    ];
    let pieces: [&[u8]; 14] = [
        b"'",
        br"\'",
        br"\'",
        b"''",
        br"\\",
        br"\",
        b"\x95\\",
        b"\xe8\xa1\xa8",
        b"\xe9",
        b"dogs",
        b" -- ",
        b"; ",
        b"$$",
        b"\"",
    ];
    let (open, close) = *quotes.choose(random).unwrap();
    let mut filler = || {
        (0..random.random_range(0..3))
            .flat_map(|_| *pieces.choose(random).unwrap())
            .copied()
            .collect::<Vec<u8>>()
    };
    let value = [&filler(), PLANTED, &filler()].concat();
    let [start, end] = [&starts[..], &ends].map(|texts| texts.choose(random).unwrap().as_bytes());
    [start, open, &value, close, end].concat()
}
