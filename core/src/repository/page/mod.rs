//! Pages of a query's results. A cursor holds the sort values of the row that a page starts after.
//! A numbered page skips the rows before it instead.

mod calls;
mod pager;
mod position;
mod stretches;

pub use calls::{FindPage, Numbered, Paged, WithTotal};
use serde::{Deserialize, Serialize};

use crate::value::{Token, token};

/// One page of a query's results.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Page<T> {
    /// The rows, in the order of the sort, whichever way the page was reached.
    pub items: Vec<T>,
    /// The way to the page after this one, if there are rows after it.
    pub next: Option<PageCursor>,
    /// The way to the page before this one, if there are rows before it.
    pub previous: Option<PageCursor>,
}

impl<T> Page<T> {
    /// The same page with other items, such as what an API shows of each.
    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Page<U> {
        let Self { items, next, previous } = self;
        Page { items: items.into_iter().map(convert).collect(), next, previous }
    }
}

/// Where a page starts, and which way it goes. It prints, parses and serializes as URL-safe text.
///
/// It holds the `_id` and the sort values of one row, unencrypted. It is safe to take from a
/// client: a forged one can only name another position among the rows that the query matches.
#[derive(Clone, PartialEq)]
pub struct PageCursor(pub(super) Token);

token!(PageCursor, "page cursor");

/// A [`Page`], with the number of rows on all the pages together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CountedPage<T> {
    /// The rows, in the order of the sort, whichever way the page was reached.
    pub items: Vec<T>,
    /// The way to the page after this one, if there are rows after it.
    pub next: Option<PageCursor>,
    /// The way to the page before this one, if there are rows before it.
    pub previous: Option<PageCursor>,
    /// How many rows match.
    pub total: u64,
}

impl<T> CountedPage<T> {
    /// The same page with other items, such as what an API shows of each.
    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> CountedPage<U> {
        let Self { items, next, previous, total } = self;
        CountedPage { items: items.into_iter().map(convert).collect(), next, previous, total }
    }
}

/// One of the numbered pages of a query's results.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NumberedPage<T> {
    /// The rows. A page past the last has none.
    pub items: Vec<T>,
    /// Which page this is. The first is 1.
    pub number: u32,
    /// How many pages have rows.
    pub pages: u64,
    /// How many rows match.
    pub total: u64,
}

impl<T> NumberedPage<T> {
    /// The same page with other items, such as what an API shows of each.
    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> NumberedPage<U> {
        let Self { items, number, pages, total } = self;
        NumberedPage { items: items.into_iter().map(convert).collect(), number, pages, total }
    }
}
