use std::borrow::Cow;

/// The settings of a session that decide how its SQL is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// `client_encoding`.
    pub encoding: Encoding,
    /// When false, a backslash escapes in every string, as it does in `E'…'`.
    pub standard_conforming_strings: bool,
    /// The other two may be wrong, so everything from a string with a backslash on is one constant.
    /// [`Reading`](crate::Reading) hides less, and covers dollar quotes too.
    pub unsettled: bool,
}

/// A client encoding. The default is UTF8.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Encoding(u8);

impl Default for Dialect {
    fn default() -> Self {
        Self { encoding: Encoding::default(), standard_conforming_strings: true, unsettled: false }
    }
}

impl Encoding {
    /// As [`recognize`](Self::recognize), but an unknown name is read as UTF8.
    pub fn from_name(name: &[u8]) -> Self {
        Self::recognize(name).unwrap_or_default()
    }

    /// The encoding that the server knows by this name or alias, in any case and punctuation.
    pub fn recognize(name: &[u8]) -> Option<Self> {
        let plain = |name: &[u8]| -> String {
            let kept = name.iter().filter(|byte| byte.is_ascii_alphanumeric());
            kept.map(|byte| char::from(byte.to_ascii_uppercase())).collect()
        };
        let mut name = plain(name);
        if let Some(code_page) = name.strip_prefix("WINDOWS").filter(|rest| !rest.is_empty()) {
            name = format!("WIN{code_page}");
        }
        let alias = ALIASES.iter().find(|(_, aliases)| aliases.contains(&name.as_str()));
        let name = alias.map_or(name.as_str(), |(official, _)| official);
        let mut known = (0..).zip(ENCODINGS);
        known.find(|(_, (known, ..))| plain(known.as_bytes()) == name).map(|(index, _)| Self(index))
    }

    /// Whether a UTF8 server, and no other, also converts the character 0x815F to a backslash.
    /// Such an encoding does not settle where a string ends.
    pub fn has_two_backslashes(self) -> bool {
        ENCODINGS[usize::from(self.0)].0 == "SHIFT_JIS_2004"
    }

    /// An encoding for each way in which the lexer can step through bytes.
    pub(crate) fn one_of_each_layout() -> impl Iterator<Item = Self> {
        let all = (0..ENCODINGS.len() as u8).map(Self);
        all.filter(|one| !(0..one.0).any(|earlier| Self(earlier).lexes_like(*one)))
    }

    pub(crate) fn lexes_like(self, other: Self) -> bool {
        self.layout() == other.layout() || !(self.hides_ascii() || other.hides_ascii())
    }

    /// `bytes` as text, with U+FFFD for what is not valid.
    ///
    /// ```
    /// let latin1 = pgtally_sql::Encoding::from_name(b"LATIN1");
    /// assert_eq!(latin1.decode(b"caf\xe9"), "café");
    /// ```
    pub fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        match ENCODINGS[usize::from(self.0)].2 {
            Some(charset) => charset.decode_without_bom_handling(bytes).0,
            None => self
                .characters(bytes)
                .map(|c| if c[0].is_ascii() { char::from(c[0]) } else { '\u{fffd}' })
                .collect(),
        }
    }

    /// Where `sql` goes on after so many characters, or its length if it has fewer.
    pub fn byte_offset(self, sql: &[u8], characters: usize) -> usize {
        self.characters(sql).take(characters).map(<[u8]>::len).sum()
    }

    /// The length of the character that `bytes` starts with, by the server's rules; at least 1.
    pub(crate) fn character_length(self, bytes: &[u8]) -> usize {
        let length = match (self.layout(), bytes) {
            (Layout::Single, _) | (_, [] | [0..=0x7f, ..]) => 1,
            (Layout::Utf8, [0xc0..=0xdf, ..]) => 2,
            (Layout::Utf8, [0xe0..=0xef, ..]) => 3,
            (Layout::Utf8, [0xf0..=0xf7, ..]) => 4,
            (Layout::Utf8, _) | (Layout::ShiftJis, [0xa1..=0xdf, ..]) => 1,
            (Layout::EucTw, [0x8e, ..]) | (Layout::Gb18030, [_, b'0'..=b'9', ..]) => 4,
            (Layout::Euc | Layout::EucTw | Layout::Johab, [0x8f, ..]) => 3,
            (Layout::Mule, [0x81..=0x8d, ..]) => 2,
            (Layout::Mule, [0x90..=0x9b, ..]) => 3,
            (Layout::Mule, [0x9c..=0x9d, ..]) => 4,
            (Layout::Mule, _) => 1,
            _ => 2,
        };
        length.min(bytes.len()).max(1)
    }

    /// Whether a later byte of a character can look like a backslash or another ASCII symbol.
    pub(crate) fn hides_ascii(self) -> bool {
        matches!(self.layout(), Layout::ShiftJis | Layout::Double | Layout::Gb18030 | Layout::Johab)
    }

    /// How far the lexer must step to see only real ASCII. No character holds a byte below `0`,
    /// so a broken one cannot swallow the quote that ends its string.
    pub(crate) fn step(self, bytes: &[u8]) -> usize {
        if !self.hides_ascii() {
            return 1;
        }
        let later = bytes.iter().take(self.character_length(bytes)).skip(1);
        1 + later.take_while(|&&byte| byte >= b'0').count()
    }

    /// Gives `push` one character in UTF-8, or as it is if it cannot be decoded.
    pub(crate) fn transcode(self, character: &[u8], push: impl FnMut(u8)) {
        let mut buffer = [0; 16];
        let mut bytes = character;
        if let Some(charset) = ENCODINGS[usize::from(self.0)].2 {
            let mut decoder = charset.new_decoder_without_bom_handling();
            let (_, _, length, malformed) = decoder.decode_to_utf8(character, &mut buffer, true);
            if !malformed {
                bytes = &buffer[..length];
            }
        }
        bytes.iter().copied().for_each(push);
    }

    fn characters(self, mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
        std::iter::from_fn(move || bytes.split_off(..self.character_length(bytes)))
    }

    fn layout(self) -> Layout {
        ENCODINGS[usize::from(self.0)].1
    }
}

/// How an encoding divides bytes into characters.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    Utf8,
    Single,
    Euc,
    EucTw,
    Mule,
    ShiftJis,
    Double,
    Gb18030,
    Johab,
}

type Charset = Option<&'static encoding_rs::Encoding>;

/// PostgreSQL's `pg_enc2name_tbl`. Where there is no decoder, only ASCII can be shown.
static ENCODINGS: &[(&str, Layout, Charset)] = {
    use Layout::*;
    use encoding_rs::*;
    &[
        ("UTF8", Utf8, Some(UTF_8)),
        ("SQL_ASCII", Single, Some(UTF_8)),
        ("SJIS", ShiftJis, Some(SHIFT_JIS)),
        ("SHIFT_JIS_2004", ShiftJis, Some(SHIFT_JIS)),
        ("BIG5", Double, Some(BIG5)),
        ("GBK", Double, Some(GBK)),
        ("UHC", Double, Some(EUC_KR)),
        ("GB18030", Gb18030, Some(GB18030)),
        ("JOHAB", Johab, None),
        ("EUC_JP", Euc, Some(EUC_JP)),
        ("EUC_JIS_2004", Euc, Some(EUC_JP)),
        ("EUC_CN", Euc, Some(GBK)),
        ("EUC_KR", Euc, Some(EUC_KR)),
        ("EUC_TW", EucTw, None),
        ("MULE_INTERNAL", Mule, None),
        ("LATIN1", Single, Some(WINDOWS_1252)),
        ("LATIN2", Single, Some(ISO_8859_2)),
        ("LATIN3", Single, Some(ISO_8859_3)),
        ("LATIN4", Single, Some(ISO_8859_4)),
        ("LATIN5", Single, Some(WINDOWS_1254)),
        ("LATIN6", Single, Some(ISO_8859_10)),
        ("LATIN7", Single, Some(ISO_8859_13)),
        ("LATIN8", Single, Some(ISO_8859_14)),
        ("LATIN9", Single, Some(ISO_8859_15)),
        ("LATIN10", Single, Some(ISO_8859_16)),
        ("ISO_8859_5", Single, Some(ISO_8859_5)),
        ("ISO_8859_6", Single, Some(ISO_8859_6)),
        ("ISO_8859_7", Single, Some(ISO_8859_7)),
        ("ISO_8859_8", Single, Some(ISO_8859_8)),
        ("KOI8R", Single, Some(KOI8_R)),
        ("KOI8U", Single, Some(KOI8_U)),
        ("WIN866", Single, Some(IBM866)),
        ("WIN874", Single, Some(WINDOWS_874)),
        ("WIN1250", Single, Some(WINDOWS_1250)),
        ("WIN1251", Single, Some(WINDOWS_1251)),
        ("WIN1252", Single, Some(WINDOWS_1252)),
        ("WIN1253", Single, Some(WINDOWS_1253)),
        ("WIN1254", Single, Some(WINDOWS_1254)),
        ("WIN1255", Single, Some(WINDOWS_1255)),
        ("WIN1256", Single, Some(WINDOWS_1256)),
        ("WIN1257", Single, Some(WINDOWS_1257)),
        ("WIN1258", Single, Some(WINDOWS_1258)),
    ]
};

/// The other names in PostgreSQL's `pg_encname_tbl`, which a pooler passes on as a client wrote them.
static ALIASES: &[(&str, &[&str])] = &[
    ("UTF8", &["UNICODE"]),
    ("SJIS", &["SHIFTJIS", "MSKANJI", "WIN932"]),
    ("GBK", &["WIN936"]),
    ("UHC", &["WIN949"]),
    ("BIG5", &["WIN950"]),
    ("LATIN1", &["ISO88591"]),
    ("LATIN2", &["ISO88592"]),
    ("LATIN3", &["ISO88593"]),
    ("LATIN4", &["ISO88594"]),
    ("LATIN5", &["ISO88599"]),
    ("LATIN6", &["ISO885910"]),
    ("LATIN7", &["ISO885913"]),
    ("LATIN8", &["ISO885914"]),
    ("LATIN9", &["ISO885915"]),
    ("LATIN10", &["ISO885916"]),
    ("KOI8R", &["KOI8"]),
    ("WIN866", &["ALT"]),
    ("WIN1251", &["WIN"]),
    ("WIN1258", &["ABC", "TCVN", "TCVN5712", "VSCII"]),
];
