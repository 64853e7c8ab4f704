//! Views of BSON bytes that were checked once, on the way in, and are trusted from then on.

use bson::{
    Decimal128, RawBson, RawBsonRef, RawDocument, RawDocumentBuf, spec::ElementType as Kind,
};

use super::{Builder, Number, decimal::Decimal};

/// One BSON value: its type, and the bytes that follow its name.
///
/// `==` is identity of type and bytes. MongoDB's equality is [`equal`](super::equal).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Value<'a> {
    pub kind: Kind,
    pub bytes: &'a [u8],
}

impl<'a> Value<'a> {
    pub const NULL: Value<'static> = Value { kind: Kind::Null, bytes: &[] };
    pub const UNDEFINED: Value<'static> = Value { kind: Kind::Undefined, bytes: &[] };

    pub fn document(document: Doc<'a>) -> Self {
        Self { kind: Kind::EmbeddedDocument, bytes: document.0 }
    }

    pub fn array(elements: Doc<'a>) -> Self {
        Self { kind: Kind::Array, bytes: elements.0 }
    }

    pub fn as_doc(self) -> Option<Doc<'a>> {
        (self.kind == Kind::EmbeddedDocument).then_some(Doc(self.bytes))
    }

    pub fn as_array(self) -> Option<Doc<'a>> {
        (self.kind == Kind::Array).then_some(Doc(self.bytes))
    }

    /// The fields of a document, or the elements of an array under their positions.
    pub fn as_container(self) -> Option<Doc<'a>> {
        matches!(self.kind, Kind::EmbeddedDocument | Kind::Array).then_some(Doc(self.bytes))
    }

    pub fn as_str(self) -> Option<&'a str> {
        (self.kind == Kind::String).then(|| utf8(self.text()))
    }

    /// The text of a value known to be a string, a symbol or code.
    pub fn text(self) -> &'a [u8] {
        &self.bytes[4..self.bytes.len() - 1]
    }

    pub fn as_bool(self) -> Option<bool> {
        (self.kind == Kind::Boolean).then(|| self.bytes[0] != 0)
    }

    pub fn as_i32(self) -> Option<i32> {
        (self.kind == Kind::Int32).then(|| i32::from_le_bytes(self.fixed()))
    }

    /// An int or a long.
    pub fn as_i64(self) -> Option<i64> {
        match self.kind {
            Kind::Int32 => Some(i32::from_le_bytes(self.fixed()).into()),
            Kind::Int64 => Some(i64::from_le_bytes(self.fixed())),
            _ => None,
        }
    }

    pub fn as_f64(self) -> Option<f64> {
        (self.kind == Kind::Double).then(|| f64::from_le_bytes(self.fixed()))
    }

    #[inline]
    pub fn as_number(self) -> Option<Number> {
        match self.kind {
            Kind::Int32 => self.as_i32().map(Number::Int),
            Kind::Int64 => self.as_i64().map(Number::Long),
            Kind::Double => self.as_f64().map(Number::Double),
            Kind::Decimal128 => {
                Some(Number::Decimal(Decimal(Decimal128::from_bytes(self.fixed()))))
            }
            _ => None,
        }
    }

    /// A date, in milliseconds since the epoch.
    pub fn as_date(self) -> Option<i64> {
        (self.kind == Kind::DateTime).then(|| i64::from_le_bytes(self.fixed()))
    }

    /// The pattern and the options.
    pub fn as_regex(self) -> Option<(&'a str, &'a str)> {
        (self.kind == Kind::RegularExpression).then(|| {
            let end = until_nul(self.bytes);
            (utf8(&self.bytes[..end]), utf8(&self.bytes[end + 1..self.bytes.len() - 1]))
        })
    }

    /// The subtype and the data.
    pub fn as_binary(self) -> Option<(u8, &'a [u8])> {
        (self.kind == Kind::Binary).then(|| (self.bytes[4], &self.bytes[5..]))
    }

    /// The bytes of a value known to be `N` long.
    pub fn fixed<const N: usize>(self) -> [u8; N] {
        self.bytes.first_chunk().copied().unwrap_or([0; N])
    }

    pub fn is_number(self) -> bool {
        matches!(self.kind, Kind::Int32 | Kind::Int64 | Kind::Double | Kind::Decimal128)
    }

    /// Whether a collation can change how it compares.
    pub fn may_hold_text(self) -> bool {
        matches!(self.kind, Kind::String | Kind::Symbol | Kind::EmbeddedDocument | Kind::Array)
    }

    /// Whether it is null or the deprecated undefined.
    pub fn is_nullish(self) -> bool {
        matches!(self.kind, Kind::Null | Kind::Undefined)
    }

    /// Everything is true but false, null, undefined and zero.
    pub fn is_truthy(self) -> bool {
        self.as_bool()
            .unwrap_or_else(|| !self.is_nullish() && !self.as_number().is_some_and(Number::is_zero))
    }

    pub fn to_raw_bson(self) -> RawBson {
        let mut holder = Builder::new();
        holder.append("", self);
        let holder = holder.finish();
        holder.get("").ok().flatten().map_or(RawBson::Null, RawBsonRef::into)
    }
}

/// A well-formed document or array.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Doc<'a>(&'a [u8]);

impl<'a> Doc<'a> {
    pub const EMPTY: Doc<'static> = Doc(&[5, 0, 0, 0, 0]);

    /// The bytes must have passed `check_bson`, or have come from a [`Builder`].
    pub fn trusted(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    pub fn is_empty(self) -> bool {
        self.0.len() <= 5
    }

    /// The first field of this name.
    #[inline(always)]
    pub fn get(self, name: impl AsRef<[u8]>) -> Option<Value<'a>> {
        let name = name.as_ref();
        // Names are short: a loop beats a call to `memcmp`.
        for (other, value) in self.iter() {
            if other.len() == name.len()
                && other.iter().zip(name).all(|(left, right)| left == right)
            {
                return Some(value);
            }
        }
        None
    }

    #[inline]
    pub fn iter(self) -> Fields<'a> {
        Fields(&self.0[4..])
    }

    /// As [`Doc::iter`], with the names as text, which is slower.
    pub fn fields(self) -> impl Iterator<Item = (&'a str, Value<'a>)> + Clone {
        self.iter().map(|(name, value)| (utf8(name), value))
    }

    pub fn values(self) -> impl Iterator<Item = Value<'a>> + Clone {
        self.iter().map(|(_, value)| value)
    }

    /// The first field.
    pub fn first(self) -> Option<(&'a str, Value<'a>)> {
        self.fields().next()
    }

    pub fn to_buf(self) -> RawDocumentBuf {
        RawDocumentBuf::from_bytes(self.0.to_vec()).unwrap_or_default()
    }
}

impl<'a> From<&'a RawDocument> for Doc<'a> {
    fn from(document: &'a RawDocument) -> Self {
        Self(document.as_bytes())
    }
}

impl<'a> From<&'a RawDocumentBuf> for Doc<'a> {
    fn from(document: &'a RawDocumentBuf) -> Self {
        Self(document.as_bytes())
    }
}

/// The names and values of a [`Doc`], in order.
#[derive(Debug, Clone)]
pub struct Fields<'a>(&'a [u8]);

impl<'a> Iterator for Fields<'a> {
    type Item = (&'a [u8], Value<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (&tag, rest) = self.0.split_first()?;
        let (kind, fixed, prefixed) = LAYOUTS[usize::from(tag)]?;
        let (name, rest) = rest.split_at(until_nul(rest));
        let rest = rest.get(1..)?;
        let length = if prefixed {
            u32::from_le_bytes(*rest.first_chunk()?) as usize + usize::from(fixed)
        } else if kind == Kind::RegularExpression {
            let options = until_nul(rest) + 1;
            options + until_nul(rest.get(options..)?) + 1
        } else {
            usize::from(fixed)
        };
        let (bytes, rest) = rest.split_at_checked(length)?;
        self.0 = rest;
        Some((name, Value { kind, bytes }))
    }
}

/// By type tag: the type, its fixed number of bytes, and whether a length prefix adds to those.
static LAYOUTS: [Option<(Kind, u8, bool)>; 256] = {
    let known = [
        (Kind::Double, 8, false),
        (Kind::String, 4, true),
        (Kind::EmbeddedDocument, 0, true),
        (Kind::Array, 0, true),
        (Kind::Binary, 5, true),
        (Kind::Undefined, 0, false),
        (Kind::ObjectId, 12, false),
        (Kind::Boolean, 1, false),
        (Kind::DateTime, 8, false),
        (Kind::Null, 0, false),
        (Kind::RegularExpression, 0, false),
        (Kind::DbPointer, 16, true),
        (Kind::JavaScriptCode, 4, true),
        (Kind::Symbol, 4, true),
        (Kind::JavaScriptCodeWithScope, 0, true),
        (Kind::Int32, 4, false),
        (Kind::Timestamp, 8, false),
        (Kind::Int64, 8, false),
        (Kind::Decimal128, 16, false),
        (Kind::MaxKey, 0, false),
        (Kind::MinKey, 0, false),
    ];
    let mut layouts = [None; 256];
    let mut at = 0;
    while at < known.len() {
        layouts[known[at].0 as usize] = Some(known[at]);
        at += 1;
    }
    layouts
};

#[inline(always)]
fn until_nul(bytes: &[u8]) -> usize {
    // Most names are short, so test eight bytes at once. The lowest bit set marks the first NUL.
    if let Some(word) = bytes.first_chunk().map(|word| u64::from_le_bytes(*word)) {
        let zeros = word.wrapping_sub(0x0101_0101_0101_0101) & !word & 0x8080_8080_8080_8080;
        if zeros != 0 {
            return zeros.trailing_zeros() as usize / 8;
        }
    }
    bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len())
}

/// Text from checked BSON.
pub fn utf8(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap_or_default()
}

const TYPE_NAMES: [(Kind, &str); 21] = [
    (Kind::Double, "double"),
    (Kind::String, "string"),
    (Kind::EmbeddedDocument, "object"),
    (Kind::Array, "array"),
    (Kind::Binary, "binData"),
    (Kind::Undefined, "undefined"),
    (Kind::ObjectId, "objectId"),
    (Kind::Boolean, "bool"),
    (Kind::DateTime, "date"),
    (Kind::Null, "null"),
    (Kind::RegularExpression, "regex"),
    (Kind::DbPointer, "dbPointer"),
    (Kind::JavaScriptCode, "javascript"),
    (Kind::Symbol, "symbol"),
    (Kind::JavaScriptCodeWithScope, "javascriptWithScope"),
    (Kind::Int32, "int"),
    (Kind::Timestamp, "timestamp"),
    (Kind::Int64, "long"),
    (Kind::Decimal128, "decimal"),
    (Kind::MaxKey, "maxKey"),
    (Kind::MinKey, "minKey"),
];

/// The name that `$type` knows a type by.
pub fn type_name(kind: Kind) -> &'static str {
    TYPE_NAMES.iter().find(|(other, _)| *other == kind).map_or("", |(_, name)| name)
}

/// The type that `$type` knows by this name.
pub fn type_named(name: &str) -> Option<Kind> {
    TYPE_NAMES.iter().find(|(_, other)| *other == name).map(|(kind, _)| *kind)
}
