//! Writes a whole document without overwriting what its roles protect.

use std::collections::{HashMap, HashSet};

use bson::{RawBson, RawBsonRef, RawDocument, RawDocumentBuf};

use crate::{
    error::{Error, Result},
    model::ONCE_FIELD,
    query::{Edits, Node, SET, UNSET},
    shape::{FieldInfo, FieldRole, Shape},
    value::raw,
};

/// A document's fields, sorted by what may be done to them.
#[derive(Default)]
pub(crate) struct Overwrite {
    /// Sets or unsets every field that may be overwritten.
    pub(crate) edits: Edits,
    /// Write-once and `inc` fields, and what the document has in them.
    pub(crate) protected: Vec<(String, Option<RawBson>)>,
    /// Arrays, maps and options with protected fields inside. They are set whole, so they must be
    /// compared with what is stored first.
    pub(crate) fragile: Vec<(String, Option<RawBson>, Shape)>,
    /// Each struct that has a flattened map or enum. Only the stored document tells which of its
    /// keys are gone.
    pub(crate) open: Vec<Open>,
}

pub(crate) struct Open {
    parent: String,
    /// The struct's own names, and the keys that the document has.
    names: HashSet<String>,
    settable: bool,
}

impl Open {
    /// The keys that `old` has and the document lacks.
    fn gone<'a>(&self, old: &'a RawDocument) -> Result<Vec<&'a str>> {
        let stored = match &*self.parent {
            "" => Some(old.into()),
            parent => raw::get_path(old, parent)?,
        };
        let keys = entries_of(stored).map(|(name, _)| name);
        Ok(keys.filter(|name| !self.names.contains(*name)).collect())
    }
}

impl Overwrite {
    pub(crate) fn new(fields: &[FieldInfo], document: &RawDocument) -> Result<Self> {
        let mut overwrite = Self::default();
        overwrite.add("", fields, document)?;
        Ok(overwrite)
    }

    pub(crate) fn has_open_keys(&self) -> bool {
        !self.open.is_empty()
    }

    fn add(&mut self, parent: &str, fields: &[FieldInfo], document: &RawDocument) -> Result<()> {
        let mut values = HashMap::new();
        for entry in raw::entries(document) {
            let (name, value) = entry?;
            if values.insert(name, value).is_some() {
                return Err(Error::invalid(format!("the document has the field `{name}` twice")));
            }
        }
        for field in fields.iter().filter(|field| !field.flattened) {
            self.add_field(child(parent, field.name), field, values.remove(field.name))?;
        }
        let flattened: Vec<_> = fields.iter().filter(|field| field.flattened).collect();
        let settable = flattened.iter().all(|field| field.is_settable() && !field.protects);
        // What is left belongs to flattened fields, or is a tag that serde adds.
        for (name, value) in
            raw::entries(document).flatten().filter(|(name, _)| values.contains_key(name))
        {
            raw::check_name(name)?;
            match settable {
                true => self.edits.push(SET, child(parent, name), value),
                false => self.protected.push((child(parent, name), Some(value.into()))),
            }
        }
        if !flattened.is_empty() {
            self.edits.provided.extend(flattened.iter().map(|field| field.name.into()));
            let declared = fields.iter().filter(|field| !field.flattened).map(|field| field.name);
            let names = declared.chain(values.into_keys()).chain([ONCE_FIELD]).map(str::to_owned);
            self.open.push(Open { parent: parent.to_owned(), names: names.collect(), settable });
        }
        Ok(())
    }

    fn add_field(
        &mut self,
        path: String,
        field: &FieldInfo,
        value: Option<RawBsonRef<'_>>,
    ) -> Result<()> {
        if matches!(field.role, FieldRole::Version | FieldRole::UpdatedAt) {
            return Ok(());
        }
        if !field.is_settable() {
            self.protected.push((path, value.map(Into::into)));
            return Ok(());
        }
        if let Some(shape) = field.shape.filter(|_| field.protects) {
            match (field.struct_fields(), value) {
                (Some(inner), Some(RawBsonRef::Document(nested))) if !field.may_be_missing => {
                    self.edits.provided.push(path.clone().into());
                    return self.add(&path, &inner, nested);
                }
                _ => self.fragile.push((path.clone(), value.map(Into::into), shape())),
            }
        }
        match value {
            Some(value) => self.edits.push(SET, path, value),
            None => self.edits.push(UNSET, path, ""),
        }
        Ok(())
    }

    /// Refuses a change to a top-level protected field of `old`, the stored document re-encoded.
    pub(crate) fn check_protected(&self, old: &RawDocument) -> Result<()> {
        for (path, new) in &self.protected {
            if canonical(raw::get_path(old, path)?) != canonical(borrowed(new)) {
                return Err(changed(path));
            }
        }
        for open in self.open.iter().filter(|open| !open.settable) {
            if let Some(name) = open.gone(old)?.first() {
                return Err(changed(&child(&open.parent, name)));
            }
        }
        Ok(())
    }

    /// Matches while the fragile fields are as in `stored`.
    pub(crate) fn unchanged_since(&self, stored: &RawDocument) -> Result<Node> {
        self.fragile.iter().try_fold(Node::Everything, |unchanged, (path, ..)| {
            let value = raw::get_path(stored, path)?.unwrap_or(RawBsonRef::Null);
            Ok(unchanged.and(Node::equal(path.clone(), value)))
        })
    }

    /// Matches where the protected and fragile fields are as in the document itself.
    pub(crate) fn same_protected(&self) -> Node {
        let fragile = self.fragile.iter().map(|(path, value, _)| (path, value));
        let all = self.protected.iter().map(|(path, value)| (path, value)).chain(fragile);
        let equal = |(path, value): (&String, &Option<RawBson>)| {
            Node::equal(path.clone(), value.clone().unwrap_or(RawBson::Null))
        };
        Node::All(all.filter(|(path, _)| *path != "_id").map(equal).collect())
    }

    /// Refuses a change inside a fragile field of `old`, and unsets its flattened keys that are
    /// gone.
    pub(crate) fn reconcile(&mut self, old: &RawDocument) -> Result<()> {
        for (path, new, shape) in &self.fragile {
            if !keeps_protected(shape, raw::get_path(old, path)?, borrowed(new)) {
                return Err(changed(path));
            }
        }
        for open in self.open.iter().filter(|open| open.settable) {
            for name in open.gone(old)? {
                raw::check_name(name)?;
                self.edits.push(UNSET, child(&open.parent, name), "");
            }
        }
        Ok(())
    }
}

fn child(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.to_owned() } else { format!("{parent}.{name}") }
}

fn borrowed(value: &Option<RawBson>) -> Value<'_> {
    value.as_ref().map(RawBson::as_raw_bson_ref)
}

fn changed(path: &str) -> Error {
    Error::invalid(format!(
        "this would change a write-once, `inc` or library-kept value in `{path}`"
    ))
}

type Value<'a> = Option<RawBsonRef<'a>>;

/// What a struct of these `fields` stores for one of them. A flattened one has all that is left.
fn field_of(value: Value<'_>, field: &FieldInfo, fields: &[FieldInfo]) -> Option<RawBson> {
    if !field.flattened {
        return value?.as_document()?.get(field.name).ok()?.map(Into::into);
    }
    let is_declared = |name| fields.iter().any(|field| !field.flattened && field.name == name);
    let mut rest = RawDocumentBuf::new();
    for (name, value) in entries_of(value).filter(|(name, _)| !is_declared(*name)) {
        raw::put(&mut rest, name, value).ok()?;
    }
    Some(rest.into())
}

fn entries_of(value: Value<'_>) -> impl Iterator<Item = (&str, RawBsonRef<'_>)> {
    value.and_then(RawBsonRef::as_document).into_iter().flat_map(raw::entries).flatten()
}

fn elements_of(value: Value<'_>) -> impl Iterator<Item = RawBsonRef<'_>> {
    value.and_then(RawBsonRef::as_array).into_iter().flat_map(raw::elements).flatten()
}

/// Whether going from `old` to `new` only adds or removes whole elements and entries, as `push`
/// and `pull` do, and changes no protected field in what stays.
fn keeps_protected(shape: &Shape, old: Value<'_>, new: Value<'_>) -> bool {
    match shape {
        Shape::Optional(_) if old.is_none_or(|old| old == RawBsonRef::Null) => true,
        Shape::Optional(inner) => keeps_protected(inner, old, new),
        Shape::Struct(fields) => {
            let fields = FieldInfo::as_stored(fields());
            let keeps_inside = |field: &FieldInfo| {
                field.shape.filter(|_| field.protects).is_none_or(|shape| {
                    let [old, new] = [old, new].map(|value| field_of(value, field, &fields));
                    keeps_protected(&shape(), borrowed(&old), borrowed(&new))
                })
            };
            old.is_none()
                || identity(shape, old) == identity(shape, new) && fields.iter().all(keeps_inside)
        }
        Shape::Map(inner) => {
            let stays: HashMap<_, _> = entries_of(new).collect();
            entries_of(old).all(|(key, old)| {
                stays.get(key).is_none_or(|new| keeps_protected(inner, Some(old), Some(*new)))
            })
        }
        // Elements are told apart by their protected fields. One that loses its match while
        // another appears cannot be told from one that was changed.
        Shape::List(inner) => {
            let mut unmatched: HashMap<Vec<u8>, Vec<RawBsonRef<'_>>> = HashMap::new();
            for old in elements_of(old).collect::<Vec<_>>().into_iter().rev() {
                unmatched.entry(identity(inner, Some(old))).or_default().push(old);
            }
            let mut added = false;
            for new in elements_of(new) {
                match unmatched.get_mut(&identity(inner, Some(new))).and_then(Vec::pop) {
                    Some(old) if !keeps_protected(inner, Some(old), Some(new)) => return false,
                    Some(_) => {}
                    None => added = true,
                }
            }
            !added || unmatched.values().all(Vec::is_empty)
        }
    }
}

/// The protected fields of a struct, as bytes to compare.
fn identity(shape: &Shape, value: Value<'_>) -> Vec<u8> {
    match shape {
        Shape::Optional(inner) => identity(inner, value),
        Shape::Struct(fields) => {
            let fields = FieldInfo::as_stored(fields());
            let protected = fields.iter().filter(|field| !field.is_settable());
            let values = protected.map(|field| field_of(value, field, &fields));
            values.flat_map(|value| canonical(borrowed(&value))).collect()
        }
        Shape::List(_) | Shape::Map(_) => Vec::new(),
    }
}

/// Bytes that are equal for equal values, in whatever order a hash map or set wrote them.
fn canonical(value: Value<'_>) -> Vec<u8> {
    let mut parts: Vec<Vec<u8>> = match value {
        Some(RawBsonRef::Document(_)) => entries_of(value)
            .map(|(name, value)| [name.as_bytes(), &[0], &canonical(Some(value))].concat())
            .collect(),
        Some(RawBsonRef::Array(_)) => elements_of(value).map(Some).map(canonical).collect(),
        scalar => {
            let scalar = raw::single("", scalar.unwrap_or(RawBsonRef::Null));
            return scalar.map(|document| document.into_bytes()).unwrap_or_default();
        }
    };
    parts.sort_unstable();
    [parts.len().to_le_bytes().to_vec(), parts.concat()].concat()
}
