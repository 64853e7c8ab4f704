use bson::{RawBsonRef, oid::ObjectId};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Model;
use crate::{
    check::KeyFields,
    error::Result,
    query::{Key, Node},
    value::{decode_value, encode_value},
};

/// How an `_id` is stored. The derives implement it for that field's marker.
#[doc(hidden)]
pub trait IdField: 'static {
    /// Without any `Option` around it.
    type Id: Send + 'static;

    /// By the field's serde attributes.
    fn serialize<S: Serializer>(id: &Self::Id, serializer: S) -> Result<S::Ok, S::Error>;

    fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self::Id, D::Error>;

    fn decode(stored: RawBsonRef<'_>) -> Result<Self::Id>;
}

/// The `_id` that a document gets if its type has none.
pub enum ImplicitId {}

impl IdField for ImplicitId {
    type Id = ObjectId;

    fn serialize<S: Serializer>(id: &ObjectId, serializer: S) -> Result<S::Ok, S::Error> {
        id.serialize(serializer)
    }

    fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectId, D::Error> {
        ObjectId::deserialize(deserializer)
    }

    fn decode(stored: RawBsonRef<'_>) -> Result<ObjectId> {
        stored.as_object_id().map_or_else(|| decode_value(stored), Ok)
    }
}

/// The key of a document whose type has no `_id` field of its own.
pub fn key_by_id<D: Model, Fields: KeyFields>(id: &D::Id) -> Key<D> {
    struct Stored<'a, F: IdField>(&'a F::Id);

    impl<F: IdField> Serialize for Stored<'_, F> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            F::serialize(self.0, serializer)
        }
    }

    let part = |id| match D::shape().field("_id") {
        Some(field) => Node::key_part(field, id),
        None => Node::equal("_id", id),
    };
    Key::<D, Fields>::id(encode_value(&Stored::<D::IdField>(id)).map(part).into()).dynamic()
}
