//! The first packet of a connection, which has no type byte.

use crate::{Invalid, take_string, take_u32};

/// `MAX_STARTUP_PACKET_LENGTH` in the server's `pqcomm.h`, which also has the request codes, and
/// the four bytes of the length, which the server does not count.
pub const MAX_PACKET_BYTES: usize = 10_000 + 4;
/// The record type of a TLS handshake, which opens a connection with direct TLS.
pub const TLS_HANDSHAKE: u8 = 0x16;

const CANCEL_REQUEST_CODE: u32 = 80_877_102;
const SSL_REQUEST_CODE: u32 = 80_877_103;
const GSSENC_REQUEST_CODE: u32 = 80_877_104;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Packet<'a> {
    SslRequest,
    GssEncRequest,
    /// `key` is the process ID and the secret, as in the body of a BackendKeyData.
    CancelRequest {
        key: &'a [u8],
    },
    StartupMessage(Parameters<'a>),
}

/// What a StartupMessage says about the session.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Parameters<'a> {
    pub user: &'a [u8],
    pub database: &'a [u8],
    pub application_name: &'a [u8],
    pub replication: bool,
}

/// The length of the packet that `input` begins with, once its first four bytes are there.
pub fn packet_length(mut input: &[u8]) -> Result<Option<usize>, Invalid> {
    let Ok(length) = take_u32(&mut input) else { return Ok(None) };
    match length as usize {
        length @ 8..=MAX_PACKET_BYTES => Ok(Some(length)),
        _ => Err(Invalid::StartupLength),
    }
}

impl<'a> Packet<'a> {
    /// Reads one whole packet.
    pub fn parse(mut packet: &'a [u8]) -> Result<Self, Invalid> {
        let _length = take_u32(&mut packet)?;
        match take_u32(&mut packet)? {
            SSL_REQUEST_CODE => Ok(Self::SslRequest),
            GSSENC_REQUEST_CODE => Ok(Self::GssEncRequest),
            CANCEL_REQUEST_CODE => Ok(Self::CancelRequest { key: packet }),
            version if version >> 16 == 3 => Parameters::parse(packet).map(Self::StartupMessage),
            version => {
                Err(Invalid::Version { major: (version >> 16) as u16, minor: version as u16 })
            }
        }
    }
}

impl<'a> Parameters<'a> {
    fn parse(mut pairs: &'a [u8]) -> Result<Self, Invalid> {
        let mut parameters = Self::default();
        while let name @ [_, ..] = take_string(&mut pairs)? {
            let value = take_string(&mut pairs)?;
            match name {
                b"user" => parameters.user = as_the_server_keeps(value),
                b"database" => parameters.database = as_the_server_keeps(value),
                b"application_name" => parameters.application_name = as_the_server_keeps(value),
                b"replication" => parameters.replication = !is_false(value),
                _ => {}
            }
        }
        if parameters.database.is_empty() {
            parameters.database = parameters.user;
        }
        Ok(parameters)
    }
}

/// A name cut to `NAMEDATALEN - 1` bytes, which is all that the server compares.
pub fn as_the_server_keeps(name: &[u8]) -> &[u8] {
    &name[..name.len().min(63)]
}

/// The server takes any unambiguous beginning of a Boolean word.
fn is_false(value: &[u8]) -> bool {
    matches!(value.to_ascii_lowercase()[..], [b'f' | b'n' | b'0', ..] | [b'o', b'f', ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_database_defaults_to_the_user() {
        let packet = Packet::parse(b"\0\0\0\0\0\x03\0\x02user\0app\0replication\0off\0\0");
        let expected = Parameters { user: b"app", database: b"app", ..Parameters::default() };
        assert_eq!(packet, Ok(Packet::StartupMessage(expected)));
    }

    #[test]
    fn incomplete_differs_from_invalid() {
        assert_eq!(packet_length(b"\0\0\0"), Ok(None));
        assert_eq!(packet_length(&10_004_u32.to_be_bytes()), Ok(Some(10_004)));
        assert_eq!(packet_length(&10_005_u32.to_be_bytes()), Err(Invalid::StartupLength));
        assert_eq!(packet_length(b"GET / HTTP/1.1"), Err(Invalid::StartupLength));
    }

    #[test]
    fn an_old_protocol_is_named() {
        let packet = Packet::parse(b"\0\0\0\x08\0\x02\0\0");
        assert_eq!(packet, Err(Invalid::Version { major: 2, minor: 0 }));
    }
}
