//! Finds the narrowest type that reads all of some stored values.

mod hints;
mod keys;
mod record;
mod tags;

use std::sync::LazyLock;

use atomdoc::bson::{RawBsonRef, RawDocument};

pub use self::hints::Hints;
use super::{
    kind::{Kind, Kinds},
    types::{ANY, Form, PLACES, Record, Type},
};

/// The levels of documents and arrays that get types. Trees would give types without end.
const MAX_DEPTH: usize = 8;

static NO_HINTS: LazyLock<Hints> = LazyLock::new(Hints::default);

/// Where a value is.
#[derive(Clone, Copy)]
struct Site<'a> {
    hints: &'a Hints,
    depth: usize,
    /// In a tagged enum or a flattened map serde reads from a buffer, where a double is no integer
    /// and `undefined` is not `None`.
    is_buffered: bool,
}

impl Site<'_> {
    fn inside(self, key: Option<&str>) -> Self {
        let hints = key.and_then(|key| self.hints.fields.get(key)).unwrap_or(&NO_HINTS);
        Self { hints, depth: self.depth + 1, ..self }
    }

    fn buffered(self) -> Self {
        Self { is_buffered: true, ..self }
    }
}

/// The type of a collection's documents, and the guesses that are about the whole of it.
pub fn model(documents: &[&RawDocument], hints: &Hints) -> (Record, Vec<String>) {
    let mut guesses = Vec::new();
    let site = Site { hints, depth: 0, is_buffered: false };
    (record::infer(documents, site, &mut guesses), guesses)
}

fn value(values: &[RawBsonRef<'_>], site: Site<'_>, guesses: &mut Vec<String>) -> Type {
    let kinds = Kinds::from_iter(values.iter().map(|value| Kind::of(*value)));
    let is_none =
        |kind: &Kind| *kind == Kind::Null || *kind == Kind::Undefined && !site.is_buffered;
    let present = Vec::from_iter(kinds.iter().copied().filter(|kind| !is_none(kind)));
    let form = match present[..] {
        [] => unseen(site, guesses),
        [Kind::Array | Kind::Document] if site.depth > MAX_DEPTH => {
            guesses.push(format!("This is over {MAX_DEPTH} levels deep, so it has no type."));
            Form::Leaf(ANY)
        }
        [Kind::Array] => {
            let arrays = values.iter().filter_map(|value| value.as_array());
            let items = Vec::from_iter(arrays.flatten().flatten());
            // An index reaches through an array to the fields of its elements.
            let site = Site { depth: site.depth + 1, ..site };
            Form::List(value(&items, site, guesses).into())
        }
        [Kind::Document] => {
            let documents = Vec::from_iter(values.iter().filter_map(|value| value.as_document()));
            document(&documents, site, guesses)
        }
        _ => Form::Leaf(leaf(&present, site, guesses)),
    };
    Type { is_option: kinds.iter().any(is_none), kinds, form }
}

fn unseen(site: Site<'_>, guesses: &mut Vec<String>) -> Form {
    if !site.hints.fields.is_empty() && site.depth <= MAX_DEPTH {
        return Form::Record(record::infer(&[], site, guesses));
    }
    guesses.push("No value was seen.".into());
    match site.hints.is_place {
        true => Form::Place(&PLACES[0]),
        false => Form::Leaf(site.hints.unseen.unwrap_or(ANY)),
    }
}

fn document(documents: &[&RawDocument], site: Site<'_>, guesses: &mut Vec<String>) -> Form {
    if let Some(place) = PLACES.iter().find(|place| documents.iter().all(|it| (place.reads)(it))) {
        return Form::Place(place);
    }
    record::infer_embedded(documents, site, guesses)
}

fn leaf(kinds: &[Kind], site: Site<'_>, guesses: &mut Vec<String>) -> &'static str {
    use Kind::*;
    let within = |all: &[Kind]| kinds.iter().all(|kind| all.contains(kind));
    let mut guess = |name, why: &str| {
        guesses.push(why.into());
        name
    };
    match kinds {
        [Int] => "i32",
        [Decimal] => "bson::Decimal128",
        [ObjectId] => "ObjectId",
        [Bool] => "bool",
        [Date] => "DateTime",
        [Timestamp] => "bson::Timestamp",
        [Uuid] => "bson::Uuid",
        [Regex] => "bson::Regex",
        [WholeDouble] => guess("f64", "These doubles are all whole, so `i64` may be meant."),
        [Hex, ObjectId] => guess("ObjectId", "Some of these ids are stored as text."),
        [LegacyUuid] => {
            guess("bson::Binary", "These are UUIDs of subtype 3, in an unknown byte order.")
        }
        _ if within(&[Text, Hex]) => "String",
        _ if within(&[Uuid, LegacyUuid, Binary]) => "bson::Binary",
        _ if within(&[Int, Long, HugeLong]) => "i64",
        _ if within(&[Int, Long, HugeLong, WholeDouble]) && !site.is_buffered => {
            guess("i64", "Some of these are stored as doubles, and those are all whole.")
        }
        _ if within(&[WholeDouble, Double]) => "f64",
        _ if within(&[Int, Long, WholeDouble, Double]) => {
            guess("f64", "Some of these are stored as integers.")
        }
        _ => {
            let mut names = Vec::from_iter(kinds.iter().map(|kind| kind.name()));
            names.dedup();
            guess(ANY, &format!("No narrower type reads what is stored: {}.", names.join(", ")))
        }
    }
}
