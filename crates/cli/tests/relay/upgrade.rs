//! Connections whose state could never move to a new process.

use pgtally_testkit::{Authority, Batch, Config, Script, Startup};

use crate::tls::{direct, forcing_tls};
use crate::{DRIVERS, start};

#[test]
fn tls_listen_and_replication_carry_on_in_the_old_process() {
    let authority = Authority::new();
    let leaf = authority.localhost();
    let postgres = forcing_tls(&leaf);
    for driver in DRIVERS {
        let mut proxy = start(Config::new(postgres.address()).io(driver).tls(&leaf));
        let _successors = proxy.successors();
        let log_in = |startup: Startup| {
            let mut client = direct(&proxy, &authority, &[b"postgresql"]);
            client.login(&startup).ok();
            client
        };
        let mut listener = log_in(Startup::new());
        listener.query("LISTEN jobs");
        let mut standby = log_in(Startup::new().parameter("replication", "true"));
        let position = standby.query("IDENTIFY_SYSTEM").rows()[0][2].clone();
        standby.send(Batch::new().query(format!("START_REPLICATION {position}")));
        standby.until(b'W');

        proxy.post("/api/v1/upgrade").success();
        let mut writer = Script::connect(proxy.port());
        writer.query(format!("CREATE TABLE {driver} AS SELECT 'after the upgrade'; NOTIFY jobs"));
        listener.until(b'A');
        let is_new = |wal: &[u8]| String::from_utf8_lossy(wal).contains("after the upgrade");
        while !is_new(&standby.read_message().unwrap().body) {}

        assert_eq!(proxy.activity().len(), 3);
        drop((listener, standby));
        assert!(proxy.exit_status().success());
    }
}
