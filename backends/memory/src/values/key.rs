//! Values as bytes that order as the values do.

use std::cmp::Ordering;

use bson::spec::ElementType as Kind;
use smallvec::SmallVec;

use super::{
    Collation, Doc, Number, Value,
    decimal::{Decimal, EXPONENT_BIAS},
    order::code_and_scope,
    rank,
};

/// A sequence of values, encoded so that comparing or hashing the bytes agrees with
/// [`compare`](super::compare). No value's encoding is a prefix of another's, and none starts with
/// 0 or 255, in either direction.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Key(SmallVec<[u8; 32]>);

/// Byte order. Most keys differ in their first eight bytes, and comparing those avoids `memcmp`.
impl Ord for Key {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let head = |key: &Self| key.0.first_chunk().map(|bytes| u64::from_be_bytes(*bytes));
        match (head(self), head(other)) {
            (Some(own), Some(others)) if own != others => own.cmp(&others),
            _ => self.0.cmp(&other.0),
        }
    }
}

impl PartialOrd for Key {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Key {
    pub fn of(value: Value<'_>, collation: &Collation) -> Self {
        let mut key = Self::default();
        key.push(value, collation);
        key
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(SmallVec::from_slice(bytes))
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn push(&mut self, value: Value<'_>, collation: &Collation) {
        self.0.push(rank(value.kind));
        self.push_content(value, collation);
    }

    /// Appends a value so that it orders backwards if `descending`.
    pub fn push_directed(&mut self, value: Value<'_>, descending: bool, collation: &Collation) {
        let start = self.0.len();
        self.push(value, collation);
        if descending {
            self.invert_from(start);
        }
    }

    pub fn push_bytes(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    /// This key followed by `other`.
    pub fn then(&self, other: &Self) -> Self {
        let mut both = Self::from_bytes(&self.0);
        both.push_bytes(&other.0);
        both
    }

    /// The least bytes above every key that starts with these.
    pub fn successor(&self) -> Self {
        let Some(last) = self.0.iter().rposition(|&byte| byte != u8::MAX) else {
            return Self::from_bytes(&[u8::MAX]);
        };
        let mut next = Self::from_bytes(&self.0[..=last]);
        next.0[last] += 1;
        next
    }

    /// Reverses the order of what follows the first `start` bytes.
    pub fn invert_from(&mut self, start: usize) {
        self.0[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }

    fn push_content(&mut self, value: Value<'_>, collation: &Collation) {
        match value.kind {
            Kind::Int32 | Kind::Int64 | Kind::Double | Kind::Decimal128 => self.push_number(value),
            Kind::String | Kind::Symbol => self.push_text(&collation.sort_key(value.text())),
            Kind::EmbeddedDocument | Kind::Array => {
                self.push_fields(Doc::trusted(value.bytes), collation);
            }
            Kind::DateTime => {
                self.push_bytes(&(u64::from_le_bytes(value.fixed()) ^ SIGN).to_be_bytes());
            }
            Kind::Timestamp => self.push_bytes(&u64::from_le_bytes(value.fixed()).to_be_bytes()),
            Kind::Binary | Kind::DbPointer => {
                self.push_bytes(&(value.bytes.len() as u32).to_be_bytes());
                self.push_bytes(&value.bytes[4..]);
            }
            Kind::JavaScriptCode => self.push_text(value.text()),
            Kind::JavaScriptCodeWithScope => {
                let (code, scope) = code_and_scope(value);
                self.push_text(code);
                self.push_fields(scope, &Collation::SIMPLE);
            }
            _ => self.push_bytes(value.bytes),
        }
    }

    fn push_fields(&mut self, document: Doc<'_>, collation: &Collation) {
        for (name, value) in document.iter() {
            self.0.push(rank(value.kind));
            self.push_bytes(name);
            self.0.push(0);
            self.push_content(value, collation);
        }
        self.0.push(0);
    }

    /// Zero ends the text, so bytes 0 and 1 within it become 1 1 and 1 2.
    fn push_text(&mut self, mut text: &[u8]) {
        while let Some(at) = text.iter().position(|&byte| byte < 2) {
            self.push_bytes(&text[..at]);
            self.push_bytes(&[1, text[at] + 1]);
            text = &text[at + 1..];
        }
        self.push_bytes(text);
        self.0.push(0);
    }

    /// Writes the nearest double, then whether the number is below, at or above it. Several longs
    /// or decimals can round to one double, so an inexact number also gets its digits.
    fn push_number(&mut self, value: Value<'_>) {
        let Some(number) = value.as_number() else { return };
        let nearest = number.to_f64();
        let bits = match nearest {
            _ if nearest.is_nan() => 0,
            0.0 => SIGN,
            ..0.0 => !nearest.to_bits(),
            _ => nearest.to_bits() | SIGN,
        };
        let is_exact = value.kind != Kind::Decimal128 && nearest.abs() < (1u64 << 53) as f64;
        let side = if is_exact { Ordering::Equal } else { number.cmp(&Number::Double(nearest)) };
        self.push_bytes(&bits.to_be_bytes());
        self.0.push((side as i8 + 1) as u8);
        if side.is_ne() {
            self.push_digits(number.to_decimal());
        }
    }

    /// Writes the exponent and digits, scaled so that equal numbers get equal bytes. Not for zero.
    fn push_digits(&mut self, number: Decimal) {
        let Some((coefficient, exponent)) = number.parts() else { return };
        let magnitude = coefficient.checked_ilog10().unwrap_or(0);
        let start = self.0.len();
        self.push_bytes(&((exponent + EXPONENT_BIAS) as u32 + magnitude).to_be_bytes());
        self.push_bytes(&(coefficient * 10u128.pow(34 - magnitude)).to_be_bytes());
        if number.is_negative() {
            self.invert_from(start);
        }
    }
}

const SIGN: u64 = 1 << 63;
