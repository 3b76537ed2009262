//! Messages from a server. The parsers take a body.

use crate::{Invalid, take_string, take_u32};

pub const AUTHENTICATION: u8 = b'R';
pub const BACKEND_KEY_DATA: u8 = b'K';
pub const BIND_COMPLETE: u8 = b'2';
pub const CLOSE_COMPLETE: u8 = b'3';
pub const COMMAND_COMPLETE: u8 = b'C';
pub const COPY_BOTH_RESPONSE: u8 = b'W';
pub const COPY_DATA: u8 = b'd';
pub const COPY_DONE: u8 = b'c';
pub const COPY_IN_RESPONSE: u8 = b'G';
pub const COPY_OUT_RESPONSE: u8 = b'H';
pub const DATA_ROW: u8 = b'D';
pub const EMPTY_QUERY_RESPONSE: u8 = b'I';
pub const ERROR_RESPONSE: u8 = b'E';
pub const FUNCTION_CALL_RESPONSE: u8 = b'V';
pub const NEGOTIATE_PROTOCOL_VERSION: u8 = b'v';
pub const NO_DATA: u8 = b'n';
pub const NOTICE_RESPONSE: u8 = b'N';
pub const NOTIFICATION_RESPONSE: u8 = b'A';
pub const PARAMETER_DESCRIPTION: u8 = b't';
pub const PARAMETER_STATUS: u8 = b'S';
pub const PARSE_COMPLETE: u8 = b'1';
pub const PORTAL_SUSPENDED: u8 = b's';
pub const READY_FOR_QUERY: u8 = b'Z';
pub const ROW_DESCRIPTION: u8 = b'T';

/// The body of a CommandComplete, such as `INSERT 0 3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CommandTag<'a>(pub &'a [u8]);

impl<'a> CommandTag<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, Invalid> {
        body.strip_suffix(b"\0").map(Self).ok_or(Invalid::Field)
    }

    /// The count that ends the tag, if it has one.
    pub fn rows(self) -> Option<u64> {
        decimal(self.0.rsplit(|&byte| byte == b' ').next()?)
    }
}

/// The fields of an ErrorResponse that cannot hold a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ErrorFields {
    /// `XX000` if the server gave no valid code.
    pub sqlstate: [u8; 5],
    /// The server closes the connection after this.
    pub fatal: bool,
    /// The number of characters of the SQL that come before the error.
    pub position: Option<usize>,
}

impl ErrorFields {
    /// Reads as many fields as `body` holds.
    pub fn parse(body: &[u8]) -> Self {
        let mut error = Self { sqlstate: *b"XX000", fatal: false, position: None };
        for (field, value) in error_fields(body) {
            match field {
                // `S` may be translated, but poolers and servers before 9.6 send no `V`.
                b'S' | b'V' => error.fatal = matches!(value, b"FATAL" | b"PANIC"),
                b'C' if value.iter().all(u8::is_ascii_alphanumeric) => {
                    error.sqlstate = value.try_into().unwrap_or(error.sqlstate);
                }
                b'P' => error.position = decimal(value).map(|at| at.saturating_sub(1) as usize),
                _ => {}
            }
        }
        error
    }
}

/// Every field of an ErrorResponse by its type byte. Their texts may hold values.
pub fn error_fields(mut body: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (&field, value) = take_string(&mut body).ok()?.split_first()?;
        Some((field, value))
    })
}

/// The body of a ReadyForQuery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStatus {
    Idle,
    InTransaction,
    Failed,
}

impl TransactionStatus {
    pub fn parse(body: &[u8]) -> Result<Self, Invalid> {
        match body {
            b"I" => Ok(Self::Idle),
            b"T" => Ok(Self::InTransaction),
            b"E" => Ok(Self::Failed),
            _ => Err(Invalid::Field),
        }
    }
}

/// The messages of type [`AUTHENTICATION`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Authentication<'a> {
    Ok,
    CleartextPassword,
    Md5Password,
    Sasl {
        mechanisms: Vec<&'a [u8]>,
    },
    SaslContinue(&'a [u8]),
    SaslFinal(&'a [u8]),
    /// GSSAPI, SSPI and whatever comes later.
    Other,
}

impl<'a> Authentication<'a> {
    pub fn parse(mut body: &'a [u8]) -> Result<Self, Invalid> {
        Ok(match take_u32(&mut body)? {
            0 => Self::Ok,
            3 => Self::CleartextPassword,
            5 => Self::Md5Password,
            10 => {
                let names = body.split(|&byte| byte == 0);
                Self::Sasl { mechanisms: names.take_while(|name| !name.is_empty()).collect() }
            }
            11 => Self::SaslContinue(body),
            12 => Self::SaslFinal(body),
            _ => Self::Other,
        })
    }
}

/// The setting's name and its value.
pub fn parameter_status(mut body: &[u8]) -> Result<(&[u8], &[u8]), Invalid> {
    Ok((take_string(&mut body)?, take_string(&mut body)?))
}

/// The process ID of a BackendKeyData.
pub fn process_id(mut body: &[u8]) -> Result<i32, Invalid> {
    take_u32(&mut body).map(u32::cast_signed)
}

fn decimal(digits: &[u8]) -> Option<u64> {
    digits.first()?;
    digits.iter().try_fold(0_u64, |number, &digit| {
        number.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_ends_with_its_rows() {
        assert_eq!(CommandTag(b"INSERT 0 3").rows(), Some(3));
        assert_eq!(CommandTag(b"SELECT 5000000000").rows(), Some(5_000_000_000));
        assert_eq!(CommandTag(b"CREATE TABLE").rows(), None);
    }

    #[test]
    fn an_error_is_read_in_any_language_and_cut_anywhere() {
        let body = b"SSCHWERWIEGEND\0VFATAL\0C42601\0Mwords\0P8\0\0";
        let whole = ErrorFields { sqlstate: *b"42601", fatal: true, position: Some(7) };
        assert_eq!(ErrorFields::parse(body), whole);
        assert_eq!(ErrorFields::parse(&body[..32]), ErrorFields { position: None, ..whole });
    }

    #[test]
    fn a_code_that_is_no_sqlstate_is_not_kept() {
        assert_eq!(&ErrorFields::parse(b"Csecret text\0\0").sqlstate, b"XX000");
        assert_eq!(&ErrorFields::parse(b"C\"}\n\x1b[\0\0").sqlstate, b"XX000");
    }
}
