//! The classic BPF programs with which the kernel picks one server's packets, and the ring for each.
//! A filter sees a packet from its IP header on.

use std::net::IpAddr;

use libc::{
    BPF_A, BPF_ABS, BPF_ADD, BPF_ALU, BPF_AND, BPF_B, BPF_H, BPF_IMM, BPF_IND, BPF_JEQ, BPF_JMP,
    BPF_K, BPF_LD, BPF_LDX, BPF_MISC, BPF_MSH, BPF_MUL, BPF_RET, BPF_RSH, BPF_TAX, BPF_W, BPF_X,
};
use socket2::SockFilter;

use crate::packet::Server;

const ETHER_TYPE: u32 = (libc::SKF_AD_OFF + libc::SKF_AD_PROTOCOL).cast_unsigned();
const PACKET_TYPE: u32 = (libc::SKF_AD_OFF + libc::SKF_AD_PKTTYPE).cast_unsigned();
const DEVICE_TYPE: u32 = (libc::SKF_AD_OFF + libc::SKF_AD_HATYPE).cast_unsigned();
const IP_HEADER: u32 = libc::SKF_NET_OFF.cast_unsigned();
const TCP: u32 = libc::IPPROTO_TCP as u32;
/// What a filter returns is how many bytes to keep.
const ACCEPT: Step = Step::Run(BPF_RET | BPF_K, u32::MAX);
const REJECT: Step = Step::Run(BPF_RET | BPF_K, 0);
/// 2³² over the golden ratio. Linux gives clients only even ports, so their sums need mixing.
const MIXER: u32 = 0x9e37_79b9;

#[derive(Clone, Copy)]
enum Step {
    Run(u32, u32),
    /// Goes on to the next rule unless the last value loaded is this one.
    Require(u32),
}

pub(super) fn nothing() -> Vec<SockFilter> {
    rule(&[], REJECT)
}

pub(super) fn only(server: Server) -> Vec<SockFilter> {
    // Loopback shows each packet as it leaves and again as it arrives.
    let leaving_loopback = [
        equals(BPF_W, PACKET_TYPE, libc::PACKET_OUTGOING.into()),
        equals(BPF_W, DEVICE_TYPE, libc::ARPHRD_LOOPBACK.into()),
    ];
    let mut program = rule(leaving_loopback.as_flattened(), REJECT);
    let host = server.host.map(|host| host.to_canonical());
    let port = u32::from(server.port);
    // In IPv4, IPv6 and TCP alike, the source comes just before the destination.
    for end in [0, 1] {
        if host.is_none_or(|host| host.is_ipv4()) {
            program.extend(rule(&ipv4(host, port, end), ACCEPT));
        }
    }
    for (jumbo, end) in [(false, 0), (false, 1), (true, 0), (true, 1)] {
        if host.is_none_or(|host| host.is_ipv6()) {
            program.extend(rule(&ipv6(host, port, end, jumbo), ACCEPT));
        }
    }
    program.extend(nothing());
    program
}

/// Gives a number that depends on the two ports alone, in either order. The kernel's own hash has
/// the addresses too, and would part the copies of a packet before and after address translation.
pub(super) fn by_ports() -> Vec<SockFilter> {
    let hash = [
        Step::Run(BPF_LD | BPF_W | BPF_IND, IP_HEADER),
        Step::Run(BPF_MISC | BPF_TAX, 0),
        Step::Run(BPF_ALU | BPF_RSH | BPF_K, 16),
        Step::Run(BPF_ALU | BPF_ADD | BPF_X, 0),
        Step::Run(BPF_ALU | BPF_AND | BPF_K, 0xffff),
        Step::Run(BPF_ALU | BPF_MUL | BPF_K, MIXER),
        Step::Run(BPF_ALU | BPF_RSH | BPF_K, 16),
    ];
    let case = |test: &[Step], load_header_length| {
        rule(&[test, &[load_header_length], &hash].concat(), Step::Run(BPF_RET | BPF_A, 0))
    };
    let fixed = |length| Step::Run(BPF_LDX | BPF_IMM, length);
    let is_ipv4 = equals(BPF_W, ETHER_TYPE, libc::ETH_P_IP as u32);
    let mut program = case(&is_ipv4, Step::Run(BPF_LDX | BPF_B | BPF_MSH, IP_HEADER));
    program.extend(case(&equals(BPF_B, IP_HEADER + 6, TCP), fixed(40)));
    program.extend(case(&[], fixed(48)));
    program
}

fn ipv4(host: Option<IpAddr>, port: u32, end: u32) -> Vec<Step> {
    let mut steps =
        [equals(BPF_W, ETHER_TYPE, libc::ETH_P_IP as u32), equals(BPF_B, 9, TCP)].concat();
    steps.extend([
        // Only the first fragment has the ports.
        Step::Run(BPF_LD | BPF_H | BPF_ABS, 6),
        Step::Run(BPF_ALU | BPF_AND | BPF_K, 0x1fff),
        Step::Require(0),
        Step::Run(BPF_LDX | BPF_B | BPF_MSH, 0),
        Step::Run(BPF_LD | BPF_H | BPF_IND, 2 * end),
        Step::Require(port),
    ]);
    if let Some(IpAddr::V4(host)) = host {
        steps.extend(equals(BPF_W, 12 + 4 * end, host.to_bits()));
    }
    steps
}

/// Linux gives an offloaded packet of over 64 kB a hop-by-hop header of 8 bytes: `jumbo`.
fn ipv6(host: Option<IpAddr>, port: u32, end: u32, jumbo: bool) -> Vec<Step> {
    let mut steps = equals(BPF_W, ETHER_TYPE, libc::ETH_P_IPV6 as u32).to_vec();
    if jumbo {
        steps.extend([equals(BPF_B, 6, 0), equals(BPF_H, 40, TCP << 8)].as_flattened());
    } else {
        steps.extend(equals(BPF_B, 6, TCP));
    }
    steps.extend(equals(BPF_H, if jumbo { 48 } else { 40 } + 2 * end, port));
    if let Some(IpAddr::V6(host)) = host {
        for word in 0..4 {
            let value = (host.to_bits() >> (96 - 32 * word)) as u32;
            steps.extend(equals(BPF_W, 8 + 16 * end + 4 * word, value));
        }
    }
    steps
}

fn equals(size: u32, offset: u32, value: u32) -> [Step; 2] {
    [Step::Run(BPF_LD | size | BPF_ABS, offset), Step::Require(value)]
}

/// Ends with `result` if every requirement holds, and otherwise goes on with what follows.
fn rule(steps: &[Step], result: Step) -> Vec<SockFilter> {
    let instruction = |code: u32, skip, value| SockFilter::new(code as u16, 0, skip, value);
    let all = steps.iter().chain([&result]).enumerate().map(|(index, step)| match *step {
        Step::Run(code, value) => instruction(code, 0, value),
        Step::Require(value) => {
            instruction(BPF_JMP | BPF_JEQ | BPF_K, (steps.len() - index) as u8, value)
        }
    });
    all.collect()
}
