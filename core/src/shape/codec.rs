use bson::{RawBson, RawBsonRef};
use serde::{Serialize, de::DeserializeOwned};

use super::fields::FieldInfo;
use crate::{
    error::Result,
    value::{decode_plain, encode_plain, is_direct, raw},
};

/// One field's serde attributes, as functions. The derive builds it.
#[doc(hidden)]
pub struct Codec<V> {
    pub(crate) encode: fn(&V) -> Result<RawBson>,
    pub(crate) decode: fn(RawBsonRef<'_>) -> Result<V>,
    /// `skip_serializing_if`.
    pub(crate) omit: Option<fn(&V) -> bool>,
    pub(crate) missing: Missing<V>,
    /// Whether the value is known to be stored as one scalar.
    pub(crate) is_scalar: fn() -> bool,
    /// Makes `None`, if the field is an `Option`.
    pub(crate) none: Option<fn() -> V>,
    /// The `$type` of a partial index on the field, which a filter must repeat to use the index.
    pub(crate) index_type: Option<fn() -> RawBson>,
    /// The fields of the struct that this one is flattened into.
    pub(crate) siblings: Option<fn() -> Vec<FieldInfo>>,
}

/// What a document without the field decodes to.
pub(crate) enum Missing<V> {
    Fails,
    Constant(fn() -> V),
    /// `default = "path"`, which may give another value each time.
    Computed(fn() -> V),
}

impl<V: Serialize + DeserializeOwned + 'static> Codec<V> {
    pub const PLAIN: Self =
        Self { is_scalar: is_direct::<V>, ..Self::new(encode_plain, decode_plain) };
}

impl<V> Codec<V> {
    pub const fn new(
        encode: fn(&V) -> Result<RawBson>,
        decode: fn(RawBsonRef<'_>) -> Result<V>,
    ) -> Self {
        Self {
            encode,
            decode,
            omit: None,
            missing: Missing::Fails,
            is_scalar: || false,
            none: None,
            index_type: None,
            siblings: None,
        }
    }

    pub const fn omit_if(self, omit: fn(&V) -> bool) -> Self {
        Self { omit: Some(omit), ..self }
    }

    pub const fn constant_default(self, default: fn() -> V) -> Self {
        Self { missing: Missing::Constant(default), ..self }
    }

    pub const fn computed_default(self, default: fn() -> V) -> Self {
        Self { missing: Missing::Computed(default), ..self }
    }

    pub const fn optional(self, none: fn() -> V) -> Self {
        Self { none: Some(none), ..self }
    }

    pub const fn indexed_as(self, index_type: fn() -> RawBson) -> Self {
        Self { index_type: Some(index_type), ..self }
    }

    pub const fn flattened_into(self, siblings: fn() -> Vec<FieldInfo>) -> Self {
        Self { siblings: Some(siblings), ..self }
    }

    pub(crate) fn omits(&self, value: &V) -> bool {
        self.omit.is_some_and(|omit| omit(value))
    }

    /// The value as a document stores it: `None` if serde leaves the field out.
    pub(crate) fn store(&self, value: &V) -> Result<Option<RawBson>> {
        if self.omits(value) { Ok(None) } else { (self.encode)(value).map(Some) }
    }

    /// What a document without the field decodes to.
    pub(crate) fn default(&self) -> Option<V> {
        match self.missing {
            Missing::Fails => None,
            Missing::Constant(default) | Missing::Computed(default) => Some(default()),
        }
    }

    /// [`Codec::default`] as it would be stored.
    pub(crate) fn stored_default(&self) -> Option<RawBson> {
        (self.encode)(&self.default()?).ok()
    }

    /// [`Codec::stored_default`], unless it is null.
    pub(crate) fn non_null_default(&self) -> Option<RawBson> {
        self.stored_default().filter(|default| *default != RawBson::Null)
    }

    /// Whether a missing value decodes to something else than an operator would start from.
    pub(crate) fn has_telling_default(&self) -> bool {
        let stored = self.default().map(|default| (self.encode)(&default));
        stored.is_some_and(|stored| stored.as_ref().map_or(true, raw::is_telling))
    }

    /// The stored value that a missing field always stands for.
    pub(crate) fn constant(&self) -> Option<RawBson> {
        match self.missing {
            Missing::Constant(_) => self.stored_default(),
            _ => None,
        }
    }
}

impl<V> Clone for Codec<V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Codec<V> {}

impl<V> Clone for Missing<V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Missing<V> {}
