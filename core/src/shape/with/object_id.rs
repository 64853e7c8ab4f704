//! Stores a `String` of 24 hexadecimal digits as an `ObjectId`, and leaves it text in JSON.
//!
//! Use it as `#[serde(with = "atomdoc::object_id")]`, also on options, lists and maps of strings.
//! An `_id` that is empty gets a new id when it is inserted. Any other text cannot be stored, and
//! equals nothing in a filter or a key.

use bson::{Bson, oid::ObjectId};
use serde::{Deserializer, Serialize, Serializer, ser};

use super::{OBJECT_ID, Single, Through, arrived, unexpected};
use crate::shape::{Scalar, Shape};

module!(OBJECT_ID);

impl Through<OBJECT_ID> for String {
    fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return serializer.serialize_str(self);
        }
        // Capitals would read back as other text.
        let id = ObjectId::parse_str(self).ok().filter(|id| id.to_hex() == *self);
        let refusal = || ser::Error::custom("an id must be 24 hexadecimal digits in lower case");
        id.ok_or_else(refusal)?.serialize(serializer)
    }

    fn write_field<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.is_empty() && !serializer.is_human_readable() {
            return serializer.serialize_none();
        }
        Through::<OBJECT_ID>::write(self, serializer)
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match arrived(deserializer)? {
            (Bson::ObjectId(id), _) => Ok(id.to_hex()),
            (Bson::Null, _) => Ok(Self::new()),
            (Bson::String(text), true) => Ok(text),
            (Bson::String(text), _)
                if ObjectId::parse_str(&text).is_ok_and(|id| id.to_hex() == text) =>
            {
                Ok(text)
            }
            (other, _) => Err(unexpected("an ObjectId", &other)),
        }
    }

    fn shape() -> Shape {
        Shape::Scalar(Scalar::ObjectId)
    }
}

impl Single<OBJECT_ID> for String {}
