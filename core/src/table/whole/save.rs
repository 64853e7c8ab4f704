//! Read, change, write back: safe because every update raises the version.

use std::{
    collections::{BTreeMap, HashSet},
    mem,
};

use bson::{RawBson, RawBsonRef, RawDocument, RawDocumentBuf};

use super::{
    Stored,
    leaves::{Leaf, leaves, needs_stored},
    merge::Protected,
};
use crate::{
    database::Call,
    error::{Error, ErrorKind, Result},
    query::{Edits, Node, Operands, Operator, Predicate, Route, Selection},
    shape::{FieldInfo, FieldRole, StructInfo},
    table::{
        Done, Table,
        statement::{Action, Planned, Returning, Statement},
    },
    value::{MAX_DOCUMENT_BYTES, raw},
};

/// The largest document whose values surely fit a request twice, in its filter and in its update.
const MAX_REPEATED_BYTES: usize = MAX_DOCUMENT_BYTES / 4;

fn stale() -> Error {
    Error::new(ErrorKind::VersionConflict, "the document has changed since it was read")
}

impl Table {
    fn version(&self) -> Result<&'static FieldInfo> {
        self.schema
            .kept(FieldRole::Version)
            .ok_or_else(|| Error::invalid("this type has no `version` field"))
    }

    pub(crate) fn version_of(&self, document: &RawDocument) -> Result<i64> {
        Ok(raw::get(document, self.version()?.name)?.and_then(raw::whole_number).unwrap_or(0))
    }

    /// Saves a document, over `stored` if that has just been read, and gives its new stamps. If it
    /// `returns`, it gives all that is now stored.
    pub(crate) async fn save(
        &self,
        call: &Call<'_>,
        new: RawDocumentBuf,
        mut stored: Option<RawDocumentBuf>,
        returns: bool,
    ) -> Result<RawDocumentBuf> {
        let (version, now) = (self.version_of(&new)?, self.now());
        loop {
            let mut write = Statement::of_document(Action::Save, Ok(new.clone()));
            let was_read = stored.is_some();
            (write.time, write.stored) =
                (Some(now), stored.map(|it| Stored { document: Some(it), is_held: false }));
            write.returning = returns.then(Returning::default);
            if let plan @ Planned::Change(_) = self.plan(write)? {
                match self.run(call, plan).await? {
                    Done { document: Some(document), .. } => return Ok(document),
                    done if done.has_matched() => break,
                    _ => {}
                }
            }
            if was_read {
                return Err(stale());
            }
            stored = Some(self.required(call, &self.identity(&new, |key| key)?).await?);
        }
        let mut stamps = raw::single(
            self.version()?.name,
            self.version()?.coerce(version + 1)?.as_raw_bson_ref(),
        )?;
        self.schema
            .kept(FieldRole::UpdatedAt)
            .map_or(Ok(()), |it| raw::put(&mut stamps, it.name, now))?;
        Ok(stamps)
    }

    /// The edits that save the document. It also narrows the write's target to the version that was
    /// read.
    pub(super) fn save_edits(
        &self,
        info: &'static StructInfo,
        write: &mut Statement,
    ) -> Result<Option<Edits>> {
        let Action::Save(new) = &write.action else { return Ok(None) };
        let (version, mut edits) = (self.version()?, Edits::default());
        let as_read = |read: &RawDocument| {
            let number = raw::get(read, version.name)?.unwrap_or(RawBsonRef::Null);
            let identity = self.identity(read, |key| key.in_own_form().unwrap_or(key))?;
            Ok::<_, Error>(identity.node.and(Node::equal(version.name, number)))
        };
        if let Some(Stored { document: Some(stored), .. }) = &write.stored {
            if self.version_of(stored)? != self.version_of(new)? {
                return Err(stale());
            }
            let merged = self.merged(Protected::Refuse, stored, new)?;
            add_difference("", stored, &merged, &mut edits)?;
            write.target = Selection::new(as_read(stored)?);
            return Ok(Some(edits));
        }

        let value = |field: &FieldInfo| raw::field_of(new.into(), field.name);
        if new.as_bytes().len() > MAX_REPEATED_BYTES
            || info.stored().iter().any(|it| it.is_flattened || needs_stored(it, value(it)))
        {
            return Ok(None);
        }
        // Mostly nothing protected has changed, and the filter can prove that without a read.
        let mut unchanged = as_read(new)?;
        let is_written = |it: &&FieldInfo| {
            it.name != "_id" && !matches!(it.role, FieldRole::Version | FieldRole::UpdatedAt)
        };
        for field in info.named().filter(is_written) {
            leaves(field, value(field), &mut |leaf| {
                if leaf.is_settable {
                    return edits.set_leaf(leaf);
                }
                let Leaf { field, route, value, .. } = leaf;
                let value =
                    value.map(Into::into).or_else(|| field.default()).unwrap_or(RawBson::Null);
                let same = Node::field(
                    route,
                    Predicate::OneOf(Operands { exact: vec![value], ..Operands::default() }),
                );
                unchanged = mem::replace(&mut unchanged, Node::Everything).and(same);
            });
        }
        edits.list.retain(|edit| !edit.operator.is_on_insert());
        edits.needs_upsert = false;
        write.target = Selection::new(unchanged);
        Ok(Some(edits))
    }
}

/// Adds the edits that turn the document at `path` into another.
fn add_difference(
    path: &str,
    old: &RawDocument,
    new: &RawDocument,
    edits: &mut Edits,
) -> Result<()> {
    let mut gone: BTreeMap<_, _> = raw::fields_of(old.into()).collect();
    let changed = Vec::from_iter(
        raw::fields_of(new.into()).map(|(name, new)| (name, gone.remove(name), Some(new))),
    );
    let changed =
        changed.into_iter().chain(gone.into_iter().map(|(name, old)| (name, Some(old), None)));
    let is_nameable =
        |it: &RawDocument| raw::fields_of(it.into()).all(|(name, _)| raw::check_name(name).is_ok());
    for (name, old, new) in changed.filter(|(_, old, new)| old != new) {
        raw::check_name(name)?;
        let path = raw::child(path, name);
        match (old, new) {
            (Some(RawBsonRef::Document(old)), Some(RawBsonRef::Document(new)))
                if is_nameable(old) && is_nameable(new) && keeps_order(old, new) =>
            {
                add_difference(&path, old, new, edits)?;
            }
            _ => edits.add(Route::path(path), Operator::Set(new.map(Into::into))),
        }
    }
    Ok(())
}

/// Whether operators give the fields in the new order. They leave the stored ones in place, and add
/// the others by name.
fn keeps_order(old: &RawDocument, new: &RawDocument) -> bool {
    let [old, new] = [old, new].map(|it| Vec::from_iter(raw::fields_of(it.into()).map(|it| it.0)));
    let wanted = HashSet::<_>::from_iter(&new);
    let staying = Vec::from_iter(old.iter().copied().filter(|name| wanted.contains(name)));
    let is_plain = |name: &&str| !name.starts_with(|it: char| it.is_ascii_digit());
    let added = new.strip_prefix(&staying[..]);
    added.is_some_and(|added| added.len() < 2 || added.is_sorted() && added.iter().all(is_plain))
}
