use pgtally_tap::{Diagnosis, Server, Side};
use pgtally_testkit::Startup;
use pgtally_testkit::packets::{ACK, Conversation, FIN, MILLISECOND, RST, SECOND, SYN, Segment};

use crate::record::{Event, SERVER, Tap};

const HOUR: u64 = 3600 * SECOND;

/// Segments 0 to 2 connect, 3 to 6 are `a`, `1`, `b` and `2`, and 7 to 9 close.
fn two_calls() -> Vec<Segment> {
    Conversation::new(40000)
        .connect()
        .client("a")
        .server("1")
        .client("b")
        .server("2")
        .close()
        .take()
}

fn pick(segments: &[Segment], indexes: &[usize]) -> Vec<Segment> {
    indexes.iter().map(|&index| segments[index].clone()).collect()
}

#[test]
fn an_answer_that_is_captured_first_waits_for_its_request() {
    let tap = Tap::of(&pick(&two_calls(), &[0, 1, 2, 4, 6, 5, 3, 7, 8, 9]));
    assert_eq!(tap.events(), Tap::of(&two_calls()).events());
    assert_eq!(tap.story(), [">a <1 >b <2 closed"]);
}

#[test]
fn a_gap_comes_before_whatever_followed_the_loss() {
    let all = two_calls();
    for (lost, story) in [
        (3, ">gap <1 >b <2 closed"),
        (4, ">a <gap >b <2 closed"),
        (5, ">a <1 >gap <2 closed"),
        (6, ">a <1 >b <gap closed"),
    ] {
        let mut segments = all.clone();
        segments.remove(lost);
        let tap = Tap::of(&segments);
        assert_eq!((tap.story(), tap.counts().gaps), (vec![story.to_owned()], 1));
    }
}

#[test]
fn an_acknowledged_hole_is_given_up_without_more_packets() {
    let mut talk = Conversation::new(40000);
    let mut segments = talk.connect().client("a").server("1").send(0, ACK, &[]).take();
    segments.remove(4);
    let mut tap = Tap::new(SERVER);
    assert_eq!(tap.feed(&segments).advance(talk.now + 100 * MILLISECOND).story(), [">a"]);
    assert_eq!(tap.advance(talk.now + 300 * MILLISECOND).story(), [">a <gap"]);
}

#[test]
fn bytes_behind_a_loss_on_the_network_arrive_with_its_retransmission() {
    let mut talk = Conversation::new(40000);
    let mut segments = talk.connect().client("a").server("1").server("2").take();
    let time = talk.now + 5 * SECOND;
    let again = Segment { time, ..segments.remove(4) };
    segments.push(again);
    let answers = [b"1", b"2"].map(|bytes| Event::Bytes(Side::Server, bytes.to_vec(), time));
    assert_eq!(Tap::of(&segments).events()[1..3], answers);
}

#[test]
fn a_needless_retransmission_does_not_stand_in_for_a_missed_request() {
    let mut segments = pick(&two_calls(), &[0, 1, 2, 4, 3]);
    segments[4].time += 200 * MILLISECOND;
    assert_eq!(Tap::of(&segments).story(), [">gap <1 unseen"]);
}

#[test]
fn stragglers_do_not_revive_a_closed_connection() {
    let segments = [two_calls(), pick(&two_calls(), &[5, 6, 8])].concat();
    assert_eq!(Tap::of(&segments).story(), [">a <1 >b <2 closed"]);
}

#[test]
fn a_port_is_reused() {
    let first = two_calls();
    let mut second = Conversation::new(40000);
    (second.now, second.sequences) = (second.now + SECOND, [3 << 30, 1 << 30]);
    let second = second.connect().client("c").server("3").client("d").take();
    let story = |parts: [&[Segment]; 2]| Tap::of(&parts.concat()).story();

    assert_eq!(story([&first, &first]), [">a <1 >b <2 closed"; 2]);
    assert_eq!(story([&first[..5], &second]), [">a <1 unseen", ">c <3 >d unseen"]);
    assert_eq!(story([&first, &second[2..]]), [">a <1 >b <2 closed", ">c <3 >d unseen"]);
    assert_eq!(story([&first[..5], &second[2..]]), [">a <1 unseen", "<3 >d unseen"]);
}

#[test]
fn a_port_is_reused_with_the_same_or_with_nearby_sequence_numbers() {
    let first = two_calls();
    let second = |offset: u32| {
        let mut talk = Conversation::new(40000);
        talk.sequences = talk.sequences.map(|sequence| sequence + offset);
        talk.wait(SECOND).connect().client("c").server("3").take()
    };
    let story = |parts: [&[Segment]; 2]| Tap::of(&parts.concat()).story();
    assert_eq!(story([&first[..5], &second(0)]), [">a <1 unseen", ">c <3 unseen"]);
    assert_eq!(story([&first, &second(30_000)[2..]]), [">a <1 >b <2 closed", ">c <3 unseen"]);
}

#[test]
fn a_result_that_was_in_flight_at_a_reset_starts_no_connection() {
    let mut talk = Conversation::new(40000);
    talk.connect().client("a").send(0, RST, &[]).server(vec![0; 1 << 20]);
    assert_eq!(Tap::of(&talk.segments).story(), [">a closed"]);
}

#[test]
fn only_a_reset_with_the_next_sequence_number_closes() {
    let mut talk = Conversation::new(40000);
    let segments =
        talk.connect().client("a").send(1, RST, &[]).server("1").send(0, RST, &[]).take();
    for (offset, story, after_silence) in [
        (0, ">a closed", ">a closed"),
        (1 << 30, ">a <1 closed", ">a"),
        (-5000, ">a <1 closed", ">a unseen"),
        (5000, ">a <gap <1 closed", ">a <gap unseen"),
    ] {
        let mut segments = segments.clone();
        segments[4].sequence = segments[4].sequence.wrapping_add_signed(offset);
        assert_eq!(Tap::of(&segments).story(), [story]);
        let mut tap = Tap::new(SERVER);
        assert_eq!(tap.feed(&segments[..5]).advance(talk.now + HOUR).story(), [after_silence]);
    }
}

#[test]
fn the_server_answers_after_the_clients_fin() {
    let mut talk = Conversation::new(40000);
    talk.connect().client("a").send(0, FIN | ACK, &[]).send(1, FIN | ACK, b"1");
    assert_eq!(Tap::of(&talk.segments).story(), [">a <1 closed"]);
}

#[test]
fn bytes_past_a_fin_do_not_continue_the_stream() {
    let mut talk = Conversation::new(40000);
    talk.connect().send(0, FIN | ACK, b"a").client("b");
    assert_eq!(Tap::of(&talk.segments).story(), [">a >gap >b unseen"]);
}

#[test]
fn a_connection_that_began_earlier_is_joined_at_its_first_bytes() {
    let tap = Tap::of(&two_calls()[4..]);
    assert_eq!((tap.story(), tap.counts().gaps), (vec!["<1 >b <2 closed".to_owned()], 0));
    assert!(!tap.record.connections[0].1);
}

#[test]
fn a_packet_before_and_after_address_translation_counts_once() {
    let translate =
        |end| if end == two_calls()[0].destination { ([172, 17, 0, 2], 5432).into() } else { end };
    let both = two_calls().into_iter().flat_map(|segment| {
        let (source, destination) = (translate(segment.source), translate(segment.destination));
        [segment.clone(), Segment { source, destination, ..segment }]
    });
    let both: Vec<_> = both.collect();
    assert_eq!(Tap::of(&both).story(), [">a <1 >b <2 closed"]);
    // The capture may begin between the two sights of a packet, or miss either.
    for index in 0..both.len() {
        let without = [&both[..index], &both[index + 1..]].concat();
        for segments in [&both[index..], &without] {
            let story = Tap::of(segments).story().concat();
            assert!([">a", ">b"].iter().all(|it| story.matches(it).count() < 2), "{index} {story}");
        }
    }
}

#[test]
fn a_client_may_have_the_servers_port_number() {
    let mut talk = Conversation::new(5432);
    assert_eq!(Tap::of(&talk.connect().client("a").server("1").take()).story(), [">a <1 unseen"]);
}

#[test]
fn a_clock_that_goes_back_makes_a_gap() {
    for step in [HOUR, 128 * MILLISECOND] {
        let mut segments = two_calls();
        segments[4..].iter_mut().for_each(|segment| segment.time -= step);
        let tap = Tap::of(&segments);
        assert_eq!(tap.story(), [">a >gap <gap <1 >b <2 closed"]);
        assert_eq!(tap.events()[4], Event::Bytes(Side::Client, b"b".to_vec(), segments[5].time));
    }
}

#[test]
fn silence_ends_a_connection_sooner_if_it_is_busy_or_its_peer_is_gone() {
    let segments = two_calls();
    let is_open_after = |idle, repeats, silence| {
        let mut tap = Tap::new(SERVER);
        tap.record.idle = idle;
        tap.feed(&segments[..5]).feed(&pick(&segments, &vec![4; repeats]));
        let is_open = tap.advance(segments[4].time + silence).story() == [">a <1"];
        assert_eq!(tap.counts().gaps, u64::from(!is_open && !idle));
        is_open
    };
    assert!(is_open_after(true, 0, 7 * 24 * HOUR) && !is_open_after(true, 0, 9 * 24 * HOUR));
    assert!(is_open_after(false, 0, 2 * HOUR) && !is_open_after(false, 0, 4 * HOUR));
    assert!(is_open_after(true, 5, 120 * SECOND) && !is_open_after(true, 5, 200 * SECOND));
}

#[test]
fn held_segments_are_bounded() {
    let mut tap = Tap::new(SERVER);
    for port in 0..12 {
        let mut talk = Conversation::new(40000 + port);
        talk.max_segment_bytes = 60_000;
        let mut segments =
            talk.connect().server(vec![0; if port == 0 { 9 } else { 7 } << 20]).take();
        segments.remove(3);
        tap.feed(&segments);
        let most = if port == 0 { 0 } else { 64 << 20 };
        assert!(tap.reassembler.held_bytes() <= most);
    }
    assert_eq!(tap.finish().counts().gaps, 12);
}

#[test]
fn a_flood_of_syns_displaces_no_session() {
    let (segments, mut tap) = (two_calls(), Tap::new(SERVER));
    tap.feed(&segments[..5]);
    for host in 0..70_000_u32 {
        let source = ((11 << 24 | host).to_be_bytes(), 50000).into();
        tap.feed(&[Segment {
            source,
            flags: SYN,
            time: segments[4].time + 1,
            ..segments[0].clone()
        }]);
    }
    assert_eq!(tap.feed(&segments[5..]).story(), [">a <1 >b <2 closed"]);
}

#[test]
fn bad_captures_are_diagnosed() {
    let segments = Conversation::new(40000).log_in(&Startup::new()).take();
    let diagnose =
        |server, segments: &[Segment]| Tap::new(server).feed(segments).counts().diagnose(server);
    assert_eq!(diagnose(SERVER, &segments), None);
    assert_eq!(diagnose(SERVER, &[]), Some(Diagnosis::Nothing(SERVER)));

    let server = Server { port: 6432, ..SERVER };
    assert_eq!(diagnose(server, &segments), Some(Diagnosis::WrongPort { server, port: 5432 }));
    let server = Server { host: Some([10, 0, 0, 6].into()), ..SERVER };
    assert_eq!(diagnose(server, &segments), Some(Diagnosis::Nothing(server)));
    let one_way = Diagnosis::OneDirection { server: SERVER, seen: Side::Client };
    assert_eq!(diagnose(SERVER, &pick(&segments, &[0, 2, 3])), Some(one_way));
}
