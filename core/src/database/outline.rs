//! A query's shape, with `?` for each value and for each name that could be a user's data.

use bson::{RawBsonRef, RawDocument, RawDocumentBuf};

use crate::{
    backend::{Change, IMAGES, Operation, Query, Write},
    shape::{FieldInfo, Shape, StructInfo},
    value::raw,
};

const MAX_BYTES: usize = 2048;

/// The operators whose operand is data all the way down, as opposed to more of the query.
const LITERALS: [&str; 12] = [
    "$eq", "$ne", "$gt", "$gte", "$lt", "$lte", "$in", "$nin", "$all", "$literal", "$each", "$type",
];

/// `root` is the shape of the collection's documents.
pub(super) fn outline(operation: &Operation, root: &Shape) -> Option<String> {
    let watches = matches!(operation, Operation::Watch { .. });
    let mut outline = Outline { text: String::new(), root, watches };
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

struct Outline<'a> {
    text: String,
    root: &'a Shape,
    watches: bool,
}

/// What kind of value follows a field's path.
#[derive(Clone, Copy, PartialEq)]
enum Names {
    /// Operators, or a value that does not start with one.
    Tested,
    /// A value, whose keys may be anything.
    Written,
}

impl<'a> Outline<'a> {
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

    /// `start` is the shape that a path in the value starts from.
    fn value(&mut self, value: RawBsonRef<'_>, start: &'a Shape, names: Names) {
        match value {
            RawBsonRef::Document(document) => {
                self.list("{", "}", raw::entries(document).flatten(), |this, (name, value)| {
                    this.entry(name, value, start, names)
                })
            }
            RawBsonRef::Array(array) => {
                self.list("[", "]", raw::elements(array).flatten(), |this, value| {
                    this.value(value, start, names)
                })
            }
            _ => self.text.push('?'),
        }
    }

    fn entry(&mut self, name: &str, value: RawBsonRef<'_>, start: &'a Shape, names: Names) {
        if name.starts_with('$') {
            self.text.extend(["\"", name, "\": "]);
            return match LITERALS.contains(&name) {
                true => self.text.push('?'),
                false => self.value(value, start, names),
            };
        }
        let inside = self.path(name, start);
        let first = value.as_document().and_then(|document| raw::entries(document).next());
        match first {
            Some(Ok((first, _))) if first.starts_with('$') && names == Names::Tested => {
                self.value(value, inside, names)
            }
            _ => self.text.push('?'),
        }
    }

    /// Writes a path, and gives the shape that it leads to. A part is shown only if
    /// it is a field at that place, because a map's key may happen to be a field's name elsewhere.
    fn path(&mut self, path: &str, start: &'a Shape) -> &'a Shape {
        let (mut shown, mut parts) = (Vec::new(), path.split('.').peekable());
        shown.extend(parts.next_if(|part| self.watches && IMAGES.contains(part)));
        let mut shape = start;
        for (at, part) in parts.enumerate() {
            let (parent, is_shown) =
                (element_of(shape), part.starts_with('$') || at == 0 && part == "_id");
            let field = named(parent, part);
            shape = match field {
                Some(field) => &field.shape,
                None if is_shown || part.parse::<u32>().is_ok() && !parent.is_map() => parent,
                None => parent.item(),
            };
            let is_known = field.is_some() || is_shown && !parent.is_map();
            shown.push(if is_known { part } else { "?" });
        }
        self.text.extend(["\"", &shown.join("."), "\": "]);
        element_of(shape)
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

/// The field of this name, also in an enum that is flattened into the struct.
fn named(shape: &Shape, name: &str) -> Option<&'static FieldInfo> {
    let mut flattened = shape.structs().flat_map(StructInfo::open_enums);
    shape.field(name).or_else(|| flattened.find_map(|inner| named(inner, name)))
}

/// A path goes through options and arrays without naming them.
fn element_of(shape: &Shape) -> &Shape {
    match shape.present() {
        Shape::List(inner) | Shape::Set(inner) => element_of(inner),
        other => other,
    }
}
