//! Documents in the forms that older and newer versions of their structs would have stored.

use atomdoc::{
    bson::{self, Bson, Document, RawDocumentBuf},
    prelude::*,
};
use serde::de::DeserializeOwned;

use crate::{
    Contents,
    dice::Dice,
    kinds::Lined,
    zoo::{Keyed, Line, Zoo},
};

/// A field that no struct here knows.
pub const UNKNOWN: &str = "from_a_newer_version";

pub const ALIASES: [(&str, &str); 4] =
    [("small", "tiny"), ("nickname", "nick"), ("limits", "bounds"), ("rank", "grade")];

pub fn decode<T: DeserializeOwned>(stored: &Document) -> bson::error::Result<T> {
    let plain = stored.iter().map(|(name, value)| (name.clone(), meaning(name, value)));
    bson::deserialize_from_slice(RawDocumentBuf::try_from(Document::from_iter(plain))?.as_bytes())
}

/// What a value stands for, if it is stored as JavaScript would store it.
fn meaning(name: &str, value: &Bson) -> Bson {
    match value {
        Bson::Document(fields) => Bson::Document(
            fields.iter().map(|(name, it)| (name.clone(), meaning(name, it))).collect(),
        ),
        Bson::Array(items) => items.iter().map(|item| meaning("", item)).collect(),
        Bson::Undefined => Bson::Null,
        Bson::Double(number)
            if !["single", "double"].contains(&name) && (*number as i64) as f64 == *number =>
        {
            (*number as i64).into()
        }
        Bson::String(text) if name == "hex" => {
            ObjectId::parse_str(text).map_or(value.clone(), Into::into)
        }
        _ => value.clone(),
    }
}

/// Gives some of the fields that have an alias their old names.
fn rename(fields: &mut Document, dice: &mut Dice) {
    for (name, old) in ALIASES {
        let value = dice.any::<bool>().then(|| fields.remove(name)).flatten();
        fields.extend(value.map(|value| (old.to_owned(), value)));
    }
    for (_, value) in fields.iter_mut() {
        let parts = if let Bson::Array(items) = value {
            &mut items[..]
        } else {
            std::slice::from_mut(value)
        };
        parts.iter_mut().filter_map(Bson::as_document_mut).for_each(|inner| rename(inner, dice));
    }
}

fn encode(value: &impl Serialize) -> Document {
    let bytes = bson::serialize_to_raw_document_buf(value).expect("the zoo can be stored");
    Document::try_from(bytes).expect("bson reads what it wrote")
}

/// The values of the fields and variants that the struct does not know.
pub fn unknown_parts(value: &Bson) -> Vec<&Bson> {
    match value {
        Bson::Document(fields) => {
            fields.get(UNKNOWN).into_iter().chain(fields.values().flat_map(unknown_parts)).collect()
        }
        Bson::Array(items) => items.iter().flat_map(unknown_parts).collect(),
        Bson::String(variant) if variant == "Refunded" => vec![value],
        _ => Vec::new(),
    }
}

/// Changes the value, or one inside it, in a way that may leave its meaning as it is.
fn mutate(name: &str, value: &mut Bson, dice: &mut Dice) {
    match value {
        Bson::Document(fields) if !fields.is_empty() => {
            let name = fields.keys().nth(dice.below(fields.len())).cloned().unwrap_or_default();
            match dice.below(6) {
                0 => _ = fields.remove(&name),
                // Another variant has a field of this name.
                3 if fields.contains_key("kind") => {
                    _ = fields.entry("at").or_insert(dice.any::<i64>().into())
                }
                1 => _ = fields.insert(UNKNOWN, dice.seed().to_string()),
                2 => *fields = shuffled(fields.clone(), dice).into_iter().collect(),
                _ => fields.get_mut(&name).into_iter().for_each(|inner| mutate(&name, inner, dice)),
            }
        }
        Bson::Array(items) if !items.is_empty() => {
            let at = dice.below(items.len());
            match dice.below(6) {
                // bson reads a tuple from a longer array too, which no version of it would store.
                0 if !["ip", "pair", "owner"].contains(&name) => items.push(items[at].clone()),
                1 => dice.shuffle(items),
                _ => mutate("", &mut items[at], dice),
            }
        }
        Bson::String(variant) if variant == "Unknown" => *variant = "Refunded".into(),
        Bson::Int64(long) => *value = i32::try_from(*long).map_or(Bson::Int64(*long), Bson::Int32),
        Bson::Int32(int) => *value = f64::from(*int).into(),
        Bson::Double(number) if name == "single" => *number = number.next_up(),
        Bson::ObjectId(id) => *value = id.to_hex().into(),
        // In an array, JavaScript stores it as null.
        Bson::Null if !name.is_empty() => *value = Bson::Undefined,
        _ => {}
    }
}

fn shuffled<T>(items: impl IntoIterator<Item = T>, dice: &mut Dice) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    dice.shuffle(&mut items);
    items
}

/// Tries some changes on each field, and keeps those after which `is_same` holds.
fn disguise(
    mut stored: Document,
    dice: &mut Dice,
    is_same: impl Fn(&str, Option<&Bson>) -> bool,
) -> Document {
    for name in Vec::from_iter(stored.keys().cloned()) {
        if dice.any() && is_same(&name, None) {
            stored.remove(&name);
            continue;
        }
        for _ in 0..dice.below(5) {
            let mut value = stored.get(&name).cloned().unwrap_or_default();
            mutate(&name, &mut value, dice);
            if is_same(&name, Some(&value)) {
                stored.insert(&name, value);
            }
        }
    }
    stored
}

fn with(document: &Document, name: &str, value: Option<&Bson>) -> Document {
    let mut changed = document.clone();
    match value {
        Some(value) => changed.insert(name, value),
        None => changed.remove(name),
    };
    changed
}

impl Contents {
    pub fn random(dice: &mut Dice) -> Self {
        let zoo = (0..8).map(|id| {
            let (mut stored, blank) =
                (encode(&Zoo { id, ..dice.any() }), bson::doc! { "_id": id, "stored_lines": [] });
            stored.insert(UNKNOWN, id);
            // Serde leaves this `None` out, and it would then read as its default.
            stored.entry("cap").or_insert(Bson::Null);
            let read =
                |name: &str, value: Option<&Bson>| decode::<Zoo>(&with(&blank, name, value)).ok();
            let mut stored = disguise(stored.clone(), dice, |name, value| {
                name != UNKNOWN && read(name, value) == read(name, stored.get(name))
            });
            rename(&mut stored, dice);
            stored
        });
        let mut contents = Self { zoo: zoo.collect(), keyed: Vec::new(), kinds: Vec::new() };
        for code in 0..5 {
            let mut new = dice.any::<Lined>();
            *new.common().0 = code;
            let mut stored = encode(&new);
            stored.insert(UNKNOWN, code);
            stored.entry("held").or_insert(encode(&dice.any::<Line>()).into());
            contents.kinds.push(disguise(stored.clone(), dice, |name, value| {
                name != UNKNOWN
                    && decode::<Lined>(&with(&stored, name, value)).is_ok_and(|it| it == new)
            }));
        }
        for new in Vec::from_iter((0..6).map(|_| dice.any::<Keyed>())) {
            let clashes = |it: &Keyed| {
                it.id == new.id
                    || (&it.name, it.variant) == (&new.name, new.variant)
                    || it.address.is_some() && it.address == new.address
            };
            // An id with a further field is another id.
            let is_same = |name: &str, value: Option<&Bson>| {
                decode::<Keyed>(&with(&encode(&new), name, value)).is_ok_and(|it| it == new)
                    && (name != "_id" || value.is_some_and(|id| unknown_parts(id).is_empty()))
            };
            if !contents.keyed().iter().any(clashes) {
                contents.keyed.push(disguise(encode(&new), dice, is_same));
            }
        }
        contents
    }

    pub fn zoo(&self) -> Vec<Zoo> {
        self.zoo.iter().map(|it| decode(it).expect("it was seen to decode")).collect()
    }

    pub fn keyed(&self) -> Vec<Keyed> {
        self.keyed.iter().map(|it| decode(it).expect("it was seen to decode")).collect()
    }

    pub fn kinds(&self) -> Vec<Lined> {
        self.kinds.iter().map(|it| decode(it).expect("it was seen to decode")).collect()
    }

    /// The same without one document, or without one field.
    pub fn smaller(&self) -> impl Iterator<Item = Self> {
        let change = |change: &dyn Fn(&mut Self)| {
            let mut smaller = self.clone();
            change(&mut smaller);
            smaller
        };
        let zoo = (0..self.zoo.len()).map(move |at| change(&|it| _ = it.zoo.remove(at)));
        let keyed = (0..self.keyed.len()).map(move |at| change(&|it| _ = it.keyed.remove(at)));
        let fields = self.zoo.iter().enumerate().flat_map(move |(at, stored)| {
            let optional =
                stored.keys().filter(|name| decode::<Zoo>(&with(stored, name, None)).is_ok());
            optional.map(move |name| change(&|it| _ = it.zoo[at].remove(name)))
        });
        let kinds = (0..self.kinds.len()).map(move |at| change(&|it| _ = it.kinds.remove(at)));
        zoo.chain(keyed).chain(kinds).chain(fields)
    }
}
