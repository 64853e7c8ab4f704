//! `$graphLookup`: a breadth-first search.

use std::collections::HashSet;

use atomdoc_core::{Error, Result};
use bson::RawDocumentBuf;

use super::{
    Row,
    join::each_local,
    operands::{collection_name, object, string},
    reshape::{with_value, within_limits},
    run::{Run, array_of},
};
use crate::{
    expression::{Context, Expression, Named},
    query::Filter,
    values::{Collation, Doc, Key, OwnedValue, Value, path},
};

pub(super) struct GraphLookup {
    from: String,
    start: Expression,
    connect_from: String,
    connect_to: String,
    into: String,
    depth_field: Option<String>,
    max_depth: i64,
    restriction: Filter,
}

const OPERANDS: Named = Named::new(
    (9, 40104),
    &[
        ("from", 9),
        ("startWith", 40105),
        ("connectFromField", 40105),
        ("connectToField", 40105),
        ("as", 40105),
    ],
    &["depthField", "maxDepth", "restrictSearchWithMatch"],
);

impl GraphLookup {
    pub fn parse(spec: Value<'_>, context: &Context) -> Result<Self> {
        let specs = OPERANDS.split(spec)?;
        let required = |at: usize| specs[at].unwrap_or(Value::NULL);
        let field = |at: usize| match string(required(at), 40103)? {
            "" if at < OPERANDS.required.len() => Err(Error::server(40105, "a field is empty")),
            path => path::check(path).map(|()| path.to_owned()),
        };
        let restriction = specs[7].map_or(Ok(Doc::EMPTY), |spec| object(spec, 40185))?;
        Ok(Self {
            from: collection_name(required(0), 9)?,
            start: Expression::parse(required(1), context)?,
            connect_from: field(2)?,
            connect_to: field(3)?,
            into: field(4)?,
            depth_field: specs[5].map(|_| field(5)).transpose()?,
            max_depth: specs[6].map_or(Ok(i64::MAX), max_depth)?,
            restriction: Filter::parse(restriction, context)?,
        })
    }

    pub fn apply(&self, document: Doc<'_>, run: &Run<'_>) -> Result<RawDocumentBuf> {
        let start = self.start.evaluate(document)?;
        let mut frontier: Vec<OwnedValue> = match start.or_null().as_array() {
            Some(elements) => elements.values().map(Into::into).collect(),
            None => start.into_owned().into_iter().collect(),
        };
        let (mut visited, mut found) = (HashSet::new(), Vec::new());
        for depth in 0..=self.max_depth {
            if frontier.is_empty() {
                break;
            }
            let values: Vec<_> = frontier.iter().map(OwnedValue::view).collect();
            let reached = self.reach(&values, run)?;
            frontier.clear();
            for row in reached {
                let id = Key::of(row.doc().get("_id").unwrap_or(Value::NULL), &Collation::SIMPLE);
                if self.restriction.matches(row.doc())? && visited.insert(id) {
                    let onward = self.connect_from.as_bytes();
                    each_local(row.doc(), onward, &mut |value| frontier.push(value.into()));
                    found.push(self.at_depth(row, depth));
                }
            }
        }
        within_limits(with_value(document, &self.into, array_of(&found)?.get()))
    }

    /// As a join, except that null does not reach a document that lacks the field.
    fn reach(&self, values: &[Value<'_>], run: &Run<'_>) -> Result<Vec<Row>> {
        let mut reached =
            run.join((&self.from, &self.connect_to), values, self.restriction.collation())?;
        reached.retain(|row| {
            let mut has_value = false;
            each_local(row.doc(), self.connect_to.as_bytes(), &mut |_| has_value = true);
            has_value
        });
        Ok(reached)
    }

    fn at_depth(&self, row: Row, depth: i64) -> Row {
        let Some(path) = &self.depth_field else { return row };
        Row::Built(with_value(row.doc(), path, Some(OwnedValue::from(depth).view())))
    }
}

fn max_depth(spec: Value<'_>) -> Result<i64> {
    let code = match spec.as_number().map(|depth| (depth.saturated(), depth.exact_i64())) {
        None => 40100,
        Some((..0, _)) => 40101,
        Some((_, None)) => 40102,
        Some((_, Some(depth))) => return Ok(depth),
    };
    Err(Error::server(code, "`maxDepth` must be whole and not negative"))
}
