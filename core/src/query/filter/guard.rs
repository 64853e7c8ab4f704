//! Keeps the expressions of a filter away from other tenants' documents.
//!
//! MongoDB tests a filter's conditions in any order, so `$expr` can meet a document that the
//! tenant's condition excludes. If it fails there, the error quotes that document's values. Only
//! inside one expression is the order certain.

use bson::{RawArrayBuf, RawBson, RawBsonRef, RawDocument, RawDocumentBuf, rawbson};

use crate::{
    error::{Error, Result},
    value::raw,
};

/// Whether the filter has a condition that some document could make fail.
pub(crate) fn can_fail(filter: &RawDocument) -> bool {
    raw::entries(filter).flatten().any(|(name, value)| match (name, value) {
        ("$where", _) => true,
        ("$expr", _) => !is_safe(value),
        ("$and" | "$or" | "$nor", RawBsonRef::Array(clauses)) => {
            raw::elements(clauses).flatten().filter_map(RawBsonRef::as_document).any(can_fail)
        }
        _ => false,
    })
}

/// The same filter, whose expressions are evaluated only where the expression `is_own` holds.
pub(crate) fn guarded(filter: &RawDocument, is_own: &RawBson) -> Result<RawDocumentBuf> {
    let clause = |clause: Result<RawBsonRef<'_>>| match clause? {
        RawBsonRef::Document(clause) => guarded(clause, is_own).map(RawBson::from),
        other => Ok(other.into()),
    };
    let mut rewritten = RawDocumentBuf::new();
    for entry in raw::entries(filter) {
        match entry? {
            ("$where", _) => {
                return Err(Error::invalid(
                    "`$where` could run on another tenant's documents; use `$expr`",
                ));
            }
            (name @ "$expr", test) => {
                raw::put(&mut rewritten, name, guarded_test(test, is_own)?.as_raw_bson_ref())?;
            }
            (name @ ("$and" | "$or" | "$nor"), RawBsonRef::Array(clauses)) => {
                let clauses: Result<RawArrayBuf> = raw::elements(clauses).map(clause).collect();
                raw::put(&mut rewritten, name, &clauses?)?;
            }
            (name, value) => raw::put(&mut rewritten, name, value)?,
        }
    }
    Ok(rewritten)
}

/// The safe parts stay outside the guard, where an index can serve them.
fn guarded_test(test: RawBsonRef<'_>, is_own: &RawBson) -> Result<RawBson> {
    match call(test) {
        _ if is_safe(test) => Ok(test.into()),
        Some((operator @ ("$and" | "$or"), tests)) => {
            let tests = tests.into_iter().map(|test| guarded_test(test, is_own));
            Ok(raw::single(operator, &tests.collect::<Result<RawArrayBuf>>()?)?.into())
        }
        _ => Ok(rawbson!({ "$cond": [is_own.clone(), RawBson::from(test), false] })),
    }
}

/// Whether it only compares paths and constants.
fn is_safe(expression: RawBsonRef<'_>) -> bool {
    match (expression, call(expression)) {
        (_, Some(("$and" | "$or" | "$eq" | "$ne" | "$gt" | "$gte" | "$lt" | "$lte", operands))) => {
            operands.into_iter().all(is_safe)
        }
        (RawBsonRef::Document(fields), _) => {
            raw::entries(fields).flatten().all(|(name, _)| name == "$literal")
        }
        (other, _) => other.as_array().is_none(),
    }
}

/// The operator and the operands of an expression such as `{$eq: [a, b]}`.
pub(crate) fn call(expression: RawBsonRef<'_>) -> Option<(&str, Vec<RawBsonRef<'_>>)> {
    let mut fields = raw::entries(expression.as_document()?).flatten();
    let (operator, operands) = fields.next().filter(|_| fields.next().is_none())?;
    Some((operator, raw::elements(operands.as_array()?).flatten().collect()))
}
