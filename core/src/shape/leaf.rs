//! The shape of a type that has no derive of ours, as its own `Deserialize` tells it.

use std::cell::Cell;

use bson::{DateTime, RawArrayBuf, RawBson, RawBsonRef, oid::ObjectId, spec::BinarySubtype};
use serde::{
    Deserializer, Serialize,
    de::{DeserializeOwned, Error as _, Visitor, value::Error as Refusal},
};

use super::{Codec, Outside, Range, Scalar, Shape, UNKNOWN};
use crate::{
    error::Result,
    value::{decode_value, encode_value, raw},
};

/// Decodes a value as some type, and encodes it again.
type Coerce<'a> = &'a dyn Fn(RawBsonRef<'_>) -> Result<RawBson>;

/// What a type first asks a deserializer for. That stops it, so it never makes a value.
pub fn expected<T: DeserializeOwned>() -> Shape {
    let shape = Cell::new(UNKNOWN.clone());
    _ = T::deserialize(Listener(&shape, 16));
    shape.into_inner()
}

/// What serde makes of a missing field that has no default: `None`, if the type is an `Option`.
pub(super) fn none<T: DeserializeOwned>() -> Option<T> {
    T::deserialize(Absent).ok()
}

impl Shape {
    pub fn of_leaf<T: Serialize + DeserializeOwned>() -> Self {
        expected::<T>().tried(&|value| encode_value(&decode_value::<T>(value)?))
    }

    /// The shape of a value that is stored through `with`, from what its reader asks for.
    pub fn of_codec<V>(self, codec: Codec<V>) -> Self {
        self.tried(&|value| codec.encode(&(codec.decode)(value)?))
    }

    /// Narrows what a type asks for to what it accepts.
    fn tried(self, coerce: Coerce<'_>) -> Self {
        let stored = |value: &RawBson| coerce(value.as_raw_bson_ref()).ok();
        match self {
            Self::Optional(inner) => Self::Optional(inner.tried(coerce).into()),
            Self::Scalar(Scalar::Whole(range)) => {
                Self::Scalar(Scalar::Whole(range.accepted(|number| stored(&number.into()))))
            }
            Self::Enum { names, .. } => {
                let other = stored(&"\0".into()).and_then(|name| Some(name.as_str()?.to_owned()));
                Self::Enum { names, other }
            }
            Self::Scalar(Scalar::Other) => Self::Scalar(text_or_bytes(stored)),
            // BSON's own types ask for anything, and then refuse what they are not.
            Self::Opaque(Outside::Unknown) => {
                let survives = |value: &RawBson| stored(value).as_ref() == Some(value);
                let uuid = bson::Binary::from_uuid(bson::Uuid::from_bytes([0; 16]));
                if survives(&RawArrayBuf::new().into()) {
                    self
                } else if survives(&raw::decimal("1")) {
                    let is_short = stored(&raw::decimal("1E+30")).is_none();
                    Self::Scalar(if is_short { Scalar::ShortDecimal } else { Scalar::Decimal })
                } else if survives(&ObjectId::from_bytes([0; 12]).into()) {
                    Self::Scalar(Scalar::ObjectId)
                } else if survives(&DateTime::from_millis(0).into()) {
                    // A reader that also takes text has its own idea of what may be stored.
                    Self::Scalar(if stored(&MOMENT.into()).is_none() {
                        Scalar::Date
                    } else {
                        Scalar::Other
                    })
                } else if survives(&uuid.into()) {
                    let is_any_binary = stored(&bytes(1)).is_some();
                    Self::Scalar(if is_any_binary {
                        Scalar::Other
                    } else {
                        Scalar::Uuid(BinarySubtype::Uuid)
                    })
                } else {
                    self
                }
            }
            other => other,
        }
    }
}

const MOMENT: &str = "2020-01-01T00:00:00.000Z";

fn bytes(length: usize) -> RawBson {
    bson::Binary { subtype: BinarySubtype::Generic, bytes: vec![0; length] }.into()
}

/// What a type that asks for text or for bytes is, going by what it stores of each sample.
fn text_or_bytes(stored: impl Fn(&RawBson) -> Option<RawBson>) -> Scalar {
    let survives = |value: RawBson| stored(&value) == Some(value);
    let text = RawBson::from(" Any text ");
    let any_text = stored(&text);
    let moment =
        stored(&MOMENT.into()).filter(|it| it.as_str().is_some() && any_text.as_ref() != Some(it));
    // A module that reads an `ObjectId` into another type asks for its bytes.
    if survives(ObjectId::from_bytes([0; 12]).into()) {
        Scalar::ObjectId
    } else if any_text == Some(text) {
        Scalar::Text
    } else if survives(bytes(16)) && stored(&bytes(1)).is_none() {
        Scalar::Uuid(BinarySubtype::Generic)
    } else if moment.is_some() && moment == stored(&"2020-01-01T00:00:00+00:00".into()) {
        Scalar::DateText
    } else {
        Scalar::Other
    }
}

impl Range {
    /// The part of this range that a type such as `NonZeroU32` or a checked newtype accepts.
    fn accepted(self, stored: impl Fn(i64) -> Option<RawBson>) -> Self {
        let tens = (1..19).map(|power| 10_i64.pow(power));
        let mut samples = [1, 0, -1, self.greatest, self.least].into_iter().chain(tens);
        let Some((known, form)) = samples.find_map(|it| Some((it, stored(it)?))) else {
            return self;
        };
        let furthest = |end: i64| {
            let (mut inside, mut outside) = (known, end);
            if stored(end).is_some() {
                return end;
            }
            while inside.abs_diff(outside) > 1 {
                let middle = inside.midpoint(outside);
                *(if stored(middle).is_some() { &mut inside } else { &mut outside }) = middle;
            }
            inside
        };
        Self {
            least: furthest(self.least),
            greatest: furthest(self.greatest),
            has_zero: stored(0).is_some(),
            is_long: !matches!(form, RawBson::Int32(_)),
        }
    }
}

/// A deserializer that notes what it is asked for. It holds the place for that note, and how many
/// more newtypes it may look into.
struct Listener<'a>(&'a Cell<Shape>, u8);

type Heard<'de, V> = Result<<V as Visitor<'de>>::Value, Refusal>;

impl Listener<'_> {
    fn hear<T>(self, shape: Shape) -> Result<T, Refusal> {
        self.0.set(shape);
        Err(Refusal::custom(""))
    }
}

macro_rules! hears {
    ($($shape:expr => $($method:ident($($ignored:ty),*))*;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, $(_: $ignored,)* _: V) -> Heard<'de, V> {
            self.hear($shape)
        }
    )*)*};
}

fn whole(least: impl Into<i64>, greatest: impl Into<i64>) -> Shape {
    let (least, greatest) = (least.into(), greatest.into());
    Shape::Scalar(Scalar::Whole(Range { least, greatest, has_zero: true, is_long: true }))
}

type Names = &'static [&'static str];

impl<'de> Deserializer<'de> for Listener<'_> {
    type Error = Refusal;

    hears! {
        whole(i8::MIN, i8::MAX) => deserialize_i8();
        whole(i16::MIN, i16::MAX) => deserialize_i16();
        whole(i32::MIN, i32::MAX) => deserialize_i32();
        whole(i64::MIN, i64::MAX) => deserialize_i64();
        whole(0, u8::MAX) => deserialize_u8();
        whole(0, u16::MAX) => deserialize_u16();
        whole(0, u32::MAX) => deserialize_u32();
        whole(0, i64::MAX) => deserialize_u64();
        Shape::Scalar(Scalar::Single) => deserialize_f32();
        Shape::Scalar(Scalar::Double) => deserialize_f64();
        Shape::Scalar(Scalar::Other) => deserialize_bool() deserialize_char() deserialize_str()
            deserialize_string() deserialize_bytes() deserialize_byte_buf();
        Shape::Opaque(Outside::Array) => deserialize_seq() deserialize_tuple(usize)
            deserialize_tuple_struct(&'static str, usize);
        Shape::Opaque(Outside::Document) => deserialize_map() deserialize_struct(&'static str, Names);
        UNKNOWN.clone() => deserialize_any();
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Heard<'de, V> {
        _ = visitor.visit_some(Listener(self.0, self.1));
        let inner = self.0.replace(UNKNOWN.clone());
        self.hear(Shape::Optional(inner.into()))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Heard<'de, V> {
        // A newtype can hold an `Option` of itself, which would never end.
        match self.1.checked_sub(1) {
            Some(left) => visitor.visit_newtype_struct(Listener(self.0, left)),
            None => self.hear(UNKNOWN.clone()),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, names: Names, _: V) -> Heard<'de, V> {
        self.hear(Shape::Enum { names, other: None })
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    serde::forward_to_deserialize_any! { unit unit_struct identifier ignored_any }
}

struct Absent;

impl<'de> Deserializer<'de> for Absent {
    type Error = Refusal;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Heard<'de, V> {
        Err(Refusal::custom(""))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Heard<'de, V> {
        visitor.visit_none()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}
