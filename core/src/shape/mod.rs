//! What a Rust type stores. Exact filters, guards, keys and the difference that `save` writes are
//! each a walk over a [`Shape`].

mod codec;
mod fields;
mod leaf;
mod probe;
mod readable;
mod same;
mod shaped;

use std::slice;

use bson::RawBson;
pub use codec::Codec;
pub(crate) use codec::Missing;
pub use fields::{Describe, FieldInfo, FieldRole, StructInfo};
pub(crate) use fields::{Encoded, ONCE_FIELD, any_but_null};
pub use leaf::expected;
pub use probe::*;
pub use shaped::*;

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
    /// An externally tagged enum: a variant's name, or a document of one field with that name.
    Enum {
        names: &'static [&'static str],
        /// The variant that any other name reads as.
        other: Option<String>,
    },
    /// A type with no derive of ours, of which only the outside is known.
    Opaque(Outside),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scalar {
    Whole(Range),
    /// An `f32`, which is stored as a double.
    Single,
    Double,
    Decimal,
    Other,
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
        if let Self::Optional(inner) = self { inner.present() } else { self }
    }

    pub(crate) fn is_optional(&self) -> bool {
        matches!(self, Self::Optional(_))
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
            Self::Map { values, .. } => slice::from_ref(values),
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
            let Self::Struct(describe) = shape else { continue };
            for field in &describe().fields {
                if !fields.iter().any(|known| std::ptr::eq(*known, field)) {
                    fields.push(field);
                    unread.push(&field.shape);
                }
            }
        }
        fields
    }
}
