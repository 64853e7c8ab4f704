//! Whether two answers are the same, by the rules in `cases/README.md`.

use bson::{Bson, Document, spec::ElementType};

#[derive(Clone, Copy)]
pub struct Comparison {
    pub any_field_order: bool,
}

impl Comparison {
    /// Compares the answers to one step. `expected` may say whether its `docs` are `ordered`.
    pub fn same_answer(self, expected: &Document, actual: &Document) -> bool {
        let ordered = expected.get_bool("ordered").unwrap_or(false);
        let parts = || expected.iter().filter(|(name, _)| *name != "ordered");
        parts().count() == actual.len()
            && parts().all(|(name, expected)| match (name.as_str(), expected, actual.get(name)) {
                ("docs" | "values", Bson::Array(expected), Some(Bson::Array(actual)))
                    if !ordered =>
                {
                    self.same_multiset(expected, actual)
                }
                (_, _, actual) => actual.is_some_and(|actual| self.same(expected, actual)),
            })
    }

    pub fn same_multiset(self, expected: &[Bson], actual: &[Bson]) -> bool {
        // An item with a placeholder could take the only match of an exact one.
        let (loose, exact): (Vec<_>, Vec<_>) =
            expected.iter().partition(|item| has_placeholder(item));
        let mut left: Vec<_> = actual.iter().collect();
        expected.len() == actual.len()
            && exact.into_iter().chain(loose).all(|expected| {
                let found = left.iter().position(|actual| self.same(expected, actual));
                found.map(|at| left.remove(at)).is_some()
            })
    }

    pub fn same(self, expected: &Bson, actual: &Bson) -> bool {
        if let Some(wanted) = placeholder(expected) {
            return actual.element_type() == wanted;
        }
        match (expected, actual) {
            (Bson::Double(a), Bson::Double(b)) => {
                a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
            }
            (Bson::Decimal128(a), Bson::Decimal128(b)) => a.to_string() == b.to_string(),
            (Bson::Array(a), Bson::Array(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.same(a, b))
            }
            (Bson::Document(a), Bson::Document(b)) => {
                a.len() == b.len()
                    && (self.any_field_order || a.keys().eq(b.keys()))
                    && a.iter().all(|(name, a)| b.get(name).is_some_and(|b| self.same(a, b)))
            }
            _ => expected == actual,
        }
    }
}

fn placeholder(value: &Bson) -> Option<ElementType> {
    match value.as_document().filter(|fields| fields.len() == 1)?.get_str("$$type").ok()? {
        "objectId" => Some(ElementType::ObjectId),
        "date" => Some(ElementType::DateTime),
        "timestamp" => Some(ElementType::Timestamp),
        _ => None,
    }
}

fn has_placeholder(value: &Bson) -> bool {
    match value {
        Bson::Array(items) => items.iter().any(has_placeholder),
        Bson::Document(fields) => {
            placeholder(value).is_some() || fields.values().any(has_placeholder)
        }
        _ => false,
    }
}

/// A value on one line, with every numeric type told apart: `1`, `1L`, `1.0`, `1m`.
pub fn show(value: &Bson) -> String {
    match value {
        Bson::Int64(number) => format!("{number}L"),
        Bson::Double(number) => format!("{number:?}"),
        Bson::Decimal128(number) => format!("{number}m"),
        Bson::String(text) => format!("{text:?}"),
        Bson::Array(items) => {
            format!("[{}]", items.iter().map(show).collect::<Vec<_>>().join(", "))
        }
        Bson::Document(fields) => {
            let fields = fields.iter().map(|(name, value)| format!("{name}: {}", show(value)));
            format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}
