use bson::{Decimal128, RawArrayBuf, RawBson, RawBsonRef, RawDocumentBuf};

use super::codec::{Codec, Missing};
use crate::{
    check::{Bool, Path},
    error::Result,
    model::ONCE_FIELD,
    query::Field,
};

/// One field of a struct, without its type.
#[doc(hidden)]
pub struct FieldInfo {
    /// The stored name, or the Rust name of a flattened field.
    pub(crate) name: &'static str,
    pub(crate) flattened: bool,
    pub(crate) role: FieldRole,
    /// Whether its value holds a write-once or `inc` field.
    pub(crate) protects: bool,
    pub(crate) may_be_missing: bool,
    pub(crate) shape: Option<fn() -> Shape>,
    values: Box<dyn Values>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[doc(hidden)]
pub enum FieldRole {
    Set,
    WriteOnce,
    Inc,
    SetInc,
    /// An `ObjectId` `_id`, which the library makes where none is given.
    GeneratedId,
    Version,
    CreatedAt,
    UpdatedAt,
    AutoIncrement,
    Tenant,
}

/// Where the embedded structs are inside a value.
#[doc(hidden)]
pub enum Shape {
    Struct(fn() -> Vec<FieldInfo>),
    Optional(Box<Shape>),
    List(Box<Shape>),
    Map(Box<Shape>),
}

/// What a new document has in a field that nobody gave a value.
pub(crate) enum Initial {
    Value(RawBson),
    Omitted,
    Required,
}

trait Values: Send + Sync {
    fn default(&self) -> Result<Initial>;
    fn has_telling_default(&self) -> bool;
    fn coerce(&self, value: RawBsonRef<'_>) -> Result<RawBson>;
}

impl<V> Values for Codec<V> {
    fn default(&self) -> Result<Initial> {
        let Some(value) = Codec::default(self).or_else(|| self.none.map(|none| none())) else {
            return Ok(Initial::Required);
        };
        Ok(self.store(&value)?.map_or(Initial::Omitted, Initial::Value))
    }

    fn has_telling_default(&self) -> bool {
        Codec::has_telling_default(self)
    }

    fn coerce(&self, value: RawBsonRef<'_>) -> Result<RawBson> {
        (self.encode)(&(self.decode)(value)?)
    }
}

impl FieldInfo {
    pub fn new<D, V: 'static, M: Path>(
        field: Field<D, V, M>,
        name: &'static str,
        role: FieldRole,
        shape: Option<fn() -> Shape>,
    ) -> Self {
        Self {
            name,
            flattened: field.codec.siblings.is_some(),
            role,
            protects: M::Protects::VALUE,
            may_be_missing: !matches!(field.codec.missing, Missing::Fails),
            shape,
            values: Box::new(field.codec),
        }
    }

    /// A number or a date in the BSON type that this field stores. Fails if it does not fit.
    pub(crate) fn coerce<'a>(&self, value: impl Into<RawBsonRef<'a>>) -> Result<RawBson> {
        self.values.coerce(value.into())
    }

    pub(crate) fn has_telling_default(&self) -> bool {
        self.values.has_telling_default()
    }

    /// The field's default, or zero for a counter that has none.
    pub(crate) fn initial(&self) -> Result<Initial> {
        match (self.values.default()?, self.role) {
            (Initial::Required, FieldRole::Inc | FieldRole::SetInc) => {
                let zeros: [RawBson; 4] = [
                    0.into(),
                    "0".parse::<Decimal128>().map_or(RawBson::Null, Into::into),
                    RawDocumentBuf::new().into(),
                    RawArrayBuf::new().into(),
                ];
                let zero = zeros.iter().find_map(|zero| self.coerce(zero.as_raw_bson_ref()).ok());
                Ok(zero.map_or(Initial::Required, Initial::Value))
            }
            (initial, _) => Ok(initial),
        }
    }

    /// Whether an update may overwrite the field itself.
    pub(crate) fn is_settable(&self) -> bool {
        matches!(self.role, FieldRole::Set | FieldRole::SetInc)
    }

    /// The fields of the struct that this field holds, if it holds one and nothing else.
    pub(crate) fn struct_fields(&self) -> Option<Vec<Self>> {
        match self.shape?() {
            Shape::Struct(fields) => Some(Self::as_stored(fields())),
            _ => None,
        }
    }

    /// Puts the fields of each flattened struct in its place.
    pub(crate) fn as_stored(fields: Vec<Self>) -> Vec<Self> {
        let mut stored = Vec::with_capacity(fields.len());
        for field in fields {
            match field.flattened.then(|| field.struct_fields()).flatten() {
                Some(inner) if field.is_settable() => stored.extend(inner),
                Some(inner) => {
                    stored
                        .extend(inner.into_iter().map(|inner| Self { role: field.role, ..inner }));
                }
                None => stored.push(field),
            }
        }
        stored
    }
}

/// The names that the fields are stored under, but for those of one flattened field.
pub(crate) fn stored_names(mut fields: Vec<FieldInfo>, except: &str) -> Vec<&'static str> {
    fields.retain(|field| !(field.flattened && field.name == except));
    let named = FieldInfo::as_stored(fields).into_iter().filter(|field| !field.flattened);
    named.map(|field| field.name).chain([ONCE_FIELD]).collect()
}
