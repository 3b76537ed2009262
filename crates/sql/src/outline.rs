//! What is left of a statement without its lists of columns, which an ORM rewrites whenever a
//! model gains or loses a field.

use std::collections::BTreeSet;

use crate::keyword::Keyword;
use crate::lexer::{Class, Lexer};
use crate::text::GAP;
use crate::{Dialect, hash};

/// ```
/// use pgtally_sql::Outline;
///
/// let before = Outline::of("SELECT t.id, t.name FROM t WHERE t.code = $1").unwrap();
/// let after = Outline::of("SELECT t.id, t.name, t.note FROM t WHERE t.code = $1").unwrap();
/// assert_eq!((before.key, before.overlap(&after)), (after.key, 1.0));
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outline {
    /// The same for statements with the same tables, joins, conditions and order.
    pub key: u64,
    columns: BTreeSet<u64>,
}

impl Outline {
    /// Of a normalised text. `None` if it reads or writes no table.
    pub fn of(text: &str) -> Option<Self> {
        let text = without_cut_words(text);
        let mut lexer = Lexer::new(text.as_bytes(), 0, Dialect::default());
        let (mut key, mut columns) = (hash::START, BTreeSet::new());
        let first = lexer.token.keyword;
        let mut has_table = matches!(first, Keyword::Insert | Keyword::Update);
        // The depth of brackets at which the current list began.
        let (mut depth, mut list, mut previous) = (0_isize, None, Keyword::Other);
        while lexer.token.class != Class::End {
            let (token, next) = (lexer.token, lexer.peek());
            depth -= isize::from(token.class == Class::Close);
            let ends_list = |start| depth < start || depth == start && ends_a_list(token.keyword);
            list = list.filter(|&start| !ends_list(start));
            if list.is_none() {
                key = hash::mix(key, token.hash);
                has_table |= token.keyword == Keyword::From;
                list = match token.keyword {
                    Keyword::Select | Keyword::Returning | Keyword::Values => Some(depth),
                    Keyword::Set if first != Keyword::Set => Some(depth),
                    Keyword::By if previous == Keyword::Group => Some(depth),
                    _ if first == Keyword::Insert && token.class == Class::Open => Some(depth + 1),
                    _ => None,
                };
            } else if token.class == Class::Word
                && next.class != Class::Dot
                && token.keyword != Keyword::As
            {
                columns.insert(token.hash);
            }
            depth += isize::from(token.class == Class::Open);
            previous = token.keyword;
            lexer.advance();
        }
        has_table.then_some(Self { key, columns })
    }

    /// The share of the shorter list of columns that is in the longer one too.
    pub fn overlap(&self, other: &Self) -> f64 {
        let fewest = self.columns.len().min(other.columns.len());
        self.columns.intersection(&other.columns).count() as f64 / fewest.max(1) as f64
    }
}

fn ends_a_list(keyword: Keyword) -> bool {
    use Keyword::{
        Except, Fetch, For, From, Having, Intersect, Limit, Offset, On, Order, Returning, Union,
        Where,
    };
    matches!(
        keyword,
        From | Where
            | Having
            | Order
            | Limit
            | Offset
            | Fetch
            | For
            | Returning
            | On
            | Union
            | Except
            | Intersect
    )
}

/// A long text loses its middle at any byte, which may leave half a quoted name on each side.
fn without_cut_words(text: &str) -> String {
    let Some((head, tail)) = text.split_once(GAP) else { return text.to_owned() };
    let head = head.rsplit_once(',').map_or(head, |(whole, _)| whole);
    let tail = tail.split_once(' ').map_or("", |(_, whole)| whole);
    format!("{head}, {tail}")
}
