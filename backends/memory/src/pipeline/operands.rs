//! Reading the operands of stages.

use atomdoc_core::{Error, Result};

use crate::{
    expression::{Context, Expression},
    values::{Doc, OwnedValue, Value, path},
};

/// An option that is null counts as left out.
pub(super) fn given(spec: Option<Value<'_>>) -> Option<Value<'_>> {
    spec.filter(|spec| !spec.is_nullish())
}

pub(super) fn object(spec: Value<'_>, code: i32) -> Result<Doc<'_>> {
    spec.as_doc().ok_or_else(|| Error::server(code, "a stage needs an object here"))
}

pub(super) fn string(spec: Value<'_>, code: i32) -> Result<&str> {
    spec.as_str().ok_or_else(|| Error::server(code, "a stage needs a string here"))
}

/// The value of an expression, or `None` if it is not constant. A missing value is null.
pub(super) fn constant(spec: Value<'_>, context: &Context) -> Result<Option<OwnedValue>> {
    let expression = Expression::parse(spec, context)?.folded()?;
    Ok(expression.as_constant().map(|value| value.unwrap_or(Value::NULL).into()))
}

pub(super) fn paths(spec: Value<'_>) -> Result<Vec<&str>> {
    let list = spec.as_array().ok_or_else(|| Error::server(14, "a stage needs an array here"))?;
    let paths = list.values().map(|path| string(path, 14)).collect::<Result<Vec<_>>>()?;
    paths.iter().copied().try_for_each(path::check).map(|()| paths)
}

/// The collection of a nested pipeline. One that starts with `$documents` needs none, and reads the
/// empty name, which no collection has.
pub(super) fn source(spec: Option<Value<'_>>, stages: &[Doc<'_>], code: i32) -> Result<String> {
    match given(spec) {
        Some(name) => collection_name(name, code),
        None if stages.first().is_some_and(|it| it.get("$documents").is_some()) => {
            Ok(String::new())
        }
        None => Err(Error::server(9, "a stage needs a collection, or else `$documents`")),
    }
}

/// The stages in an array. The codes are for what is no array, and for a stage that is no object.
pub(super) fn stage_list(spec: Value<'_>, codes: (i32, i32)) -> Result<Vec<Doc<'_>>> {
    let list = spec.as_array().ok_or_else(|| Error::server(codes.0, "a pipeline is an array"))?;
    list.values().map(|stage| object(stage, codes.1)).collect()
}

pub(super) fn collection_name(spec: Value<'_>, code: i32) -> Result<String> {
    match string(spec, code)? {
        name if name.is_empty() || name.starts_with('.') || name.contains('\0') => {
            Err(Error::server(73, "a stage names no valid collection"))
        }
        name => Ok(name.to_owned()),
    }
}
