//! Tokens as PostgreSQL's own lexer sees them.

use std::ops::Range;

use pg_query::protobuf::{KeywordKind, Token as Type};

pub struct Token<'a> {
    pub class: Class,
    pub spelling: &'a str,
    pub range: Range<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    String,
    Number,
    Parameter,
    /// Also a keyword that may name a column.
    Name,
    Reserved,
    Symbol,
}

/// The tokens of `sql` without its comments, or none if it cannot be read.
pub fn tokens(sql: &str) -> Vec<Token<'_>> {
    let scanned = pg_query::scan_tokens(sql).unwrap_or_default();
    let classify = |token: &pg_query::protobuf::ScanToken| {
        let class = match (token.token(), token.keyword_kind()) {
            (Type::CComment | Type::SqlComment, _) => return None,
            (Type::Sconst | Type::Usconst | Type::Bconst | Type::Xconst, _) => Class::String,
            (Type::Iconst | Type::Fconst, _) => Class::Number,
            (Type::Param, _) => Class::Parameter,
            (Type::Ident | Type::Uident, _)
            | (_, KeywordKind::UnreservedKeyword | KeywordKind::ColNameKeyword) => Class::Name,
            (_, KeywordKind::NoKeyword) => Class::Symbol,
            _ => Class::Reserved,
        };
        let range = token.start as usize..token.end as usize;
        Some(Token { class, spelling: sql.get(range.clone())?, range })
    };
    scanned.iter().filter_map(classify).collect()
}
