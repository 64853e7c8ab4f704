//! Carries what the program has changed in a document over to the stored one.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ptr,
};

use bson::{RawBson, RawBsonRef, RawDocumentBuf};
use indexmap::IndexMap;

use super::{pairing::origins, variants::switched};
use crate::{
    error::{Error, Result},
    shape::{FieldInfo, FieldRole, Mark, Shape, StructInfo, UNKNOWN},
    value::raw,
};

/// What happens where the program's value differs in a write-once or `inc` field.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protected {
    Refuse,
    KeepStored,
    /// Take the program's value. This is for a snapshot, inside which no field is protected.
    Ignore,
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
        let is_stamp =
            |it: &FieldInfo| matches!(it.role, FieldRole::Version | FieldRole::UpdatedAt);
        for field in info.named().filter(|it| self == Self::Ignore || !is_stamp(it)) {
            let [stored, new] = [stored, new].map(|it| field.value_in(it));
            field.aliases.iter().for_each(|alias| _ = merged.shift_remove(alias));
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
            rest = match (merge.is_settable(), field.shape.as_enum()) {
                (false, _) => merge.refuse().map(|()| rest)?,
                (true, Some(_)) => merge.flattened_enum(versions)?,
                (true, None) => merge.entries(field.shape.item(), versions)?,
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
            Some(stored)
                if field.is_read
                    && field.shape.as_struct().is_some()
                    && !field.shape.is_marked(Mark::Protected) =>
            {
                Some(stored.into())
            }
            Some(stored) => field.coerce(stored).ok(),
            None => field.default(),
        };
        let wanted = new.map(Into::into).or_else(|| field.default()).unwrap_or(RawBson::Null);
        let Some(read) = read else {
            return if stored.is_none() || merge.is_settable() && !merge.protects() {
                Ok(new.map(Into::into))
            } else {
                merge.refuse().and_then(|()| keep())
            };
        };
        let (read, wanted) = (read.as_raw_bson_ref(), wanted.as_raw_bson_ref());
        if field.shape.same(read, wanted) {
            return keep();
        }
        if !merge.is_settable() {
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

/// The struct that both values are stored as, unless they are two variants of an enum.
fn common_struct(
    shape: &Shape,
    a: RawBsonRef<'_>,
    b: RawBsonRef<'_>,
) -> Option<&'static StructInfo> {
    shape.struct_of(a).filter(|own| shape.struct_of(b).is_some_and(|other| ptr::eq(*own, other)))
}

fn in_order_of(new: RawBsonRef<'_>, merged: &RawDocumentBuf) -> Result<RawDocumentBuf> {
    let places = HashMap::<_, _>::from_iter(raw::fields_of(new).map(|it| it.0).zip(0..));
    let mut entries = Vec::from_iter(raw::fields_of(merged.into()));
    entries.sort_by_key(|(name, _)| places.get(name).copied().unwrap_or(usize::MAX));
    raw::document(entries)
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

    fn protects(self) -> bool {
        self.field.protects && self.protected != Protected::Ignore
    }

    /// A field whose protected values are inside a type with no derive is protected as a whole.
    fn is_settable(self) -> bool {
        let is_known =
            |shape: &Shape| shape.structs().next().is_some() || shape.is_marked(Mark::Protected);
        let is_hidden = self.field.protects && !self.field.shape.any(&is_known);
        self.protected == Protected::Ignore || self.field.is_settable() && !is_hidden
    }

    /// What holds for the fields of a struct inside this one.
    fn inside(self) -> Protected {
        if self.field.protects { self.protected } else { Protected::Ignore }
    }

    /// The stored entries beside the struct's own fields, with this enum's as the program wants them.
    fn flattened_enum(self, Versions { stored, new, .. }: Versions<'_>) -> Result<RawDocumentBuf> {
        let shape = &self.field.shape;
        match common_struct(shape, stored, new) {
            Some(info) => self.inside().merge_struct(info, stored, new),
            None => switched(shape, stored, new, |_| false),
        }
    }

    fn value(self, shape: &Shape, versions: Versions<'_>) -> Result<RawBson> {
        let Versions { stored, read, new } = versions;
        let names = |value| BTreeSet::from_iter(raw::fields_of(value).map(|(name, _)| name));
        Ok(match (shape.present(), stored, read, new) {
            _ if shape.same(read, new) => stored.into(),
            _ if self.protects() && shape.is_marked(Mark::Protected) => {
                self.refuse().map(|()| stored.into())?
            }
            _ if let Some(info) = common_struct(shape, stored, new) => {
                self.inside().merge_struct(info, stored, new)?.into()
            }
            // Nothing that is stored belongs to another variant.
            (Shape::Variants(_), ..) => new.into(),
            // An `Option` that holds protected values cannot be emptied, as no update can unset it.
            (_, _, RawBsonRef::Document(_), RawBsonRef::Null)
                if shape.as_struct().is_some() && self.protects() =>
            {
                return Err(self.error());
            }
            (Shape::Map { values, .. }, RawBsonRef::Document(_), _, RawBsonRef::Document(_)) => {
                let merged = self.entries(values, versions)?;
                if shape.is_marked(Mark::KeepsOrder) { in_order_of(new, &merged)? } else { merged }
                    .into()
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
        // New keys go in the order of their names, as `$set` would add them.
        for (name, new) in BTreeMap::from_iter(raw::fields_of(new)) {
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
            _ => origins(shape.item(), &read, &new, self.protects().then_some(self.protected))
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
