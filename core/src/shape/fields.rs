//! Structs and their fields, without their types.

use std::{
    any::TypeId,
    sync::{Arc, OnceLock},
};

use bson::{DateTime, RawArrayBuf, RawBson, RawBsonRef, RawDocumentBuf, oid::ObjectId};

use super::{Codec, Missing, Shape, readable::Care};
use crate::{error::Result, value::raw};

/// Gives a struct's description. It is a function, so that a struct can hold itself.
pub type Describe = fn() -> &'static StructInfo;

pub struct StructInfo {
    /// As they are declared.
    pub(crate) fields: Vec<FieldInfo>,
    /// The names of fields that serde reads and never writes.
    unwritten: &'static [&'static str],
    stored: OnceLock<Vec<FieldInfo>>,
    pub(super) care: OnceLock<Care>,
}

#[derive(Clone)]
pub struct FieldInfo {
    /// The stored name, or the Rust name of a flattened field.
    pub(crate) name: &'static str,
    /// The other names that it is read from.
    pub(crate) aliases: &'static [&'static str],
    /// Itself under each of its names, with no other.
    renamed: OnceLock<Vec<Self>>,
    /// The struct that declares it.
    pub(crate) owner: Option<Describe>,
    pub(crate) type_id: TypeId,
    pub(super) type_name: &'static str,
    pub(crate) role: FieldRole,
    pub(crate) shape: Shape,
    pub(crate) missing: Missing,
    pub(crate) is_flattened: bool,
    /// Whether its value holds a write-once or `inc` field.
    pub(crate) protects: bool,
    /// Unless it is `skip_deserializing`.
    pub(crate) is_read: bool,
    pub(crate) is_in_unique_index: bool,
    /// Whether its type is written `Option<..>`. Format 1 took no other type for one.
    pub(crate) is_spelt_option: bool,
    /// Makes its value in a new document.
    pub(crate) generate: Option<fn() -> Result<RawBson>>,
    /// The `$type` that a unique index asks for to leave `None` out, if it is one alias.
    type_alias: Option<&'static str>,
    /// The default when the struct was first described, to tell whether it varies.
    pub(super) first_default: Option<RawBson>,
    values: Arc<dyn Values>,
    pub(super) care: OnceLock<Care>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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
    DeletedAt,
    AutoIncrement,
    Tenant,
    /// The name of an enum's variant.
    Tag,
}

/// A value, and whether serde leaves its field out.
pub(crate) struct Encoded {
    pub(crate) value: RawBson,
    pub(crate) is_omitted: bool,
}

/// A [`Codec`] without its type.
trait Values: Send + Sync {
    fn default(&self) -> Option<Encoded>;
    fn none(&self) -> Option<Encoded>;
    fn coerce(&self, value: RawBsonRef<'_>) -> Result<Encoded>;
}

impl<V> Codec<V> {
    fn encoded(&self, value: &V) -> Result<Encoded> {
        Ok(Encoded { value: self.encode(value)?, is_omitted: self.omits(value) })
    }
}

impl<V> Values for Codec<V> {
    fn default(&self) -> Option<Encoded> {
        self.encoded(&Codec::default(self)?).ok()
    }

    fn none(&self) -> Option<Encoded> {
        self.encoded(&(self.none)()?).ok()
    }

    fn coerce(&self, value: RawBsonRef<'_>) -> Result<Encoded> {
        self.encoded(&(self.decode)(value)?)
    }
}

impl StructInfo {
    pub fn new(
        own: Describe,
        mut fields: Vec<FieldInfo>,
        unwritten: &'static [&'static str],
    ) -> Self {
        fields.iter_mut().for_each(|field| field.owner = Some(own));
        Self { fields, unwritten, stored: OnceLock::new(), care: OnceLock::new() }
    }

    /// The fields, with those of each flattened struct in its place. What is still flattened is a
    /// map or has no derive.
    pub(crate) fn stored(&self) -> &[FieldInfo] {
        let expand = |field: &FieldInfo| match &field.shape {
            Shape::Struct(describe) if field.is_flattened => {
                // One that protects nothing may be a snapshot, whose roles do not count.
                let role = |own| match own {
                    _ if !field.is_settable() => field.role,
                    _ if field.protects || own == FieldRole::SetInc => own,
                    _ => FieldRole::Set,
                };
                let inner = describe().stored().iter().cloned();
                inner
                    .map(|it| FieldInfo {
                        role: role(it.role),
                        protects: it.protects && field.protects,
                        ..it
                    })
                    .collect()
            }
            _ => vec![field.clone()],
        };
        self.stored.get_or_init(|| self.fields.iter().flat_map(expand).collect())
    }

    /// The stored fields that have a name of their own.
    pub(crate) fn named(&self) -> impl Iterator<Item = &FieldInfo> + Clone {
        self.stored().iter().filter(|field| !field.is_flattened)
    }

    /// The stored fields that share the names which the others leave.
    pub(crate) fn open(&self) -> impl Iterator<Item = &FieldInfo> + Clone {
        self.stored().iter().filter(|field| field.is_flattened)
    }

    pub(crate) fn field(&self, name: &str) -> Option<&FieldInfo> {
        self.named().find(|field| field.name == name)
    }

    /// The enums that are flattened into it.
    pub(crate) fn open_enums(&self) -> impl Iterator<Item = &Shape> {
        self.open().map(|field| &field.shape).filter(|shape| shape.as_enum().is_some())
    }

    /// Its named fields, and those of the variant that the value has for each flattened enum.
    pub(super) fn fields_in(&'static self, value: RawBsonRef<'_>) -> Vec<&'static FieldInfo> {
        let mut fields = Vec::from_iter(self.named());
        self.open_enums().for_each(|shape| fields.extend(shape.fields_in(value)));
        fields
    }

    /// The flattened field that takes the names which no field and no enum's variant has.
    pub(crate) fn open_rest(&self) -> Option<&FieldInfo> {
        let others = || self.open().filter(|field| field.shape.as_enum().is_none());
        others().find(|field| field.shape.is_map()).or_else(|| others().next())
    }

    /// Whether it has a write-once or `inc` field, however deep.
    pub(crate) fn protects(&self) -> bool {
        self.fields.iter().any(|it| it.protects || !it.is_settable() && it.role != FieldRole::Tag)
    }

    /// The names that no key of a flattened field can have.
    pub(crate) fn taken_names(&self) -> Vec<&'static str> {
        let inner = self.fields.iter().filter(|field| field.is_flattened);
        let inner = inner.filter_map(|field| field.shape.as_struct()).flat_map(Self::taken_names);
        let own = self.fields.iter().filter(|field| !field.is_flattened).flat_map(FieldInfo::names);
        own.chain(self.unwritten.iter().copied()).chain(inner).chain([ONCE_FIELD]).collect()
    }

    /// The entries of a stored struct that its flattened fields share.
    pub(crate) fn rest<'a>(&self, value: RawBsonRef<'a>) -> Vec<(&'a str, RawBsonRef<'a>)> {
        let taken = self.taken_names();
        raw::fields_of(value).filter(|(name, _)| !taken.contains(name)).collect()
    }
}

/// Tells a pipeline whether an upsert is creating the document. The upsert's filter asks for this
/// field to be null. A stored document matches by lacking it, while a new one gets the null from
/// the filter.
pub(crate) const NEW_FIELD: &str = "_atomdoc_new";

/// Where a document keeps the ids of the operations that `.once` applied to it.
pub(crate) const ONCE_FIELD: &str = "_atomdoc_once";

impl FieldInfo {
    pub(crate) fn new<V: 'static>(
        name: &'static str,
        role: FieldRole,
        shape: Shape,
        codec: Codec<V>,
    ) -> Self {
        Self {
            name,
            aliases: &[],
            renamed: OnceLock::new(),
            type_name: std::any::type_name::<V>(),
            owner: None,
            type_id: TypeId::of::<V>(),
            generate: None,
            role,
            shape,
            missing: codec.missing,
            is_flattened: false,
            protects: false,
            is_read: true,
            is_in_unique_index: false,
            is_spelt_option: false,
            type_alias: type_alias(TypeId::of::<V>()),
            first_default: Values::default(&codec).map(|default| default.value),
            values: Arc::new(codec),
            care: OnceLock::new(),
        }
    }

    pub fn flattened(self) -> Self {
        Self { is_flattened: true, ..self }
    }

    pub fn aliased(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// Its own name, and then its aliases.
    pub(crate) fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        [self.name].into_iter().chain(self.aliases.iter().copied())
    }

    /// A field for each of its [`names`](Self::names).
    pub(crate) fn renamed(&self) -> &[Self] {
        let named = |name| Self { name, aliases: &[], renamed: OnceLock::new(), ..self.clone() };
        self.renamed.get_or_init(|| self.names().map(named).collect())
    }

    /// What a stored struct has for it, under whichever name.
    pub(crate) fn value_in<'a>(&self, parent: RawBsonRef<'a>) -> Option<RawBsonRef<'a>> {
        self.names().find_map(|name| raw::field_of(parent, name))
    }

    pub fn unread(self) -> Self {
        Self { is_read: false, ..self }
    }

    pub fn unique(self) -> Self {
        Self { is_in_unique_index: true, ..self }
    }

    pub fn spelt_option(self) -> Self {
        Self { is_spelt_option: true, ..self }
    }

    pub fn generated(self, generate: fn() -> Result<RawBson>) -> Self {
        Self { generate: Some(generate), ..self }
    }

    /// Whether two variants declare it alike, so that it is one field in both.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (self.name, self.role, self.type_id) == (other.name, other.role, other.type_id)
    }

    /// For a field that is stored through `with`.
    pub fn custom(self) -> Self {
        let shape = self.shape.clone();
        let is_null = self.none().is_some_and(|none| none.value == RawBson::Null);
        let shape =
            if is_null && !shape.is_optional() { Shape::Optional(shape.into()) } else { shape };
        Self { shape, type_alias: None, ..self }
    }

    /// A value as this field would store it. Fails if it does not decode.
    pub(crate) fn coerce<'a>(&self, value: impl Into<RawBsonRef<'a>>) -> Result<RawBson> {
        self.encoded(value.into()).map(|encoded| encoded.value)
    }

    pub(crate) fn encoded(&self, value: RawBsonRef<'_>) -> Result<Encoded> {
        let encoded = self.values.coerce(value)?;
        Ok(Encoded { value: self.shape.keeping_nones(encoded.value, || self.care())?, ..encoded })
    }

    /// `None`, if the field is an `Option`.
    pub(crate) fn none(&self) -> Option<Encoded> {
        self.values.none()
    }

    /// Whether `None` is stored by leaving the field out, and reads back.
    pub(crate) fn omits_none(&self) -> bool {
        self.none().is_some_and(|none| none.is_omitted) && self.default() == Some(RawBson::Null)
    }

    /// What is stored for the default, unless serde leaves it out.
    pub(super) fn written_default(&self) -> Option<RawBson> {
        self.encoded_default().filter(|default| !default.is_omitted).map(|default| default.value)
    }

    /// The default, in a form that reads back as itself.
    fn encoded_default(&self) -> Option<Encoded> {
        let mut default = self.values.default()?;
        if let RawBson::Document(_) | RawBson::Array(_) = default.value {
            default.value = self.shape.with_nones(default.value.as_raw_bson_ref()).ok()?;
        }
        Some(default)
    }

    pub(crate) fn may_be_missing(&self) -> bool {
        self.first_default.is_some()
    }

    /// What a document without the field decodes to now.
    pub(crate) fn default(&self) -> Option<RawBson> {
        match self.missing {
            Missing::Fails | Missing::AsNone => self.first_default.clone(),
            _ => self.encoded_default().map(|default| default.value),
        }
    }

    /// [`default`](Self::default), unless it is null, which MongoDB takes a missing field for
    /// anyway.
    pub(crate) fn non_null_default(&self) -> Option<RawBson> {
        self.default().filter(|default| *default != RawBson::Null)
    }

    /// Whether the default has been seen to change, as a new id or the current time does.
    pub(crate) fn default_varies(&self) -> bool {
        let now = self
            .values
            .default()
            .filter(|_| !matches!(self.missing, Missing::Fails | Missing::AsNone));
        now.zip(self.first_default.as_ref()).is_some_and(|(now, first)| {
            !self.shape.same(now.value.as_raw_bson_ref(), first.as_raw_bson_ref())
        })
    }

    /// What a new document has if nobody gives the field a value: its default, `None`, or zero for
    /// a counter.
    pub(crate) fn initial(&self) -> Option<Encoded> {
        self.encoded_default().or_else(|| self.none()).or_else(|| {
            let zero = match self.shape.present() {
                _ if !matches!(self.role, FieldRole::Inc | FieldRole::SetInc) => return None,
                Shape::List(_) => RawArrayBuf::new().into(),
                Shape::Map { .. } => RawDocumentBuf::new().into(),
                Shape::Scalar(scalar) if scalar.is_decimal() => raw::decimal("0"),
                _ => RawBson::Int32(0),
            };
            self.encoded(zero.as_raw_bson_ref()).ok()
        })
    }

    /// Whether an update may overwrite the field itself.
    pub(crate) fn is_settable(&self) -> bool {
        matches!(self.role, FieldRole::Set | FieldRole::SetInc)
    }

    /// The `$type` of the partial index that keeps this field's `None` out of a unique index. A
    /// filter must repeat it to use that index.
    pub(crate) fn index_type(&self) -> Option<RawBson> {
        (self.is_in_unique_index && self.none().is_some())
            .then(|| self.type_alias.map_or_else(any_but_null, Into::into))
    }

    /// Whether a declared unique index could have this `$type` for the field.
    pub(crate) fn is_type_test(&self, stored: RawBsonRef<'_>) -> bool {
        self.type_alias.is_some_and(|own| stored.as_str() == Some(own))
            || stored == any_but_null().as_raw_bson_ref()
    }
}

/// Stored indexes have these aliases, so a type cannot move between the two lists.
fn type_alias(option: TypeId) -> Option<&'static str> {
    macro_rules! aliases {
        ($($type:ty: $alias:literal),*) => { [$((TypeId::of::<Option<$type>>(), $alias)),*] };
    }
    let aliases = aliases!(
        String: "string", ObjectId: "objectId", DateTime: "date",
        i32: "number", i64: "number", u32: "number", u64: "number"
    );
    aliases.into_iter().find(|(known, _)| *known == option).map(|(_, alias)| alias)
}

pub(crate) fn any_but_null() -> RawBson {
    raw::array(["number", "string", "binData", "objectId", "bool", "date", "timestamp", "object"])
}
