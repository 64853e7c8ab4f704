use bson::{RawBsonRef, RawDocument, rawdoc};

use super::SchemaChange;
use crate::{
    backend::{CollectionKind, Description, Index},
    error::{Error, ErrorKind, Result},
    model::{DeclaredIndex, Schema, can_be_declared, clauses},
    shape::UNKNOWN,
    table::{Test, is_same, same_collation, tests},
    value::raw,
};

/// Refuses a collection whose differences no change could mend.
pub(super) fn check_usable(collection: &str, schema: &Schema, stored: &Description) -> Result<()> {
    let refuse = |why: &str| Err(Error::new(ErrorKind::Schema, format!("`{collection}` {why}")));
    if stored.indexes.iter().any(|index| is_of_id(index) && index.collation.is_some()) {
        return refuse("has a default collation, which would change what every filter matches");
    }
    if schema.kind != CollectionKind::Plain && schema.kind != stored.settings.kind {
        let (declared, stored) = (&schema.kind, &stored.settings.kind);
        return refuse(&format!(
            "was created as {stored:?}, and is declared as {declared:?}; copy it to a new collection"
        ));
    }
    match (&stored.settings.shard_key, &schema.shard_key) {
        (Some(stored), Some(declared)) if !same_key(stored, declared) => {
            refuse("is sharded by another key than the declared `shard_key`")
        }
        (Some(stored), None) if raw::entries(stored).flatten().any(|(path, _)| path != "_id") => {
            refuse("is sharded, so `_id` is not unique in it: declare its `shard_key`")
        }
        _ => Ok(()),
    }
}

pub(super) fn changes(schema: &Schema, stored: Option<&Description>) -> Vec<SchemaChange> {
    let Some(stored) = stored else {
        let indexes =
            schema.indexes.iter().map(|declared| SchemaChange::CreateIndex(declared.index.clone()));
        return [SchemaChange::CreateCollection].into_iter().chain(indexes).collect();
    };
    let mut changes = index_changes(schema, stored);
    let clauses = clauses(&stored.settings);
    let missing =
        schema.invariants.iter().filter(|rule| !clauses.iter().any(|it| rule.is_stored_as(it)));
    changes.extend(missing.map(|rule| SchemaChange::AddInvariant(rule.name)));
    // No model could declare a `$jsonSchema`, so it is someone else's.
    let undeclared = clauses
        .into_iter()
        .filter(|it| raw::field_of(it.into(), "$jsonSchema").is_none())
        .filter(|it| !schema.invariants.iter().any(|rule| rule.is_stored_as(it)));
    changes.extend(undeclared.map(SchemaChange::DropValidatorClause));
    changes.extend(stored.lax_validator.clone().map(SchemaChange::DropValidatorClause));
    if schema.watch && !stored.settings.change_images {
        changes.push(SchemaChange::KeepChangeImages);
    }
    changes
}

fn index_changes(schema: &Schema, stored: &Description) -> Vec<SchemaChange> {
    let mut unclaimed: Vec<&Index> =
        stored.indexes.iter().filter(|index| !is_of_id(index)).collect();
    let mut claim = |fits: &dyn Fn(&Index) -> bool| {
        unclaimed.iter().position(|index| fits(index)).map(|at| unclaimed.remove(at))
    };
    let unmet = schema.indexes.iter().filter(|declared| {
        claim(&|stored| serves(stored, &declared.index))
            .or_else(|| claim(&|stored| stands_for(stored, declared)))
            .is_none()
    });
    let mut changes = Vec::new();
    for DeclaredIndex { index: declared, frees_keys, .. } in Vec::from_iter(unmet) {
        let in_the_way = |stored: &Index| {
            let (expire_after, options) = (declared.expire_after, declared.options.clone());
            // A collection has at most one text index.
            stored.name == declared.name
                || is_text(stored) && is_text(declared)
                || *frees_keys && has_unique_key_of(stored, declared)
                || serves(&Index { expire_after, options, ..stored.clone() }, declared)
        };
        // A namesake may serve another declared index. A unique one must not go, even for a moment.
        let is_namesake = |it: &&Index| it.name == declared.name && !is_of_id(it) && !it.unique;
        let namesake = || stored.indexes.iter().find(is_namesake);
        changes.push(match claim(&in_the_way).or_else(namesake) {
            Some(stored) => {
                SchemaChange::ReplaceIndex { stored: stored.clone(), declared: declared.clone() }
            }
            None => SchemaChange::CreateIndex(declared.clone()),
        });
    }
    let shards = |index: &Index| {
        stored.settings.shard_key.as_ref().is_some_and(|key| same_key(key, &index.key))
    };
    changes.extend(
        unclaimed
            .into_iter()
            .filter(|index| {
                !shards(index) && can_be_declared(index, schema.shape.as_ref().unwrap_or(&UNKNOWN))
            })
            .filter(|index| index.collation.as_deref().is_none_or(is_plain_collation))
            .cloned()
            .map(SchemaChange::DropIndex),
    );
    changes
}

/// The key of a clustered collection can have any name. No other index of `_id` alone is unique.
fn is_of_id(index: &Index) -> bool {
    index.name == "_id_" || index.unique && same_key(&index.key, &rawdoc! { "_id": 1 })
}

/// Whether a [`Collation`](crate::Collation) could ask for the stored one.
fn is_plain_collation(stored: &RawDocument) -> bool {
    let locale = rawdoc! { "locale": stored.get_str("locale").unwrap_or_default() };
    same_collation(Some(stored), Some(&locale)) && stored.get_i32("strength").unwrap_or(3) <= 3
}

/// Whether a stored index is a declared one, in any of the forms that do its job.
pub(super) fn stands_for(stored: &Index, declared: &DeclaredIndex) -> bool {
    let sparse = as_sparse(stored);
    serves(stored, &declared.index)
        || declared.equivalents.iter().any(|index| serves(stored, index) || serves(&sparse, index))
}

/// An index of one field that is partial on that field's existence is a sparse one in other words.
fn as_sparse(index: &Index) -> Index {
    let paths = Vec::from_iter(raw::fields_of((&index.key).into()).map(|(path, _)| path));
    match (&paths[..], index.partial.as_deref().map(tests).as_deref()) {
        ([own], Some([(path, "$exists", RawBsonRef::Boolean(true))])) if own == path => {
            Index { sparse: true, partial: None, ..index.clone() }
        }
        _ => index.clone(),
    }
}

fn has_unique_key_of(stored: &Index, declared: &Index) -> bool {
    stored.unique
        && same_key(&stored.key, &declared.key)
        && same_collation(stored.collation.as_deref(), declared.collation.as_deref())
}

/// Whether a stored index does just what a declared one would, under whatever name.
fn serves(stored: &Index, declared: &Index) -> bool {
    same_key(&stored.key, &declared.key)
        && (stored.unique, stored.sparse, stored.expire_after)
            == (declared.unique, declared.sparse, declared.expire_after)
        && match (&stored.partial, &declared.partial) {
            (Some(stored), Some(declared)) => same_filter(stored, declared),
            (stored, declared) => stored.is_none() && declared.is_none(),
        }
        && same_collation(stored.collation.as_deref(), declared.collation.as_deref())
        && same_options(&stored.options, &declared.options)
}

/// Whether the type can do with the stored index until a plan replaces it.
pub(crate) fn keeps_promises(stored: &Index, declared: &Index) -> bool {
    let mut kinds = raw::fields_of((&declared.key).into()).filter_map(|(_, kind)| kind.as_str());
    let is_searched = kinds.any(|kind| matches!(kind, "text" | "2dsphere"));
    // A hidden index still enforces its rule.
    let enforces = serves(&Index { options: declared.options.clone(), ..stored.clone() }, declared);
    !is_searched && (enforces || !declared.unique && declared.expire_after == stored.expire_after)
}

fn is_text(index: &Index) -> bool {
    raw::field_of((&index.key).into(), "_fts").is_some()
}

/// A text index that another program made serves too, whichever field names a document's language.
fn same_options(a: &RawDocument, b: &RawDocument) -> bool {
    let has_all = |a: &RawDocument, b: &RawDocument| {
        raw::fields_of(a.into()).all(|(name, own)| {
            name == "language_override"
                || raw::field_of(b.into(), name).is_some_and(|it| raw::same(own, it))
        })
    };
    has_all(a, b) && has_all(b, a)
}

/// Whether two filters make the same tests, in whatever order and spelling.
fn same_filter(a: &RawDocument, b: &RawDocument) -> bool {
    let (a, b) = (tests(a), tests(b));
    let is_in = |all: &[Test<'_>], one: &Test<'_>| all.iter().any(|other| is_same(one, other));
    a.iter().all(|test| is_in(&b, test)) && b.iter().all(|test| is_in(&a, test))
}

/// A shell writes a direction as a double, and drivers as an int or a long.
pub(super) fn same_key(a: &RawDocument, b: &RawDocument) -> bool {
    fn parts(key: &RawDocument) -> impl Iterator<Item = (&str, Result<i64, RawBsonRef<'_>>)> {
        raw::entries(key)
            .flatten()
            .map(|(path, kind)| (path, raw::whole_number(kind).map(i64::signum).ok_or(kind)))
    }
    parts(a).eq(parts(b))
}
