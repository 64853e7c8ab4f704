//! A `tracing` span for each request, in OpenTelemetry's database conventions. It shows the
//! query's shape and never its values.

use tracing::{Span, field};

use super::{Call, outline::outline};
use crate::{
    backend::{Operation, Reply},
    error::Result,
    shape::UNKNOWN,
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
        db.query.text = outline(operation, call.schema.and_then(|it| it.shape.as_ref()).unwrap_or(&UNKNOWN)),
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
