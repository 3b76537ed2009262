//! Frames the PostgreSQL wire protocol from chunks cut anywhere.
//!
//! Messages have PostgreSQL's own names. A result of `Ok(None)` means that more bytes are needed;
//! an error means that no more bytes can help.
//!
//! ```
//! use pgtally_wire::{Framer, backend};
//!
//! let mut framer = Framer::default();
//! assert!(framer.next(&mut &b"C\0\0\0\x0dSEL"[..], |_| 64)?.is_none());
//! let message = framer.next(&mut &b"ECT 3\0"[..], |_| 64)?.unwrap();
//! assert_eq!(backend::CommandTag::parse(message.body)?.rows(), Some(3));
//! # Ok::<(), pgtally_wire::Invalid>(())
//! ```
#![forbid(unsafe_code)]

pub mod backend;
mod framing;
pub mod frontend;
pub mod startup;

pub use framing::{Framer, HEADER_BYTES, Message, body_length};

/// Bytes that break the protocol. It never quotes them, since they may hold a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Invalid {
    #[error("a message has an impossible length")]
    Length,
    #[error("a message ends in the middle of a field")]
    Field,
    #[error("the start-up packet is not PostgreSQL's, or is longer than 10,000 bytes")]
    StartupLength,
    #[error("unsupported frontend protocol {major}.{minor}: only version 3 is relayed")]
    Version { major: u16, minor: u16 },
}

/// Takes a zero-terminated string off the front of `input`.
fn take_string<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Invalid> {
    let end = memchr::memchr(0, input).ok_or(Invalid::Field)?;
    let string = &input[..end];
    *input = &input[end + 1..];
    Ok(string)
}

fn take_u32(input: &mut &[u8]) -> Result<u32, Invalid> {
    let (number, rest) = input.split_first_chunk().ok_or(Invalid::Field)?;
    *input = rest;
    Ok(u32::from_be_bytes(*number))
}
