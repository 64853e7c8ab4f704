//! Enums, without their types.
//!
//! Each variant is described as the struct that it is stored as. `Placed { at }` is `{kind, at}` if
//! the enum is tagged internally, `{kind, content: {at}}` if adjacently, and `{Placed: {at}}` if
//! externally. So a walk over a value finds its variant, and goes on as for any struct.

use std::{ptr, slice, sync::OnceLock};

use bson::{RawBson, RawBsonRef};
use serde::de::DeserializeOwned;

use super::{Codec, Describe, FieldInfo, FieldRole, Shape, StructInfo, readable::Care};
use crate::{
    error::Result,
    value::{decode_value, raw},
};

/// An enum with our derive.
pub trait Enumerated {
    fn info() -> &'static EnumInfo;
}

pub struct EnumInfo {
    /// The field that holds a variant's name, unless the enum is tagged externally.
    pub(crate) tag: Option<&'static str>,
    pub(crate) variants: Vec<VariantInfo>,
    /// Decodes a value as the enum, and drops it.
    pub(crate) reads: fn(RawBsonRef<'_>) -> Result<()>,
    pub(super) care: OnceLock<Care>,
}

pub struct VariantInfo {
    pub(crate) name: &'static str,
    position: usize,
    /// Whether every name that the enum does not know reads as this variant.
    pub(crate) is_other: bool,
    pub(crate) stored: StructInfo,
    /// The shape of `stored`.
    pub(crate) shape: Shape,
    /// The fields of a struct variant, if they lie one level down.
    content: Option<StructInfo>,
}

#[derive(Clone, Copy)]
pub enum Tagging {
    External,
    Internal { tag: &'static str },
    Adjacent { tag: &'static str, content: &'static str },
}

/// What a variant holds, as the derive declares it.
#[expect(clippy::large_enum_variant, reason = "made once for each variant")]
pub enum Content {
    Unit,
    Other,
    Newtype(FieldInfo),
    /// The fields, and the names of those that serde reads and never writes.
    Fields(Vec<FieldInfo>, &'static [&'static str]),
}

/// Some variants of an enum.
#[derive(Clone, Copy)]
pub struct Variants {
    describe: fn() -> &'static EnumInfo,
    positions: &'static [usize],
}

impl Tagging {
    fn tag(self) -> Option<&'static str> {
        if let Self::Internal { tag } | Self::Adjacent { tag, .. } = self {
            Some(tag)
        } else {
            None
        }
    }
}

impl EnumInfo {
    pub fn new<E: DeserializeOwned>(tagging: Tagging, variants: Vec<VariantInfo>) -> Self {
        let reads = |value: RawBsonRef<'_>| decode_value::<E>(value).map(drop);
        Self { tag: tagging.tag(), variants, reads, care: OnceLock::new() }
    }

    /// The variant that a stored value reads as.
    pub(crate) fn variant_of(&self, value: RawBsonRef<'_>) -> Option<&VariantInfo> {
        let name = match self.tag {
            Some(tag) => raw::field_of(value, tag)?.as_str()?,
            None => value.as_str().or_else(|| Some(raw::fields_of(value).next()?.0))?,
        };
        let variants = || self.variants.iter();
        variants().find(|it| it.name == name).or_else(|| variants().find(|it| it.is_other))
    }
}

impl VariantInfo {
    pub fn new<E: Enumerated, const AT: usize>(
        name: &'static str,
        tagging: Tagging,
        content: Content,
    ) -> Self {
        let stored: Describe = || &E::info().variants[AT].stored;
        let inner: Describe = || {
            let variant = &E::info().variants[AT];
            variant.content.as_ref().unwrap_or(&variant.stored)
        };
        Self::build(name, AT, tagging, content, [stored, inner])
    }

    fn build(
        name: &'static str,
        position: usize,
        tagging: Tagging,
        content: Content,
        [stored, inner]: [Describe; 2],
    ) -> Self {
        let is_other = matches!(content, Content::Other);
        let beneath = match tagging {
            Tagging::External => Some(name),
            Tagging::Internal { .. } => None,
            Tagging::Adjacent { content, .. } => Some(content),
        };
        let (fields, unwritten, content) = match (content, beneath) {
            (Content::Unit | Content::Other, _) => (Vec::new(), &[][..], None),
            (Content::Newtype(field), _) => (vec![field], &[][..], None),
            (Content::Fields(fields, unwritten), None) => (fields, unwritten, None),
            (Content::Fields(fields, unwritten), Some(name)) => {
                let content = StructInfo::new(inner, fields, unwritten);
                let mut field =
                    FieldInfo::new(name, FieldRole::Set, Shape::Struct(inner), AS_STORED);
                field.protects = content.protects();
                (vec![field], &[][..], Some(content))
            }
        };
        let tag = tagging.tag().map(|tag| {
            FieldInfo::new(tag, FieldRole::Tag, Shape::of_leaf::<String>(), Codec::<String>::PLAIN)
        });
        let shape = Shape::Struct(stored);
        let stored = StructInfo::new(stored, tag.into_iter().chain(fields).collect(), unwritten);
        Self { name, position, is_other, stored, shape, content }
    }

    /// Whether it is stored as nothing but its name.
    pub(crate) fn is_text(&self) -> bool {
        self.stored.fields.is_empty()
    }

    /// The fields of `stored` beside the tag.
    pub(crate) fn held(&self) -> &[FieldInfo] {
        let fields = &self.stored.fields[..];
        &fields[usize::from(fields.first().is_some_and(|it| it.role == FieldRole::Tag))..]
    }

    /// The fields on the way to the one that the variant declares at this position.
    pub(crate) fn way_to(&self, position: usize) -> impl Iterator<Item = &FieldInfo> {
        let inside = self.content.as_ref().map(|content| &content.fields[position]);
        [&self.held()[if inside.is_some() { 0 } else { position }]].into_iter().chain(inside)
    }
}

/// The fields of a struct variant have no Rust type that could read them together.
const AS_STORED: Codec<RawBson> =
    Codec::new(|value, _| Ok(value.clone()), |stored| Ok(stored.into()), || None);

impl Variants {
    /// The variants at these positions, of which there must be at least one.
    pub const fn of<E: Enumerated>(positions: &'static [usize]) -> Self {
        Self { describe: E::info, positions }
    }

    pub(crate) fn one(describe: fn() -> &'static EnumInfo, variant: &'static VariantInfo) -> Self {
        Self { describe, positions: slice::from_ref(&variant.position) }
    }

    pub(crate) fn info(self) -> &'static EnumInfo {
        (self.describe)()
    }

    pub(crate) fn first(self) -> &'static VariantInfo {
        &self.info().variants[self.positions[0]]
    }

    /// Each of them alone.
    pub(crate) fn each(self) -> impl Iterator<Item = Self> {
        self.positions.chunks(1).map(move |positions| Self { positions, ..self })
    }

    pub(crate) fn has(self, variant: &VariantInfo) -> bool {
        self.each().any(|one| ptr::eq(one.first(), variant))
    }

    /// Whether a stored value is of one of them.
    pub(crate) fn include(self, value: RawBsonRef<'_>) -> bool {
        self.info().variant_of(value).is_some_and(|variant| self.has(variant))
    }

    /// Whether every value has their fields, and at one path.
    pub(crate) fn are_all(self) -> bool {
        self.info().tag.is_some() && self.positions.len() == self.info().variants.len()
    }

    /// Whether each of them has its fields at a path of its own.
    pub(crate) fn have_own_paths(self) -> bool {
        self.info().tag.is_none() && self.positions.len() > 1
    }

    /// Their names for a message, as in "`Placed` or `Dispatched`".
    pub(crate) fn names(self) -> String {
        Vec::from_iter(self.each().map(|one| format!("`{}`", one.first().name))).join(" or ")
    }
}
