//! The `#[document(..)]` attributes that declare a collection as it is stored.

mod index;
mod options;
mod path;

use std::{collections::HashSet, time::Duration};

use atomdoc::{
    backend::{CollectionKind, Description},
    bson::{Document, RawDocument, RawDocumentBuf},
};

use super::{
    index::{Kind, parts, secondary},
    names::identifier,
    types::{Record, entries},
};

#[derive(PartialEq)]
pub enum Place {
    Model,
    Variant(usize),
    /// By its stored name, in one variant or in all.
    Field(String, Option<usize>),
}

#[derive(Default)]
pub struct Attributes {
    all: Vec<(Place, String)>,
    /// The constructors of keys that they give, each with its variant.
    keys: HashSet<(String, Option<usize>)>,
    unique_paths: HashSet<String>,
    /// Comments on what the attributes cannot declare.
    pub notes: Vec<String>,
}

impl Attributes {
    fn add(&mut self, place: Place, attribute: String) {
        self.all.push((place, attribute));
    }

    pub fn at(&self, place: Place) -> impl Iterator<Item = &str> {
        self.all.iter().filter(move |it| it.0 == place).map(|it| &*it.1)
    }

    /// A field's attributes: those for all variants, and then those for this one.
    pub fn of_field(&self, stored: &str, variant: usize) -> impl Iterator<Item = &str> {
        [None, Some(variant)].into_iter().flat_map(|it| self.at(Place::Field(stored.into(), it)))
    }

    fn not_declared(&mut self, what: &str, result: &str) {
        self.notes.push(format!("Not declared: {what}. {result}"));
    }
}

const LEFT: &str = "Opening leaves it, but check the schema plan before `apply_and_drop`.";
const REFUSED: &str = "Opening fails until the documents are copied to a collection without it.";

pub fn attributes(collection: &str, model: &Record, stored: &Description) -> Attributes {
    let unique = secondary(stored).filter(|index| index.unique).flat_map(|it| entries(&it.key));
    let unique_paths = unique.map(|(path, _)| path.to_owned()).collect();
    let mut attributes = Attributes { unique_paths, ..Attributes::default() };
    attributes.add(Place::Model, format!("collection = {collection:?}"));
    kind(model, &stored.settings.kind, &mut attributes);
    if let Some(key) = &stored.settings.shard_key
        && shard_key(model, key, &mut attributes).is_none()
    {
        attributes.not_declared(&format!("the shard key {}, which is nested", shown(key)), REFUSED);
    }
    // Without a role, the derive takes a field `id` for an `_id` that lacks its `rename`.
    let id = model.fields.iter().find(|it| it.name == "id" && it.ty.leaf() == Some("ObjectId"));
    if let Some(id) = id.filter(|_| model.field("_id").is_none()) {
        attributes.add(Place::Field(id.stored.clone(), None), "set".into());
    }
    for stored in secondary(stored) {
        if let Err(reason) = index::declare(model, stored, &mut attributes) {
            let (name, key) = (&stored.name, shown(&stored.key));
            attributes
                .not_declared(&format!("the index {name:?} on {key}, because {reason}"), LEFT);
        }
    }
    if stored.indexes.iter().any(|index| index.name == "_id_" && index.collation.is_some()) {
        attributes.not_declared("the default collation, which changes what filters match", REFUSED);
    }
    if stored.settings.validator.is_some() || stored.lax_validator.is_some() {
        attributes.not_declared("the validator", LEFT);
    }
    attributes
}

fn kind(model: &Record, kind: &CollectionKind, attributes: &mut Attributes) {
    let name = |stored: &str| model.field(stored).map(|field| identifier(&field.name));
    let attribute = match kind {
        CollectionKind::Clustered => "clustered".into(),
        CollectionKind::Capped { bytes, documents } => {
            let documents = documents.map(|most| format!(", documents = {most}"));
            format!("capped(bytes = {bytes}{})", documents.unwrap_or_default())
        }
        CollectionKind::TimeSeries { time, meta, granularity, expire_after } => {
            let meta = meta
                .as_deref()
                .map_or(Some(String::new()), |it| Some(format!("meta = {}, ", name(it)?)));
            let Some((field, meta)) = name(time).zip(meta).filter(|_| !granularity.is_empty())
            else {
                return attributes
                    .not_declared("the time series, whose options no model has", LEFT);
            };
            if let Some(lifetime) = expire_after {
                let ttl = format!("ttl = {:?}", duration(*lifetime));
                attributes.add(Place::Field(time.clone(), None), ttl);
            }
            format!("time_series(time = {field}, {meta}granularity = {granularity:?})")
        }
        _ => return,
    };
    attributes.add(Place::Model, attribute);
}

fn shard_key(model: &Record, key: &RawDocument, attributes: &mut Attributes) -> Option<()> {
    let no_options = RawDocumentBuf::new();
    let parts = parts(key, &no_options).ok()?;
    let fields = parts.iter().map(|part| model.field(part.path)).collect::<Option<Vec<_>>>()?;
    let mut listed = Vec::new();
    for (part, field) in parts.iter().zip(fields) {
        let name = identifier(&field.name);
        listed.push(if part.kind == Kind::Hashed { format!("hashed({name})") } else { name });
        attributes.add(Place::Field(field.stored.clone(), None), "set_on_insert".into());
    }
    attributes.add(Place::Model, format!("shard_key({})", listed.join(", ")));
    Some(())
}

/// In the largest unit that it is a whole number of.
fn duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let mut units = [('d', 86_400), ('h', 3_600), ('m', 60)].into_iter();
    let unit = units.find(|(_, size)| seconds > 0 && seconds.is_multiple_of(*size));
    let (unit, size) = unit.unwrap_or(('s', 1));
    format!("{}{unit}", seconds / size)
}

fn shown(key: &RawDocument) -> String {
    Document::try_from(key).unwrap_or_default().to_string()
}
