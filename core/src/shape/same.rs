//! Whether two stored values decode to equal ones.

use std::collections::BTreeSet;

use bson::{RawBson, RawBsonRef, RawDocumentBuf, oid::ObjectId};

use super::{FieldInfo, Mark, Scalar, Shape, UNKNOWN, forms::utc_spellings};
use crate::value::{Digits, fingerprint, raw};

type Members = indexmap::IndexSet<Vec<u8>, std::hash::RandomState>;

/// Whether two values are told apart by what `==` ignores: the order of a map or a set that keeps
/// one, and the trailing zeros of a decimal.
#[derive(Clone, Copy, PartialEq)]
enum Detail {
    Counts,
    Ignored,
}

impl Shape {
    /// Whether a program could not tell the two apart.
    pub(crate) fn same(&self, a: RawBsonRef<'_>, b: RawBsonRef<'_>) -> bool {
        match (self.as_struct(), a, b) {
            _ if a == b => true,
            // Most fields of a changed struct still have their bytes, and need no fingerprint.
            (Some(info), RawBsonRef::Document(_), RawBsonRef::Document(_))
                if info.open().next().is_none() =>
            {
                info.named().all(|field| match [a, b].map(|it| field.value_in(it)) {
                    [Some(a), Some(b)] => field.shape.same(a, b),
                    [a, b] => a == b || field.fingerprint(a) == field.fingerprint(b),
                })
            }
            _ => self.bytes(a, Detail::Counts) == self.bytes(b, Detail::Counts),
        }
    }

    /// Bytes that are equal for two stored values if those decode to equal ones.
    pub(crate) fn fingerprint(&self, value: RawBsonRef<'_>) -> Vec<u8> {
        self.bytes(value, Detail::Ignored)
    }

    fn bytes(&self, value: RawBsonRef<'_>, detail: Detail) -> Vec<u8> {
        let arranged = |parts: &mut dyn Iterator<Item = Vec<u8>>| {
            let keeps_order = detail == Detail::Counts && self.is_marked(Mark::KeepsOrder);
            if keeps_order {
                Members::from_iter(parts).into_iter().collect()
            } else {
                sorted(parts)
            }
        };
        let entries = |shape: &Self, entries: Vec<(&str, RawBsonRef<'_>)>| {
            let entry = |(name, value): (&str, _)| {
                joined(b'e', vec![name.as_bytes().to_vec(), shape.bytes(value, detail)])
            };
            joined(b'm', arranged(&mut entries.into_iter().map(entry)))
        };
        let items =
            || raw::items_of(value).enumerate().map(|(at, it)| self.item_at(at).bytes(it, detail));
        if let Some(variant) = self.as_enum().and_then(|info| info.variant_of(value)) {
            let has_fields = !variant.is_other && !variant.is_text();
            let fields = has_fields.then(|| variant.shape.bytes(value, detail));
            return joined(
                b'v',
                [variant.name.as_bytes().to_vec()].into_iter().chain(fields).collect(),
            );
        }
        match (self.present(), value) {
            (Self::Struct(describe), RawBsonRef::Document(_)) => {
                let info = describe();
                let named = info.named().map(|field| field.bytes(field.value_in(value), detail));
                let enums = info.open_enums().map(|shape| shape.bytes(value, detail));
                let rest = info.open_rest().map(|it| entries(it.shape.item(), info.rest(value)));
                joined(b's', named.chain(enums).chain(rest).collect())
            }
            (_, RawBsonRef::Document(_)) => entries(self.item(), raw::fields_of(value).collect()),
            (Self::Set(_), RawBsonRef::Array(_)) => joined(b'a', arranged(&mut items())),
            (_, RawBsonRef::Array(_)) => joined(b'a', items().collect()),
            (Self::Enum { names, other: Some(other) }, RawBsonRef::String(name))
                if !names.contains(&name) =>
            {
                UNKNOWN.fingerprint(other.as_str().into())
            }
            (_, RawBsonRef::Undefined) => UNKNOWN.fingerprint(RawBsonRef::Null),
            (Self::Scalar(Scalar::ObjectId), RawBsonRef::String(text))
                if let Ok(id) = ObjectId::parse_str(text) =>
            {
                UNKNOWN.fingerprint(id.into())
            }
            (Self::Scalar(Scalar::DateText), RawBsonRef::String(text))
                if let Some(first) = utc_spellings(text).first() =>
            {
                UNKNOWN.fingerprint(first.as_str().into())
            }
            (Self::Scalar(Scalar::Single), RawBsonRef::Double(number)) => {
                UNKNOWN.fingerprint(f64::from(number as f32).into())
            }
            (Self::Scalar(Scalar::ShortDecimal), _)
                if detail == Detail::Ignored
                    && let Some(digits) = Digits::of_number(value) =>
            {
                UNKNOWN.fingerprint(RawBsonRef::Decimal128(digits.trimmed().into()))
            }
            _ => {
                let mut bytes = Vec::new();
                fingerprint(value, &mut bytes);
                bytes
            }
        }
    }

    /// Whether a struct or a map that is stored with no fields decodes to this value.
    pub(crate) fn is_empty_value(&self, value: &RawBson) -> bool {
        let empty = RawDocumentBuf::new();
        self.as_struct().is_none_or(|info| info.named().all(FieldInfo::may_be_missing))
            && self.same(value.as_raw_bson_ref(), RawBsonRef::Document(&empty))
    }
}

impl FieldInfo {
    /// The fingerprint of the field's stored value or, if it is missing, of its default.
    pub(crate) fn fingerprint(&self, stored: Option<RawBsonRef<'_>>) -> Vec<u8> {
        self.bytes(stored, Detail::Ignored)
    }

    fn bytes(&self, stored: Option<RawBsonRef<'_>>, detail: Detail) -> Vec<u8> {
        match stored {
            Some(value) => self.shape.bytes(value, detail),
            None => {
                self.shape.bytes(self.default().unwrap_or(RawBson::Null).as_raw_bson_ref(), detail)
            }
        }
    }

    /// Whether two encodings of the field differ only because a hash set inside a type with no
    /// derive came out in two orders.
    pub(crate) fn is_reshuffled(&self, a: RawBsonRef<'_>, b: RawBsonRef<'_>) -> bool {
        /// Two elements keep their order this often by chance once in four billion times.
        const TRIES: usize = 32;
        let shuffles = || self.coerce(a).is_ok_and(|it| !self.shape.same(it.as_raw_bson_ref(), a));
        in_any_order(a) == in_any_order(b) && (0..TRIES).any(|_| shuffles())
    }
}

fn in_any_order(value: RawBsonRef<'_>) -> Vec<u8> {
    let entry = |(name, value): (&str, _)| [name.as_bytes(), &in_any_order(value)].concat();
    match value {
        RawBsonRef::Document(_) => joined(b'm', sorted(raw::fields_of(value).map(entry))),
        RawBsonRef::Array(_) => joined(b'a', sorted(raw::items_of(value).map(in_any_order))),
        scalar => UNKNOWN.fingerprint(scalar),
    }
}

fn sorted(parts: impl Iterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
    BTreeSet::from_iter(parts).into_iter().collect()
}

fn joined(tag: u8, parts: Vec<Vec<u8>>) -> Vec<u8> {
    let mut bytes = vec![tag];
    for part in parts {
        bytes.extend((part.len() as u32).to_le_bytes());
        bytes.extend(part);
    }
    bytes
}
