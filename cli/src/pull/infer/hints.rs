//! What a collection's indexes and settings ask of its type, so that it can declare them.

use atomdoc::{
    backend::{CollectionKind, Description, Index},
    bson::{RawBsonRef, RawDocumentBuf},
};
use indexmap::IndexMap;

use crate::pull::{
    index::{self, Kind},
    types::can_be_named,
};

/// What is asked of one value.
#[derive(Default)]
pub struct Hints {
    /// The fields that it must have, whether or not a document shows them.
    pub fields: IndexMap<String, Hints>,
    /// Its type, if no document has it.
    pub unseen: Option<&'static str>,
    pub is_place: bool,
    /// A unique index leaves out the documents that lack it, as one on an `Option` does.
    pub is_option: bool,
    /// A unique index covers the documents that lack it, so an `Option` would declare another index.
    pub is_required: bool,
    pub is_in_every_variant: bool,
    /// A time series gives its measurements an `_id`, which its model cannot have.
    pub is_series: bool,
    /// Only a struct can declare the settings.
    pub needs_struct: bool,
}

impl Hints {
    pub fn of(description: &Description) -> Self {
        let mut hints = Self::default();
        if let CollectionKind::TimeSeries { time, meta, .. } = &description.settings.kind {
            (hints.is_series, hints.needs_struct) = (true, true);
            hints.ask(time, |it| (it.is_required, it.unseen) = (true, Some("DateTime")));
            meta.iter().for_each(|meta| hints.ask(meta, |_| {}));
        }
        if let Some(key) = &description.settings.shard_key {
            hints.needs_struct = true;
            for part in index::parts(key, &RawDocumentBuf::new()).unwrap_or_default() {
                hints.ask(part.path, |_| {});
            }
        }
        index::secondary(description).for_each(|index| hints.add(index));
        hints
    }

    fn add(&mut self, index: &Index) {
        let (Ok(parts), tests) = (index::parts(&index.key, &index.options), index::tests(index))
        else {
            return;
        };
        let may_be_of_variant = tests.iter().any(|test| test.text().is_some());
        let is_rule = (index.unique || index.expire_after.is_some()) && !may_be_of_variant;
        for part in &parts {
            let test = tests.iter().find(|test| test.path == part.path);
            self.ask(part.path, |it| {
                it.is_in_every_variant |= is_rule || part.is_searched();
                it.is_required |= index.unique && !index.sparse && test.is_none();
            });
            self.ask_last(part.path, |it| {
                let is_sparse = index.sparse && parts.len() == 1;
                it.is_option |=
                    index.unique && (is_sparse || test.is_some_and(|it| it.is_of_presence()));
                it.is_place |= part.kind == Kind::Geo;
                it.unseen = it.unseen.or(part.is_text().then_some("String"));
                it.unseen = it.unseen.or(index.expire_after.map(|_| "DateTime"));
            });
        }
        for test in tests {
            self.ask(test.path, |it| it.is_in_every_variant = true);
            let unseen = match (test.operator, test.operand) {
                ("$type", RawBsonRef::String("objectId")) => Some("ObjectId"),
                ("$type", RawBsonRef::String("date")) => Some("DateTime"),
                ("$type", RawBsonRef::String("number")) => Some("i64"),
                ("$exists", _) => None,
                (_, RawBsonRef::String(_)) => Some("String"),
                (_, RawBsonRef::Boolean(_)) => Some("bool"),
                (_, operand) => index::number(operand).map(|_| "f64"),
            };
            self.ask_last(test.path, |it| it.unseen = it.unseen.or(unseen));
        }
    }

    /// Changes what is asked of each value along a path.
    fn ask(&mut self, path: &str, change: impl Fn(&mut Self)) {
        path.split('.').take_while(|key| can_be_named(key)).fold(self, |parent, key| {
            let child = parent.fields.entry(key.to_owned()).or_default();
            change(child);
            child
        });
    }

    fn ask_last(&mut self, path: &str, change: impl FnOnce(&mut Self)) {
        path.split('.').try_fold(self, |parent, key| parent.fields.get_mut(key)).map(change);
    }
}
