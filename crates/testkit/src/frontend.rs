//! What a client sends. Nothing is checked, so that tests can send what drivers never would.

use std::fmt;

use bytes::BufMut;

use crate::postgres::{DATABASE, PASSWORD, USER};

/// A StartupMessage and the password that goes with it. The default logs in as the superuser.
#[derive(Clone, Debug)]
pub struct Startup {
    version: (u16, u16),
    parameters: Vec<(String, String)>,
    pub(crate) password: String,
}

/// Messages that go out in one write. Statement and portal names may be empty, for the unnamed ones.
#[derive(Clone, Default)]
pub struct Batch {
    bytes: Vec<u8>,
}

impl Startup {
    pub fn new() -> Startup {
        Startup { version: (3, 0), parameters: Vec::new(), password: PASSWORD.to_owned() }
            .parameter("user", USER)
            .parameter("database", DATABASE)
    }

    pub fn version(mut self, major: u16, minor: u16) -> Startup {
        self.version = (major, minor);
        self
    }

    /// Sets or replaces a parameter such as `user`, `database` or `application_name`.
    pub fn parameter(self, name: &str, value: &str) -> Startup {
        let mut startup = self.without(name);
        startup.parameters.push((name.to_owned(), value.to_owned()));
        startup
    }

    pub fn without(mut self, name: &str) -> Startup {
        self.parameters.retain(|(existing, _)| existing != name);
        self
    }

    pub fn password(mut self, password: &str) -> Startup {
        self.password = password.to_owned();
        self
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut body = Vec::new();
        body.put_u16(self.version.0);
        body.put_u16(self.version.1);
        for (name, value) in &self.parameters {
            body.extend(terminated(name));
            body.extend(terminated(value));
        }
        body.put_u8(0);
        with_length(&body)
    }

    pub(crate) fn user(&self) -> &str {
        let user = self.parameters.iter().find(|(name, _)| name == "user");
        user.map_or("", |(_, value)| value)
    }
}

impl Batch {
    pub fn new() -> Batch {
        Batch::default()
    }

    /// Any message: the type byte and the length go before `body`.
    pub fn message(self, kind: u8, body: &[u8]) -> Batch {
        self.raw(&[kind]).raw(&with_length(body))
    }

    pub fn raw(mut self, bytes: &[u8]) -> Batch {
        self.bytes.extend_from_slice(bytes);
        self
    }

    pub fn query(self, sql: impl AsRef<[u8]>) -> Batch {
        self.message(b'Q', &terminated(sql))
    }

    pub fn parse(self, statement: &str, sql: impl AsRef<[u8]>) -> Batch {
        self.message(b'P', &[terminated(statement), terminated(sql), vec![0, 0]].concat())
    }

    /// Parameters and results are in text format.
    pub fn bind(self, portal: &str, statement: &str, parameters: &[&str]) -> Batch {
        let mut body = [terminated(portal), terminated(statement), vec![0, 0]].concat();
        put_values(&mut body, parameters);
        body.put_u16(0);
        self.message(b'B', &body)
    }

    pub fn describe_statement(self, statement: &str) -> Batch {
        self.message(b'D', &terminated(format!("S{statement}")))
    }

    pub fn describe_portal(self, portal: &str) -> Batch {
        self.message(b'D', &terminated(format!("P{portal}")))
    }

    /// A `max_rows` of 0 means all.
    pub fn execute(self, portal: &str, max_rows: u32) -> Batch {
        self.message(b'E', &[&terminated(portal)[..], &max_rows.to_be_bytes()].concat())
    }

    /// Parse, Bind and Execute of the unnamed statement and portal, without a Sync.
    pub fn extended(self, sql: impl AsRef<[u8]>, parameters: &[&str]) -> Batch {
        self.parse("", sql).prepared("", parameters)
    }

    /// Bind and Execute of `statement` through the unnamed portal, without a Sync.
    pub fn prepared(self, statement: &str, parameters: &[&str]) -> Batch {
        self.bind("", statement, parameters).execute("", 0)
    }

    pub fn close_statement(self, statement: &str) -> Batch {
        self.message(b'C', &terminated(format!("S{statement}")))
    }

    pub fn close_portal(self, portal: &str) -> Batch {
        self.message(b'C', &terminated(format!("P{portal}")))
    }

    pub fn sync(self) -> Batch {
        self.message(b'S', &[])
    }

    pub fn flush(self) -> Batch {
        self.message(b'H', &[])
    }

    pub fn copy_data(self, data: impl AsRef<[u8]>) -> Batch {
        self.message(b'd', data.as_ref())
    }

    pub fn copy_done(self) -> Batch {
        self.message(b'c', &[])
    }

    pub fn copy_fail(self, reason: &str) -> Batch {
        self.message(b'f', &terminated(reason))
    }

    /// Arguments and the result are in text format.
    pub fn function_call(self, oid: u32, arguments: &[&str]) -> Batch {
        let mut body = [&oid.to_be_bytes()[..], &[0, 0]].concat();
        put_values(&mut body, arguments);
        body.put_u16(0);
        self.message(b'F', &body)
    }

    pub fn terminate(self) -> Batch {
        self.message(b'X', &[])
    }
}

impl Default for Startup {
    fn default() -> Startup {
        Startup::new()
    }
}

impl AsRef<[u8]> for Batch {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.bytes.escape_ascii())
    }
}

pub(crate) fn terminated(text: impl AsRef<[u8]>) -> Vec<u8> {
    [text.as_ref(), &[0]].concat()
}

/// The protocol's lengths count themselves.
pub(crate) fn with_length(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 4).to_be_bytes()[..], body].concat()
}

fn put_values(body: &mut Vec<u8>, values: &[&str]) {
    body.put_u16(values.len() as u16);
    for value in values {
        body.put_u32(value.len() as u32);
        body.put_slice(value.as_bytes());
    }
}
