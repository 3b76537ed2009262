//! The faults, apart from the server's restart.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use pgtally_testkit::{Batch, Config, PATIENCE, Postgres, Process, Proxy, Script, Signal, poll};
use socket2::{Domain, Socket, Type};

/// Good and bad files, by SIGHUP and by the API. Returns their number.
pub fn reload(proxy: &Proxy, config: &Config, cycle: u64) -> Result<u64> {
    let sampled = config.clone().set("stats", &format!("sample_rate = 0.{}", cycle % 9 + 1));
    let planning = config.clone().set("stats", "track_planning = true\ntrack_pipelines = true");
    let broken = config.clone().set("stats", "sample_rate = 7");
    let last = if cycle.is_multiple_of(2) { &planning } else { config };
    for (file, good) in [(&broken, false), (&sampled, true)] {
        proxy.write_config(file);
        proxy.signal(Signal::HUP);
        let outcome = Some(f64::from(u8::from(good)));
        let shown = || proxy.metric("pgtally_config_last_reload_successful", &[]) == outcome;
        wait("a reload by SIGHUP has its outcome", shown)?;
    }
    for (file, good) in [(&broken, false), (last, true)] {
        let answer = proxy.reload(file);
        ensure!((answer.status == 200) == good, "a reload answered {answer:?}");
    }
    Ok(4)
}

/// Kills a psql in each of several states, and cuts one client off inside a message. Returns the
/// number of clients and the number of calls that they made.
pub fn kill_clients(postgres: &Postgres, proxy: &Proxy) -> Result<(u64, u64)> {
    // The input, its calls, and how the server shows that the state is reached.
    let victims = [
        (
            "START TRANSACTION;\nUPDATE accounts SET balance = 0 WHERE id = 1;\n",
            2,
            "state = 'idle in transaction' AND backend_xid IS NOT NULL",
        ),
        ("SELECT pg_advisory_lock(1);\n", 1, "wait_event = 'advisory'"),
        (
            "COPY (SELECT generate_series(1, 2000000000)) TO STDOUT;\n",
            1,
            "wait_event = 'ClientWrite'",
        ),
        (
            "COPY accounts FROM STDIN WHERE false;\n",
            1,
            "state = 'active' AND wait_event = 'ClientRead'",
        ),
    ];
    let mut watcher = Script::connect(postgres.port());
    for (input, _, state) in victims {
        watcher.query("SELECT pg_advisory_lock(1)");
        let mut psql = postgres.psql(proxy.port());
        // Nobody reads its output, so a large result backs up all the way to the server.
        psql.env("PGAPPNAME", "victim").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut victim = Process::try_spawn(&mut psql)?;
        victim.stdin.as_mut().context("no pipe to psql")?.write_all(input.as_bytes())?;
        wait(state, || victim_is(&mut watcher, state))?;
        drop(victim);
        watcher.query("SELECT pg_advisory_unlock(1)");
        wait("a killed client's backend ends", || !victim_is(&mut watcher, "true"))?;
    }
    let is_victim = |connection: &pgtally_testkit::Value| connection["application"] == "victim";
    wait("the proxy forgets killed clients", || !proxy.activity().iter().any(is_victim))?;

    // The server never gets a whole statement, so there is no call.
    let query = Batch::new().query("SELECT 'never finished'");
    Script::connect(proxy.port()).send(&query.as_ref()[..12]);
    Ok((victims.len() as u64 + 1, victims.iter().map(|(_, calls, _)| calls).sum()))
}

/// Scrapers that never finish their request, or never read the answers, until they are dropped.
pub fn stall_scrapers(proxy: &Proxy) -> Result<Vec<TcpStream>> {
    let address: SocketAddr = proxy.http_address().parse()?;
    let get = |path| format!("GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n");
    let requests =
        ["GET /metr".to_owned(), get("/metrics").repeat(100), get("/api/v1/snapshot").repeat(100)];
    let stall = |request: String| {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.set_recv_buffer_size(2048)?;
        socket.connect(&address.into())?;
        let mut stream = TcpStream::from(socket);
        stream.write_all(request.as_bytes())?;
        Ok(stream)
    };
    requests.into_iter().map(stall).collect()
}

pub fn wait(what: &str, mut condition: impl FnMut() -> bool) -> Result<()> {
    poll(PATIENCE, || condition().then_some(())).with_context(|| format!("waited in vain: {what}"))
}

fn victim_is(watcher: &mut Script, state: &str) -> bool {
    let sql = format!(
        "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'victim' AND {state}"
    );
    watcher.query(sql).value() != "0"
}
