//! Completes an upsert, so that the document it may create is one that `insert_one` could store.

use std::collections::HashSet;

use bson::{RawBson, RawDocument};

use super::{Action, Reach, Statement, Table};
use crate::{
    error::{Error, Result},
    query::{Edits, Exact, KeyKind, Node, Selection},
    shape::{Encoded, FieldInfo, FieldRole, Shape, StructInfo, VariantInfo, Variants},
    value::raw,
};

impl Table {
    /// Gives an initial value to each field that neither the key nor the edits give one, but for an
    /// `auto_increment` field, whose number is drawn only if the upsert has to insert.
    pub(super) fn complete_new_document(&self, write: &mut Statement) -> Result<()> {
        if write.reach != Reach::OneOrNew {
            return Ok(());
        }
        if !matches!(write.target.key, Some(KeyKind::Id | KeyKind::Unique)) {
            return Err(Error::invalid(
                "an upsert needs a key that an index keeps unique across the collection",
            ));
        }
        let Action::Update(edits) = &mut write.action else { return Ok(()) };
        edits.needs_upsert = true;
        let stamps = self.initial_stamps(*write.time.get_or_insert_with(|| self.now()))?;
        let written = Vec::from_iter(edits.list.iter().map(|edit| (edit.path(), edit.provides())));
        let provided: HashSet<_> = written.iter().filter(|it| it.1).map(|it| &*it.0).collect();
        let info = self.struct_to_create(&write.target, edits)?;
        for field in info.stored() {
            let name = field.name;
            let is_provided =
                provided.contains(name) && !field.is_flattened || edits.provided.contains(&name);
            let initial = match write.target.node.equalities().find(|(path, _)| *path == name) {
                Some(_) if !edits.is_whole && edits.touches(name) => {
                    return Err(Error::invalid(format!(
                        "`{name}` is the key of this upsert, so the update cannot write it"
                    )));
                }
                _ if is_provided || field.role == FieldRole::Tenant => continue,
                // MongoDB copies only a plain equality from the filter.
                Some(_) if write.target.node.is_lowered() => continue,
                Some((_, value)) => {
                    let mut written = field.encoded(value.as_raw_bson_ref())?;
                    written.is_omitted &=
                        field.fingerprint(None) == field.fingerprint(Some(value.as_raw_bson_ref()));
                    Some(Encoded { value: value.clone(), ..written })
                }
                None if field.role == FieldRole::AutoIncrement => continue,
                None => match self.made(field, &stamps, edits)? {
                    Some(value) => Some(Encoded { value, is_omitted: false }),
                    None => field.initial().filter(|_| {
                        field.may_be_missing() || !written.contains(&(name.into(), false))
                    }),
                },
            };
            let Some(initial) = initial else {
                return Err(Error::invalid(format!(
                    "this upsert could create a document without the required field `{name}`"
                )));
            };
            if !initial.is_omitted {
                edits.initial.push((if field.is_flattened { "" } else { name }, initial.value));
            }
        }
        if info.field("_id").is_none()
            && !provided.contains("_id")
            && write.target.key == Some(KeyKind::Unique)
        {
            edits.initial.extend(self.new_id()?.map(|id| ("_id", id)));
        }
        Ok(())
    }

    /// The value that the library makes for a field of a new document, if any.
    fn made(
        &self,
        field: &FieldInfo,
        stamps: &RawDocument,
        edits: &Edits,
    ) -> Result<Option<RawBson>> {
        match (field.generate, raw::get(stamps, field.name)?) {
            (Some(generate), _) => generate().map(Some),
            (_, Some(stamp)) => Ok(Some(stamp.into())),
            _ if field.role == FieldRole::Tag => Ok(edits.variant.map(|it| it.first().name.into())),
            _ if field.name == "_id" && !field.may_be_missing() => self.new_id(),
            _ => Ok(None),
        }
    }

    /// For an enum, that is the one variant which has the key and each field that is written. A
    /// stored document must then have it too.
    fn struct_to_create(&self, key: &Selection, edits: &mut Edits) -> Result<&'static StructInfo> {
        let describe = match &self.schema.shape {
            Some(Shape::Struct(describe)) => return Ok(describe()),
            Some(Shape::Variants(describe)) => *describe,
            _ => return Err(Error::invalid("only a typed upsert is completed")),
        };
        let (info, mut tests) = (describe(), Vec::new());
        key.node.conjuncts(&mut tests);
        tests.retain(|test| matches!(test, Node::Test { path, .. } if Some(&**path) == info.tag));
        let has_key = |variant: &VariantInfo| {
            let tagged =
                raw::single(info.tag.unwrap_or_default(), variant.name).unwrap_or_default();
            tests
                .iter()
                .all(|it| Exact::UNCOLLATED.verdict(it, Some((&tagged).into())) == Some(true))
        };
        let fitting =
            info.variants.iter().filter(|it| !it.is_other && has_key(it) && edits.suit(it));
        match Vec::from_iter(fitting)[..] {
            [variant] => {
                edits.variant = Some(Variants::one(describe, variant));
                Ok(&variant.stored)
            }
            [] => {
                Err(Error::invalid("no one variant has the key and all the fields of this upsert"))
            }
            [first, second, ..] => Err(Error::invalid(format!(
                "this upsert could create a `{}` or a `{}`; say which with `.variant(..)`",
                first.name, second.name
            ))),
        }
    }
}
