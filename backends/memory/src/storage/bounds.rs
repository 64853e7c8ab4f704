//! The parts of an index that can hold a filter's matches, one field at a time.

use bson::{DateTime, spec::ElementType as Kind};
use smallvec::{SmallVec, smallvec};

use super::index::Index;
use crate::{
    query::{Comparison, Condition, Sort, Test},
    values::{Collation, Key, OwnedValue, Value, path, rank},
};

/// The most spans that negations cut out of one field's keys.
const MAX_GAPS: usize = 8;

/// The keys from `low` up to, but not including, `high`.
#[derive(Clone)]
pub struct Span {
    pub low: Key,
    pub high: Key,
}

/// The keys that one field of a match may have.
pub enum Bounds {
    Points(SmallVec<[Key; 1]>),
    Spans(SmallVec<[Span; 1]>),
}

/// What a filter says about one field of an index.
#[derive(Default)]
pub struct FieldBounds {
    pub bounds: Option<Bounds>,
    /// Whether every match has the field, and so is in a sparse index.
    pub is_present: bool,
}

impl FieldBounds {
    pub fn new(index: &Index, at: usize, condition: Condition<'_>, sort: Option<&Sort>) -> Self {
        let pattern = &index.definition.pattern;
        let (field, has_arrays) = (&pattern.fields[at], index.arrays >> at & 1 == 1);
        let mut found = Self::default();
        // Filters and indexes disagree on what a position in an array finds.
        if has_arrays && path::parts(&field.path).any(path::is_numeric) {
            return found;
        }
        let encoder = Encoder {
            descending: field.descending,
            collation: &pattern.collation,
            agrees_on_text: pattern.collation == *condition.collation(),
            has_arrays,
        };
        condition.tests_of(&field.path, &mut |test| {
            found.is_present |= !test.passes_missing();
            if let Some(bounds) = encoder.bounds(test) {
                found.narrow(bounds, has_arrays);
            }
        });
        // A missing field has the key of null.
        let is_missing = |test: &Test| matches!(test, Test::Exists);
        if !has_arrays && condition.negated_tests_of(&field.path).any(is_missing) {
            found.narrow(Bounds::Points([encoder.key(Value::NULL)].into()), false);
        }
        // Other negations exclude little, so they are used only where the index also gives the order.
        let mut sorted = sort.into_iter().flat_map(|sort| &sort.pattern().fields);
        if !has_arrays && sorted.any(|sorted| sorted.path == field.path) {
            let tests = condition.negated_tests_of(&field.path);
            for gap in tests.flat_map(|test| encoder.passing(test)).take(MAX_GAPS) {
                found.narrow(Bounds::Spans(gap.complement()), false);
            }
        }
        found
    }

    fn narrow(&mut self, new: Bounds, has_arrays: bool) {
        match (&mut self.bounds, new) {
            (Some(Bounds::Points(old)), Bounds::Points(new)) if old.len() <= new.len() => {}
            (Some(Bounds::Points(_)), Bounds::Spans(_)) => {}
            // Each of two tests may be passed by another element of an array.
            (Some(Bounds::Spans(_)), Bounds::Spans(_)) if has_arrays => {}
            (Some(Bounds::Spans(old)), Bounds::Spans(new)) => {
                let pairs = old.iter().flat_map(|old| new.iter().map(move |new| (old, new)));
                *old = pairs.filter_map(|(old, new)| old.overlap(new)).collect();
            }
            (old, new) => *old = Some(new),
        }
    }
}

impl Span {
    /// Every key that starts with these bytes.
    pub fn starting_with(prefix: Key) -> Self {
        Self { high: prefix.successor(), low: prefix }
    }

    /// The same keys, each behind the prefix.
    pub fn after(&self, prefix: &Key) -> Self {
        Self { low: prefix.then(&self.low), high: prefix.then(&self.high) }
    }

    fn complement(self) -> SmallVec<[Self; 1]> {
        let all = Self::starting_with(Key::default());
        smallvec![Self { low: all.low, high: self.low }, Self { low: self.high, high: all.high }]
    }

    pub fn overlap(&self, other: &Self) -> Option<Self> {
        let (low, high) = ((&self.low).max(&other.low), (&self.high).min(&other.high));
        (low < high).then(|| Self { low: low.clone(), high: high.clone() })
    }
}

/// The keys under which a wildcard index has the values that pass. It holds only scalars, and
/// nothing for a missing field.
pub fn among_scalars(test: &Test, index: &Collation, filter: &Collation) -> Option<Bounds> {
    let is_scalar = |it: &OwnedValue| it.view().as_container().is_none();
    let suits = match test {
        Test::Equal(value) | Test::Compare(_, value) => is_scalar(value),
        Test::In(members) => members.values.iter().all(is_scalar),
        _ => true,
    };
    let agrees_on_text = index == filter;
    let encoder = Encoder { descending: false, collation: index, agrees_on_text, has_arrays: true };
    encoder.bounds(test).filter(|_| suits && !test.passes_missing())
}

/// The keys of the dates up to and including this one.
pub fn dates_until(date: DateTime, descending: bool) -> Span {
    let collation = &Collation::SIMPLE;
    let encoder = Encoder { descending, collation, agrees_on_text: true, has_arrays: false };
    encoder.comparison(Comparison::AtMost, OwnedValue::from(date).view())
}

struct Encoder<'a> {
    descending: bool,
    collation: &'a Collation,
    agrees_on_text: bool,
    has_arrays: bool,
}

impl Encoder<'_> {
    fn bounds(&self, test: &Test) -> Option<Bounds> {
        match test {
            Test::Equal(value) => self.points(value.view()).map(Bounds::Points),
            Test::In(members) if members.patterns.is_empty() => {
                let point =
                    |it: &OwnedValue| self.is_usable(it.view()).then(|| self.key(it.view()));
                members.values.iter().map(point).collect::<Option<_>>().map(Bounds::Points)
            }
            Test::Compare(comparison, value) => {
                let value = value.view();
                (self.is_usable(value) && !matches!(value.kind, Kind::MinKey | Kind::MaxKey))
                    .then(|| Bounds::Spans([self.comparison(*comparison, value)].into()))
            }
            Test::Regex(pattern) if self.collation.is_simple() => {
                let prefix = pattern.prefix().as_bytes();
                // A key escapes the bytes 0 and 1.
                (!prefix.is_empty() && !prefix.contains(&1)).then(|| {
                    let copies = self.of_type(Kind::RegularExpression, b"");
                    Bounds::Spans(smallvec![self.of_type(Kind::String, prefix), copies])
                })
            }
            _ => None,
        }
    }

    /// The keys under which a field that equals this value is found.
    fn points(&self, value: Value<'_>) -> Option<SmallVec<[Key; 1]>> {
        match value.as_array() {
            // The field is this array, or has it as an element.
            Some(array) if self.has_arrays && self.orders(value) => {
                Some(smallvec![self.key(array.values().next()?), self.key(value)])
            }
            _ => self.is_usable(value).then(|| [self.key(value)].into()),
        }
    }

    /// Spans in which every key passes the test. [`Encoder::bounds`] may also hold keys that fail.
    fn passing(&self, test: &Test) -> Vec<Span> {
        let spans = match self.bounds(test) {
            Some(Bounds::Points(points)) => {
                return points.into_iter().map(Span::starting_with).collect();
            }
            Some(Bounds::Spans(spans)) => spans,
            None => return Vec::new(),
        };
        let Test::Compare(_, bound) = test else { return Vec::new() };
        // NaN is the least key of the numbers, and compares with no other.
        match bound.view().as_number() {
            None => spans.into_vec(),
            Some(number) if number.is_nan() => Vec::new(),
            Some(_) => {
                let least = OwnedValue::from(f64::NEG_INFINITY);
                let others = self.comparison(Comparison::AtLeast, least.view());
                spans.iter().filter_map(|span| span.overlap(&others)).collect()
            }
        }
    }

    /// An index has the elements of an array, and not the array itself.
    fn is_usable(&self, value: Value<'_>) -> bool {
        self.orders(value) && !(self.has_arrays && value.kind == Kind::Array)
    }

    /// Whether the index compares this value as the filter does.
    fn orders(&self, value: Value<'_>) -> bool {
        self.agrees_on_text || !value.may_hold_text()
    }

    fn key(&self, value: Value<'_>) -> Key {
        let mut key = Key::default();
        key.push_directed(value, self.descending, self.collation);
        key
    }

    fn of_type(&self, kind: Kind, start: &[u8]) -> Span {
        let mut prefix = Key::from_bytes(&[rank(kind)]);
        prefix.push_bytes(start);
        if self.descending {
            prefix.invert_from(0);
        }
        Span::starting_with(prefix)
    }

    fn comparison(&self, comparison: Comparison, value: Value<'_>) -> Span {
        let (all, at) = (self.of_type(value.kind, b""), Span::starting_with(self.key(value)));
        match (comparison.is_upper_bound() != self.descending, comparison.is_inclusive()) {
            (true, true) => Span { low: all.low, high: at.high },
            (true, false) => Span { low: all.low, high: at.low },
            (false, true) => Span { low: at.low, high: all.high },
            (false, false) => Span { low: at.high, high: all.high },
        }
    }
}
