//! At the limit on file descriptors, only new logins suffer, and they are told why.

use std::process::Command;
use std::thread;

use pgtally_testkit::{Batch, Config, Postgres, Proxy, Script, Startup, eventually};

use crate::{BINARY, DRIVERS};

#[test]
fn at_the_limit_logins_get_53300_and_all_else_works() {
    let postgres = Postgres::start();
    for driver in DRIVERS {
        let config = Config::new(postgres.address()).io(driver);
        let config = config.set("stats", "save = 'saved'\nsave_interval = '20ms'");
        let mut limited = Command::new("sh");
        limited.args(["-c", r#"ulimit -n 64 && exec "$0" "$@""#, BINARY]);
        let proxy = Proxy::try_start(limited, config).unwrap();
        let log_in = || {
            let mut client = Script::open(proxy.port());
            (client.login(&Startup::new()), client)
        };

        let attempts = thread::scope(|scope| {
            [(); 24].map(|()| scope.spawn(log_in)).map(|attempt| attempt.join().unwrap())
        });
        let (accepted, refused): (Vec<_>, Vec<_>) =
            attempts.into_iter().partition(|(reply, _)| reply.error().is_none());
        assert!((10..24).contains(&accepted.len()), "{} were accepted", accepted.len());
        refused.into_iter().for_each(|(reply, _)| drop(reply.fails("53300")));
        assert!(proxy.log().contains("ulimit -n"));

        let mut sessions: Vec<_> = accepted.into_iter().map(|(_, client)| client).collect();
        sessions[0].send(Batch::new().query("SELECT pg_sleep(60)"));
        let sleeping = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
        eventually("it sleeps", || postgres.sql(sleeping) == "1");
        let _silent: Vec<_> = (0..30).map(|_| Script::open(proxy.port())).collect();
        proxy.get("/healthz").success();
        sessions[0].cancel(proxy.port());
        sessions[0].until_ready().fails("57014");
        log_in().0.fails("53300");
        let saved = || std::fs::read_to_string(proxy.folder().join("saved")).unwrap_or_default();
        eventually("the call is saved", || saved().contains("57014"));
        assert!(proxy.events("saving fails").is_empty());

        sessions.pop();
        eventually("there is room", || log_in().0.error().is_none());
    }
}
