//! SIGUSR2 and `pgtally upgrade`.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::io::{Write, read_to_string};
use std::net::TcpStream;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use pgtally_proxy::service::{Request, request};
use pgtally_testkit::{Batch, PATIENCE, Proxy, Script, Signal, Startup, Successors, eventually};
use tempfile::TempDir;

use crate::{BINARY, POSTGRES, config, number};

/// A proxy that was started through a link, which a test can point at another binary.
struct Installed {
    proxy: Proxy,
    successors: Successors,
    folder: TempDir,
}

impl Installed {
    fn start(config: impl Display) -> Installed {
        Installed::start_with(config, |_| {})
    }

    fn start_with(config: impl Display, prepare: impl FnOnce(&mut Command)) -> Installed {
        let folder = TempDir::new().unwrap();
        symlink(BINARY, folder.path().join("pgtally")).unwrap();
        let mut command = Command::new(folder.path().join("pgtally"));
        prepare(&mut command);
        let proxy = Proxy::try_start(command, config).unwrap();
        Installed { successors: proxy.successors(), proxy, folder }
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("pgtally")
    }

    fn run(&self, arguments: &[&str]) -> Output {
        Command::new(BINARY).args(arguments).env("PGTALLY_URL", self.proxy.url()).output().unwrap()
    }

    #[track_caller]
    fn upgrade(&self) -> u32 {
        let output = self.run(&["upgrade"]);
        assert!(output.status.success(), "{output:?}");
        let pid = self.pid();
        assert!(String::from_utf8_lossy(&output.stdout).contains(&format!("pid {pid}.")));
        pid
    }

    #[track_caller]
    fn refused(&self, arguments: &[&str], cause: &str) {
        let output = self.run(arguments);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && message.contains(cause), "{output:?}");
    }

    fn pid(&self) -> u32 {
        number(&self.proxy.json("/api/v1/status")["pid"]) as u32
    }

    fn predecessors(&self) -> Vec<u32> {
        let status = self.proxy.json("/api/v1/status");
        status["predecessors"]
            .as_array()
            .unwrap()
            .iter()
            .map(|old| number(&old["pid"]) as u32)
            .collect()
    }

    fn connect(&self) -> Script {
        Script::connect(self.proxy.port())
    }
}

/// Every sample of pgtally's own counters.
fn counters(proxy: &Proxy) -> BTreeMap<String, f64> {
    let text = proxy.metrics();
    let samples =
        text.lines().filter(|line| line.starts_with("pgtally_") && line.contains("_total"));
    let samples = samples.map(|line| line.rsplit_once(' ').unwrap());
    samples.map(|(name, value)| (name.to_owned(), value.parse().unwrap())).collect()
}

#[test]
fn no_login_call_or_scrape_is_lost_in_a_row_of_upgrades() {
    let site = Installed::start(config());
    let (mut kept, done) = (vec![site.connect()], AtomicBool::new(false));
    let calls: u64 = thread::scope(|scope| {
        let work = |reconnects: bool| {
            let (mut client, mut calls) = (site.connect(), 0);
            while !done.load(Relaxed) {
                client.query("SELECT 1");
                calls += 1;
                if reconnects {
                    client = site.connect();
                }
            }
            calls
        };
        let clients = [true, false].map(|reconnects| scope.spawn(move || work(reconnects)));
        scope.spawn(|| {
            let mut before = counters(&site.proxy);
            while !done.load(Relaxed) {
                let after = counters(&site.proxy);
                for (name, value) in &before {
                    assert!(after.get(name) >= Some(value), "{name} fell from {value}");
                }
                before = after;
            }
        });
        let upgrades = scope.spawn(|| {
            for io in ["epoll", "auto", "epoll"] {
                site.proxy.write_config(config().io(io).top("workers = 3"));
                site.upgrade();
                kept.push(site.connect());
            }
        });
        let upgraded = upgrades.join();
        done.store(true, Relaxed);
        upgraded.unwrap();
        clients.map(|client| client.join().unwrap()).iter().sum()
    });

    kept.iter_mut().for_each(|client| drop(client.query("SELECT 1")));
    assert_eq!(site.proxy.statement("SELECT $1")["calls"], calls + 4);
    assert_eq!(
        (site.predecessors().len(), &site.proxy.json("/api/v1/status")["io"]),
        (3, &"epoll".into())
    );
    eventually("each generation shows its connection", || site.proxy.activity().len() == 4);

    drop(kept);
    eventually("the old processes exit", || site.predecessors().is_empty());
    assert_eq!(site.proxy.metric("pgtally_statements_total", &[]), Some((calls + 4) as f64));
    let commits = site.proxy.metric("pgtally_transactions_total", &[("outcome", "commit")]);
    assert_eq!(commits, Some((calls + 4) as f64));
}

#[test]
fn a_new_process_takes_requests_as_soon_as_it_is_named() {
    let site = Installed::start(config());
    let mut pid = site.proxy.pid();
    for _ in 0..3 {
        pid = number(&request(pid, Request::Upgrade).unwrap().unwrap()["pid"]) as u32;
        request(pid, Request::Reload).unwrap().unwrap();
    }
    assert_eq!(site.pid(), pid);
}

#[test]
fn a_client_that_connects_right_after_an_upgrade_keeps_no_old_process_alive() {
    let site = Installed::start(config());
    for _ in 0..5 {
        site.proxy.post("/api/v1/upgrade").success();
        let mut client = site.connect();
        eventually("the old process exits", || site.predecessors().is_empty());
        client.query("SELECT 1").ok();
    }
}

#[test]
fn a_request_that_the_old_process_has_accepted_is_answered_truly() {
    let mut site = Installed::start(config());
    let requests =
        [("GET /readyz", 200), ("POST /api/v1/reset", 409), ("POST /api/v1/reload", 409)];
    let accepted = requests.map(|_| TcpStream::connect(site.proxy.http_address()).unwrap());
    site.upgrade();
    for ((request, status), mut stream) in requests.into_iter().zip(accepted) {
        write!(stream, "{request} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        let answer = read_to_string(stream).unwrap();
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{answer}");
    }
    assert!(site.proxy.exit_status().success());
}

#[test]
fn an_old_connection_keeps_its_transaction_its_place_and_its_cancel_key() {
    let limited = || config().proxy("max_connections = 1");
    let mut site = Installed::start(limited());
    let mut client = site.connect();
    client.query("BEGIN");
    client.send(Batch::new().query("SELECT pg_sleep(600)"));
    // Only the old process knows where this connection's server is.
    site.proxy.write_config(limited().proxy("upstream = '/nonexistent/.s.PGSQL.5432'"));
    site.proxy.signal(Signal::USR2);
    eventually("a new process answers", || site.predecessors() == [site.proxy.pid()]);

    Script::open(site.proxy.port()).login(&Startup::new()).fails("53300");
    let sleeping =
        format!("SELECT wait_event FROM pg_stat_activity WHERE pid = {}", client.backend_pid());
    eventually("the server sleeps", || POSTGRES.sql(&sleeping) == "PgSleep");
    assert_eq!(site.proxy.activity()[0]["state"], "active");
    client.cancel(site.proxy.port());
    assert_eq!(client.until_ready().fails("57014").state(), Some('E'));

    drop(client);
    assert!(site.proxy.exit_status().success());
    assert_eq!(site.proxy.statement("SELECT pg_sleep($1)")["errors"], 1);
    assert_eq!(site.proxy.metric("pgtally_cancel_requests_total", &[]), Some(1.0));
}

#[test]
fn a_new_process_that_fails_changes_nothing() {
    let site = Installed::start(config());
    let mut client = site.connect();
    client.query("SELECT 1");
    let taken =
        format!("[[proxy]]\nname = 'b'\nupstream = 'db'\nlisten = '{}'", POSTGRES.address());
    for (file, cause) in
        [(config().top("nonsense = 1"), "nonsense"), (config().append(&taken), "in use")]
    {
        site.proxy.write_config(file);
        site.refused(&["upgrade"], cause);
        site.refused(&["reload", "--pid", &site.proxy.pid().to_string()], cause);
    }
    site.proxy.write_config(config());
    fs::remove_file(site.path()).unwrap();
    site.refused(&["upgrade"], "No such file");
    fs::write(site.path(), "#!/bin/sh\nexit 3\n").unwrap();
    site.refused(&["upgrade"], "Permission denied");
    fs::set_permissions(site.path(), fs::Permissions::from_mode(0o755)).unwrap();
    site.refused(&["upgrade", "--pid", &site.proxy.pid().to_string()], "exit status: 3");
    // A later release, whose 45 bytes say that it has dropped this one's protocol.
    let hello = r#"\0\0\0\0\0\0\0\055{"message":"hello","protocols":[999],"pid":1}"#;
    fs::write(site.path(), format!("#!/bin/sh\nprintf '{hello}' >&0\nexec cat\n")).unwrap();
    site.refused(&["upgrade"], "does not speak version 1");

    client.query("SELECT 1");
    site.connect().query("SELECT 1");
    assert_eq!(
        (site.pid(), &site.proxy.statement("SELECT $1")["calls"]),
        (site.proxy.pid(), &3.into())
    );
    assert_eq!(site.proxy.events("the upgrade failed; this process goes on as it was").len(), 6);
}

#[test]
fn sigterm_drains_every_generation_and_the_newest_saves_it_all() {
    let folder = TempDir::new().unwrap();
    let (socket, file) = (folder.path().join(".s.PGSQL.1"), folder.path().join("saved.json"));
    let config =
        config().proxy(&format!("listen = {socket:?}")).set("stats", &format!("save = {file:?}"));
    let mut site = Installed::start(config);
    let begin = || {
        let mut client = Script::open_unix(&socket);
        client.login(&Startup::new()).ok();
        client.query("BEGIN");
        client
    };
    let (first, _, second, newest, third) =
        (begin(), site.upgrade(), begin(), site.upgrade(), begin());
    site.successors.signal(newest, Signal::TERM);
    eventually("both old ones drain", || {
        site.proxy.events("draining the connections from before the upgrade").len() == 2
    });
    for mut client in [third, first, second] {
        assert!(socket.exists());
        client.query("COMMIT");
        client.until_closed().fails("57P01");
    }
    assert!(site.proxy.exit_status().success());
    eventually("all have stopped", || site.proxy.events("stopped").len() == 3);

    let saved = pgtally_stats::Snapshot::from_json(&fs::read(&file).unwrap()).unwrap();
    assert_eq!(Vec::from_iter(saved.statements().iter().map(|entry| entry.calls)), [3, 3]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1, "nothing is set aside or left");
}

#[test]
fn upgrade_timeout_drains_an_old_process_and_the_death_of_one_is_noticed() {
    let site = Installed::start(config());
    let (mut first, middle, mut second) = (site.connect(), site.upgrade(), site.connect());
    site.upgrade();
    second.query("SELECT 1");
    let before = counters(&site.proxy);
    site.successors.signal(middle, Signal::KILL);
    eventually("its death is noticed", || site.predecessors() == [site.proxy.pid()]);
    assert_eq!(
        site.proxy.events("an older process has died, and its connections with it").len(),
        1
    );
    assert!(counters(&site.proxy).iter().all(|(name, value)| before.get(name) <= Some(value)));

    first.query("SELECT 1");
    site.proxy.reload(config().top("upgrade_timeout = '1ms'")).success();
    first.until_closed().fails("57P01");
    eventually("it exits", || site.predecessors().is_empty());
    assert_eq!(site.proxy.statement("SELECT $1")["calls"], 2);
}

#[test]
fn an_old_process_that_hangs_holds_up_no_reader_and_one_without_a_successor_goes_on() {
    let mut site = Installed::start(config());
    let mut client = site.connect();
    let newest = site.upgrade();
    site.proxy.signal(Signal::STOP);
    site.connect().query("SELECT 1");
    assert_eq!(site.proxy.statement("SELECT $1")["calls"], 1);
    site.proxy.signal(Signal::CONT);

    site.successors.signal(newest, Signal::KILL);
    eventually("it is noticed", || site.proxy.log().contains("the newest process has gone"));
    client.query("SELECT 1");
    drop(client);
    assert!(site.proxy.exit_status().success());
}

#[test]
fn systemd_is_told_the_new_main_process_on_an_abstract_socket() {
    let name = format!("pgtally-test-{}", std::process::id());
    let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let next = || {
        let mut datagram = [0; 256];
        let length = socket.recv(&mut datagram).unwrap();
        String::from_utf8_lossy(&datagram[..length]).into_owned()
    };
    let mut site = Installed::start_with(config(), |command| {
        _ = command.env("NOTIFY_SOCKET", format!("@{name}"))
    });
    assert_eq!(next(), "READY=1\n");
    let client = site.connect();
    let pid = site.upgrade();
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    assert!(
        !status.contains(&format!("PPid:\t{}\n", site.proxy.pid())),
        "it must be systemd's child"
    );
    drop(client);
    let mut told = [next(), next()];
    told.sort();
    assert_eq!(told, [format!("MAINPID={pid}\n"), "READY=1\n".to_owned()]);

    assert!(site.proxy.exit_status().success());
    socket.set_nonblocking(true).unwrap();
    assert!(
        socket.recv(&mut [0; 256]).is_err(),
        "the old process must not say that the service stops"
    );
}

#[test]
fn process_one_refuses() {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--pid", "--kill-child", BINARY]);
    let proxy = Proxy::try_start(command, config()).unwrap();
    let answer = proxy.post("/api/v1/upgrade");
    assert!(answer.status == 409 && answer.body.contains("process 1"), "{answer:?}");
    Script::connect(proxy.port()).query("SELECT 1");
}
