//! A cache of where array elements lie. BSON reaches an element only by walking to it, so without
//! this a loop that calls `$arrayElemAt` would take quadratic time.

use std::{cell::RefCell, collections::HashMap, ops::Range};

use bson::spec::ElementType as Kind;

use crate::values::{Doc, Value};

/// Keyed by each array's address, so the arrays must not move or be freed while this lives.
#[derive(Default)]
pub(super) struct Positions(RefCell<Option<HashMap<usize, Vec<Element>>>>);

/// A type, and where the bytes lie within their array.
type Element = (Kind, Range<usize>);

/// The elements of an array, by position.
#[derive(Clone, Copy)]
pub(super) struct Indexed<'p, 'a> {
    pub array: Doc<'a>,
    pub positions: Option<&'p Positions>,
}

impl<'a> Indexed<'_, 'a> {
    pub fn len(self) -> usize {
        self.located(<[_]>::len).unwrap_or_else(|| self.array.iter().count())
    }

    pub fn get(self, position: usize) -> Option<Value<'a>> {
        let value = |(kind, bytes)| Value { kind, bytes: &self.array.bytes()[bytes] };
        self.located(|all| all.get(position).cloned().map(value))
            .unwrap_or_else(|| self.array.values().nth(position))
    }

    fn located<T>(self, read: impl FnOnce(&[Element]) -> T) -> Option<T> {
        /// A shorter array is quicker to walk than to look up.
        const LEAST_BYTES: usize = 256;

        let mut known =
            self.positions.filter(|_| self.array.bytes().len() >= LEAST_BYTES)?.0.borrow_mut();
        let origin = self.array.bytes().as_ptr().addr();
        let locate = |value: Value<'_>| {
            let start = value.bytes.as_ptr().addr() - origin;
            (value.kind, start..start + value.bytes.len())
        };
        let all = known.get_or_insert_default().entry(origin);
        Some(read(all.or_insert_with(|| self.array.values().map(locate).collect())))
    }
}
