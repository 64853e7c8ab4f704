//! Carries what the program has changed in a document over to the stored one.

use std::collections::{BTreeSet, HashMap, HashSet};

use bson::{RawBson, RawBsonRef, RawDocumentBuf};
use indexmap::IndexMap;

use super::pairing::origins;
use crate::{
    error::{Error, Result},
    shape::{FieldInfo, FieldRole, Shape, StructInfo, UNKNOWN},
    value::raw,
};

/// What happens where the program's value differs in a write-once or `inc` field.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protected {
    Refuse,
    KeepStored,
}

/// One value in three forms.
#[derive(Clone, Copy)]
pub(super) struct Versions<'a> {
    pub(super) stored: RawBsonRef<'a>,
    /// The stored value as the type reads and writes it.
    pub(super) read: RawBsonRef<'a>,
    pub(super) new: RawBsonRef<'a>,
}

#[derive(Clone, Copy)]
pub(super) struct Merge<'a> {
    protected: Protected,
    /// The field that is being merged.
    field: &'a FieldInfo,
}

impl Protected {
    /// The stored struct, with each field as the program wants it.
    pub(super) fn merge_struct(
        self,
        info: &StructInfo,
        stored: RawBsonRef<'_>,
        new: RawBsonRef<'_>,
    ) -> Result<RawDocumentBuf> {
        let mut merged: Entries =
            raw::fields_of(stored).map(|(name, it)| (name, it.into())).collect();
        for field in
            info.named().filter(|it| !matches!(it.role, FieldRole::Version | FieldRole::UpdatedAt))
        {
            let [stored, new] = [stored, new].map(|it| raw::field_of(it, field.name));
            match self.merge_field(field, stored, new)? {
                Some(value) => _ = merged.insert(field.name, value),
                None => _ = merged.shift_remove(field.name),
            }
        }
        if info.open().next().is_none() {
            return document(&merged);
        }
        let (stored, new) = (raw::document(info.rest(stored))?, raw::document(info.rest(new))?);
        let mut rest = stored.clone();
        for field in info.open() {
            // Each flattened field is given all the rest, and takes its part.
            let own = field.coerce(&new).unwrap_or_else(|_| new.clone().into());
            let before = field.coerce(&stored).unwrap_or_else(|_| stored.clone().into());
            if field.shape.same(before.as_raw_bson_ref(), own.as_raw_bson_ref()) {
                continue;
            }
            let versions = Versions {
                stored: (&rest).into(),
                read: before.as_raw_bson_ref(),
                new: own.as_raw_bson_ref(),
            };
            let merge = Merge { protected: self, field };
            rest = match field.is_settable() && !merge.is_hidden() {
                true => merge.entries(field.shape.item(), versions)?,
                false => merge.refuse().map(|()| rest)?,
            };
        }
        let taken = info.taken_names();
        merged.retain(|name, _| {
            taken.contains(name) || raw::field_of((&rest).into(), name).is_some()
        });
        merged.extend(raw::fields_of((&rest).into()).map(|(name, it)| (name, it.into())));
        document(&merged)
    }

    fn merge_field(
        self,
        field: &FieldInfo,
        stored: Option<RawBsonRef<'_>>,
        new: Option<RawBsonRef<'_>>,
    ) -> Result<Option<RawBson>> {
        let (merge, keep) = (Merge { protected: self, field }, || Ok(stored.map(Into::into)));
        if stored == new && field.is_read {
            return keep();
        }
        // The program has had a value that no later read would give, so it is stored now.
        if stored.is_none() && field.default_varies() {
            return Ok(new.map(Into::into));
        }
        let read = match stored {
            // A struct is merged field by field, so it need not be read here.
            Some(stored) if field.is_read && field.shape.as_struct().is_some() => {
                Some(stored.into())
            }
            Some(stored) => field.coerce(stored).ok(),
            None => field.default(),
        };
        let wanted = new.map(Into::into).or_else(|| field.default()).unwrap_or(RawBson::Null);
        let Some(read) = read else {
            return if stored.is_none() || field.is_settable() && !field.protects {
                Ok(new.map(Into::into))
            } else {
                merge.refuse().and_then(|()| keep())
            };
        };
        let (read, wanted) = (read.as_raw_bson_ref(), wanted.as_raw_bson_ref());
        if field.shape.same(read, wanted) {
            return keep();
        }
        if !field.is_settable() || merge.is_hidden() {
            let is_same = field.is_reshuffled(read, wanted)
                || stored.is_some_and(|it| {
                    field.coerce(it).is_ok_and(|it| field.shape.same(it.as_raw_bson_ref(), wanted))
                });
            return if is_same { keep() } else { merge.refuse().and_then(|()| keep()) };
        }
        let merged = merge
            .value(&field.shape, Versions { stored: stored.unwrap_or(read), read, new: wanted })?;
        // What serde leaves out stays out, unless it holds more than the struct knows.
        let is_plain = UNKNOWN.same(merged.as_raw_bson_ref(), wanted);
        Ok(Some(merged).filter(|_| new.is_some() || !is_plain))
    }
}

type Entries<'a> = IndexMap<&'a str, RawBson, std::hash::RandomState>;

fn document(entries: &Entries<'_>) -> Result<RawDocumentBuf> {
    raw::document(entries.iter().map(|(name, value)| (*name, value.as_raw_bson_ref())))
}

impl Merge<'_> {
    fn error(self) -> Error {
        Error::invalid(format!(
            "this would change a write-once, `inc` or library-kept value in `{}`",
            self.field.name
        ))
    }

    /// Fails, unless the stored value is to be kept.
    fn refuse(self) -> Result<()> {
        if self.protected == Protected::Refuse { Err(self.error()) } else { Ok(()) }
    }

    /// Whether the field's protected values are inside a type with no derive, so that all of it is
    /// protected.
    fn is_hidden(self) -> bool {
        self.field.protects && !self.field.shape.any(&|shape| matches!(shape, Shape::Struct(_)))
    }

    fn value(self, shape: &Shape, versions: Versions<'_>) -> Result<RawBson> {
        let Versions { stored, read, new } = versions;
        let names = |value| BTreeSet::from_iter(raw::fields_of(value).map(|(name, _)| name));
        Ok(match (shape.present(), stored, read, new) {
            _ if shape.same(read, new) => stored.into(),
            (Shape::Struct(describe), RawBsonRef::Document(_), _, RawBsonRef::Document(_)) => {
                self.protected.merge_struct(describe(), stored, new)?.into()
            }
            // An `Option` that holds protected values cannot be emptied, as no update can unset it.
            (_, _, RawBsonRef::Document(_), RawBsonRef::Null)
                if shape.as_struct().is_some() && self.field.protects =>
            {
                return Err(self.error());
            }
            (Shape::Map { values, .. }, RawBsonRef::Document(_), _, RawBsonRef::Document(_)) => {
                self.entries(values, versions)?.into()
            }
            // Inside a type with no derive, other names mean another variant, to which nothing
            // stored belongs.
            (_, RawBsonRef::Document(_), RawBsonRef::Document(_), RawBsonRef::Document(_))
                if names(read) == names(new) =>
            {
                self.entries(&UNKNOWN, versions)?.into()
            }
            (_, RawBsonRef::Array(_), RawBsonRef::Array(_), RawBsonRef::Array(_)) => {
                self.items(shape, versions)?
            }
            _ => new.into(),
        })
    }

    /// A stored entry that reading did not give is one that the type does not know.
    fn entries(
        self,
        values: &Shape,
        Versions { stored, read, new }: Versions<'_>,
    ) -> Result<RawDocumentBuf> {
        let [read, wanted] = [read, new].map(|it| HashMap::<_, _>::from_iter(raw::fields_of(it)));
        let mut merged = Entries::default();
        for (name, stored) in raw::fields_of(stored) {
            merged.insert(
                name,
                match (read.get(name), wanted.get(name)) {
                    (Some(&read), Some(&new)) => {
                        self.value(values, Versions { stored, read, new })?
                    }
                    (None, Some(&new)) => new.into(),
                    (None, None) => stored.into(),
                    (Some(_), None) => continue,
                },
            );
        }
        for (name, new) in raw::fields_of(new) {
            merged.entry(name).or_insert_with(|| new.into());
        }
        document(&merged)
    }

    fn items(self, shape: &Shape, versions: Versions<'_>) -> Result<RawBson> {
        let [stored, mut read, new] = [versions.stored, versions.read, versions.new]
            .map(|it| Vec::from_iter(raw::items_of(it)));
        // Reading a set moves its elements.
        if matches!(shape.present(), Shape::Set(_)) || read.len() != stored.len() {
            read.clone_from(&stored);
        }
        let origins = match shape.present() {
            Shape::Tuple(_) => {
                (0..new.len()).map(|at| Some(at).filter(|at| *at < read.len())).collect()
            }
            _ => origins(shape.item(), &read, &new, self.field.protects.then_some(self.protected))
                .ok_or_else(|| self.error())?,
        };
        let merged = new.iter().zip(origins).enumerate().map(|(at, (&new, origin))| match origin {
            Some(origin) => self.value(
                shape.item_at(at),
                Versions { stored: stored[origin], read: read[origin], new },
            ),
            None => Ok(new.into()),
        });
        let mut merged = merged.collect::<Result<Vec<_>>>()?;
        // Elements that differ only in what the type does not know read as one member.
        if let Shape::Set(item) = shape.present() {
            let members = HashSet::<_>::from_iter(new.iter().map(|it| item.fingerprint(*it)));
            let forms = merged.iter().map(|it| UNKNOWN.fingerprint(it.as_raw_bson_ref()));
            let mut forms = HashSet::<_>::from_iter(forms);
            let twins = stored.into_iter().filter(|it| {
                members.contains(&item.fingerprint(*it)) && forms.insert(UNKNOWN.fingerprint(*it))
            });
            merged.extend(twins.map(RawBson::from));
        }
        Ok(raw::array(merged))
    }
}
