use pgtally_testkit::{Batch, Config, Postgres, Script, Signal, run, tools};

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

#[test]
fn libpq_gets_the_sqlstate_for_the_statement_after_a_commit() {
    let postgres = Postgres::start();
    for driver in DRIVERS {
        let proxy = start(Config::new(postgres.address()).io(driver));
        let mut python = tools::python();
        postgres.aim(&mut python, proxy.port());
        let printed = run(python.args(["-c", COMMIT_WHILE_DRAINING, &proxy.pid().to_string()]));
        assert_eq!(printed.trim(), "57P01");
    }
}

const COMMIT_WHILE_DRAINING: &str = "
import os, signal, sys, psycopg
connection = psycopg.connect()
connection.execute('SELECT 1')
os.kill(int(sys.argv[1]), signal.SIGTERM)
try:
    while True:
        connection.commit()
        connection.execute('SELECT 1')
except psycopg.Error as error:
    print(error.sqlstate)
";
