use std::sync::Arc;

use pgtally_observe::Observer;
use pgtally_observe::Side::{Client, Server};
use pgtally_session::Settings;
use pgtally_stats::Registry;

use super::*;
use crate::clock::Clock;

const READY: &[u8] = b"Z\0\0\0\x05I";
const SELECT: &[u8] = b"Q\0\0\0\x0dSELECT 7\0";
const SELECTED: &[u8] = b"C\0\0\0\x0dSELECT 1\0Z\0\0\0\x05I";

/// A link between two sockets that take `room` more bytes each.
struct Rig {
    link: Link,
    worker: WorkerState,
    sockets: Sockets,
    registry: Arc<Registry>,
}

struct Sockets {
    room: [usize; 2],
    written: [Vec<u8>; 2],
}

impl Output for Sockets {
    fn write(&mut self, to: Side, bytes: &[u8]) -> usize {
        let taken = bytes.len().min(self.room[to as usize]);
        self.room[to as usize] -= taken;
        self.written[to as usize].extend(&bytes[..taken]);
        taken
    }
}

impl Rig {
    fn new(settings: Settings) -> Rig {
        let registry = Registry::new(Default::default(), 0);
        let observer = Observer::new(settings, Default::default(), &registry, 1);
        let mut worker = WorkerState::new(observer, Clock::start());
        let identity = Identity::new("main".into(), "shop", "app");
        let link = Link::new([None, None], [BytesMut::new(), READY.into()], identity, &mut worker);
        let sockets = Sockets { room: [usize::MAX; 2], written: Default::default() };
        let mut rig = Rig { link, worker, sockets, registry };
        assert_eq!(rig.read(Client), READY);
        rig
    }

    fn receive(&mut self, from: Side, bytes: &[u8]) {
        self.link.received(from, bytes, &mut self.worker, &mut self.sockets);
    }

    fn end(&mut self, side: Side) {
        self.link.ended(side, &mut self.worker, &mut self.sockets);
    }

    /// That side's peer reads all that there is for it.
    fn read(&mut self, side: Side) -> Vec<u8> {
        self.sockets.room[side as usize] = usize::MAX;
        let unsent = self.link.leg(side).take_unsent();
        [std::mem::take(&mut self.sockets.written[side as usize]), unsent].concat()
    }

    fn wants_read(&self) -> [bool; 2] {
        Side::BOTH.map(|side| self.link.wants_read(side))
    }

    fn calls(&self) -> u64 {
        self.registry.snapshot(0).totals().calls
    }
}

#[test]
fn bytes_pass_unchanged_and_are_counted() {
    let mut rig = Rig::new(Settings::default());
    SELECT.chunks(3).for_each(|chunk| rig.receive(Client, chunk));
    assert_eq!((rig.read(Server), rig.calls()), (SELECT.into(), 0));
    rig.receive(Server, SELECTED);
    assert_eq!((rig.read(Client), rig.calls()), (SELECTED.into(), 1));
}

#[test]
fn a_full_socket_holds_back_only_the_side_that_writes_to_it() {
    let mut rig = Rig::new(Settings::default());
    rig.sockets.room[Server as usize] = 4;
    rig.receive(Client, SELECT);
    assert_eq!(rig.wants_read(), [false, true]);
    assert_eq!(rig.read(Server), SELECT);
    assert_eq!(rig.wants_read(), [true, true]);
}

#[test]
fn a_half_close_is_passed_on_once_and_after_the_bytes_before_it() {
    let mut rig = Rig::new(Settings::default());
    rig.sockets.room[Server as usize] = 0;
    rig.receive(Client, SELECT);
    rig.end(Client);
    assert!(!rig.link.take_half_close());
    assert_eq!(rig.read(Server), SELECT);
    assert_eq!([(); 2].map(|()| rig.link.take_half_close()), [true, false]);
    assert!(!rig.link.is_finished());
}

#[test]
fn the_end_of_the_server_waits_for_the_client_to_take_its_answer() {
    let mut rig = Rig::new(Settings::default());
    rig.receive(Client, SELECT);
    rig.sockets.room[Client as usize] = 1;
    rig.receive(Server, SELECTED);
    rig.end(Server);
    assert!(!rig.link.is_finished());
    assert_eq!(rig.read(Client), SELECTED);
    assert!(rig.link.is_finished() && rig.link.client_may_send());
}

#[test]
fn a_drain_lets_a_statement_finish_and_refuses_the_next() {
    let mut rig = Rig::new(Settings::default());
    rig.receive(Client, SELECT);
    rig.worker.draining = true;
    rig.link.close_if_quiet(u64::MAX, &mut rig.worker);
    rig.receive(Server, SELECTED);
    rig.receive(Client, SELECT);
    assert_eq!(rig.read(Server), [SELECT, TERMINATE_MESSAGE].concat());
    assert_eq!(rig.read(Client), [SELECTED, &admin_shutdown()].concat());
    assert!(rig.link.is_finished());
}

const BIND: &[u8] = b"B\0\0\0\x0c\0\0\0\0\0\0\0\0";
const EXECUTE: &[u8] = b"E\0\0\0\x09\0\0\0\0\0";

#[test]
fn a_flush_is_added_between_the_statements_of_a_pipeline() {
    let mut rig = Rig::new(Settings { track_pipelines: true, ..Settings::default() });
    rig.receive(Client, &[BIND, EXECUTE, BIND, EXECUTE].concat());
    assert_eq!(rig.read(Server), [BIND, EXECUTE, FLUSH_MESSAGE, BIND, EXECUTE].concat());
}

#[test]
fn added_flushes_earn_a_bounded_read_ahead() {
    let mut rig = Rig::new(Settings { track_pipelines: true, ..Settings::default() });
    rig.receive(Client, &[BIND, EXECUTE, BIND, EXECUTE].concat());
    rig.sockets.room[Client as usize] = 0;
    rig.receive(Server, &vec![0; READ_AHEAD_BYTES]);
    assert_eq!(rig.wants_read(), [true, true]);
    rig.receive(Server, &[0]);
    assert_eq!(rig.wants_read(), [true, false]);
}

#[test]
fn long_sql_is_forwarded_at_once_and_its_answer_when_it_is_counted() {
    let mut rig = Rig::new(Settings::default());
    let sql = format!("SELECT '{}'\0", "x".repeat(200_000));
    let query = [b"Q", &(sql.len() as u32 + 4).to_be_bytes()[..], sql.as_bytes()].concat();
    query.chunks(50_000).for_each(|chunk| rig.receive(Client, chunk));
    rig.receive(Server, SELECTED);
    rig.end(Server);
    assert!(rig.read(Server) == query && rig.link.observed.is_due_to_be_lent());
    assert!(rig.sockets.written[0].is_empty() && !rig.link.leg(Client).wants_write());
    assert_eq!(rig.calls(), 0);

    let mut connection = rig.link.observed.connection.take().unwrap();
    observed::catch_up(&mut connection, rig.link.observed.take_backlog(), &mut rig.worker.observer);
    rig.link.take_back(connection);
    assert!(rig.link.leg(Client).wants_write());
    assert_eq!((rig.read(Client), rig.calls()), (SELECTED.into(), 1));
    assert!(rig.link.is_finished());
}
