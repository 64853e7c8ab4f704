//! Keeps a unique key unique where a stored document has it in another form.
//!
//! A unique index compares keys as they are stored, so it would admit a second document whose key
//! only decodes like the first one's: an id as text, a struct in another order, or a default beside a
//! missing field. Such a stored document is called a twin here. An insert takes its twin's form of the
//! key, so that the database refuses it. A change is refused before it is sent.

use std::collections::{HashMap, HashSet};

use bson::{RawBson, RawBsonRef, RawDocument, RawDocumentBuf};

use super::{Action, Reach, Table, Visible, running::Guarded};
use crate::{
    backend::{Find, Intent, Operation},
    database::Call,
    error::{Error, Result},
    model::{UniqueRule, projection},
    query::{Dotted, Node, Operator, Selection},
    value::raw,
};

/// A composite id is asked for in up to 120 forms, and one request holds them all.
const KEYS_IN_REQUEST: usize = 128;

/// A value that a change stores at a path.
#[derive(Clone)]
pub(crate) struct Assignment {
    path: Dotted,
    /// `None` removes the field.
    value: Option<RawBson>,
    is_on_insert: bool,
}

impl Table {
    /// The unique keys for which an insert has to look for twins.
    pub(super) fn rules_with_twins(&self) -> impl Iterator<Item = &UniqueRule> {
        let schema = &self.schema;
        schema.rules.iter().filter(|it| it.has_several_forms || it.has_drifted(&schema.drifted))
    }

    pub(super) async fn take_stored_keys(
        &self,
        call: &Call<'_>,
        mut documents: Vec<&mut RawDocumentBuf>,
    ) -> Result<()> {
        for rule in self.rules_with_twins() {
            let twins = self.twins(call, rule, documents.iter().map(|it| &***it).collect()).await?;
            for document in documents.iter_mut().filter(|it| rule.may_cover(it)) {
                let Some(twin) = twins.get(&rule.fingerprints(document)) else { continue };
                for path in rule.paths() {
                    **document = with_path(document, path, raw::get_path(twin, path)?)?;
                }
            }
        }
        Ok(())
    }

    /// The stored documents that have the key of one of these, each under its key's fingerprints.
    async fn twins(
        &self,
        call: &Call<'_>,
        rule: &UniqueRule,
        documents: Vec<&RawDocument>,
    ) -> Result<HashMap<Vec<Vec<u8>>, RawDocumentBuf>> {
        let wanted = Vec::from_iter(documents.into_iter().filter_map(|it| rule.twins_of(it)));
        let mut paths = Vec::from_iter(rule.paths().cloned());
        paths.extend(paths.iter().all(|it| !raw::is_within(it, "_id")).then(|| "_id".into()));
        // The rule itself says whether a deleted document keeps its key.
        let (rivals, mut twins) = (self.showing(Visible::All), HashMap::new());
        for keys in wanted.chunks(KEYS_IN_REQUEST) {
            let query = rivals.query_with(&Selection::any_key(keys.to_vec()), &rule.covers)?;
            let find = Operation::Find(Find { projection: projection(&paths), ..query.into() });
            let found = call.for_writing().documents(&find, Intent::Other).await?;
            twins.extend(found.into_iter().map(|it| (rule.fingerprints(&it), it)));
        }
        Ok(twins)
    }

    /// What a change stores, if that can give a document a key which is known to have drifted.
    pub(super) fn assignments(&self, action: &Action, plan: &Guarded) -> Result<Vec<Assignment>> {
        let drifted = &self.schema.drifted;
        let mut rules = self.schema.rules.iter().filter(|it| it.has_drifted(drifted)).peekable();
        if rules.peek().is_none() || plan.is_raw {
            return Ok(Vec::new());
        }
        let on_insert = |(path, value): (&str, &RawBson)| Assignment {
            path: path.to_owned().into(),
            value: Some(value.clone()),
            is_on_insert: true,
        };
        let key = plan.target.node.equalities().chain(self.own_tenant()?);
        let mut all = Vec::from_iter(key.map(on_insert));
        match action {
            Action::Replace(document) => {
                all.extend(raw::fields_of(document.into()).map(|(name, value)| Assignment {
                    is_on_insert: name == "_id",
                    ..on_insert((name, &value.into()))
                }));
            }
            Action::Update(edits) => {
                all.extend(edits.initial.iter().map(|(name, value)| on_insert((name, value))));
                all.extend(edits.list.iter().filter_map(|edit| match &edit.operator {
                    Operator::Set(value)
                    | Operator::SetOnInsert(value)
                    | Operator::Clear(value) => {
                        let is_on_insert = edit.operator.is_on_insert();
                        Some(Assignment { path: edit.path(), value: value.clone(), is_on_insert })
                    }
                    _ => None,
                }));
            }
            _ => {}
        }
        all.retain(|it| !it.is_on_insert || plan.reach == Reach::OneOrNew);
        // An upsert finds the twin of its own key by itself.
        let is_own_key = |rule: &UniqueRule| {
            rule.paths().all(|path| plan.target.node.equalities().any(|(own, _)| own == path))
        };
        let is_reached = |rule: &UniqueRule| {
            all.iter().any(|it| rule.reads(&it.path) && !(it.is_on_insert && is_own_key(rule)))
        };
        Ok(if rules.any(is_reached) { all } else { Vec::new() })
    }

    /// Refuses a change that would give a document the key of a twin.
    pub(super) async fn check_has_no_twin(&self, call: &Call<'_>, change: &Guarded) -> Result<()> {
        let order = change.returning.as_ref().map(|it| it.order.clone()).unwrap_or_default();
        let limit = (change.reach != Reach::Many).then_some(1);
        // An upsert whose condition fails makes no new document.
        let condition =
            if change.reach == Reach::OneOrNew { Node::Everything } else { change.condition() };
        let find = Find { limit, ..self.query_with(&change.target, &condition)?.into() };
        let read = self.sorted_read(find, &order.with_drift())?;
        let stored = call.for_writing().documents(&read, Intent::Other).await?;
        let changed = |before: Option<&RawDocumentBuf>| {
            let mut applied =
                change.assignments.iter().filter(|it| !it.is_on_insert || before.is_none());
            applied.try_fold(before.cloned().unwrap_or_default(), |document, it| {
                with_path(&document, &it.path, it.value.as_ref().map(RawBson::as_raw_bson_ref))
            })
        };
        let is_new = stored.is_empty() && change.reach == Reach::OneOrNew;
        let before = Vec::from_iter(stored.iter().map(Some).chain(is_new.then_some(None)));
        let after = before.iter().map(|it| changed(*it)).collect::<Result<Vec<_>>>()?;
        for rule in self.schema.rules.iter().filter(|it| it.has_drifted(&self.schema.drifted)) {
            let keeps_key = |before: &RawDocumentBuf, after: &RawDocumentBuf| {
                rule.may_cover(before) && rule.fingerprints(before) == rule.fingerprints(after)
            };
            let pairs = before.iter().zip(&after).filter(|(_, after)| rule.may_cover(after));
            let rekeyed =
                pairs.filter(|(before, after)| !before.is_some_and(|it| keeps_key(it, after)));
            let rekeyed = Vec::from_iter(rekeyed.map(|(_, after)| &**after));
            let mut twins = self.twins(call, rule, rekeyed.clone()).await?;
            // The documents that are changed count as they will be.
            let changed = HashSet::<_>::from_iter(stored.iter().map(|it| self.identity_of(it)));
            twins.retain(|_, twin| !changed.contains(&self.identity_of(twin)));
            for document in after.iter().filter(|it| rule.may_cover(it)) {
                twins.entry(rule.fingerprints(document)).or_insert_with(|| document.clone());
            }
            // A key in the same form is left to the database, which also knows of a lost race.
            let differs = |twin: &RawDocument, own: &RawDocument| {
                rule.paths()
                    .any(|path| raw::get_path(twin, path).ok() != raw::get_path(own, path).ok())
            };
            let has_twin = |own: &&RawDocument| {
                twins.get(&rule.fingerprints(own)).is_some_and(|twin| differs(twin, own))
            };
            if rekeyed.iter().any(has_twin) {
                let error = Error::duplicate_key(&self.collection, &rule.name);
                return Err(self.schema.name_key(error, &self.collection));
            }
        }
        Ok(())
    }
}

/// A copy with the value at a dotted path replaced, or left out for `None`. An empty path is that of a
/// flattened field, whose value holds fields of the document itself.
fn with_path(
    document: &RawDocument,
    path: &str,
    value: Option<RawBsonRef<'_>>,
) -> Result<RawDocumentBuf> {
    if path.is_empty() {
        let mut fields = value.into_iter().flat_map(raw::fields_of);
        return fields.try_fold(document.to_owned(), |all, (name, it)| {
            raw::with_field(&all, name, Some(it))
        });
    }
    let Some((name, rest)) = path.split_once('.') else {
        return raw::with_field(document, path, value);
    };
    let parent = raw::get(document, name)?.and_then(RawBsonRef::as_document);
    let parent = with_path(parent.unwrap_or(&RawDocumentBuf::new()), rest, value)?;
    raw::with_field(document, name, Some((&parent).into()))
}
