use pgtally_testkit::{Batch, Config, Postgres, Script, Signal};

use crate::{DRIVERS, start};

#[test]
fn a_drain_closes_each_connection_between_transactions_as_the_server_would() {
    let postgres = Postgres::start();
    let mut terminated = Script::connect(postgres.port());
    terminated.send(Batch::new().query("SELECT pg_terminate_backend(pg_backend_pid())"));
    let fields = |script: &mut Script| {
        let reply = script.until_closed();
        [b'S', b'V', b'C', b'M'].map(|field| reply.error().unwrap().field(field))
    };
    let servers_own = fields(&mut terminated);

    for driver in DRIVERS {
        let mut proxy = start(Config::new(postgres.address()).io(driver));
        let [mut idle, mut in_block, mut unsynced, mut mid_message] =
            [(); 4].map(|()| Script::connect(proxy.port()));
        in_block.query("BEGIN");
        unsynced.send(Batch::new().extended("SELECT 1", &[]).flush());
        unsynced.until(b'C');
        let query = Batch::new().query("SELECT 2");
        let (head, tail) = query.as_ref().split_at(7);
        mid_message.exchange(Batch::new().sync().raw(head));

        proxy.signal(Signal::TERM);
        assert_eq!(fields(&mut idle), servers_own);
        assert_eq!(in_block.query("SELECT 1").state(), Some('T'));
        assert_eq!(in_block.query("COMMIT").tags(), ["COMMIT"]);
        unsynced.exchange(Batch::new().sync()).ok();
        assert_eq!(mid_message.exchange(tail).value(), "2");
        for client in [&mut in_block, &mut unsynced, &mut mid_message] {
            assert_eq!(fields(client), servers_own);
        }
        assert!(proxy.exit_status().success());
    }
}
