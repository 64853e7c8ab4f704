use std::cmp::Ordering;

use super::{Collation, Value, compare, path};

/// The order of the elements of an array, by themselves or by their fields. It enters no array.
#[derive(Clone)]
pub struct ElementOrder {
    /// Each path, which is empty for the element itself, and whether it descends.
    fields: Vec<(Box<[u8]>, bool)>,
    collation: Collation,
}

impl ElementOrder {
    /// Takes 1, -1, or a document of paths with those.
    pub fn parse(spec: Value<'_>, collation: &Collation) -> Option<Self> {
        let field = |path: &[u8], direction: Value<'_>| match direction.as_number()?.to_f64() {
            1.0 => Some((path.into(), false)),
            -1.0 => Some((path.into(), true)),
            _ => None,
        };
        let fields = match spec.as_doc() {
            None => vec![field(b"", spec)?],
            Some(spec) if spec.is_empty() => return None,
            Some(spec) if spec.iter().any(|(path, _)| path::parts(path).any(<[u8]>::is_empty)) => {
                return None;
            }
            Some(spec) => spec.iter().map(|(path, way)| field(path, way)).collect::<Option<_>>()?,
        };
        Some(Self { fields, collation: collation.clone() })
    }

    pub fn compare(&self, left: Value<'_>, right: Value<'_>) -> Ordering {
        let mut orders = self.fields.iter().map(|(path, descending)| {
            let order = compare(within(left, path), within(right, path), &self.collation);
            if *descending { order.reverse() } else { order }
        });
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}

fn within<'a>(element: Value<'a>, path: &[u8]) -> Value<'a> {
    if path.is_empty() {
        return element;
    }
    element.as_doc().and_then(|document| path::value_at(document, path)).unwrap_or(Value::NULL)
}
