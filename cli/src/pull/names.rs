//! Rust names for stored ones. They are ASCII, so that no lint finds two of them confusable.

use std::collections::HashSet;

use deunicode::deunicode;
use heck::{ToSnakeCase, ToUpperCamelCase};

use super::types::{Field, Form, Record, Tag, Type};

/// The types that the file names, and those that the derive knows by their spelling.
const TAKEN_TYPES: &str = "Arc BTreeMap BTreeSet Box Collation DateTime Deserialize Document Embedded \
    Filter HashMap HashSet IndexMap IndexSet Map ObjectId Option PhantomData Rc Ref Result Self \
    Serialize String Vec VecDeque";

const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum \
    extern false final fn for gen if impl in let loop macro match mod move mut override priv pub ref \
    return static struct trait true try type typeof unsafe unsized use virtual where while yield";

/// An embedded type is named after its parent too, unless that makes it longer than this.
const LONG: usize = 40;

/// The names that are taken in one scope, without regard to case.
pub struct Names(HashSet<String>);

impl Names {
    fn without<'a>(taken: impl IntoIterator<Item = &'a str>) -> Self {
        Self(taken.into_iter().map(str::to_lowercase).collect())
    }

    pub fn of_types() -> Self {
        Self::without(TAKEN_TYPES.split(' '))
    }

    /// The name itself if it is free, or else with a number.
    fn claim(&mut self, wanted: &str, separator: &str) -> String {
        let mut name = wanted.to_owned();
        for number in 2.. {
            if self.0.insert(name.to_lowercase()) {
                break;
            }
            name = format!("{wanted}{separator}{number}");
        }
        name
    }

    pub fn model(&mut self, collection: &str) -> String {
        self.claim(&singular(collection, "Collection").to_upper_camel_case(), "")
    }

    /// Names a record and everything in it.
    pub fn assign(&mut self, record: &mut Record, name: String) {
        name_fields(record);
        if let Some(tag) = &mut record.tag {
            name_variants(tag, &mut record.fields);
        }
        let names = Vec::from_iter(record.fields.iter().map(|field| field.constant.to_lowercase()));
        let fields = record.fields.iter_mut().zip(names);
        for (field, own) in fields.chain(record.rest.as_deref_mut().map(|it| (it, "entry".into())))
        {
            self.assign_inside(&mut field.ty, &name, &own);
        }
        record.name = name;
    }

    fn assign_inside(&mut self, ty: &mut Type, parent: &str, field: &str) {
        match &mut ty.form {
            Form::List(inner) | Form::Map(inner) => {
                self.assign_inside(inner, parent, &singular(field, "item"));
            }
            Form::Record(record) => {
                let own = field.to_upper_camel_case();
                let parent = if parent.len() + own.len() > LONG { "" } else { parent };
                let name = self.claim(&format!("{parent}{own}"), "");
                self.assign(record, name);
            }
            Form::Leaf(_) | Form::Place(_) => {}
        }
    }
}

/// In snake case. `fallback` goes in front of what does not start with a letter.
fn words(stored: &str, fallback: &str) -> String {
    let words = deunicode(stored).to_snake_case();
    match words.starts_with(char::is_alphabetic) {
        true => words,
        false => format!("{fallback} {words}").to_snake_case(),
    }
}

fn singular(stored: &str, fallback: &str) -> String {
    let words = words(stored, fallback);
    let (first, last) = words.split_at(words.rfind('_').map_or(0, |at| at + 1));
    // The rules would also make "datum" of "data", and nothing of "s".
    match last.len() > 3 && last.ends_with('s') {
        true => format!("{first}{}", cruet::to_singular(last)),
        false => words,
    }
}

/// Fields of several variants that are stored under one name get one name.
fn name_fields(record: &mut Record) {
    let tag = record.tag.as_ref().map(|tag| tag.stored.to_snake_case());
    // These cannot be raw identifiers.
    let mut names = Names::without(["crate", "self", "super"].into_iter().chain(tag.as_deref()));
    let mut keys = Vec::from_iter(record.fields.iter().map(|field| field.stored.clone()));
    keys.dedup();
    // A key that needs no change keeps its name.
    keys.sort_by_key(|key| (key != "_id", *key != words(key, "field")));
    for key in keys {
        let name = names.claim(&words(&key, "field"), "_");
        for field in record.fields.iter_mut().filter(|field| field.stored == key) {
            (field.constant, field.name) = (name.to_uppercase(), name.clone());
        }
    }
    record.rest.iter_mut().for_each(|rest| rest.name = names.claim("other", "_"));
}

/// Also gives each field the constant that the derive will, and makes sure that no two are the same.
fn name_variants(tag: &mut Tag, fields: &mut [Field]) {
    let own = tag.stored.to_snake_case();
    for suffix in (0..).map(|count| "Variant".repeat(count)) {
        // A field of several variants would lose its constant to a variant of its name. `Self::Id`
        // is the type of a model's `_id`.
        let shared = fields.iter().filter(|it| it.variants.len() > 1).map(|it| it.name.as_str());
        let taken =
            Vec::from_iter(shared.chain([&*own, "self", "id"]).map(|it| it.replace('_', "")));
        let mut names = Names::without(taken.iter().map(String::as_str));
        for variant in &mut tag.variants {
            let wanted = words(&variant.stored, "variant").to_upper_camel_case() + &suffix;
            variant.name = names.claim(&wanted, "");
        }
        let variants = Vec::from_iter(tag.variants.iter().map(|it| it.name.to_snake_case()));
        let all = Vec::from_iter(fields.iter().map(|it| it.name.clone()).chain(variants.clone()));
        for field in fields.iter_mut() {
            field.constant = match all.iter().filter(|name| **name == field.name).count() {
                1 => field.name.to_uppercase(),
                _ => format!("{}_{}", variants[field.variants[0]], field.name).to_uppercase(),
            };
        }
        let mut constants = Vec::from_iter(fields.iter().map(|field| field.constant.clone()));
        constants.push(own.to_uppercase());
        for (variant, words) in tag.variants.iter().zip(&variants) {
            let constant = words.to_uppercase();
            constants.extend((constant == variant.name).then(|| format!("{constant}_VARIANT")));
            constants.extend([variant.name.clone()].into_iter().filter(|name| *name != constant));
            constants.push(constant);
        }
        if HashSet::<_>::from_iter(&constants).len() == constants.len() {
            break;
        }
    }
    tag.constant = own.starts_with(char::is_alphabetic).then(|| own.to_uppercase());
}

/// A field's name as code spells it.
pub fn identifier(name: &str) -> String {
    if KEYWORDS.split(' ').any(|it| it == name) { format!("r#{name}") } else { name.into() }
}
