//! What a Rust type stores. Exact filters, guards, keys and the difference that `save` writes are
//! each a walk over a [`Shape`].

mod blame;
mod codec;
mod fields;
mod forms;
mod leaf;
mod per_type;
mod probe;
mod readable;
mod same;
mod shaped;
mod survey;
mod variants;
pub mod with;

use std::{any::TypeId, cell::RefCell, slice};

use bson::{RawBson, RawBsonRef, spec::BinarySubtype};
pub use codec::Codec;
pub(crate) use codec::Missing;
pub use fields::{Describe, FieldInfo, FieldRole, StructInfo};
pub(crate) use fields::{Encoded, NEW_FIELD, ONCE_FIELD, any_but_null};
pub use leaf::expected;
pub use per_type::PerType;
pub use probe::*;
pub use shaped::*;
pub(crate) use survey::{Fate, Finding, Survey};
pub use variants::{Content, EnumInfo, Enumerated, Tagging, VariantInfo, Variants};

/// The stored form of a value.
#[derive(Clone)]
pub enum Shape {
    /// One value that is neither an array nor a document.
    Scalar(Scalar),
    /// Null, or the inner value.
    Optional(Box<Shape>),
    List(Box<Shape>),
    /// An array whose order and repeats mean nothing.
    Set(Box<Shape>),
    Tuple(Vec<Shape>),
    Map {
        values: Box<Shape>,
        /// Whether the keys are `String`s. Some others are stored but cannot be read back.
        has_text_keys: bool,
    },
    Struct(Describe),
    /// An enum with our derive.
    Variants(fn() -> &'static EnumInfo),
    /// An externally tagged enum without it: a variant's name, or a document of one field with that
    /// name.
    Enum {
        names: &'static [&'static str],
        /// The variant that any other name reads as.
        other: Option<String>,
    },
    /// A type with no derive of ours, of which only the outside is known.
    Opaque(Outside),
    Marked(Mark, Box<Shape>),
}

/// What matters about a value only when it is overwritten.
#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    /// A map or a set that keeps its order, although equality ignores it.
    KeepsOrder,
    /// A newtype that gives its value a protected role, or a leaf that holds one.
    Protected,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scalar {
    Whole(Range),
    /// An `f32`, which is stored as a double.
    Single,
    Double,
    Decimal,
    /// A decimal of at most 96 bits and 28 places, as those of rust_decimal are.
    ShortDecimal,
    ObjectId,
    Date,
    /// A point in time that serde stores as text, as it does chrono's.
    DateText,
    /// With the subtype of its binary.
    Uuid(BinarySubtype),
    /// Any text, as it is.
    Text,
    Other,
}

impl Scalar {
    pub(crate) fn is_decimal(self) -> bool {
        matches!(self, Self::Decimal | Self::ShortDecimal)
    }

    pub(crate) fn is_number(self) -> bool {
        matches!(self, Self::Whole(_) | Self::Single | Self::Double) || self.is_decimal()
    }
}

/// The values of a type of whole numbers.
#[derive(Clone, Copy, PartialEq)]
pub struct Range {
    pub(crate) least: i64,
    pub(crate) greatest: i64,
    pub(crate) has_zero: bool,
    /// Whether it is stored in 64 bits.
    pub(crate) is_long: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outside {
    Array,
    Document,
    Unknown,
}

/// The shape of a value that nothing is known about.
pub(crate) static UNKNOWN: Shape = Shape::Opaque(Outside::Unknown);

impl Shape {
    /// The shape of a value that is not `None`.
    pub(crate) fn present(&self) -> &Self {
        if let Self::Optional(inner) | Self::Marked(_, inner) = self {
            inner.present()
        } else {
            self
        }
    }

    pub(crate) fn is_optional(&self) -> bool {
        if let Self::Marked(_, inner) = self {
            inner.is_optional()
        } else {
            matches!(self, Self::Optional(_))
        }
    }

    pub(crate) fn is_marked(&self, mark: Mark) -> bool {
        match self {
            Self::Marked(own, _) if *own == mark => true,
            Self::Optional(inner) | Self::Marked(_, inner) => inner.is_marked(mark),
            _ => false,
        }
    }

    /// The shape of the newtype `T`, which is that of its value. Inside itself it is unknown.
    pub fn of_newtype<T: 'static>(inner: fn() -> Self) -> Self {
        thread_local!(static AROUND: RefCell<Vec<TypeId>> = const { RefCell::new(Vec::new()) });
        if AROUND.with_borrow(|around| around.contains(&TypeId::of::<T>())) {
            return UNKNOWN.clone();
        }
        AROUND.with_borrow_mut(|around| around.push(TypeId::of::<T>()));
        let shape = inner();
        AROUND.with_borrow_mut(Vec::pop);
        shape
    }

    pub fn protected_if(self, is_protected: bool) -> Self {
        if is_protected { Self::Marked(Mark::Protected, self.into()) } else { self }
    }

    pub(crate) fn scalar(&self) -> Option<Scalar> {
        if let Self::Scalar(scalar) = self.present() { Some(*scalar) } else { None }
    }

    pub(crate) fn is_float(&self) -> bool {
        matches!(self.scalar(), Some(Scalar::Single | Scalar::Double))
    }

    pub(crate) fn as_struct(&self) -> Option<&'static StructInfo> {
        if let Self::Struct(describe) = self.present() { Some(describe()) } else { None }
    }

    pub(crate) fn as_enum(&self) -> Option<&'static EnumInfo> {
        if let Self::Variants(describe) = self.present() { Some(describe()) } else { None }
    }

    pub(crate) fn is_map(&self) -> bool {
        matches!(self.present(), Self::Map { .. })
    }

    /// The struct that a document of this shape is stored as. For an enum that is its variant's.
    pub(crate) fn struct_of(&self, value: RawBsonRef<'_>) -> Option<&'static StructInfo> {
        value.as_document()?;
        self.as_struct().or_else(|| Some(&self.as_enum()?.variant_of(value)?.stored))
    }

    /// Whether the value reads as an enum's `#[serde(other)]` variant, whatever name is stored.
    pub(crate) fn reads_as_other(&self, value: RawBsonRef<'_>) -> bool {
        match (self.present(), value.as_str()) {
            (Self::Variants(describe), _) => {
                describe().variant_of(value).is_some_and(|it| it.is_other)
            }
            (Self::Enum { names, other: Some(other) }, Some(name)) => {
                name == other || !names.contains(&name)
            }
            _ => false,
        }
    }

    /// Each struct that a value of this shape can be stored as.
    pub(crate) fn structs(&self) -> impl Iterator<Item = &'static StructInfo> + use<> {
        let variants = self.as_enum().into_iter().flat_map(|info| &info.variants);
        self.as_struct().into_iter().chain(variants.map(|variant| &variant.stored))
    }

    /// The named fields of a struct or a variant, with those of the enums that are flattened into it.
    pub(crate) fn fields_in(&self, value: RawBsonRef<'_>) -> Vec<&'static FieldInfo> {
        self.struct_of(value).map_or_else(Vec::new, |info| info.fields_in(value))
    }

    /// The field of this name, in the first variant that has one.
    pub(crate) fn field(&self, name: &str) -> Option<&'static FieldInfo> {
        self.structs().find_map(|info| info.field(name))
    }

    /// The field at a stored path, which may lead through lists.
    pub(crate) fn field_at(&self, path: &str) -> Option<&'static FieldInfo> {
        let (name, rest) = path.split_once('.').map_or((path, None), |it| (it.0, Some(it.1)));
        let field =
            self.field(name).or_else(|| self.item().field(name).filter(|_| !self.is_map()))?;
        rest.map_or(Some(field), |rest| field.shape.field_at(rest))
    }

    /// The shape of each element of a list or a set, or of each value of a map.
    pub(crate) fn item(&self) -> &Self {
        match self.present() {
            Self::List(item) | Self::Set(item) | Self::Map { values: item, .. } => item,
            _ => &UNKNOWN,
        }
    }

    /// The shape of an array's element at this position.
    pub(crate) fn item_at(&self, position: usize) -> &Self {
        match self.present() {
            Self::Tuple(items) => items.get(position).unwrap_or(&UNKNOWN),
            other => other.item(),
        }
    }

    fn children(&self) -> &[Self] {
        match self {
            Self::Optional(inner) | Self::List(inner) | Self::Set(inner) => slice::from_ref(inner),
            Self::Map { values: inner, .. } | Self::Marked(_, inner) => slice::from_ref(inner),
            Self::Tuple(items) => items,
            _ => &[],
        }
    }

    /// Whether it is an array of known items, all of which pass the test.
    pub(crate) fn has_only_items(&self, test: impl Fn(&Self) -> bool) -> bool {
        let items = self.present().children();
        !items.is_empty() && items.iter().all(test)
    }

    pub(crate) fn may_be_array(&self) -> bool {
        matches!(
            self.present(),
            Self::List(_)
                | Self::Set(_)
                | Self::Tuple(_)
                | Self::Opaque(Outside::Array | Outside::Unknown)
        )
    }

    /// Whether it may be an array with this value as an element. MongoDB's equality matches that
    /// too.
    pub(crate) fn may_hold(&self, value: &RawBson) -> bool {
        let may_be = |item: &Self| match value {
            RawBson::Null => item.is_optional() || matches!(item, Self::Opaque(Outside::Unknown)),
            _ => item.may_be_array(),
        };
        match self.present() {
            Self::Opaque(_) => self.may_be_array(),
            shape => self.may_be_array() && shape.children().iter().any(may_be),
        }
    }

    /// Whether each value is stored in one way, so that comparing it as stored is comparing it.
    pub(crate) fn has_one_form(&self) -> bool {
        match self {
            Self::Set(_) | Self::Map { .. } | Self::Struct(_) => false,
            Self::Enum { other, .. } => other.is_none(),
            Self::Variants(describe) => {
                describe().variants.iter().all(|variant| variant.is_text() && !variant.is_other)
            }
            _ => self.children().iter().all(Self::has_one_form),
        }
    }

    /// Whether the test holds for this shape, or for one inside it that no struct stands between.
    pub(crate) fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.children().iter().any(|child| child.any(test))
    }

    /// The fields of every struct inside it, however deep. A struct counts once.
    pub(crate) fn all_fields(&self) -> Vec<&'static FieldInfo> {
        let (mut unread, mut fields) = (vec![self], Vec::<&FieldInfo>::new());
        while let Some(shape) = unread.pop() {
            unread.extend(shape.children());
            for field in shape.structs().flat_map(|info| &info.fields) {
                if !fields.iter().any(|known| std::ptr::eq(*known, field)) {
                    fields.push(field);
                    unread.push(&field.shape);
                }
            }
        }
        fields
    }
}
