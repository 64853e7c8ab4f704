//! The types that serde lacks, which bson presents as small maps: `{"$oid": "…"}`.

use base64::{Engine, prelude::BASE64_STANDARD};
use bson::{oid::ObjectId, spec::ElementType as Kind};
use serde::de::{DeserializeSeed, Deserializer, MapAccess, Visitor};

use super::{Failure, Result, Value, framing, hints, malformed};
use crate::value::keys::Key;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// Bytes and long numbers are text, as in Extended JSON.
    Json,
    /// For bson's raw types.
    Raw,
}

/// What one of the maps holds.
#[derive(Clone, Copy)]
enum Part<'de> {
    Name(&'static str),
    Text(&'de [u8]),
    Plain(Kind, &'de [u8]),
    /// Bytes that bson lends, and those that it copies.
    Lent(&'de [u8]),
    Copied(&'de [u8]),
    Hex(&'de [u8]),
    Base64(&'de [u8]),
    Digits,
    U8(u8),
    U32(u32),
    /// The inner map, of a type that has two levels.
    Body,
}

type Entry<'de> = Option<(&'static str, Part<'de>)>;

pub(super) struct Entries<'de, 'a> {
    unread: [Entry<'de>; 2],
    current: Reader<'de, 'a>,
}

impl<'de, 'a> Entries<'de, 'a> {
    #[inline]
    fn new(whole: Value<'de, 'a>, style: Style, unread: Option<[Entry<'de>; 2]>) -> Result<Self> {
        let current = Reader { part: Part::Name(""), whole, style };
        Ok(Self { unread: unread.ok_or_else(malformed)?, current })
    }

    #[inline]
    pub(super) fn of(whole: Value<'de, 'a>, style: Style) -> Result<Self> {
        Self::new(whole, style, outer(whole.kind, whole.bytes, style))
    }
}

fn outer(kind: Kind, bytes: &[u8], style: Style) -> Option<[Entry<'_>; 2]> {
    let one = Part::Plain(Kind::Int32, &[1, 0, 0, 0]);
    let entry = match (kind, style) {
        (Kind::ObjectId, Style::Json) => ("$oid", Part::Hex(bytes)),
        (Kind::ObjectId, Style::Raw) => ("$oid", Part::Copied(bytes)),
        (Kind::DateTime, Style::Json) => ("$date", Part::Body),
        (Kind::DateTime, Style::Raw) => ("$date", Part::Plain(Kind::Int64, bytes)),
        (Kind::Decimal128, _) => ("$numberDecimalBytes", Part::Copied(bytes)),
        (Kind::EmbeddedDocument, _) => (hints::RAW_DOCUMENT, Part::Lent(bytes)),
        (Kind::Array, _) => (hints::RAW_ARRAY, Part::Lent(bytes)),
        (Kind::Binary, _) => ("$binary", Part::Body),
        (Kind::Timestamp, _) => ("$timestamp", Part::Body),
        (Kind::RegularExpression, _) => ("$regularExpression", Part::Body),
        (Kind::DbPointer, _) => ("$dbPointer", Part::Body),
        (Kind::Undefined, _) => ("$undefined", Part::Plain(Kind::Boolean, &[1])),
        (Kind::MinKey, _) => ("$minKey", one),
        (Kind::MaxKey, _) => ("$maxKey", one),
        (Kind::Symbol, _) => ("$symbol", Part::Text(framing::content(bytes)?)),
        (Kind::JavaScriptCode, _) => ("$code", Part::Text(framing::content(bytes)?)),
        (Kind::JavaScriptCodeWithScope, _) => {
            let (code, scope) = framing::code_and_scope(bytes)?;
            let code = Part::Text(framing::content(code)?);
            let scope = Part::Plain(Kind::EmbeddedDocument, scope);
            return Some([Some(("$code", code)), Some(("$scope", scope))]);
        }
        _ => return None,
    };
    Some([Some(entry), None])
}

fn inner(kind: Kind, bytes: &[u8], style: Style) -> Option<[Entry<'_>; 2]> {
    let entries = match kind {
        Kind::DateTime => return Some([Some(("$numberLong", Part::Digits)), None]),
        Kind::Binary => match (framing::binary(bytes)?, style) {
            ((_, content), Style::Json) => {
                [("subType", Part::Hex(&bytes[4..5])), ("base64", Part::Base64(content))]
            }
            ((subtype, content), Style::Raw) => {
                [("subType", Part::U8(subtype)), ("bytes", Part::Lent(content))]
            }
        },
        Kind::Timestamp => {
            let [increment, time] = [bytes.first_chunk()?, bytes.last_chunk()?]
                .map(|half| Part::U32(u32::from_le_bytes(*half)));
            [("t", time), ("i", increment)]
        }
        Kind::RegularExpression => {
            let (pattern, rest) = framing::split_name(bytes)?;
            [("pattern", Part::Text(pattern)), ("options", Part::Text(rest.split_last()?.1))]
        }
        _ => {
            let (name, id) = framing::split_value(Kind::String, bytes)?;
            let name = Part::Text(framing::content(name)?);
            [("$ref", name), ("$id", Part::Plain(Kind::ObjectId, id))]
        }
    };
    Some(entries.map(Some))
}

impl<'de> MapAccess<'de> for Entries<'de, '_> {
    type Error = Failure;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>> {
        let Some((name, part)) = self.unread.iter_mut().find_map(Option::take) else {
            return Ok(None);
        };
        self.current.part = part;
        seed.deserialize(Key(Reader { part: Part::Name(name), ..self.current })).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value> {
        seed.deserialize(self.current)
    }
}

#[derive(Clone, Copy)]
struct Reader<'de, 'a> {
    part: Part<'de>,
    whole: Value<'de, 'a>,
    style: Style,
}

impl<'de> Deserializer<'de> for Reader<'de, '_> {
    type Error = Failure;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let Self { part, whole, style } = self;
        match part {
            Part::Name(name) => visitor.visit_borrowed_str(name),
            Part::Text(text) => whole.visit_text(text, visitor),
            Part::Plain(kind, bytes) => match style {
                Style::Json => Value { kind, bytes, ..whole }.visit(visitor),
                Style::Raw => Value { kind, bytes, ..whole }.visit_raw(visitor),
            },
            Part::Lent(bytes) => visitor.visit_borrowed_bytes(bytes),
            Part::Copied(bytes) => visitor.visit_bytes(bytes),
            Part::Hex(bytes) => visitor.visit_string(match bytes.try_into() {
                Ok(id) => ObjectId::from_bytes(id).to_hex(),
                Err(_) => format!("{:02x}", bytes[0]),
            }),
            Part::Base64(bytes) => visitor.visit_string(BASE64_STANDARD.encode(bytes)),
            Part::Digits => visitor.visit_string(i64::from_le_bytes(whole.fixed()?).to_string()),
            Part::U8(number) => visitor.visit_u8(number),
            Part::U32(number) => visitor.visit_u32(number),
            Part::Body => visitor.visit_map(Entries::new(
                whole,
                style,
                inner(whole.kind, whole.bytes, style),
            )?),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        use Part::*;
        match (self.part, self.whole.kind) {
            (Lent(_) | Copied(_) | Hex(_) | Base64(_) | U8(_) | U32(_), _)
            | (Body, Kind::Binary | Kind::Timestamp) => self.deserialize_any(visitor),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn is_human_readable(&self) -> bool {
        let is_inside_code = self.whole.kind == Kind::JavaScriptCodeWithScope;
        is_inside_code && self.whole.is_human_readable && !matches!(self.part, Part::Name(_))
    }

    serde::forward_to_deserialize_any! {
        bool u8 u16 u32 u64 i8 i16 i32 i64 f32 f64 char str string seq bytes byte_buf map struct
        option unit ignored_any unit_struct tuple_struct tuple enum identifier
    }
}
