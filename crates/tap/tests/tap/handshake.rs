use pgtally_tap::Side::{self, Client, Server};
use pgtally_tap::{Handshake, Outcome};
use pgtally_testkit::{Batch, Startup};

const SSL_REQUEST: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x2f";
const GSS_REQUEST: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x30";
const CANCEL_REQUEST: &[u8] = b"\0\0\0\x10\x04\xd2\x16\x2epid!key!";
const ERROR: &[u8] = b"E\0\0\0\x0cC28P01\0\0";

fn outcomes(from_start: bool, segments: &[(Side, &[u8])]) -> Vec<Outcome> {
    let mut handshake = Handshake::new(from_start);
    segments.iter().filter_map(|(from, bytes)| handshake.read(*from, bytes)).collect()
}

#[test]
fn a_login_is_followed_however_it_is_cut() {
    let startup = Startup::new().parameter("user", "app").without("database").to_bytes();
    let challenge = Batch::new().message(b'v', &[0; 8]).message(b'R', &[0, 0, 0, 3]);
    let ahead = Batch::new().query("SELECT 1");
    let response = Batch::new().message(b'p', b"hunter2\0").raw(ahead.as_ref());
    let settings = Batch::new().message(b'S', b"client_encoding\0UTF8\0");
    let welcome = (Batch::new().message(b'R', &[0; 4]).raw(settings.as_ref()))
        .message(b'K', b"\0\0\0\x07key!")
        .message(b'Z', b"I");
    let steps = [
        (Client, GSS_REQUEST),
        (Server, b"N"),
        (Client, SSL_REQUEST),
        (Server, b"N"),
        (Client, &startup),
        (Server, challenge.as_ref()),
        (Client, response.as_ref()),
        (Server, welcome.as_ref()),
    ];
    for (from_start, size) in [(true, 1), (true, 3), (true, 1000), (false, 1000)] {
        let cut =
            steps.iter().flat_map(|(from, bytes)| bytes.chunks(size).map(|part| (*from, part)));
        let outcomes = outcomes(from_start, &cut.collect::<Vec<_>>());
        let [Outcome::Accepted(welcome)] = &outcomes[..] else { panic!("{outcomes:?}") };
        let identity = &welcome.identity;
        assert_eq!((&*identity.database, &*identity.user, identity.pid), ("app", "app", Some(7)));
        assert_eq!(welcome.from_client, ahead.as_ref());
        assert_eq!(welcome.from_server, settings.clone().message(b'Z', b"I").as_ref());
    }
}

#[test]
fn connections_that_become_no_session_are_told_apart() {
    let startup = &Startup::new().to_bytes()[..];
    let cases: [(&[(_, &[u8])], _); 8] = [
        (&[(Client, SSL_REQUEST), (Server, b"S")], Outcome::Encrypted),
        (&[(Client, GSS_REQUEST), (Server, b"G")], Outcome::Encrypted),
        (&[(Client, b"\x16\x03\x01\x02\0")], Outcome::Encrypted),
        (&[(Client, CANCEL_REQUEST)], Outcome::CancelRequest),
        (&[(Client, startup), (Server, ERROR)], Outcome::Rejected),
        (
            &[(Client, startup), (Server, b"R\0\0\0\x08\0\0\0\0"), (Server, ERROR)],
            Outcome::Rejected,
        ),
        (&[(Client, SSL_REQUEST), (Server, ERROR)], Outcome::Rejected),
        (&[(Client, b"GET / HTTP/1.1\r\n")], Outcome::NotPostgres),
    ];
    for (segments, outcome) in cases {
        assert_eq!(outcomes(true, segments), [outcome]);
    }
}

#[test]
fn data_that_looks_like_a_start_up_packet_names_nobody() {
    let startup = &Startup::new().to_bytes()[..];
    assert_eq!(outcomes(false, &[(Client, startup), (Server, ERROR)]), [Outcome::Joined(None)]);
}

#[test]
fn a_gap_in_a_login_keeps_its_identity() {
    let mut handshake = Handshake::new(true);
    assert_eq!(handshake.read(Client, &Startup::new().parameter("user", "app").to_bytes()), None);
    assert!(matches!(handshake.gap(), Outcome::Joined(Some(identity)) if &*identity.user == "app"));
}

#[test]
fn encryption_is_recognised_in_mid_stream() {
    for record in [&b"\x17\x03\x03\0\x20...."[..], b"\0\0\0\x40\x05\x04\x06\xff"] {
        let both = [(Server, &b"the end of a record"[..]), (Client, record), (Server, record)];
        assert_eq!(outcomes(false, &both), [Outcome::Joined(None), Outcome::Encrypted]);
        let as_data = [(Client, record), (Server, b"C\0\0\0\x0bCOPY 1\0"), (Client, record)];
        assert_eq!(outcomes(false, &as_data), [Outcome::Joined(None)]);
    }
}
