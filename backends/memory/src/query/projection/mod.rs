//! The one projection, for finds, `$project`, `$addFields` and `$unset`.

mod parse;

use std::collections::BTreeMap;

use atomdoc_core::{Error, Result};
use bson::{RawDocumentBuf, spec::ElementType as Kind};

use super::Filter;
use crate::{
    expression::Expression,
    values::{Builder, Doc, Position, Value, path},
};

/// Which fields a result has.
#[derive(Clone)]
pub struct Projection {
    root: Level,
    /// Whether fields that it does not name are kept.
    keeps_others: bool,
    /// The path before a `.$`, and the filter that gives the position.
    positional: Option<(Box<[u8]>, Filter)>,
}

/// The rules for the fields of one document.
#[derive(Clone, Default)]
struct Level {
    /// In the order of the specification.
    rules: Vec<(Box<[u8]>, Rule)>,
    by_name: BTreeMap<Box<[u8]>, usize>,
    /// Whether a field is computed here or beneath.
    computes: bool,
}

#[derive(Clone)]
enum Rule {
    Include,
    Exclude,
    Nested(Level),
    Compute(Expression),
    /// A negative `skip` counts from the end.
    Slice {
        skip: i64,
        limit: usize,
    },
    /// The first element that makes the filter match.
    ElemMatch(Filter),
}

#[derive(Clone, Copy)]
struct Scope<'a> {
    root: Doc<'a>,
    /// `$slice` does not reach into an array that is directly inside another.
    slices: bool,
    /// Whether a field that is removed, or computed to nothing, leaves a [`GAP`].
    leaves_gaps: bool,
}

/// Holds the place of a missing field. It is not UTF-8, so no document can have it as a value.
const GAP: Value<'static> = Value { kind: Kind::Symbol, bytes: &[2, 0, 0, 0, 0xFF, 0] };

impl Projection {
    pub fn apply(&self, document: Doc<'_>) -> Result<RawDocumentBuf> {
        let output =
            self.write(document, Scope { root: document, slices: true, leaves_gaps: false })?;
        let Some((path, filter)) = &self.positional else { return Ok(output) };
        let mut narrowed = Builder::new();
        keep_position((&output).into(), path, filter.position(document)?, &mut narrowed)?;
        Ok(narrowed.finish())
    }

    /// Projects a document that may have gaps, and leaves new ones. `root` is the same without them.
    pub fn apply_with_gaps(&self, document: Doc<'_>, root: Doc<'_>) -> Result<RawDocumentBuf> {
        self.write(document, Scope { root, slices: true, leaves_gaps: true })
    }

    fn write(&self, document: Doc<'_>, scope: Scope<'_>) -> Result<RawDocumentBuf> {
        let mut output = Builder::with_capacity(document.bytes().len().min(512));
        self.write_fields(&self.root, document, scope, &mut output)?;
        Ok(output.finish())
    }

    pub fn is_gap(value: Value<'_>) -> bool {
        value == GAP
    }

    pub fn keeps_others(&self) -> bool {
        self.keeps_others
    }

    pub fn computes(&self) -> bool {
        self.root.computes
    }

    pub fn is_positional(&self) -> bool {
        self.positional.is_some()
    }

    /// Fields keep their stored order. Computed ones follow, unless they overwrite a kept field.
    fn write_fields(
        &self,
        level: &Level,
        input: Doc<'_>,
        scope: Scope<'_>,
        output: &mut Builder,
    ) -> Result<()> {
        let mut written = vec![false; if level.computes { level.rules.len() } else { 0 }];
        for (name, value) in input.iter() {
            let Some(&at) = level.by_name.get(name) else {
                if self.keeps_others {
                    output.append(name, value);
                }
                continue;
            };
            let rule = &level.rules[at].1;
            if self.keeps_others || !matches!(rule, Rule::Compute(_) | Rule::ElemMatch(_)) {
                self.write_field(name, rule, Some(value), scope, output)?;
                if let Some(written) = written.get_mut(at) {
                    *written = true;
                }
            }
        }
        for ((name, rule), _) in level.rules.iter().zip(written).filter(|(_, written)| !written) {
            self.write_field(name, rule, None, scope, output)?;
        }
        Ok(())
    }

    fn write_field(
        &self,
        name: &[u8],
        rule: &Rule,
        value: Option<Value<'_>>,
        scope: Scope<'_>,
        output: &mut Builder,
    ) -> Result<()> {
        match (rule, value) {
            (Rule::Nested(level), _) => {
                let wrote = self.write_nested(name, level, value, scope, output)?;
                if !wrote && scope.leaves_gaps {
                    output.append(name, GAP);
                }
            }
            (Rule::Compute(expression), _) => {
                let gap = scope.leaves_gaps.then_some(GAP);
                if let Some(computed) = expression.evaluate(scope.root)?.get().or(gap) {
                    output.append(name, computed);
                }
            }
            (Rule::ElemMatch(filter), _) => {
                if let (Some(position), Some(array)) =
                    (filter.position(scope.root)?, scope.root.get(name))
                {
                    write_slice(name, array, position, 1, output);
                }
            }
            (Rule::Slice { skip, limit }, Some(value))
                if scope.slices && value.kind == Kind::Array =>
            {
                let length = || Doc::trusted(value.bytes).iter().count() as i64;
                let start = if *skip < 0 { (length() + skip).max(0) } else { *skip };
                write_slice(name, value, start as usize, *limit, output);
            }
            (Rule::Include | Rule::Slice { .. }, Some(value)) => output.append(name, value),
            (Rule::Exclude, Some(_)) if scope.leaves_gaps => output.append(name, GAP),
            (Rule::Exclude, _) | (_, None) => {}
        }
        Ok(())
    }

    /// Says whether it wrote anything.
    fn write_nested(
        &self,
        name: &[u8],
        level: &Level,
        value: Option<Value<'_>>,
        scope: Scope<'_>,
        output: &mut Builder,
    ) -> Result<bool> {
        let document = value.and_then(Value::as_doc);
        if let Some(elements) = value.and_then(Value::as_array) {
            let (array, mut length) = (output.open(name, Kind::Array), 0);
            for element in elements.values() {
                let name = Position::new(length);
                let scope = Scope { slices: scope.slices && element.kind != Kind::Array, ..scope };
                let wrote =
                    self.write_nested(name.as_ref(), level, Some(element), scope, output)?;
                length += usize::from(wrote);
            }
            output.close(array);
        } else if document.is_some() || level.computes {
            let nested = output.open(name, Kind::EmbeddedDocument);
            self.write_fields(level, document.unwrap_or(Doc::EMPTY), scope, output)?;
            output.close(nested);
        } else if let Some(value) = value.filter(|_| self.keeps_others) {
            output.append(name, value);
        } else {
            return Ok(false);
        }
        // A large value computed for each element of a long array would exhaust memory.
        match output.size() > 4 * atomdoc_core::backend::MAX_DOCUMENT_BYTES {
            true => Err(Error::server(10334, "the projected document is too large")),
            false => Ok(true),
        }
    }
}

fn write_slice(name: &[u8], array: Value<'_>, skip: usize, limit: usize, output: &mut Builder) {
    let slice = output.open(name, Kind::Array);
    output.extend_array(array.as_array().unwrap_or(Doc::EMPTY).values().skip(skip).take(limit));
    output.close(slice);
}

/// Copies a document, with only the element at `position` in the first array on the path.
fn keep_position(
    input: Doc<'_>,
    path: &[u8],
    position: Option<usize>,
    output: &mut Builder,
) -> Result<()> {
    let (head, rest) = path::split(path);
    for (name, value) in input.iter() {
        match (value.as_array(), value.as_doc(), rest) {
            (Some(elements), ..) if name == head => match position {
                None => return Err(Error::server(51246, "`.$` found no matching element")),
                Some(position) if elements.iter().nth(position).is_none() => {
                    return Err(Error::server(51247, "`.$` matched in another array"));
                }
                Some(position) => write_slice(name, value, position, 1, output),
            },
            (_, Some(fields), Some(rest)) if name == head => {
                let nested = output.open(name, Kind::EmbeddedDocument);
                keep_position(fields, rest, position, output)?;
                output.close(nested);
            }
            _ => output.append(name, value),
        }
    }
    Ok(())
}
