//! `$setWindowFields`. Each output is computed as a column, for one partition at a time.

mod bounds;
mod function;
mod series;
mod sliding;
mod total;

use atomdoc_core::{Error, Result};

use self::function::Function;
use super::{
    Row,
    operands::{self, given, object},
    reshape::within_limits,
    run::{check_held, held},
};
use crate::{
    expression::{Context, Expression, Named},
    query::{Projection, Sort},
    values::{Builder, Collation, Doc, Key, Number, OwnedValue, Position, Value, path, utf8},
};

pub(super) struct Window {
    partition: Expression,
    order: Option<Sort>,
    functions: Vec<Function>,
    /// Sets the outputs, which it reads by their positions.
    outputs: Projection,
    collation: Collation,
}

/// A document in its partition.
struct Member {
    partition: Key,
    order: Key,
    row: Row,
}

/// One output's value for each member of a partition.
#[derive(Default)]
struct Column {
    values: Vec<OwnedValue>,
    bytes: usize,
}

impl Column {
    fn push(&mut self, value: Value<'_>) -> Result<()> {
        self.bytes += value.bytes.len();
        self.values.push(value.into());
        check_held(self.bytes)
    }

    fn push_number(&mut self, number: Option<Number>) -> Result<()> {
        self.push(number.map(OwnedValue::from).as_ref().map_or(Value::NULL, OwnedValue::view))
    }
}

impl Window {
    pub fn parse(spec: Value<'_>, context: &Context) -> Result<Self> {
        let optional = &["partitionBy", "sortBy"];
        let specs = Named::new((9, 40415), &[("output", 40414)], optional).split(spec)?;
        let outputs = object(specs[0].unwrap_or(Value::NULL), 14)?;
        let order = given(specs[2]).map(|keys| object(keys, 14)).transpose()?;
        let order = order.filter(|keys| !keys.is_empty()).map(|keys| Sort::parse(keys, context));
        let order = order.transpose()?;
        let partition = Expression::parse(specs[1].unwrap_or(Value::NULL), context)?;
        partition.as_constant().flatten().map(check_partition).transpose()?;
        let (mut functions, mut positions) = (Vec::new(), Builder::new());
        for (at, (path, spec)) in outputs.fields().enumerate() {
            path::check(path)?;
            functions.push(Function::parse(spec, order.as_ref(), context)?);
            positions.append(path, OwnedValue::from(&*format!("${at}")).view());
        }
        // Every path is valid by itself, so only a conflict is left.
        let outputs = Projection::parse_add_fields(Doc::from(&positions.finish()), context)
            .map_err(|error| error.with_code(6307900))?;
        Ok(Self { partition, order, functions, outputs, collation: context.collation.clone() })
    }

    pub fn run(&self, rows: impl Iterator<Item = Result<Row>>) -> Result<Vec<Row>> {
        let mut members = rows.map(|row| self.member(row?)).collect::<Result<Vec<_>>>()?;
        members.sort_by(|a, b| (&a.partition, &a.order).cmp(&(&b.partition, &b.order)));
        let partitions = members.chunk_by(|a, b| a.partition == b.partition);
        let rows = partitions.flat_map(|members| match self.columns(members) {
            Ok(columns) => Box::new(self.extended(members, columns)) as Box<dyn Iterator<Item = _>>,
            Err(error) => Box::new(std::iter::once(Err(error))),
        });
        held(rows).collect()
    }

    fn member(&self, row: Row) -> Result<Member> {
        let value = self.partition.evaluate(row.doc())?;
        let value = check_partition(value.present().unwrap_or(Value::NULL))?;
        let partition = Key::of(value, &self.collation);
        let order = self.order.as_ref().map(|order| order.key(row.doc())).transpose()?;
        Ok(Member { partition, order: order.unwrap_or_default(), row })
    }

    fn columns(&self, members: &[Member]) -> Result<Vec<Column>> {
        let (mut columns, mut bytes) = (Vec::new(), 0);
        for function in &self.functions {
            let mut column = Column::default();
            function.fill(&mut column, members, &self.collation)?;
            bytes += column.bytes;
            check_held(bytes)?;
            columns.push(column);
        }
        Ok(columns)
    }

    fn extended(
        &self,
        members: &[Member],
        columns: Vec<Column>,
    ) -> impl Iterator<Item = Result<Row>> {
        members.iter().enumerate().map(move |(at, member)| {
            let mut values = Builder::new();
            for (position, column) in columns.iter().enumerate() {
                values.append(Position::new(position), column.values[at].view());
            }
            let values = values.finish();
            within_limits(self.outputs.apply_with_gaps(member.row.doc(), Doc::from(&values))?)
                .map(Row::Built)
        })
    }
}

fn check_partition(value: Value<'_>) -> Result<Value<'_>> {
    match value.as_array() {
        Some(_) => Err(Error::server(14, "`partitionBy` may not give an array")),
        None => Ok(value),
    }
}

/// The error for most mistakes in a window function.
fn malformed(reason: impl Into<String>) -> Error {
    Error::server(9, reason.into())
}

/// The one field that the documents are sorted by, if there is only one.
fn sort_field(order: Option<&Sort>, context: &Context) -> Result<Option<Expression>> {
    match order.map(|order| &order.pattern().fields[..]) {
        Some([only]) => Expression::field(utf8(&only.path), context).map(Some),
        _ => Ok(None),
    }
}

fn constant(spec: Value<'_>, context: &Context) -> Result<OwnedValue> {
    let value = operands::constant(spec, context)?;
    value.ok_or_else(|| malformed("a window function needs a constant here"))
}

/// What `read` makes of the expression's value for each member. A missing value is null.
fn each<T>(
    expression: &Expression,
    members: &[Member],
    read: impl Fn(Value<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    members.iter().map(|member| read(expression.evaluate(member.row.doc())?.or_null())).collect()
}
