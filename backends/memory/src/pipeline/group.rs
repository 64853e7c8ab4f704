//! `$group`, and the stages that are written in terms of it.

use atomdoc_core::{Error, Result};
use bson::{RawDocumentBuf, rawdoc, spec::ElementType as Kind};
use indexmap::IndexMap;

use super::{
    Row,
    accumulator::{Accumulator, State},
    operands::{constant, object},
    reshape::within_limits,
};
use crate::{
    expression::{Context, Engine, Evaluated, Expression, Named},
    query::Sort,
    values::{Builder, Collation, Doc, Key, OwnedValue, Value, compare, rank},
};

pub(super) struct Group {
    id: Id,
    outputs: Outputs,
}

/// The fields that a group has besides its `_id`.
pub(super) struct Outputs {
    fields: Vec<(String, Accumulator)>,
    collation: Collation,
}

enum Id {
    Value(Expression),
    /// An object of one field, which is null where its value is missing.
    Field(String, Expression),
    /// A value, the ascending bounds of the buckets, and the bucket for all else.
    Bucket(Expression, Vec<OwnedValue>, Result<OwnedValue>),
}

pub(super) fn counting() -> RawDocumentBuf {
    rawdoc! { "count": { "$sum": 1 } }
}

pub(super) fn is_computed(spec: Value<'_>) -> bool {
    let text = spec.as_str().or_else(|| Some(spec.as_doc()?.first()?.0));
    text.is_some_and(|text| text.starts_with('$'))
}

impl Group {
    pub fn parse(spec: Value<'_>, context: &Context) -> Result<Self> {
        let (mut id, mut fields) = (None, Vec::new());
        for (name, spec) in object(spec, 15947)?.fields() {
            match name {
                "_id" if id.is_some() => return Err(Error::server(15948, "`_id` is given twice")),
                "_id" => id = Some(Id::parse(spec, context)?),
                _ => fields.push((name.to_owned(), Accumulator::parse(name, spec, context)?)),
            }
        }
        let id = id.ok_or_else(|| Error::server(15955, "`$group` needs an `_id`"))?;
        Ok(Self { id, outputs: Outputs { fields, collation: context.collation.clone() } })
    }

    /// The grouping of `$sortByCount`.
    pub fn parse_counted(spec: Value<'_>, context: &Context) -> Result<Self> {
        let code = match spec.kind {
            _ if is_computed(spec) => {
                let id = Id::Value(Expression::parse(spec, context)?);
                return Self::new(id, Doc::from(&counting()), context);
            }
            Kind::EmbeddedDocument => 40147,
            Kind::String => 40148,
            _ => 40149,
        };
        Err(Error::server(code, "`$sortByCount` needs a field path or an operator"))
    }

    /// The grouping of `$bucket`.
    pub fn parse_buckets(spec: Value<'_>, context: &Context) -> Result<Self> {
        let required = &[("groupBy", 40198), ("boundaries", 40198)];
        let specs = Named::new((40201, 40197), required, &["default", "output"]).split(spec)?;
        let invalid = |code, what: &str| Error::server(code, format!("`$bucket` needs {what}"));
        let varies = |code| invalid(code, "constant boundaries and a constant default");
        let constant = |spec, code| constant(spec, context)?.ok_or_else(|| varies(code));
        let value = specs[0].filter(|spec| is_computed(*spec));
        let value =
            value.ok_or_else(|| invalid(40202, "a field path or an operator to group by"))?;
        let bounds = specs[1].and_then(Value::as_array);
        let bounds = bounds.ok_or_else(|| invalid(40200, "an array of boundaries"))?;
        let bounds = bounds.values().map(|spec| constant(spec, 40191));
        let bounds = bounds.collect::<Result<Vec<_>>>()?;
        let [lowest, .., highest] = &bounds[..] else {
            return Err(invalid(40192, "two boundaries"));
        };
        let is_below = |a: &OwnedValue, b: &OwnedValue| {
            compare(a.view(), b.view(), &context.collation).is_lt()
        };
        for [lower, upper] in bounds.array_windows() {
            if rank(lower.view().kind) != rank(upper.view().kind) {
                return Err(invalid(40193, "boundaries of one type"));
            } else if !is_below(lower, upper) {
                return Err(invalid(40194, "ascending boundaries"));
            }
        }
        let default = specs[2].map(|spec| constant(spec, 40195)).transpose()?;
        if default.as_ref().is_some_and(|at| !is_below(at, lowest) && is_below(at, highest)) {
            return Err(invalid(40199, "a default outside the boundaries"));
        }
        let code = if context.engine == Engine::SlotBased { 7158303 } else { 40066 };
        let default = default.ok_or_else(|| Error::server(code, "a value is in no bucket"));
        let counting = counting();
        let output = specs[3].map_or(Ok(Doc::from(&counting)), |output| object(output, 40196))?;
        Self::new(Id::Bucket(Expression::parse(value, context)?, bounds, default), output, context)
    }

    fn new(id: Id, output: Doc<'_>, context: &Context) -> Result<Self> {
        Ok(Self { id, outputs: Outputs::parse(output, context)? })
    }

    /// As [`Expression::paths`].
    pub fn paths(&self) -> Vec<&[u8]> {
        let (Id::Value(id) | Id::Field(_, id) | Id::Bucket(id, ..)) = &self.id;
        let accumulated = self.outputs.fields.iter().flat_map(|(_, field)| field.paths());
        id.paths().into_iter().chain(accumulated).collect()
    }

    /// The order of a field, if this gives only the different values of that field.
    pub fn as_distinct(&self) -> Option<Sort> {
        match (&self.id, &self.outputs.fields[..]) {
            (Id::Value(id), []) => Some(Sort::by(id.as_path()?, &self.outputs.collation)),
            _ => None,
        }
    }

    /// The groups come in the order of their first documents.
    pub fn run(&self, rows: impl Iterator<Item = Result<Row>>) -> Result<Vec<Row>> {
        let mut groups: IndexMap<Key, (OwnedValue, Vec<State>)> = IndexMap::new();
        let (mut at, collation) = (0, &self.outputs.collation);
        for row in rows {
            let row = row?;
            let id = self.id.evaluate(row.doc(), collation)?;
            // The rows of one unwound document often share a group.
            if groups.get_index(at).is_none_or(|(_, (last, _))| last.view() != id.or_null()) {
                let entry = groups.entry(Key::of(id.or_null(), collation));
                at = entry.index();
                entry.or_insert_with(|| (id.or_null().into(), self.outputs.start()));
            }
            self.outputs.add(&mut groups[at].1, row.doc())?;
        }
        groups.into_values().map(|(id, states)| self.outputs.finish(id.view(), states)).collect()
    }
}

impl Outputs {
    pub fn parse(output: Doc<'_>, context: &Context) -> Result<Self> {
        let field = |(name, spec): (&str, _)| match name {
            "_id" => Err(Error::server(15948, "`_id` is given twice")),
            _ => Ok((name.to_owned(), Accumulator::parse(name, spec, context)?)),
        };
        let fields = output.fields().map(field).collect::<Result<_>>()?;
        Ok(Self { fields, collation: context.collation.clone() })
    }

    pub fn start(&self) -> Vec<State> {
        self.fields.iter().map(|(_, field)| field.start()).collect()
    }

    pub fn add(&self, states: &mut [State], document: Doc<'_>) -> Result<()> {
        let mut fields = self.fields.iter().zip(states);
        fields.try_for_each(|((_, field), state)| field.add(state, document, &self.collation))
    }

    pub fn finish(&self, id: Value<'_>, states: Vec<State>) -> Result<Row> {
        let mut group = Builder::new();
        group.append("_id", id);
        for ((name, _), state) in self.fields.iter().zip(states) {
            group.append(name, state.finish().or_null());
        }
        within_limits(group.finish()).map(Row::Built)
    }
}

impl Id {
    fn parse(spec: Value<'_>, context: &Context) -> Result<Self> {
        let fields = spec.as_doc().filter(|_| !is_computed(spec)).unwrap_or(Doc::EMPTY);
        if fields.values().any(|value| value.is_number() || value.kind == Kind::Boolean) {
            return Err(Error::server(17390, "an `_id` cannot include fields as `$project` does"));
        }
        let whole = Expression::parse(spec, context)?;
        match fields.first().filter(|_| fields.iter().count() == 1) {
            Some((name, spec)) => {
                Ok(Self::Field(name.to_owned(), Expression::parse(spec, context)?))
            }
            None => Ok(Self::Value(whole)),
        }
    }

    fn evaluate<'a>(&'a self, document: Doc<'a>, collation: &Collation) -> Result<Evaluated<'a>> {
        match self {
            Self::Value(value) => value.evaluate(document),
            Self::Field(name, value) => {
                let mut id = Builder::new();
                id.append(name, value.evaluate(document)?.or_null());
                Ok(id.finish().into())
            }
            Self::Bucket(value, bounds, default) => {
                let value = value.evaluate(document)?;
                let passed = bounds.partition_point(|bound| {
                    compare(bound.view(), value.comparable(), collation).is_le()
                });
                let lower = bounds[..passed].last().filter(|_| passed < bounds.len());
                let id = lower.map_or(default.as_ref(), Ok).map_err(Error::clone)?;
                Ok(Evaluated::Borrowed(id.view()))
            }
        }
    }
}
