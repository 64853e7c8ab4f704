//! What changes a document: update operators, pipelines and replacements.

mod arrays;
mod modifier;
mod rewrite;
mod storable;
mod tree;

use atomdoc_core::{Error, Result, backend::Change};
use bson::{DateTime, RawDocumentBuf};
use storable::timestamp;
pub use storable::{check_size, with_id_first};

use self::{rewrite::Rewrite, tree::Tree};
use crate::{
    expression::Context,
    pipeline::UpdatePipeline,
    query::Filter,
    values::{Builder, Collation, Doc, equal, path},
};

/// A parsed [`Change`].
pub struct Update<'a> {
    form: Form<'a>,
    now: DateTime,
}

enum Form<'a> {
    Operators(Tree<'a>),
    Pipeline(UpdatePipeline),
    Replacement(Doc<'a>),
}

impl<'a> Update<'a> {
    pub fn parse(change: &'a Change, context: &Context) -> Result<Self> {
        let form = match change {
            Change::Operators { update, array_filters } => {
                Form::Operators(Tree::parse(update.into(), array_filters, context)?)
            }
            Change::Pipeline(stages) => Form::Pipeline(UpdatePipeline::parse(stages, context)?),
            Change::Replacement(document) => match Doc::from(document).first() {
                // A server would take it for operators.
                Some((name, _)) if name.starts_with('$') => {
                    return Err(Error::server(52, "a replacement cannot start with an operator"));
                }
                _ => Form::Replacement(document.into()),
            },
        };
        Ok(Self { form, now: context.now })
    }

    pub fn is_replacement(&self) -> bool {
        matches!(self.form, Form::Replacement(_))
    }

    /// The document after the update, if that changes it. It must have matched the filter.
    pub fn apply(&self, document: Doc<'_>, filter: &Filter) -> Result<Option<RawDocumentBuf>> {
        let new = self.run(document, Some(filter), filter.collation())?;
        if let Some(new) = &new {
            storable::check_updated(new.into(), document)?;
        }
        Ok(new)
    }

    /// The document that an upsert inserts, which may still lack an `_id`.
    pub fn create(&self, filter: &Filter) -> Result<RawDocumentBuf> {
        let is_replacement = self.is_replacement();
        let known = || {
            filter
                .equalities()
                .filter(|(path, _)| !is_replacement || path::starts_with(path, b"_id"))
        };
        if is_replacement && known().any(|(path, _)| path != b"_id") {
            return Err(Error::server(111, "an upsert that replaces must give `_id` whole"));
        }
        let (tree, collation) = (&Tree::of_values(known())?, filter.collation());
        let seeding =
            Rewrite { tree, document: Doc::EMPTY, matched: None, collation, now: self.now };
        let seeded = seeding.run()?.unwrap_or_default();
        let new = self.run((&seeded).into(), None, collation)?.unwrap_or(seeded);
        storable::check_updated((&new).into(), Doc::EMPTY).map(|()| new)
    }

    /// Without a filter that matched, the document is being inserted.
    fn run(
        &self,
        old: Doc<'_>,
        matched: Option<&Filter>,
        collation: &Collation,
    ) -> Result<Option<RawDocumentBuf>> {
        let (is_insert, now) = (matched.is_none(), self.now);
        match &self.form {
            Form::Operators(tree) => Rewrite { tree, document: old, matched, collation, now }.run(),
            Form::Pipeline(pipeline) => {
                self.replace(old, (&pipeline.apply(old)?).into(), is_insert)
            }
            Form::Replacement(new) => self.replace(old, *new, is_insert),
        }
    }

    fn replace(
        &self,
        old: Doc<'_>,
        new: Doc<'_>,
        is_insert: bool,
    ) -> Result<Option<RawDocumentBuf>> {
        // To the server, leaving out `_id` is a change even though it is put back, unless there is
        // no other field to remove or to add.
        if old == new || new.is_empty() && old.iter().all(|(name, _)| name == b"_id") {
            return Ok(None);
        }
        let (old_id, new_id) = (old.get("_id"), new.get("_id"));
        let mut output = Builder::with_capacity(new.bytes().len() + 32);
        if let Some(id) = new_id.or(old_id) {
            output.append("_id", id);
        }
        for (name, value) in new.iter().filter(|(name, _)| *name != b"_id") {
            if self.is_replacement() && !is_insert {
                storable::check_top_level_name(name)?;
            }
            // The server fills an empty timestamp in a replacement, but not in a pipeline's result.
            match self.is_replacement() {
                true => output.append(name, storable::stamped(value, &timestamp(self.now))),
                false => output.append(name, value),
            };
        }
        if let Some(id) = new_id.or(old_id) {
            if is_insert { storable::check_not_array(id) } else { storable::check_id(id) }?;
            if old_id.is_some_and(|old| !equal(old, id, &Collation::SIMPLE)) {
                return Err(storable::immutable_id());
            }
        }
        Ok(Some(output.finish()))
    }
}
