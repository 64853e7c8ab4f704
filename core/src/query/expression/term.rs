//! An expression without its types, in MongoDB's own words.

use bson::{RawBson, RawDocumentBuf};

use crate::{
    error::{Error, ErrorKind, Result},
    value::{check_bson, raw},
};

/// Leaves room, within the 200 levels that MongoDB reads, for the command around an expression.
const MAX_DEPTH: usize = 150;

/// Building an expression never fails; sending it does.
#[derive(Clone)]
pub(crate) struct Term(pub(crate) Result<RawBson>);

impl Term {
    pub(crate) const NULL: Self = Self(Ok(RawBson::Null));

    /// Syntax, or a constant of the library's own. Users' values go through [`Term::literal`].
    pub(crate) fn word(word: impl Into<RawBson>) -> Self {
        Self(Ok(word.into()))
    }

    pub(crate) fn literal(value: Result<RawBson>) -> Self {
        Self(value).apply("$literal")
    }

    /// The value at a dotted path. The empty path is the whole document.
    pub(crate) fn path(path: &str) -> Self {
        Self::word(if path.is_empty() { "$$ROOT".to_owned() } else { format!("${path}") })
    }

    pub(crate) fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self(items.into_iter().map(|item| item.0).collect::<Result<Vec<_>>>().map(raw::array))
    }

    pub(crate) fn object(fields: impl IntoIterator<Item = (impl AsRef<str>, Self)>) -> Self {
        Self(document(fields).and_then(|document| match check_bson(&document, MAX_DEPTH) {
            Ok(()) => Ok(document.into()),
            Err(_) => Err(Error::new(
                ErrorKind::Limit,
                format!("an expression is nested more than {MAX_DEPTH} deep"),
            )),
        }))
    }

    pub(crate) fn apply(self, operator: &str) -> Self {
        Self::object([(operator, self)])
    }

    pub(crate) fn call(operator: &str, arguments: impl IntoIterator<Item = Self>) -> Self {
        Self::list(arguments).apply(operator)
    }

    /// This value, or the other where this is null or missing.
    pub(crate) fn or(self, other: Self) -> Self {
        Self::call("$ifNull", [self, other])
    }

    pub(crate) fn choose(self, then: Self, otherwise: Self) -> Self {
        Self::call("$cond", [self, then, otherwise])
    }

    /// Whether the value is there and not null.
    pub(crate) fn is_present(&self) -> Self {
        Self::call("$gt", [self.clone(), Self::NULL])
    }

    /// Names the value, so that `body` can use it twice without doubling the expression.
    pub(crate) fn bind(self, name: &str, body: impl FnOnce(Self) -> Self) -> Self {
        let variable = Self::word(format!("$${name}"));
        Self::object([("vars", Self::object([(name, self)])), ("in", body(variable))]).apply("$let")
    }

    /// A document of one field, such as a stage.
    pub(crate) fn under(self, name: &str) -> Result<RawDocumentBuf> {
        document([(name, self)])
    }
}

fn document(fields: impl IntoIterator<Item = (impl AsRef<str>, Term)>) -> Result<RawDocumentBuf> {
    let mut document = RawDocumentBuf::new();
    for (name, term) in fields {
        raw::put(&mut document, name.as_ref(), term.0?.as_raw_bson_ref())?;
    }
    Ok(document)
}
