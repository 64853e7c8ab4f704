//! The stages that turn each document into one other.

use std::collections::HashMap;

use atomdoc_core::{Error, Result};
use bson::{RawDocumentBuf, spec::ElementType as Kind};

use super::operands::{object, string};
use crate::{
    expression::{Context, Expression, Named, check_depth, check_size},
    query::{Filter, Projection},
    values::{Builder, Doc, Value, path},
};

pub(super) enum Reshape {
    Replace(Expression),
    Edit(Edits),
}

/// A projection, and the `$set` and `$unset` stages that follow it.
pub(super) struct Edits {
    stages: Vec<Projection>,
    /// The top-level fields that they name, in order, and whether each is set.
    names: Vec<(Box<[u8]>, bool)>,
    /// Whether a stage sets a field that an earlier one named.
    revisits: bool,
}

impl Reshape {
    /// `None` for a stage of another kind.
    pub fn parse(name: &str, spec: Value<'_>, context: &Context) -> Result<Option<Self>> {
        Ok(Some(match name {
            "$project" => {
                let fields = object(spec, 15969)?;
                let stage = Projection::parse_stage(fields, context)?;
                let paths = fields.fields().map(|(path, _)| path);
                let computes = stage.computes();
                Self::edit(stage, paths, computes)
            }
            "$set" | "$addFields" => {
                let fields = object(spec, 40272)?;
                let paths = fields.fields().map(|(path, _)| path);
                Self::edit(Projection::parse_add_fields(fields, context)?, paths, true)
            }
            "$unset" => {
                let paths = match spec.as_array() {
                    Some(paths) if paths.is_empty() => {
                        return Err(Error::server(31119, "`$unset` needs a field"));
                    }
                    Some(paths) => {
                        paths.values().map(|path| string(path, 31120)).collect::<Result<Vec<_>>>()
                    }
                    None => string(spec, 31002).map(|path| vec![path]),
                }?;
                if paths.iter().any(|path| path.contains('\0')) {
                    return Err(Error::server(9527900, "a field path may not hold a NUL byte"));
                }
                Self::edit(Projection::excluding(&paths)?, paths.into_iter(), false)
            }
            "$replaceWith" => Self::Replace(Expression::parse(spec, context)?),
            "$replaceRoot" => {
                let specs = Named::new((40229, 40415), &[("newRoot", 40414)], &[]).split(spec)?;
                Self::Replace(Expression::parse(specs[0].unwrap_or(Value::NULL), context)?)
            }
            _ => return Ok(None),
        }))
    }

    fn edit<'a>(stage: Projection, paths: impl Iterator<Item = &'a str>, sets: bool) -> Self {
        let names = paths.map(|path| (path::split(path.as_bytes()).0.into(), sets)).collect();
        Self::Edit(Edits { stages: vec![stage], names, revisits: false })
    }

    /// Takes in the next stage, or gives it back.
    pub fn absorb(&mut self, next: Self) -> Option<Self> {
        match (self, next) {
            // An `$unset` of an unchanged document leaves no trace of its fields.
            (Self::Edit(edits), Self::Edit(next))
                if edits.names.iter().any(|(_, sets)| *sets) && next.stages[0].keeps_others() =>
            {
                let earlier: HashMap<_, _> = edits.names.iter().cloned().collect();
                edits.revisits |=
                    next.names.iter().any(|(name, sets)| *sets && earlier.contains_key(name));
                edits.stages.extend(next.stages);
                edits.names.extend(next.names);
                None
            }
            (_, next) => Some(next),
        }
    }

    /// Whether the filter surely gives the same answer before this stage as after it.
    pub fn keeps(&self, filter: &Filter) -> bool {
        let Self::Edit(edits) = self else { return false };
        let is_edited = |tested: &[u8]| edits.names.iter().any(|(name, _)| **name == *tested);
        edits.stages[0].keeps_others()
            && filter.tests_only_paths()
            && !filter.top_level_names().any(is_edited)
    }

    pub fn apply(&self, document: Doc<'_>) -> Result<RawDocumentBuf> {
        match self {
            Self::Edit(edits) => edits.apply(document),
            Self::Replace(root) => {
                let root = root.evaluate(document)?;
                let wrong = || format!("the new root must be an object, not {}", root.type_name());
                let root = root.or_null().as_doc().ok_or_else(|| Error::server(40228, wrong()))?;
                within_limits(root.to_buf())
            }
        }
    }
}

impl Edits {
    fn apply(&self, document: Doc<'_>) -> Result<RawDocumentBuf> {
        if self.revisits {
            return self.apply_keeping_places(document);
        }
        let mut edited = within_limits(self.stages[0].apply(document)?)?;
        for stage in &self.stages[1..] {
            edited = within_limits(stage.apply(Doc::from(&edited))?)?;
        }
        Ok(edited)
    }

    /// On the server a field that is removed, or set to nothing, keeps its place for a later stage.
    fn apply_keeping_places(&self, document: Doc<'_>) -> Result<RawDocumentBuf> {
        let (mut with_gaps, mut edited) = (document.to_buf(), document.to_buf());
        for stage in &self.stages {
            with_gaps = stage.apply_with_gaps(Doc::from(&with_gaps), Doc::from(&edited))?;
            let mut closed = Builder::with_capacity(with_gaps.as_bytes().len());
            close_gaps(Doc::from(&with_gaps), &mut closed);
            edited = within_limits(closed.finish())?;
        }
        Ok(edited)
    }
}

fn close_gaps(fields: Doc<'_>, output: &mut Builder) {
    for (name, value) in fields.iter().filter(|(_, value)| !Projection::is_gap(*value)) {
        match value.as_container() {
            Some(nested) => {
                let opened = output.open(name, value.kind);
                close_gaps(nested, output);
                output.close(opened);
            }
            None => output.append(name, value),
        }
    }
}

pub(super) fn within_limits(document: RawDocumentBuf) -> Result<RawDocumentBuf> {
    check_size(document.as_bytes().len())?;
    check_depth(Value::document(Doc::from(&document)))?;
    Ok(document)
}

/// A copy with the value at a path set or removed. What is no document on the way becomes one.
pub(super) fn with_value(
    document: Doc<'_>,
    path: &str,
    value: Option<Value<'_>>,
) -> RawDocumentBuf {
    let mut copy = Builder::with_capacity(document.bytes().len().min(512));
    copy_with(&mut copy, document, path.as_bytes(), value);
    copy.finish()
}

fn copy_with(copy: &mut Builder, document: Doc<'_>, path: &[u8], value: Option<Value<'_>>) {
    let (name, rest) = path::split(path);
    let mut fields = document.iter();
    let mut replaced = None;
    for (other, kept) in fields.by_ref() {
        if other == name {
            replaced = kept.as_doc();
            break;
        }
        copy.append(other, kept);
    }
    match (rest, value) {
        (Some(rest), _) => {
            let nested = copy.open(name, Kind::EmbeddedDocument);
            copy_with(copy, replaced.unwrap_or(Doc::EMPTY), rest, value);
            copy.close(nested);
        }
        (None, Some(value)) => copy.append(name, value),
        (None, None) => {}
    }
    fields.for_each(|(other, kept)| copy.append(other, kept));
}
