//! `upsert_document`: a whole document, with each field sent by its role.

use std::collections::{BTreeSet, HashMap, HashSet};

use bson::{RawBson, RawDocument};
use futures_util::future::BoxFuture;

use super::{
    Stored,
    leaves::{leaves, needs_stored},
    merge::Protected,
};
use crate::{
    backend::{Intent, Operation},
    database::Call,
    error::{Error, ErrorKind, Result},
    query::{Edits, Node, Operator, Route, Selection, UNINDEXED_FIELD},
    shape::{FieldInfo, FieldRole, Shape, StructInfo, UNKNOWN, Variants},
    table::{
        Table,
        order::KeyOrder,
        running::{Done, UNMET},
        statement::{Action, Planned, Reach, Statement},
    },
    value::{MAX_DOCUMENT_BYTES, raw},
};

/// The server's code for a transaction on a standalone.
const NO_TRANSACTIONS: i32 = 20;

/// The server's code for an upsert that cannot make a new document from its filter.
pub(crate) const WOULD_INSERT: i32 = 54;

impl Statement {
    /// Whether its document can be read together with others, and told apart from them afterwards.
    pub(crate) fn can_share_read(&self) -> bool {
        self.target.collation.is_none() && self.target.is_plain_key()
    }

    /// Makes it fail with [`WOULD_INSERT`] if the document that was read for it is gone, since a new
    /// one would get that document's values. A batch would not report a plain miss.
    pub(crate) fn refuse_insert(&mut self) {
        if let Some(Stored { document: Some(_), is_held: false }) = self.stored {
            // Every document passes both tests, but no new one can be made from them.
            for path in [UNINDEXED_FIELD.to_owned(), raw::child(UNINDEXED_FIELD, "inside")] {
                self.require(Node::equal(path, RawBson::Null));
            }
        }
    }
}

impl Table {
    /// The edits that store the document. `None` means that they cannot be made yet: the stored
    /// document has to be read first or, if it has been, read again in a transaction.
    pub(super) fn overwrite_edits(
        &self,
        info: &'static StructInfo,
        write: &mut Statement,
    ) -> Result<Option<Edits>> {
        let Action::Overwrite(new) = &write.action else { return Ok(None) };
        if write.target.key.is_none() {
            write.target = self.key_of(new)?;
        }
        self.check_has_key(new, &write.target)?;
        let value = |field: &FieldInfo| raw::field_of(new.into(), field.name);
        let is_given = |field: &&FieldInfo| {
            use FieldRole::{CreatedAt, Tenant, UpdatedAt, Version};
            !matches!(field.role, Version | UpdatedAt | CreatedAt | Tenant)
        };
        let read = write.stored.as_ref().and_then(|stored| stored.document.as_deref());
        let switches = read.is_some_and(|stored| self.changes_variant(stored, new));
        let is_read = |field: &&FieldInfo| {
            field.is_flattened
                || field.role == FieldRole::Tag
                || switches && is_given(field) && field.name != "_id"
                || needs_stored(field, value(field))
        };
        let stored = match &write.stored {
            Some(stored) => stored.document.as_deref(),
            None if info.stored().iter().any(|field| is_read(&field)) => return Ok(None),
            None => None,
        };

        let mut edits = Edits::default();
        if let Some(Shape::Variants(describe)) = self.schema.shape {
            edits.variant = describe().variant_of(new.into()).map(|it| Variants::one(describe, it));
        }
        for field in info.named().filter(is_given).filter(|field| !is_read(field)) {
            leaves(field, value(field), &mut |leaf| {
                // Operators would give a new document's nested fields in the order of their names.
                edits.needs_pipeline |= !leaf.route.way().is_top_level();
                edits.set_leaf(leaf);
            });
            edits.provided.push(field.name);
        }
        let Some(read) = &write.stored else { return Ok(Some(edits)) };

        let merged = match stored {
            Some(stored) => &self.merged(Protected::KeepStored, stored, new)?,
            None => new,
        };
        let rest = |document: &'_ RawDocument| {
            Vec::from_iter(info.rest(document.into()).into_iter().map(|(name, _)| name.to_owned()))
        };
        let mut names = BTreeSet::from_iter(
            info.named().filter(is_read).flat_map(FieldInfo::names).map(str::to_owned),
        );
        if info.open().next().is_some() {
            names.extend(rest(merged).into_iter().chain(stored.into_iter().flat_map(rest)));
            edits.provided.extend(info.open().map(|field| field.name));
        }
        let dropped =
            stored.filter(|_| switches).into_iter().flat_map(|it| raw::fields_of(it.into()));
        let dropped = dropped.filter(|(name, _)| raw::field_of(merged.into(), name).is_none());
        names.extend(dropped.map(|(name, _)| name.to_owned()));
        let mut unchanged = Vec::new();
        for name in names {
            let [before, after] = [stored, Some(merged)].map(|it| raw::field_of(it?.into(), &name));
            if raw::check_name(&name).is_err() && before == after {
                continue;
            }
            raw::check_name(&name)?;
            unchanged.push(Node::as_read(name.clone(), before));
            edits.add(Route::path(name.clone()), Operator::Set(after.map(Into::into)));
        }
        let unchanged = match stored {
            _ if read.is_held => return Ok(Some(edits)),
            None => Node::test("_id", "$exists", false),
            Some(stored) => match self.fitting(Node::all(unchanged), merged, stored)? {
                Some(unchanged) => unchanged,
                None => return Ok(None),
            },
        };
        write.require(unchanged);
        Ok(Some(edits))
    }

    /// The condition if it fits a request beside the document, or else one on the version.
    fn fitting(
        &self,
        unchanged: Node,
        new: &RawDocument,
        stored: &RawDocument,
    ) -> Result<Option<Node>> {
        if unchanged.render()?.as_bytes().len() + new.as_bytes().len() <= MAX_DOCUMENT_BYTES {
            return Ok(Some(unchanged));
        }
        let same = |name| Node::as_read(name, raw::field_of(stored.into(), name));
        Ok(self.schema.kept(FieldRole::Version).map(|version| same("_id").and(same(version.name))))
    }

    /// Reads the stored documents of the leading writes in one request, and gives those writes with
    /// them. It stops before a second write to one document.
    pub(crate) async fn read_for(
        &self,
        call: &Call<'_>,
        mut writes: Vec<&Statement>,
    ) -> Result<Vec<Statement>> {
        let names = |write: &Statement| {
            Vec::from_iter(write.target.node.equalities().map(|(name, _)| name.to_owned()))
        };
        let (first, mut seen) = (names(writes[0]), HashSet::new());
        let is_another = |write: &&&Statement| {
            let values = raw::array(write.target.node.equalities().map(|(_, value)| value.clone()));
            names(write) == first && seen.insert(UNKNOWN.fingerprint(values.as_raw_bson_ref()))
        };
        writes.truncate(writes.iter().take_while(is_another).count());
        let keys = || writes.iter().map(|write| &write.target);
        let find =
            Operation::Find(self.query(&Selection::any_key(keys().cloned().collect()))?.into());
        let documents = call.for_writing().documents(&find, Intent::Other).await?;
        let Some(placed) = KeyOrder::new(&self.schema, keys()).place(documents) else {
            return Ok(Vec::new());
        };
        let mut placed = HashMap::<_, _>::from_iter(placed);
        let with_stored = |(at, write): (usize, &&Statement)| {
            let document = placed.remove(&at);
            let has_it = |own: &Selection| {
                let is_stored = |it: &RawDocument| {
                    own.node.equalities().all(|(name, value)| {
                        raw::field_of(it.into(), name) == Some(value.as_raw_bson_ref())
                    })
                };
                document.as_deref().is_none_or(is_stored)
            };
            let target =
                write.target.in_own_form().filter(has_it).unwrap_or_else(|| write.target.clone());
            let stored = Some(Stored { document, is_held: call.joined.is_some() });
            Statement { stored, target, ..(*write).clone() }
        };
        Ok(writes.iter().enumerate().map(with_stored).collect())
    }

    pub(crate) fn read_and_overwrite<'a>(
        &'a self,
        call: &'a Call<'_>,
        write: Statement,
    ) -> BoxFuture<'a, Result<Done>> {
        Box::pin(async move {
            let mut backoff = call.backoff();
            loop {
                let stored = Stored {
                    document: self.stored(call, &write.target).await?,
                    is_held: call.joined.is_some(),
                };
                let may_go = stored.document.is_some() && !stored.is_held;
                let mut plan = self.plan(Statement { stored: Some(stored), ..write.clone() })?;
                match &mut plan {
                    Planned::ReadFirst(_) => {
                        return self.overwrite_in_transaction(call, &write).await;
                    }
                    // If the document is deleted meanwhile, its values must not come back in a new one.
                    Planned::Change(change) if may_go => change.reach = Reach::One,
                    _ => {}
                }
                match self.run(call, plan).await {
                    Err(error)
                        if error.message() == UNMET
                            || may_go && error.kind() == ErrorKind::NotFound =>
                    {
                        backoff.retry(error).await?
                    }
                    result => return result,
                }
            }
        })
    }

    async fn overwrite_in_transaction(&self, call: &Call<'_>, write: &Statement) -> Result<Done> {
        let database = call.for_writing().handle();
        let options = database.options;
        let body = move || async move {
            self.read_and_overwrite(&self.call(options), write.clone()).await
        };
        database.transaction(body).await.map_err(|error| match error.code() {
            Some(NO_TRANSACTIONS) => Error::new(
                ErrorKind::Limit,
                "on a standalone server, `upsert_document` needs a `version` field to overwrite a document \
                 this large without losing what is stored in it",
            ),
            _ => error,
        })
    }
}
