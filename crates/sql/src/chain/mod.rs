//! Finds the terms of `OR`, `AND`, `UNION` and list chains that only repeat earlier ones.
//!
//! A term counts at most twice in its chain. Further ones become [`Cuts`], and the fingerprint
//! is that of the statement without them. So a statement with no third term keeps the
//! fingerprint that it had in version 1.

mod cuts;
mod shapes;

pub(crate) use cuts::{Cut, Cuts, Extent};

use self::shapes::Shapes;
use crate::hash;
use crate::limits::MAX_DEPTH;
use crate::text::MORE;

/// How many terms of one shape count in a chain.
const COUNTED_TERMS: u8 = 2;
/// The hash of a term that has no token yet.
const EMPTY: u64 = 0;

/// What stands between the terms of a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Joiner {
    Union,
    UnionAll,
    /// The comma between the elements of `IN (…)`.
    Element,
    /// The comma between the rows of `VALUES`.
    Row,
    /// The `WHEN` that starts an arm of a `CASE`.
    When,
    Or,
    And,
}

/// How tightly a joiner binds. A term of one level is a chain of the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Union = 1,
    List,
    Or,
    And,
}

/// Follows the chains of one statement. Its scratch space is allocated once.
#[derive(Debug)]
pub(crate) struct Chains {
    /// The innermost open bracket, or the statement itself.
    pub(crate) bracket: Bracket,
    outer: Vec<Bracket>,
    /// The chains that have a joiner and have not ended, innermost last.
    open: Vec<Chain>,
    /// The chain that ended last. After a closing bracket, only if it was all that this held.
    ended: Option<Chain>,
    /// The bracket that closed last.
    closed: Closed,
    pub(crate) cuts: Cuts,
    /// The SQL is a normalised text of version 1, in which `((a))` stands for `((a) OR (a))`.
    pub(crate) is_stored_text: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bracket {
    /// The hash of the current term at each level, without the levels inside it. At index 0 is
    /// what came before them all.
    terms: [u64; 5],
    pub(crate) opener: Opener,
    /// Further `(` straight after the opener, which share this record.
    pub(crate) repeats: usize,
    /// The first query in it has begun.
    pub(crate) has_query: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Opener {
    pub(crate) start: usize,
    pub(crate) hash: u64,
    /// How many frames the walk has open inside it.
    pub(crate) depth: usize,
    /// Its commas separate the elements of `IN (…)`.
    pub(crate) is_list: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Closed {
    hash: u64,
    is_round: bool,
    open: usize,
    close: usize,
}

#[derive(Clone, Copy, Debug)]
struct Chain {
    joiner: Joiner,
    /// The number of brackets around it.
    depth: usize,
    kept: Kept,
    shapes: Shapes,
    /// Where the joiner before the current term starts, and the number of cuts there.
    term_start: usize,
    cuts_before: usize,
    /// Set during the second term if the first was this chain's start, as in `(a OR b) OR c`.
    nested: Option<(Closed, Kept)>,
    /// The cut that removes opening brackets of this chain.
    opening_cut: Option<usize>,
}

/// The terms of a chain that count.
#[derive(Clone, Copy, Debug)]
struct Kept {
    hash: u64,
    last: u64,
}

impl Chain {
    fn new(joiner: Joiner, depth: usize, first: u64) -> Self {
        Self {
            joiner,
            depth,
            kept: Kept { hash: first, last: first },
            shapes: Shapes::default(),
            term_start: 0,
            cuts_before: 0,
            nested: None,
            opening_cut: None,
        }
    }
}

impl Joiner {
    fn level(self) -> Level {
        match self {
            Self::Union | Self::UnionAll => Level::Union,
            Self::Element | Self::Row | Self::When => Level::List,
            Self::Or => Level::Or,
            Self::And => Level::And,
        }
    }

    /// What the text shows for further terms. Rows have a mark of their own.
    fn mark(self) -> &'static str {
        match self {
            Self::Union => " /* UNION ... */",
            Self::UnionAll => " /* UNION ALL ... */",
            Self::Element => MORE,
            Self::Row | Self::When => "",
            Self::Or => " /* OR ... */",
            Self::And => " /* AND ... */",
        }
    }
}

impl Chains {
    pub(crate) fn new() -> Self {
        Self {
            bracket: Bracket::default(),
            outer: Vec::with_capacity(MAX_DEPTH),
            open: Vec::with_capacity(MAX_DEPTH),
            ended: None,
            closed: Closed::default(),
            cuts: Cuts::new(),
            is_stored_text: false,
        }
    }

    pub(crate) fn clear(&mut self) {
        self.outer.clear();
        self.open.clear();
        self.cuts.clear();
        (self.bracket, self.ended, self.closed) = Default::default();
    }

    /// Adds the hash of some tokens to the innermost term.
    #[inline]
    pub(crate) fn add(&mut self, hash: u64) {
        append(&mut self.bracket.terms[Level::And as usize], hash);
    }

    pub(crate) fn is_at_bracket_start(&self) -> bool {
        self.bracket.terms == [EMPTY; 5]
            && self.open.last().is_none_or(|chain| chain.depth < self.outer.len())
    }

    /// Takes a joiner that starts at `at`.
    pub(crate) fn join(&mut self, joiner: Joiner, at: usize) {
        let level = joiner.level();
        self.end_inside(level as usize, at);
        match self.current(level as usize) {
            Some(current) if current == joiner => self.end_term(at),
            Some(_) => return self.interrupt(level, joiner as u64, at),
            None if self.open.len() == MAX_DEPTH => return self.end(level, joiner as u64, at),
            None => self.start_chain(joiner),
        }
        if let Some(chain) = self.open.last_mut() {
            (chain.term_start, chain.cuts_before) = (at, self.cuts.len());
        }
    }

    /// Takes a token at `at` that ends the chains of `level` and inside it.
    pub(crate) fn end(&mut self, level: Level, hash: u64, at: usize) {
        self.end_inside(level as usize - 1, at);
        append(&mut self.bracket.terms[level as usize - 1], hash);
    }

    /// Like [`end`](Self::end), but the term that follows is like no other, as after `EXCEPT`.
    pub(crate) fn interrupt(&mut self, level: Level, hash: u64, at: usize) {
        self.end_inside(level as usize - 1, at);
        self.bracket.terms[level as usize] = hash::mix(hash::START, hash);
    }

    /// Sets what came before a query, such as `INSERT INTO t`, apart from its first arm.
    pub(crate) fn start_query(&mut self, at: usize) {
        self.end_inside(Level::Union as usize, at);
        if self.current(Level::Union as usize).is_none() {
            self.end_inside(0, at);
        }
    }

    pub(crate) fn open(&mut self, opener: Opener) {
        let inner = Bracket { opener, ..Bracket::default() };
        self.outer.push(std::mem::replace(&mut self.bracket, inner));
    }

    /// Ends the innermost bracket at `at`, or the statement if none is open.
    pub(crate) fn close(&mut self, at: usize) {
        self.ended = None;
        self.end_inside(0, at);
        let Bracket { terms: [inside, ..], opener, repeats, .. } = self.bracket;
        self.ended.take_if(|chain| chain.kept.hash != inside);
        if self.is_stored_text && self.ended.is_none() && self.is_bracketed(inside) {
            let chain = self.ended.insert(Chain::new(Joiner::Or, self.outer.len(), inside));
            chain.shapes.counts(inside).keep();
            chain.shapes.counts(inside).see();
        }
        self.closed = Closed {
            hash: hash::mix(hash::mix(hash::START, opener.hash), inside),
            is_round: opener.hash == hash::symbol(b'('),
            open: opener.start,
            close: at,
        };
        self.bracket = match repeats.checked_sub(1) {
            Some(repeats) => Bracket { opener, repeats, ..Bracket::default() },
            None => self.outer.pop().unwrap_or_default(),
        };
        self.add(self.closed.hash);
    }

    /// The joiner of this bracket's chain at `level`, if no chain is open inside that.
    #[inline]
    fn current(&self, level: usize) -> Option<Joiner> {
        let chain = self.open.last().filter(|chain| chain.depth == self.outer.len())?;
        Some(chain.joiner).filter(|joiner| joiner.level() as usize == level)
    }

    /// Ends the chains that bind more tightly than `level`, and adds them to its term.
    fn end_inside(&mut self, level: usize, at: usize) {
        for inner in (level + 1..=Level::And as usize).rev() {
            let whole = if self.current(inner).is_some() {
                self.end_term(at);
                self.ended = self.open.pop();
                self.ended.as_ref().map_or(EMPTY, |chain| chain.kept.hash)
            } else {
                std::mem::take(&mut self.bracket.terms[inner])
            };
            append(&mut self.bracket.terms[inner - 1], whole);
        }
    }

    fn start_chain(&mut self, joiner: Joiner) {
        let first = std::mem::take(&mut self.bracket.terms[joiner.level() as usize]);
        let mut chain = Chain::new(joiner, self.outer.len(), first);
        let may_nest = self.is_bracketed(first) && joiner.level() != Level::List;
        match self.ended.take() {
            Some(inner) if may_nest && inner.joiner == joiner => {
                (chain.shapes, chain.opening_cut) = (inner.shapes, inner.opening_cut);
                chain.nested = Some((self.closed, inner.kept));
            }
            _ => chain.shapes.counts(first).keep(),
        }
        self.open.push(chain);
    }

    /// Keeps or cuts the term of the innermost chain, which ends at `end`.
    fn end_term(&mut self, end: usize) {
        let Some(&Chain { joiner, .. }) = self.open.last() else { return };
        let term = std::mem::take(&mut self.bracket.terms[joiner.level() as usize]);
        // The walk itself makes one of these if they are neighbours.
        let merges = matches!(joiner, Joiner::Row | Joiner::When)
            || joiner == Joiner::Or && self.is_bracketed(term);
        let (Some(chain), cuts) = (self.open.last_mut(), &mut self.cuts) else { return };
        let nested = chain.nested.take();
        let previous = nested.map_or(chain.kept.last, |(_, inner)| inner.last);
        let counts = *chain.shapes.counts(term);
        let is_surplus = counts.kept >= COUNTED_TERMS && joiner != Joiner::When
            || nested.is_some() && merges && previous == term && counts.seen >= COUNTED_TERMS;

        if is_surplus && cuts.has_room_after(chain.cuts_before) {
            cuts.truncate(chain.cuts_before);
            let mut start = chain.term_start;
            if let Some((bracket, inner)) = nested {
                chain.opening_cut = Some(cuts.add_opening_bracket(chain.opening_cut, bracket.open));
                (chain.kept, start) = (inner, bracket.close);
            }
            return cuts.add_terms(start..end, joiner.mark());
        }
        if let Some((bracket, _)) = nested {
            chain.shapes.counts(bracket.hash).keep();
        }
        let follows_like = previous == term || chain.kept.last == term;
        if merges && chain.kept.last == term {
            return chain.shapes.counts(term).see();
        }
        chain.shapes.counts(term).keep();
        let hash = hash::mix(hash::mix(chain.kept.hash, joiner as u64), term);
        chain.kept = Kept { hash, last: term };
        if follows_like && joiner.level() != Level::List && cuts.has_room_after(cuts.len()) {
            cuts.add_terms(end..end, joiner.mark());
        }
    }

    /// Whether `term`, which has just ended, is all in one pair of round brackets.
    fn is_bracketed(&self, term: u64) -> bool {
        self.closed.is_round && self.closed.hash == term
    }
}

/// A term of one part has that part's hash, so that a lone bracket or chain can be recognised.
#[inline]
fn append(term: &mut u64, part: u64) {
    if part != EMPTY {
        *term = if *term == EMPTY { part } else { hash::mix(hash::mix(hash::LIST, *term), part) };
    }
}
