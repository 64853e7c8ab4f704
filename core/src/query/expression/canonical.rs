//! Rewrites a value into its *canonical* form, which is the same for all stored values that are
//! equal in Rust. The database can then compare and group them.

use bson::rawdoc;

use super::{Term, Width, condition::THIS};
use crate::{
    query::{field::Route, filter::Node},
    shape::{Scalar, Shape, StructInfo},
    value::raw,
};

/// The variable that holds an id before it is converted.
pub(super) const STORED_ID: &str = "storedId";

impl Term {
    /// A struct gets its declared order and its defaults, and loses the fields that it does not
    /// know. Sets and maps are sorted. The result decodes as the value does.
    pub(crate) fn canonical(self, shape: &Shape) -> Self {
        self.canonical_inside(shape, &[])
    }

    /// A set with each element once. Any other array stays as it is.
    pub(crate) fn without_repeats(self, shape: &Shape) -> Self {
        if let Shape::Set(_) = shape.present() {
            self.clone().canonical(shape).replacing(self)
        } else {
            self
        }
    }

    fn canonical_inside(self, shape: &Shape, around: &[&StructInfo]) -> Self {
        let this = |shape| Self::word(THIS).canonical_inside(shape, around);
        // An expression cannot call itself, so a struct inside itself stays as it is stored.
        let recurs = |info: &StructInfo| around.iter().any(|outer| std::ptr::eq(*outer, info));
        let has_singles = shape.any(&|it| matches!(it, Shape::Scalar(Scalar::Single)));
        if shape.scalar() == Some(Scalar::ObjectId) {
            return self.id_of_any_form();
        }
        if shape.has_one_form() && !shape.holds_ids() && !has_singles || shape.structs().any(recurs)
        {
            return self;
        }
        self.bind("value", |value| match shape.present() {
            Shape::Scalar(_) => {
                let single = Width::new("", shape).map_or(Self::NULL, |it| it.carry(value.clone()));
                value.has_type("number").choose(single, value)
            }
            Shape::Enum { names, other } => {
                let known = Self::call(
                    "$in",
                    [value.clone(), Self::literal(Ok(raw::array(names.iter().copied())))],
                );
                let is_other =
                    Self::call("$and", [value.has_type("string"), Self::call("$not", [known])]);
                is_other.choose(Self::literal(Ok(other.clone().unwrap_or_default().into())), value)
            }
            Shape::Variants(describe) => {
                let info = describe();
                let cases =
                    info.variants.iter().filter(|it| it.is_other || !it.is_text()).map(|variant| {
                        let name = Self::literal(Ok(variant.name.into()));
                        let form = match info.tag {
                            _ if !variant.is_other => {
                                value.clone().canonical_inside(&variant.shape, around)
                            }
                            Some(tag) => Self::object([(tag, name)]),
                            None => name,
                        };
                        let is_it = Node::variant_among(info, |other| other.name == variant.name);
                        (is_it.term_about("$$value"), form)
                    });
                Self::switch(cases, value.clone())
            }
            Shape::List(item) => value.is_array().choose(value.clone().map(this(item)), value),
            Shape::Set(item) => {
                let distinct = Self::call("$setUnion", [value.clone().map(this(item))]);
                value.is_array().choose(distinct.sorted(1), value)
            }
            Shape::Tuple(items) => {
                let item =
                    |(shape, at)| value.clone().at(Self::word(at)).canonical_inside(shape, around);
                value
                    .is_array()
                    .choose(Self::list(items.iter().zip(0_i32..).map(item)), value.clone())
            }
            Shape::Struct(describe) => {
                let (info, around) = (describe(), [around, &[describe()]].concat());
                let named = Self::object(info.named().map(|field| {
                    let stored =
                        Route::to(field).way().decoded("$$value", field.shape.is_optional());
                    (field.name, stored.canonical_inside(&field.shape, &around))
                }));
                let enums = info.open_enums().map(|it| value.clone().canonical_inside(it, &around));
                let rest = info.open_rest().map(|open| {
                    value.clone().sorted_entries(open.shape.item(), &info.taken_names(), &around)
                });
                let whole =
                    Self::call("$mergeObjects", [named].into_iter().chain(enums).chain(rest));
                value.has_type("object").choose(whole, value)
            }
            map => {
                let sorted = value.clone().sorted_entries(map.item(), &[], around);
                value.has_type("object").choose(sorted, value)
            }
        })
    }

    /// An id as an `ObjectId`, also if it is stored as text.
    fn id_of_any_form(self) -> Self {
        self.bind(STORED_ID, |id| {
            id.has_type("string").choose(id.clone().converted("objectId"), id)
        })
    }

    /// The value as this type, or as it is if it has no such form.
    pub(crate) fn converted(self, to: &str) -> Self {
        Self::object([("input", self.clone()), ("to", Self::word(to)), ("onError", self)])
            .apply("$convert")
    }

    fn sorted_entries(self, values: &Shape, taken: &[&str], around: &[&StructInfo]) -> Self {
        let value = Self::word("$$this.v").canonical_inside(values, around);
        let entries = self
            .entries_without(taken)
            .map(Self::object([("k", Self::word("$$this.k")), ("v", value)]));
        Self::call("$arrayToObject", [entries.sorted(rawdoc! { "k": 1 })])
    }

    /// A document's entries as an array, without those of these names.
    pub(super) fn entries_without(self, taken: &[&str]) -> Self {
        let entries = Self::call("$objectToArray", [self]);
        if taken.is_empty() {
            return entries;
        }
        let taken = Self::literal(Ok(raw::array(taken.iter().copied())));
        entries.filter(Self::call("$not", [Self::call("$in", [Self::word("$$this.k"), taken])]))
    }
}
