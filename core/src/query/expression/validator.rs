//! Keeps conversions out of validators: a write that meets one there crashes MongoDB 8.3.7.

use bson::{RawBsonRef, RawDocument, RawDocumentBuf};

use super::{Term, canonical::STORED_ID, number::UNCHECKED};
use crate::{
    error::{Error, Result},
    value::raw,
};

/// The same filter, with arithmetic in place of each conversion of a number. Others are refused.
pub(crate) fn without_conversions(filter: &RawDocument) -> Result<RawDocumentBuf> {
    let mut rewritten = RawDocumentBuf::new();
    for entry in raw::entries(filter) {
        let (name, value) = entry?;
        let value = match (name, value) {
            ("$expr", _) => expression(value),
            ("$and" | "$or" | "$nor", RawBsonRef::Array(clauses)) => {
                Term::list(raw::elements(clauses).flatten().map(|clause| match clause {
                    RawBsonRef::Document(clause) => {
                        Term::new(without_conversions(clause).map(Into::into))
                    }
                    other => Term::word(other),
                }))
            }
            _ => Term::word(value),
        };
        raw::put(&mut rewritten, name, value.bson?.as_raw_bson_ref())?;
    }
    Ok(rewritten)
}

fn expression(value: RawBsonRef<'_>) -> Term {
    let fields: Vec<_> = match value {
        RawBsonRef::Document(fields) => raw::entries(fields).flatten().collect(),
        RawBsonRef::Array(items) => {
            return Term::list(raw::elements(items).flatten().map(expression));
        }
        _ => return Term::word(value),
    };
    let times = |number, one| Term::call("$multiply", [expression(number), one]);
    match fields[..] {
        [("$literal", _)] => Term::word(value),
        // Drops two wrappers. The overflow check relies on `$toLong`, and without it would mistake
        // a stored double for an overflow. The conversion of an id goes too, so an id is compared
        // as it is stored.
        [("$let", body)]
            if let Some(vars) = raw::field_of(body, "vars")
                && let Some(value) =
                    [UNCHECKED, STORED_ID].iter().find_map(|it| raw::field_of(vars, it)) =>
        {
            expression(value)
        }
        [("$toInt" | "$toLong", number)] => expression(number).apply("$trunc"),
        [("$toDouble", number)] => times(number, Term::word(1.0)),
        [("$toDecimal", number)] => times(number, Term::word(raw::decimal("1"))),
        [(name, _)] if is_conversion(name) => Term::new(Err(Error::invalid(format!(
            "`{name}` cannot be used here, because in a validator it crashes MongoDB 8.3"
        )))),
        _ => Term::object(fields.into_iter().map(|(name, value)| (name, expression(value)))),
    }
}

fn is_conversion(operator: &str) -> bool {
    let changes_case = matches!(operator, "$toLower" | "$toUpper");
    operator == "$convert" || operator.starts_with("$to") && !changes_case
}
