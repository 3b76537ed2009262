//! What a server answers.

use std::fmt;

use bytes::Buf;

#[derive(Clone, PartialEq, Eq)]
pub struct Message {
    /// The type byte.
    pub kind: u8,
    pub body: Vec<u8>,
}

/// A run of messages, usually up to and including ReadyForQuery.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reply {
    pub messages: Vec<Message>,
}

impl Message {
    /// A field of an ErrorResponse or NoticeResponse: `S` severity, `C` SQLSTATE, `M` message.
    pub fn field(&self, code: u8) -> Option<String> {
        let mut fields = self.body.split(|&byte| byte == 0);
        fields.find_map(|field| field.strip_prefix(&[code])).map(text)
    }

    /// The body as zero-terminated strings, as in CommandComplete and ParameterStatus.
    pub fn strings(&self) -> Vec<String> {
        self.body
            .strip_suffix(&[0])
            .unwrap_or(&self.body)
            .split(|&byte| byte == 0)
            .map(text)
            .collect()
    }

    /// The columns of a DataRow, with `NULL` spelt out.
    pub fn columns(&self) -> Vec<String> {
        let mut body = &self.body[..];
        (0..body.get_u16())
            .map(|_| match usize::try_from(body.get_i32()) {
                Ok(length) => text(&body.copy_to_bytes(length)),
                Err(_) => "NULL".to_owned(),
            })
            .collect()
    }
}

impl Reply {
    /// The type bytes in order, such as `TDCZ`.
    pub fn kinds(&self) -> String {
        self.messages.iter().map(|message| char::from(message.kind)).collect()
    }

    pub fn of_kind(&self, kind: u8) -> impl Iterator<Item = &Message> {
        self.messages.iter().filter(move |message| message.kind == kind)
    }

    /// The first ErrorResponse.
    pub fn error(&self) -> Option<&Message> {
        self.of_kind(b'E').next()
    }

    pub fn sqlstate(&self) -> Option<String> {
        self.error()?.field(b'C')
    }

    /// Asserts that there was no error.
    #[track_caller]
    pub fn ok(self) -> Reply {
        assert!(self.error().is_none(), "{self:?}");
        self
    }

    /// Asserts an error with this SQLSTATE.
    #[track_caller]
    pub fn fails(self, sqlstate: &str) -> Reply {
        assert_eq!(self.sqlstate().as_deref(), Some(sqlstate), "{self:?}");
        self
    }

    /// The tags of the CommandCompletes.
    pub fn tags(&self) -> Vec<String> {
        self.of_kind(b'C').flat_map(Message::strings).collect()
    }

    pub fn rows(&self) -> Vec<Vec<String>> {
        self.of_kind(b'D').map(Message::columns).collect()
    }

    /// The first column of the first row.
    #[track_caller]
    pub fn value(&self) -> String {
        let row = self.of_kind(b'D').next();
        assert!(row.is_some(), "no row in {self:?}");
        row.into_iter().flat_map(Message::columns).next().expect("the row has a column")
    }

    /// The last value that a ParameterStatus gave for `name`.
    pub fn parameter(&self, name: &str) -> Option<String> {
        self.of_kind(b'S').map(Message::strings).filter(|pair| pair[0] == name).last()?.pop()
    }

    /// The transaction state of the last ReadyForQuery: `I`, `T` or `E`.
    pub fn state(&self) -> Option<char> {
        self.of_kind(b'Z').last().map(|ready| char::from(ready.body[0]))
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = &self.body[..self.body.len().min(400)];
        write!(f, "{}({})", char::from(self.kind), shown.escape_ascii())
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
