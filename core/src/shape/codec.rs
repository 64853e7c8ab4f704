use bson::{RawBson, RawBsonRef};
use serde::{Serialize, de::DeserializeOwned};

use super::leaf::none;
use crate::{
    error::Result,
    value::{Notes, decode_flattened, decode_plain, encode_plain},
};

/// One field's serde attributes, as functions. The derive builds it.
pub struct Codec<V> {
    pub(crate) encode: fn(&V, &Notes) -> Result<RawBson>,
    pub(crate) decode: fn(RawBsonRef<'_>) -> Result<V>,
    /// `skip_serializing_if`.
    omit: Option<fn(&V) -> bool>,
    /// Makes `None`, if the field is an `Option`.
    pub(crate) none: fn() -> Option<V>,
    pub(super) missing: Missing,
    default: Option<fn() -> V>,
}

/// What a document without the field decodes to.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Missing {
    Fails,
    /// `None` if the field is an `Option`, and otherwise it fails.
    AsNone,
    /// A bare `default`, on the field or its struct.
    Default,
    /// `default = "path"`.
    Function,
}

impl<V: Serialize + DeserializeOwned + 'static> Codec<V> {
    pub const PLAIN: Self = Self::new(encode_plain, decode_plain, none).or_none();
    pub const FLATTENED: Self = Self::new(encode_plain, decode_flattened, none);
}

impl<V> Codec<V> {
    pub const fn new(
        encode: fn(&V, &Notes) -> Result<RawBson>,
        decode: fn(RawBsonRef<'_>) -> Result<V>,
        none: fn() -> Option<V>,
    ) -> Self {
        Self { encode, decode, omit: None, none, missing: Missing::Fails, default: None }
    }

    pub const fn omit_if(self, omit: fn(&V) -> bool) -> Self {
        Self { omit: Some(omit), ..self }
    }

    pub const fn or_none(self) -> Self {
        Self { missing: Missing::AsNone, ..self }
    }

    pub const fn or_default(self, default: fn() -> V) -> Self {
        Self { missing: Missing::Default, default: Some(default), ..self }
    }

    pub const fn or_else(self, default: fn() -> V) -> Self {
        Self { missing: Missing::Function, default: Some(default), ..self }
    }

    /// For an `_id`, which is stored even if its type is an `Option`.
    pub const fn never_none(self) -> Self {
        Self { none: || None, ..self }
    }

    pub(crate) fn encode(&self, value: &V) -> Result<RawBson> {
        (self.encode)(value, &Notes::default())
    }

    pub(crate) fn omits(&self, value: &V) -> bool {
        self.omit.is_some_and(|omit| omit(value))
    }

    /// What a document without the field decodes to.
    pub(crate) fn default(&self) -> Option<V> {
        match self.missing {
            Missing::AsNone => (self.none)(),
            _ => self.default.map(|default| default()),
        }
    }
}

impl<V> Clone for Codec<V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Codec<V> {}
