//! Reading the fields of a command. A field that nobody reads is refused, so none is ignored by
//! oversight.

use atomdoc_core::{Error, Result};
use bson::{RawBsonRef, RawDocument, RawDocumentBuf};

use crate::message::Sequence;

/// The most writes in one command, which also bounds every other list.
pub const MAX_LIST: usize = 100_000;

/// Far more than any command has.
const MAX_FIELDS: usize = 100;

/// The fields that have not been read yet.
pub struct Arguments<'a> {
    fields: Vec<(&'a str, RawBsonRef<'a>)>,
    sequences: Vec<Sequence<'a>>,
}

impl<'a> Arguments<'a> {
    pub fn of(document: &'a RawDocument) -> Result<Self> {
        Self::with_sequences(document, Vec::new())
    }

    pub fn with_sequences(document: &'a RawDocument, sequences: Vec<Sequence<'a>>) -> Result<Self> {
        match Vec::from_iter(fields(document).take(MAX_FIELDS + 1)) {
            fields if fields.len() <= MAX_FIELDS => Ok(Self { fields, sequences }),
            _ => Err(Error::server(9, "the command has too many fields")),
        }
    }

    /// The field that names a command, or the kind of a write.
    pub fn first(&mut self) -> Result<(&'a str, RawBsonRef<'a>)> {
        let first = (!self.fields.is_empty()).then(|| self.fields.remove(0));
        first.ok_or_else(|| Error::server(9, "a command cannot be empty"))
    }

    /// A null is as good as absent.
    pub fn get<T: Argument<'a>>(&mut self, name: &str) -> Result<Option<T>> {
        let at = self.fields.iter().position(|(own, _)| *own == name);
        let value = at.map(|at| self.fields.remove(at).1).filter(|it| *it != RawBsonRef::Null);
        value.map(|value| read(name, value)).transpose()
    }

    pub fn require<T: Argument<'a>>(&mut self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| missing(name))
    }

    pub fn or_default<T: Argument<'a> + Default>(&mut self, name: &str) -> Result<T> {
        self.get(name).map(Option::unwrap_or_default)
    }

    /// A number that cannot be negative.
    pub fn count(&mut self, name: &str) -> Result<Option<u64>> {
        let negative = |_| Error::server(2, format!("`{name}` cannot be negative"));
        self.get::<i64>(name)?.map(|count| count.try_into().map_err(negative)).transpose()
    }

    /// An array, or the sequence of that name.
    pub fn require_list<T: Argument<'a>>(&mut self, name: &str) -> Result<Vec<T>> {
        match self.sequences.iter().position(|it| it.name == name) {
            Some(at) => list(name, self.sequences.remove(at).map(Into::into)),
            None => self.require(name),
        }
    }

    /// Requires a field without reading it. A write that lacks its filter must not match everything.
    pub fn expect(&self, name: &str) -> Result<()> {
        let is_there = self.fields.iter().any(|it| it.0 == name && it.1 != RawBsonRef::Null);
        if is_there { Ok(()) } else { Err(missing(name)) }
    }

    /// Passes over fields that cannot change the answer.
    pub fn ignore(&mut self, names: &[&str]) {
        self.fields.retain(|(name, _)| !names.contains(name));
    }

    /// Refuses any unread field, unless it is null, false or an empty document.
    pub fn finish(self) -> Result<()> {
        let asks = |(_, value): &(_, RawBsonRef<'_>)| match value {
            RawBsonRef::Null | RawBsonRef::Boolean(false) => false,
            RawBsonRef::Document(options) => !options.is_empty(),
            _ => true,
        };
        let fields = self.fields.into_iter().filter(asks).map(|(name, _)| name);
        let mut left = fields.chain(self.sequences.iter().map(|it| it.name));
        left.next().map_or(Ok(()), |name| Err(Error::unsupported(name)))
    }
}

/// The fields of a document that is known to be sound.
pub fn fields(document: &RawDocument) -> impl Iterator<Item = (&str, RawBsonRef<'_>)> {
    document.iter().flatten().map(|(name, value)| (name.as_str(), value))
}

pub fn read<'a, T: Argument<'a>>(name: &str, value: RawBsonRef<'a>) -> Result<T> {
    T::read(name, value)
}

fn list<'a, T: Argument<'a>>(
    name: &str,
    mut items: impl Iterator<Item = RawBsonRef<'a>>,
) -> Result<Vec<T>> {
    let list = items.by_ref().take(MAX_LIST).map(|item| read(name, item)).collect::<Result<_>>()?;
    match items.next() {
        Some(_) => Err(Error::server(16, format!("`{name}` has more than {MAX_LIST} items"))),
        None => Ok(list),
    }
}

pub fn missing(name: &str) -> Error {
    Error::server(40414, format!("`{name}` is missing"))
}

fn mistyped(name: &str, expected: &str) -> Error {
    Error::server(14, format!("`{name}` has the wrong type: expected {expected}"))
}

/// What a field can be read as.
pub trait Argument<'a>: Sized {
    fn read(name: &str, value: RawBsonRef<'a>) -> Result<Self>;
}

impl<'a, T: Argument<'a>> Argument<'a> for Vec<T> {
    fn read(name: &str, value: RawBsonRef<'a>) -> Result<Self> {
        let items = value.as_array().ok_or_else(|| mistyped(name, "an array"))?;
        list(name, items.into_iter().flatten())
    }
}

macro_rules! arguments {
    ($($type:ty, $expected:literal, $from:expr;)*) => {$(
        impl<'a> Argument<'a> for $type {
            fn read(name: &str, value: RawBsonRef<'a>) -> Result<Self> {
                let from: fn(RawBsonRef<'a>) -> Option<Self> = $from;
                from(value).ok_or_else(|| mistyped(name, $expected))
            }
        }
    )*};
}

// Shells send any number as a double, and old tools send flags as numbers.
arguments! {
    RawBsonRef<'a>, "a value", Some;
    &'a str, "a string", |it| it.as_str();
    String, "a string", |it| it.as_str().map(Into::into);
    &'a RawDocument, "a document", |it| it.as_document();
    RawDocumentBuf, "a document", |it| it.as_document().map(ToOwned::to_owned);
    i64, "a number", |it| it.as_i64().or_else(|| Some(number(it)? as i64));
    f64, "a number", number;
    bool, "a boolean", |it| it.as_bool().or_else(|| Some(number(it)? != 0.0));
}

pub fn number(value: RawBsonRef<'_>) -> Option<f64> {
    match value {
        RawBsonRef::Int32(number) => Some(number.into()),
        RawBsonRef::Int64(number) => Some(number as f64),
        RawBsonRef::Double(number) => Some(number),
        RawBsonRef::Decimal128(number) => number.to_string().parse().ok(),
        _ => None,
    }
}
