use std::io::{self, Read};

use pgtally_tap::{CaptureFile, Diagnosis, FileError, Flaw};
use pgtally_testkit::packets::{self, Conversation, Format, Segment};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::record::{SERVER, Tap};

fn segments(ipv6: bool, answer_bytes: usize) -> Vec<Segment> {
    let mut talk = Conversation::new(40000);
    talk.max_segment_bytes = 200_000;
    if ipv6 {
        talk.ends = ["[2001:db8::1]:40000", "[2001:db8::5]:5432"].map(|end| end.parse().unwrap());
    }
    talk.connect().client("a").server(vec![b'1'; answer_bytes]).client("b").close().take()
}

fn read(source: impl Read) -> Result<(Tap, Option<Flaw>), FileError> {
    let mut tap = Tap::new(SERVER);
    let flaw = CaptureFile::open(source)?.read(|packet| tap.packet(packet))?;
    tap.finish();
    Ok((tap, flaw))
}

/// A pipe that has one byte at a time.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(&mut buffer[..1])
    }
}

#[test]
fn every_format_gives_the_same_bytes_and_times() {
    use packets::{BSD_LOOPBACK, ETHERNET, LINUX_COOKED, LINUX_COOKED_2, RAW_IP};
    let links = [
        (ETHERNET, 0),
        (ETHERNET, 2),
        (LINUX_COOKED, 1),
        (LINUX_COOKED_2, 0),
        (RAW_IP, 0),
        (BSD_LOOPBACK, 0),
    ];
    for (link, vlan_tags) in links {
        for bits in 0..16 {
            let [pcapng, big_endian, nanoseconds, ipv6] = [1, 2, 4, 8].map(|bit| bits & bit != 0);
            let format =
                Format { pcapng, big_endian, nanoseconds, link, vlan_tags, ..Format::default() };
            let segments = segments(ipv6, 150_000);
            let (tap, flaw) = read(&format.file(&segments)[..]).unwrap();
            assert_eq!((flaw, tap.counts().gaps, tap.events().len()), (None, 0, 4), "{format:?}");
            assert!(tap.events() == Tap::of(&segments).events(), "{format:?}");
            assert_eq!(tap.record.connections[0].0.client, segments[0].source);
        }
    }
}

#[test]
fn a_file_is_read_up_to_its_cut() {
    for pcapng in [false, true] {
        let (format, segments) = (Format { pcapng, ..Format::default() }, segments(false, 1));
        let (whole, before) = (format.file(&segments), format.file(&segments[..5]).len());
        for end in before + 1..format.file(&segments[..6]).len() {
            let (tap, flaw) = read(Trickle(&whole[..end])).unwrap();
            assert_eq!(flaw, Some(Flaw::Cut(before as u64)));
            assert_eq!(tap.story(), [">a <1 unseen"]);
        }
    }
}

#[test]
fn a_short_snap_length_makes_gaps_and_is_named() {
    let file = Format { snap_length: 96, ..Format::default() }.file(&segments(false, 100));
    let (tap, _) = read(&file[..]).unwrap();
    assert_eq!(tap.story(), [">a <gap >b closed"]);
    let diagnosis = Diagnosis::SnapLength { packets: 1, snap_length: 96 };
    assert_eq!(tap.counts().diagnose(SERVER), Some(diagnosis));

    let file = Format { snap_length: 40, ..Format::default() }.file(&segments(false, 100));
    let diagnosis = read(&file[..]).unwrap().0.counts().diagnose(SERVER);
    assert_eq!(diagnosis, Some(Diagnosis::SnapLength { packets: 9, snap_length: 40 }));
}

#[test]
fn what_cannot_be_read_is_named() {
    assert!(matches!(read(&b"{\"version\": 1}"[..]), Err(FileError::NotCapture)));
    assert!(matches!(read(&b""[..]), Err(FileError::NotCapture)));
    let radio = Format { link: 127, ..Format::default() }.file(&segments(false, 1));
    assert!(matches!(read(&radio[..]), Err(FileError::LinkType(number)) if number == "127"));

    let mut endless = Format::default().file(&segments(false, 1));
    endless[32..36].fill(0x7f);
    assert_eq!(read(&endless[..]).unwrap().1, Some(Flaw::Damaged(24)));
}

#[test]
fn pcapng_says_how_many_packets_were_dropped() {
    let format = Format { pcapng: true, ..Format::default() };
    let statistics = [&[0; 12][..], &[5, 0, 8, 0], &7_u64.to_le_bytes(), &[0; 4]].concat();
    let section = [format.file(&segments(false, 1)), format.block(5, &statistics)].concat();
    let two_sections = section.repeat(2);
    let mut file = CaptureFile::open(&two_sections[..]).unwrap();
    assert_eq!((file.read(|_| {}).unwrap(), file.dropped_packets()), (None, 14));
}

#[test]
fn damage_never_makes_up_bytes() {
    let random = &mut SmallRng::seed_from_u64(1);
    for round in 0..2000 {
        let format = Format { pcapng: round % 2 == 0, ..Format::default() };
        let mut file = format.file(&segments(round % 4 < 2, 50));
        for _ in 0..4 {
            let at = random.random_range(4..file.len());
            file[at] = random.random();
        }
        if let Ok((tap, _)) = read(&file[..]) {
            assert!(tap.story().concat().len() < 4 * file.len());
        }
    }
}
