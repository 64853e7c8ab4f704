//! The result of an expression, and the limits on what one may build.

use atomdoc_core::{Error, ErrorKind, Result, backend::MAX_COMMAND_DEPTH};
use bson::{DateTime, RawDocumentBuf, oid::ObjectId, spec::ElementType as Kind};

use crate::values::{Builder, Doc, Number, OwnedValue, Position, Value, type_name};

/// The memory that the server allows one array or accumulator.
const MAX_VALUE_BYTES: usize = 100 * 1024 * 1024;

/// A value that may be missing, borrowed from the document where it can be.
#[derive(Debug, Clone)]
pub(crate) enum Evaluated<'a> {
    Missing,
    Borrowed(Value<'a>),
    Owned(OwnedValue),
}

impl<'a> Evaluated<'a> {
    pub const NULL: Evaluated<'static> = Evaluated::Borrowed(Value::NULL);

    pub fn date(milliseconds: i64) -> Self {
        DateTime::from_millis(milliseconds).into()
    }

    pub fn array<'e>(elements: impl IntoIterator<Item = Value<'e>>) -> Self {
        Self::Owned(OwnedValue::array(elements))
    }

    pub fn get(&self) -> Option<Value<'_>> {
        match self {
            Self::Missing => None,
            Self::Borrowed(value) => Some(*value),
            Self::Owned(value) => Some(value.view()),
        }
    }

    /// The value, unless it is missing, null or undefined.
    pub fn present(&self) -> Option<Value<'_>> {
        self.get().filter(|value| !value.is_nullish())
    }

    pub fn or_null(&self) -> Value<'_> {
        self.get().unwrap_or(Value::NULL)
    }

    /// The value as comparisons see it: a missing one is undefined, which is below null.
    pub fn comparable(&self) -> Value<'_> {
        self.get().unwrap_or(Value::UNDEFINED)
    }

    pub fn is_true(&self) -> bool {
        self.get().is_some_and(Value::is_truthy)
    }

    pub fn type_name(&self) -> &'static str {
        self.get().map_or("missing", |value| type_name(value.kind))
    }

    pub fn into_owned(self) -> Option<OwnedValue> {
        match self {
            Self::Missing => None,
            Self::Borrowed(value) => Some(value.into()),
            Self::Owned(value) => Some(value),
        }
    }

    /// The same value, no longer borrowed.
    pub fn detach<'b>(self) -> Evaluated<'b> {
        self.into_owned().map_or(Evaluated::Missing, Evaluated::Owned)
    }

    /// A part of the value, copied only if the value is owned.
    pub fn part(&self, select: impl FnOnce(Value<'_>) -> Option<Value<'_>>) -> Self {
        match self {
            Self::Borrowed(value) => select(*value).into(),
            _ => Evaluated::from(self.get().and_then(select)).detach(),
        }
    }
}

impl<'a> From<Option<Value<'a>>> for Evaluated<'a> {
    fn from(value: Option<Value<'a>>) -> Self {
        value.map_or(Self::Missing, Self::Borrowed)
    }
}

macro_rules! from_owned {
    ($($source:ty),*) => {$(
        impl From<$source> for Evaluated<'_> {
            fn from(value: $source) -> Self {
                Self::Owned(value.into())
            }
        }
    )*};
}

from_owned!(bool, i32, i64, f64, &str, Number, DateTime, ObjectId, RawDocumentBuf);

/// An array under construction, which refuses to pass the limit on size.
#[derive(Debug, Clone)]
pub(crate) struct ArrayBuilder {
    elements: Builder,
    length: usize,
}

impl ArrayBuilder {
    pub fn new() -> Self {
        Self { elements: Builder::new(), length: 0 }
    }

    pub fn length(&self) -> usize {
        self.length
    }

    pub fn push(&mut self, element: Value<'_>) -> Result<()> {
        check_size(self.elements.size() + element.bytes.len())?;
        self.elements.append(Position::new(self.length), element);
        self.length += 1;
        Ok(())
    }

    pub fn extend(&mut self, elements: Doc<'_>) -> Result<()> {
        elements.values().try_for_each(|element| self.push(element))
    }

    pub fn finish<'a>(self) -> Evaluated<'a> {
        Evaluated::Owned(OwnedValue::new(Kind::Array, &self.elements.into_bytes()))
    }
}

pub(crate) fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_VALUE_BYTES {
        let message = "a computed value would take more than 100 MiB";
        return Err(Error::new(ErrorKind::Limit, message).with_code(146));
    }
    Ok(())
}

/// Refuses a computed value that is too deep for the code that recurses over values.
pub(crate) fn check_depth(value: Value<'_>) -> Result<()> {
    /// A type, an empty name, a length and an end.
    const LEAST_BYTES_A_LEVEL: usize = 7;

    fn fits(value: Value<'_>, levels: usize) -> bool {
        value.as_container().is_none_or(|container| {
            levels > 0
                && (value.bytes.len() < levels * LEAST_BYTES_A_LEVEL
                    || container.values().all(|nested| fits(nested, levels - 1)))
        })
    }
    match fits(value, MAX_COMMAND_DEPTH) {
        true => Ok(()),
        false => Err(Error::server(15, "a computed value is nested too deeply")),
    }
}
