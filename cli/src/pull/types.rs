//! The types that are inferred, and which values they are known to read.

use atomdoc::{
    bson::{self, RawBsonRef, RawDocument},
    geo,
};
use serde::de::DeserializeOwned;

use super::kind::{Kind, Kinds};

/// The type that reads every value.
pub const ANY: &str = "bson::Bson";

pub struct Type {
    /// What has been seen in its place.
    pub kinds: Kinds,
    pub is_option: bool,
    pub form: Form,
}

pub enum Form {
    /// With its Rust name.
    Leaf(&'static str),
    Place(&'static Place),
    List(Box<Type>),
    Map(Box<Type>),
    Record(Record),
}

pub struct Place {
    pub name: &'static str,
    pub reads: fn(&RawDocument) -> bool,
}

pub static PLACES: [Place; 3] = [
    Place { name: "geo::Point", reads: is_just::<geo::Point> },
    Place { name: "geo::LineString", reads: is_just::<geo::LineString> },
    Place { name: "geo::Polygon", reads: is_just::<geo::Polygon> },
];

/// Whether it is a `T` with no further fields. A `T` would ignore those, and lose them on a write.
fn is_just<T: DeserializeOwned>(document: &RawDocument) -> bool {
    entries(document).count() == 2 && bson::deserialize_from_slice::<T>(document.as_bytes()).is_ok()
}

/// A struct or, with a tag, an enum. Its Rust names are empty until `names` assigns them.
#[derive(Default)]
pub struct Record {
    pub name: String,
    pub tag: Option<Tag>,
    pub fields: Vec<Field>,
    /// The values of the flattened map that takes every other key.
    pub rest: Option<Box<Field>>,
}

pub struct Tag {
    pub stored: String,
    pub constant: Option<String>,
    pub variants: Vec<Variant>,
}

pub struct Variant {
    pub stored: String,
    pub name: String,
}

pub struct Field {
    pub stored: String,
    pub name: String,
    pub constant: String,
    /// The variants that have it. A struct is its own variant 0.
    pub variants: Vec<usize>,
    pub ty: Type,
    pub guesses: Vec<String>,
}

/// Documents are checked as they are read, so there are no errors to pass over.
pub fn entries(document: &RawDocument) -> impl Iterator<Item = (&str, RawBsonRef<'_>)> {
    document.iter().flatten().map(|(key, value)| (key.as_str(), value))
}

impl Type {
    /// Whether the value is like those that the type was inferred from.
    fn fits(&self, value: RawBsonRef<'_>) -> bool {
        self.kinds.contains(&Kind::of(value))
            && match (&self.form, value) {
                (Form::Place(place), RawBsonRef::Document(it)) => (place.reads)(it),
                (Form::Record(record), RawBsonRef::Document(it)) => record.fits(it),
                (Form::Map(ty), RawBsonRef::Document(it)) => entries(it).all(|it| ty.fits(it.1)),
                (Form::List(ty), RawBsonRef::Array(it)) => {
                    it.into_iter().flatten().all(|it| ty.fits(it))
                }
                _ => true,
            }
    }

    pub fn may_be_missing(&self) -> bool {
        self.kinds.contains(&Kind::Missing)
    }

    pub fn leaf(&self) -> Option<&'static str> {
        if let Form::Leaf(name) = self.form { Some(name) } else { None }
    }

    /// The struct or enum that it is, or that it is a list or a map of.
    pub fn record(&self) -> Option<&Record> {
        match &self.form {
            Form::Record(record) => Some(record),
            Form::List(inner) | Form::Map(inner) => inner.record(),
            Form::Leaf(_) | Form::Place(_) => None,
        }
    }
}

impl Record {
    pub fn fits(&self, document: &RawDocument) -> bool {
        let variant = self.tag.as_ref().map_or(Some(0), |tag| {
            document.get_str(&tag.stored).ok().and_then(|stored| tag.variant(stored))
        });
        let Some(variant) = variant else { return false };
        let mut unmet = Vec::from_iter(self.fields_of(variant));
        let fits =
            |(key, value): (&str, _)| match unmet.iter().position(|field| field.stored == key) {
                Some(at) => unmet.remove(at).ty.fits(value),
                None => is_ours(key) || self.rest.as_ref().is_some_and(|it| it.ty.fits(value)),
            };
        entries(document).filter(|(key, _)| !self.is_tag(key)).all(fits)
            && unmet.iter().all(|field| field.ty.may_be_missing())
    }

    pub fn fields_of(&self, variant: usize) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(move |field| field.variants.contains(&variant))
    }

    pub fn field(&self, stored: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.stored == stored)
    }

    fn is_tag(&self, key: &str) -> bool {
        self.tag.as_ref().is_some_and(|tag| tag.stored == key)
    }

    /// Whether every variant has the field.
    pub fn is_common(&self, field: &Field) -> bool {
        self.tag.as_ref().is_none_or(|tag| tag.variants.len() == field.variants.len())
    }
}

impl Tag {
    pub fn variant(&self, stored: &str) -> Option<usize> {
        self.variants.iter().position(|variant| variant.stored == stored)
    }
}

/// Whether atomdoc keeps this field for itself, unseen by any model.
pub fn is_ours(key: &str) -> bool {
    key.starts_with("_atomdoc_")
}

/// Whether the derive takes it as the stored name of a field.
pub fn can_be_named(key: &str) -> bool {
    !(key.is_empty() || key.starts_with('$') || key.contains('.'))
}
