//! Notification, socket activation and the descriptor limit, as a service manager sets them up.

use std::fs::File;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use pgtally_testkit::{PATIENCE, Process, Proxy, Script, Signal, Startup, eventually};
use tempfile::TempDir;

use crate::{BINARY, config, secret_file, with_console};

/// The binary, started by a shell that runs `prelude` first.
fn after(prelude: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{prelude} && exec \"$0\" \"$@\""), BINARY]);
    command
}

#[test]
fn ready_reloading_and_stopping_are_notified() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let next = || {
        let mut datagram = [0; 256];
        let length = socket.recv(&mut datagram).unwrap();
        String::from_utf8_lossy(&datagram[..length]).into_owned()
    };
    let mut command = Command::new(BINARY);
    command.env("NOTIFY_SOCKET", &path);
    let mut proxy = Proxy::try_start(command, config()).unwrap();
    assert_eq!(next(), "READY=1\n");

    for file in [config(), config().top("nonsense = 1")] {
        proxy.write_config(file);
        proxy.signal(Signal::HUP);
        assert!(next().starts_with("RELOADING=1\nMONOTONIC_USEC="));
        assert_eq!(next(), "READY=1\n");
    }
    proxy.signal(Signal::TERM);
    assert_eq!(next(), "STOPPING=1\n");
    assert!(proxy.exit_status().success());
}

#[test]
fn connections_made_during_a_restart_wait_on_the_inherited_sockets() {
    let sockets = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [http, relay, console] = sockets.each_ref().map(|socket| socket.local_addr().unwrap());
    let (folder, password) = (TempDir::new().unwrap(), secret_file("sesame"));
    let config = with_console(config(), &password)
        .proxy(&format!("listen = '{relay}'"))
        .set("http", &format!("listen = '{http}'"))
        .set("console", &format!("listen = '{console}'"));
    std::fs::write(folder.path().join("pgtally.toml"), config.to_string()).unwrap();

    for _ in 0..2 {
        let (mut client, mut operator) = (Script::open_tcp(relay), Script::open_tcp(console));
        // The sockets travel as the standard streams, and the shell moves them to 3, 4 and 5.
        let mut command =
            after("exec 3<&0 4>&1 5>&2 </dev/null >log 2>&1 && export LISTEN_FDS=3 LISTEN_PID=$$");
        let [a, b, c] =
            sockets.each_ref().map(|socket| File::from(OwnedFd::from(socket.try_clone().unwrap())));
        command
            .stdin(a)
            .stdout(b)
            .stderr(c)
            .current_dir(&folder)
            .args(["--config", "pgtally.toml"]);
        let mut process = Process::spawn(&mut command);

        client.login(&Startup::new()).ok();
        client.query("SELECT 1");
        operator.login(&Startup::new().password("sesame")).ok();
        assert_eq!(operator.query("RELOAD; SHOW STATEMENTS").rows().len(), 1);
        let ready = ureq::get(format!("http://{http}/readyz")).config().proxy(None).build().call();
        assert_eq!(ready.unwrap().status(), 200);
        process.signal(Signal::TERM);
        assert!(process.exit_status().success());
    }
}

#[test]
fn the_descriptor_limit_is_raised_and_a_low_one_is_warned_of() {
    let limited = after("ulimit -S -n 256 && ulimit -H -n 1000");
    let proxy = Proxy::try_start(limited, config().proxy("max_connections = 300")).unwrap();
    assert_eq!(proxy.metric("process_max_fds", &[]), Some(1000.0));
    assert!(!proxy.log().contains("descriptor limit"));
    proxy.reload(config().proxy("max_connections = 400")).success();
    eventually("the reload warns", || proxy.log().contains("descriptor limit is too low"));

    let proxy = Proxy::try_start(after("ulimit -n 1000"), config()).unwrap();
    assert!(proxy.log().contains("descriptor limit is too low"));
}
