//! `$fill`, which stands for a `$setWindowFields` and a `$set`.

use atomdoc_core::{Error, Result};
use bson::{RawDocumentBuf, spec::ElementType as Kind};

use super::{
    operands::{given, object, paths, string},
    reshape::with_value,
};
use crate::{
    expression::Named,
    values::{Builder, Doc, OwnedValue, Value, path},
};

/// The names and the operands of the stages that do the work.
pub(super) fn stages(spec: Value<'_>) -> Result<Vec<(&'static str, OwnedValue)>> {
    let optional = &["sortBy", "partitionBy", "partitionByFields"];
    let specs = Named::new((9, 40415), &[("output", 40414)], optional).split(spec)?;
    let outputs = object(specs[0].unwrap_or(Value::NULL), 14)?;
    let order = given(specs[1]).map(|order| object(order, 14)).transpose()?;
    let partition = partition(given(specs[2]), given(specs[3]))?;
    if outputs.is_empty() {
        return Err(Error::server(6050203, "`$fill` needs a field to fill"));
    }
    let (mut methods, mut values) = (Builder::new(), Builder::new());
    for (field, spec) in outputs.fields() {
        let how = Named::new((6050200, 40415), &[], &["method", "value"]).split(spec)?;
        let current = reference(field)?;
        match (given(how[0]).map(|method| string(method, 14)).transpose()?, how[1]) {
            (Some("locf"), None) => methods.append(field, call("$locf", &current).view()),
            (Some("linear"), None) => methods.append(field, call("$linearFill", &current).view()),
            (Some(_), None) => {
                return Err(Error::server(6050202, "a method is `locf` or `linear`"));
            }
            (Some(_), Some(_)) => {
                return Err(Error::server(
                    6050201,
                    "a field has a `method` or a `value`, not both",
                ));
            }
            (None, Some(value)) => {
                let operands = OwnedValue::array([current.view(), value]);
                values.append(field, call("$ifNull", &operands).view());
            }
            (None, None) => {}
        }
    }
    let (methods, values, mut stages) = (methods.finish(), values.finish(), Vec::new());
    if !methods.is_empty() {
        let mut window = Builder::new();
        window.append("partitionBy", partition.view());
        window.append("sortBy", order.map_or(Value::NULL, Value::document));
        window.append("output", Value::document(Doc::from(&methods)));
        stages.push(("$setWindowFields", window.finish().into()));
    }
    stages.extend((!values.is_empty()).then(|| ("$set", values.into())));
    Ok(stages)
}

fn partition(by: Option<Value<'_>>, fields: Option<Value<'_>>) -> Result<OwnedValue> {
    match (by, fields.map(paths).transpose()?) {
        (Some(by), _) if !matches!(by.kind, Kind::String | Kind::EmbeddedDocument) => {
            Err(Error::server(14, "`partitionBy` is a string or an object"))
        }
        (Some(_), Some(_)) => {
            Err(Error::server(6050204, "`$fill` takes `partitionBy` or `partitionByFields`"))
        }
        (by, None) => Ok(by.unwrap_or(Value::NULL).into()),
        (None, Some(fields)) => {
            let mut key = RawDocumentBuf::new();
            for field in fields {
                key = with_value(Doc::from(&key), field, Some(reference(field)?.view()));
            }
            Ok(key.into())
        }
    }
}

fn reference(field: &str) -> Result<OwnedValue> {
    path::check(field).map(|()| OwnedValue::from(&*format!("${field}")))
}

fn call(operator: &str, operand: &OwnedValue) -> OwnedValue {
    let mut call = Builder::new();
    call.append(operator, operand.view());
    call.finish().into()
}
