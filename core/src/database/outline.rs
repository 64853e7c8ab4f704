//! A query's shape, with `?` for each value and for each name that could be a user's data.

use bson::{RawBsonRef, RawDocument, RawDocumentBuf};

use crate::{
    backend::{Change, IMAGES, Operation, Query, Write},
    shape::{FieldInfo, Shape, StructInfo, UNKNOWN},
    value::raw,
};

const MAX_BYTES: usize = 2048;

/// The operators whose operand is data all the way down, as opposed to more of the query.
const LITERALS: [&str; 12] = [
    "$eq", "$ne", "$gt", "$gte", "$lt", "$lte", "$in", "$nin", "$all", "$literal", "$each", "$type",
];

/// `fields` are those that the collection's type declares.
pub(super) fn outline(operation: &Operation, fields: &'static [FieldInfo]) -> Option<String> {
    let watches = matches!(operation, Operation::Watch { .. });
    let mut outline = Outline { text: String::new(), root: fields, watches };
    match operation {
        Operation::Find(find) | Operation::Count(find) | Operation::Explain(find) => {
            outline.query(&find.query, None)
        }
        Operation::Distinct { query, .. } => outline.query(query, None),
        Operation::FindAndModify(write) => outline.query(&write.query, write.change.as_ref()),
        Operation::Aggregate { pipeline, .. } => outline.stages("pipeline", pipeline),
        Operation::Watch { filter, .. } => outline.part("filter", filter, Names::Tested),
        Operation::Write { writes, .. } => match writes.as_slice() {
            [Write::Update { query, change, .. }] => outline.query(query, Some(change)),
            [Write::Delete { query, .. }] => outline.query(query, None),
            _ => return None,
        },
        _ => return None,
    }
    Some(format!("{{{}}}", outline.text))
}

struct Outline {
    text: String,
    root: &'static [FieldInfo],
    watches: bool,
}

/// What follows a path.
#[derive(Clone, Copy, PartialEq)]
enum Names {
    /// Operators, or a value that does not start with one.
    Tested,
    /// A value, whose keys may be anything.
    Written,
}

impl Outline {
    fn query(&mut self, query: &Query, change: Option<&Change>) {
        self.part("filter", &query.filter, Names::Tested);
        query.sort.iter().for_each(|sort| self.part("sort", sort, Names::Tested));
        match change {
            Some(Change::Operators { update, .. }) => self.part("update", update, Names::Written),
            Some(Change::Pipeline(stages)) => self.stages("update", stages),
            Some(Change::Replacement(_)) | None => {}
        }
    }

    fn label(&mut self, label: &str) {
        let comma = if self.text.is_empty() { "" } else { ", " };
        self.text.extend([comma, "\"", label, "\": "]);
    }

    fn part(&mut self, label: &str, document: &RawDocument, names: Names) {
        self.label(label);
        self.value(document.into(), self.root, names);
    }

    fn stages(&mut self, label: &str, stages: &[RawDocumentBuf]) {
        self.label(label);
        self.list("[", "]", stages, |this, stage| {
            this.value(stage.into(), this.root, Names::Tested)
        });
    }

    /// `fields` are those that a path in the value starts from.
    fn value(&mut self, value: RawBsonRef<'_>, fields: &'static [FieldInfo], names: Names) {
        match value {
            RawBsonRef::Document(document) => {
                self.list("{", "}", raw::entries(document).flatten(), |this, (name, value)| {
                    this.entry(name, value, fields, names)
                })
            }
            RawBsonRef::Array(array) => {
                self.list("[", "]", raw::elements(array).flatten(), |this, value| {
                    this.value(value, fields, names)
                })
            }
            _ => self.text.push('?'),
        }
    }

    fn entry(
        &mut self,
        name: &str,
        value: RawBsonRef<'_>,
        fields: &'static [FieldInfo],
        names: Names,
    ) {
        if name.starts_with('$') {
            self.text.extend(["\"", name, "\": "]);
            return match LITERALS.contains(&name) {
                true => self.text.push('?'),
                false => self.value(value, fields, names),
            };
        }
        let inside = self.path(name, fields);
        let first = value.as_document().and_then(|document| raw::entries(document).next());
        match first {
            Some(Ok((first, _))) if first.starts_with('$') && names == Names::Tested => {
                self.value(value, inside, names)
            }
            _ => self.text.push('?'),
        }
    }

    /// Writes a path, and gives the fields of the struct that it leads to. A part is shown only if
    /// it is a field at that place, because a map's key may happen to be a field's name elsewhere.
    fn path(&mut self, path: &str, start: &'static [FieldInfo]) -> &'static [FieldInfo] {
        let (mut shown, mut parts) = (Vec::new(), path.split('.').peekable());
        shown.extend(parts.next_if(|part| self.watches && IMAGES.contains(part)));
        let follow = |fields: &'static [FieldInfo], part| {
            let field = fields.iter().find(|field| !field.is_flattened && field.name == part);
            (field.is_some(), field.map_or(&UNKNOWN, |field| &field.shape))
        };
        let (mut shape, mut is_first) = (&UNKNOWN, true);
        for part in parts {
            let is_shown;
            (is_shown, shape) = match element_of(shape) {
                _ if std::mem::take(&mut is_first) => {
                    let (is_field, shape) = follow(start, part);
                    (is_field || start.is_empty() && part == "_id", shape)
                }
                shape if part.starts_with('$') => (true, shape),
                Shape::Struct(describe) if part.parse::<u32>().is_err() => {
                    follow(describe().stored(), part)
                }
                Shape::Map { values, .. } => (false, &**values),
                shape => (false, shape),
            };
            shown.push(if is_shown { part } else { "?" });
        }
        self.text.extend(["\"", &shown.join("."), "\": "]);
        element_of(shape).as_struct().map_or(&[], StructInfo::stored)
    }

    fn list<T>(
        &mut self,
        open: &str,
        close: &str,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        self.text.push_str(open);
        for (at, item) in items.into_iter().enumerate() {
            self.text.push_str(if at == 0 { "" } else { ", " });
            if self.text.len() > MAX_BYTES {
                self.text.push('…');
                break;
            }
            write(self, item);
        }
        self.text.push_str(close);
    }
}

/// A path goes through options and arrays without naming them.
fn element_of(shape: &Shape) -> &Shape {
    match shape {
        Shape::Optional(inner) | Shape::List(inner) | Shape::Set(inner) => element_of(inner),
        other => other,
    }
}
