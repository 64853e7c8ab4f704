//! A `tracing` span for each request, in OpenTelemetry's database conventions. It shows the
//! query's shape and never its values.

use std::fmt::{self, Write as _};

use bson::{RawBsonRef, RawDocument};
use tracing::{Span, field};

use super::Call;
use crate::{
    Result,
    backend::{Change, Operation, Query, Reply, Write},
    model::Schema,
    value::raw,
};

pub(super) fn span(call: &Call<'_>, operation: &Operation) -> Span {
    tracing::info_span!(
        target: "atomdoc",
        "db",
        otel.name = format!("{} {}", operation.name(), call.collection).trim_end(),
        otel.kind = "client",
        otel.status_code = field::Empty,
        db.system.name = "mongodb",
        db.namespace = call.database.name(),
        db.collection.name = Some(call.collection).filter(|name| !name.is_empty()),
        db.operation.name = operation.name(),
        db.operation.batch.size = batch_size(operation),
        db.query.text = query_text(operation, call.schema),
        db.response.status_code = field::Empty,
        error.r#type = field::Empty,
    )
}

pub(super) fn finish(span: &Span, reply: &Result<Reply>) {
    let error = match reply {
        Ok(Reply::Written(report)) => report.errors.first().map(|(_, error)| error),
        other => other.as_ref().err(),
    };
    if let Some(error) = error {
        span.record("otel.status_code", "ERROR");
        span.record("error.type", field::debug(error.kind()));
        span.record("db.response.status_code", error.code().map(field::display));
    }
}

fn batch_size(operation: &Operation) -> Option<usize> {
    let Operation::Write { writes, .. } = operation else { return None };
    Some(writes.len()).filter(|size| *size > 1)
}

fn query_text(operation: &Operation, schema: Option<&Schema>) -> Option<String> {
    let mut shape = Outline { text: String::new(), schema };
    match operation {
        Operation::Find(find) | Operation::Count(find) | Operation::Explain(find) => {
            shape.query(&find.query, None)
        }
        Operation::Distinct { query, .. } => shape.query(query, None),
        Operation::FindAndModify(write) => shape.query(&write.query, write.change.as_ref()),
        Operation::Aggregate { pipeline, .. } => shape.stages("pipeline", pipeline),
        Operation::Watch { filter, .. } => shape.part("filter", filter),
        Operation::Write { writes, .. } => match writes.as_slice() {
            [Write::Update { query, change, .. }] => shape.query(query, Some(change)),
            [Write::Delete { query, .. }] => shape.query(query, None),
            _ => return None,
        },
        _ => return None,
    }
    .ok()?;
    Some(format!("{{{}}}", shape.text))
}

/// Writes a query with `?` for each value, and for each name that the type does not declare.
struct Outline<'a> {
    text: String,
    schema: Option<&'a Schema>,
}

impl Outline<'_> {
    const MAX_BYTES: usize = 2048;

    fn query(&mut self, query: &Query, change: Option<&Change>) -> fmt::Result {
        self.part("filter", &query.filter)?;
        query.sort.iter().try_for_each(|sort| self.part("sort", sort))?;
        match change {
            Some(Change::Operators { update, .. }) => self.part("update", update),
            Some(Change::Pipeline(stages)) => self.stages("update", stages),
            Some(Change::Replacement(_)) | None => Ok(()),
        }
    }

    fn label(&mut self, label: &str) -> fmt::Result {
        write!(self.text, "{}\"{label}\": ", if self.text.is_empty() { "" } else { ", " })
    }

    fn part(&mut self, label: &str, document: &RawDocument) -> fmt::Result {
        self.label(label)?;
        self.value(document.into())
    }

    fn stages(&mut self, label: &str, stages: &[bson::RawDocumentBuf]) -> fmt::Result {
        self.label(label)?;
        self.list(['[', ']'], stages.iter().map(|stage| (None, stage.into())))
    }

    fn value(&mut self, value: RawBsonRef<'_>) -> fmt::Result {
        match value {
            RawBsonRef::Document(document) => {
                let entries =
                    raw::entries(document).flatten().map(|(name, value)| (Some(name), value));
                self.list(['{', '}'], entries)
            }
            RawBsonRef::Array(array) => {
                self.list(['[', ']'], raw::elements(array).flatten().map(|value| (None, value)))
            }
            _ => self.text.write_char('?'),
        }
    }

    fn list<'v>(
        &mut self,
        [open, close]: [char; 2],
        items: impl Iterator<Item = (Option<&'v str>, RawBsonRef<'v>)>,
    ) -> fmt::Result {
        self.text.push(open);
        for (at, (name, value)) in items.enumerate() {
            self.text.push_str(if at == 0 { "" } else { ", " });
            if self.text.len() > Self::MAX_BYTES {
                self.text.push('…');
                break;
            }
            name.into_iter().try_for_each(|name| self.name(name))?;
            if name.is_some_and(|name| holds_data(name, value)) {
                self.text.push('?')
            } else {
                self.value(value)?
            }
        }
        self.text.write_char(close)
    }

    fn name(&mut self, path: &str) -> fmt::Result {
        let shown = |part: &&str| {
            part.starts_with('$')
                || *part == "_id"
                || self.schema.is_some_and(|schema| schema.declares(part))
        };
        let parts: Vec<&str> =
            path.split('.').map(|part| Some(part).filter(shown).unwrap_or("?")).collect();
        write!(self.text, "\"{}\": ", parts.join("."))
    }
}

/// Whether a value is the user's data all the way down, as opposed to more of the query.
fn holds_data(name: &str, value: RawBsonRef<'_>) -> bool {
    if name.starts_with('$') {
        let comparisons = ["$eq", "$ne", "$gt", "$gte", "$lt", "$lte", "$in", "$nin", "$all"];
        return comparisons.contains(&name) || ["$literal", "$each", "$type"].contains(&name);
    }
    let first = value.as_document().and_then(|document| raw::entries(document).next());
    !matches!(first, Some(Ok((name, _))) if name.starts_with('$'))
}
