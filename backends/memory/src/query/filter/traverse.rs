//! How a filter's path finds values, through arrays too.

use atomdoc_core::Result;

use super::Test;
use crate::values::{Collation, Doc, Value, path};

/// Looks for a value that passes a test.
pub struct Search<'a> {
    test: &'a Test,
    collation: &'a Collation,
    /// Where the value was found in the outermost array.
    pub position: Option<usize>,
    forks: path::Forks,
}

impl<'a> Search<'a> {
    pub fn new(test: &'a Test, collation: &'a Collation) -> Self {
        Self { test, collation, position: None, forks: path::Forks::default() }
    }

    #[inline(always)]
    pub fn in_document(&mut self, document: Doc<'_>, path: &[u8]) -> Result<bool> {
        let (head, rest) = path::split(path);
        match (document.get(head), rest) {
            // The usual case, kept apart from the recursion so that it is inlined.
            (Some(value), None) if value.as_array().is_none() => {
                self.test.passes(value, self.collation)
            }
            (value, _) => self.at(value, rest),
        }
    }

    /// Searches from a value that has `rest` of the path still to go.
    pub fn at(&mut self, value: Option<Value<'_>>, rest: Option<&[u8]>) -> Result<bool> {
        let Some(value) = value else { return Ok(self.test.passes_missing()) };
        match (value.as_array(), rest) {
            (None, None) => self.test.passes(value, self.collation),
            (Some(elements), None | Some([])) => self.at_last_array(elements),
            (Some(elements), Some(rest)) => self.through_array(elements, rest),
            (None, Some(rest)) => match value.as_doc() {
                Some(nested) => self.in_document(nested, rest),
                None => Ok(self.test.passes_missing()),
            },
        }
    }

    fn at_last_array(&mut self, elements: Doc<'_>) -> Result<bool> {
        if !matches!(self.test, Test::Size(_)) {
            self.position = self.test.first_passing(elements, self.collation)?;
        }
        Ok(self.position.is_some()
            || (!self.test.is_about_elements()
                && self.test.passes(Value::array(elements), self.collation)?))
    }

    /// The next part of the path may name a field of each element, and also a position.
    fn through_array(&mut self, elements: Doc<'_>, rest: &[u8]) -> Result<bool> {
        if self.forks.is_repeat(elements, rest) {
            return Ok(false);
        }
        let (head, beyond) = path::split(rest);
        let named = path::position(head);
        for (position, element) in elements.values().enumerate() {
            if let Some(nested) = element.as_doc()
                && self.in_document(nested, rest)?
            {
                self.position = Some(position);
                return Ok(true);
            }
            if named != Some(position) {
                continue;
            }
            let found = match (beyond, element.as_doc(), element.as_array()) {
                (None, ..) => self.test.passes(element, self.collation)?,
                (Some(beyond), Some(nested), _) => self.in_document(nested, beyond)?,
                (Some(beyond), _, Some(nested)) => self.through_array(nested, beyond)?,
                _ => false,
            };
            if found {
                return Ok(true);
            }
            self.position = None;
        }
        Ok(false)
    }
}
