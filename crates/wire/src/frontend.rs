//! Messages from a client. The parsers take a body, which may lack its end.

use crate::{Invalid, take_string};

pub const BIND: u8 = b'B';
pub const CLOSE: u8 = b'C';
pub const COPY_DATA: u8 = b'd';
pub const COPY_DONE: u8 = b'c';
pub const COPY_FAIL: u8 = b'f';
pub const DESCRIBE: u8 = b'D';
pub const EXECUTE: u8 = b'E';
pub const FLUSH: u8 = b'H';
pub const FUNCTION_CALL: u8 = b'F';
pub const PARSE: u8 = b'P';
/// Also SASLInitialResponse, SASLResponse and GSSResponse.
pub const PASSWORD_MESSAGE: u8 = b'p';
pub const QUERY: u8 = b'Q';
pub const SYNC: u8 = b'S';
pub const TERMINATE: u8 = b'X';

/// A whole Flush message.
pub const FLUSH_MESSAGE: &[u8] = b"H\0\0\0\x04";
/// A whole Terminate message.
pub const TERMINATE_MESSAGE: &[u8] = b"X\0\0\0\x04";

/// The SQL of a Query or a Parse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sql<'a> {
    pub bytes: &'a [u8],
    /// The body ended before the SQL did.
    pub cut_short: bool,
}

/// What a Describe or a Close names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<Name> {
    Statement(Name),
    Portal(Name),
}

pub fn query(mut body: &[u8]) -> Sql<'_> {
    match take_string(&mut body) {
        Ok(bytes) => Sql { bytes, cut_short: false },
        Err(_) => Sql { bytes: body, cut_short: true },
    }
}

/// The statement's name and its SQL.
pub fn parse(mut body: &[u8]) -> Result<(&[u8], Sql<'_>), Invalid> {
    Ok((take_string(&mut body)?, query(body)))
}

/// The portal's name and the statement's.
pub fn bind(mut body: &[u8]) -> Result<(&[u8], &[u8]), Invalid> {
    Ok((take_string(&mut body)?, take_string(&mut body)?))
}

/// The portal's name.
pub fn execute(mut body: &[u8]) -> Result<&[u8], Invalid> {
    take_string(&mut body)
}

/// Reads a Describe or a Close.
pub fn target(body: &[u8]) -> Result<Target<&[u8]>, Invalid> {
    match body.split_first() {
        Some((b'S', mut name)) => take_string(&mut name).map(Target::Statement),
        Some((b'P', mut name)) => take_string(&mut name).map(Target::Portal),
        _ => Err(Invalid::Field),
    }
}

/// The password of a PasswordMessage, or the mechanism of a SASLInitialResponse.
pub fn password_or_mechanism(mut body: &[u8]) -> Result<&[u8], Invalid> {
    take_string(&mut body)
}
