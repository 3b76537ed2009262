use pgtally_testkit::{Batch, Config, Postgres, Script, Startup, USER};

use crate::start;

#[test]
fn no_value_leaks_from_text_that_is_refused_unparsed_or_follows_set_config() {
    let postgres = Postgres::start();
    let proxy = start(Config::new(postgres.address()));
    let mut client =
        Script::connect_with(proxy.port(), &Startup::new().parameter("client_encoding", "UTF8"));
    client.try_query(b"SELECT 'it's hunter2 caf\xe9'").fails("22021");
    assert_eq!(proxy.statement("SELECT")["errors"], 1);

    let setting = ["standard_conforming_strings", "off"];
    let batch = Batch::new().extended("SELECT set_config($1, $2, false)", &setting);
    client.exchange(batch.extended(r"SELECT 'a\' hunter2 \''", &[]).sync()).ok();
    assert_eq!(proxy.metric("pgtally_statements_total", &[]), Some(3.0));
    assert!(!proxy.get("/api/v1/snapshot").success().body.contains("hunter2"));
}

#[test]
fn a_position_in_a_prepared_text_blames_its_execute() {
    let postgres = Postgres::start();
    let proxy = start(Config::new(postgres.address()));
    let mut client = Script::connect(proxy.port());
    client.query("CREATE TEMP TABLE t (a int); PREPARE s AS SELECT a FROM t; DROP TABLE t");
    client.try_query("EXECUTE s; SELECT now()").fails("42P01");
    assert_eq!(proxy.statement("SELECT a FROM t")["errors"], 1);
    assert_eq!(proxy.find_statement("SELECT now()"), None);
}

#[test]
fn a_reload_folds_the_user_of_an_open_connection() {
    let postgres = Postgres::start();
    let config = || Config::new(postgres.address());
    let proxy = start(config());
    let mut client = Script::connect(proxy.port());
    let pattern = format!("{}*", &USER[..2]);
    proxy.reload(config().set("stats", &format!("fold_names = ['{pattern}']"))).success();
    // Workers take commands in order, so this is answered after the reload has reached them.
    proxy.activity();
    client.query("SELECT 1");
    assert_eq!(proxy.statement("SELECT $1")["user"], pattern);
}
