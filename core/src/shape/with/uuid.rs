//! Stores a `uuid::Uuid` as binary of subtype 4, as other drivers do, and writes it as text in JSON.
//!
//! Use it as `#[serde(with = "atomdoc::uuid")]`, also on options, lists and maps of UUIDs.

use bson::{Binary, Bson, spec::BinarySubtype};
use serde::{Deserializer, Serialize, Serializer, de};
use uuid::Uuid;

use super::{Single, Through, UUID, arrived, unexpected};
use crate::shape::{Scalar, Shape};

module!(UUID);

impl Through<UUID> for Uuid {
    fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.collect_str(self),
            false => bson::Uuid::from_bytes(self.into_bytes()).serialize(serializer),
        }
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match arrived(deserializer)? {
            (Bson::Binary(Binary { subtype: BinarySubtype::Uuid, bytes }), _) => {
                Self::from_slice(&bytes).map_err(de::Error::custom)
            }
            (Bson::String(text), true) => text.parse().map_err(de::Error::custom),
            (other, _) => Err(unexpected("a UUID as binary of subtype 4", &other)),
        }
    }

    fn shape() -> Shape {
        Shape::Scalar(Scalar::Uuid(BinarySubtype::Uuid))
    }
}

impl Single<UUID> for Uuid {}
