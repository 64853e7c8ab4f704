//! `$unwind`.

use atomdoc_core::{Error, Result};

use super::{
    Row,
    needs::Needs,
    operands::string,
    reshape::{with_value, within_limits},
};
use crate::{
    expression::Named,
    values::{OwnedValue, Value, path},
};

pub(super) struct Unwind {
    path: String,
    index: Option<String>,
    keeps_empty: bool,
    /// What it and the later stages read.
    pub needs: Option<Needs>,
}

impl Unwind {
    pub fn parse(spec: Value<'_>) -> Result<Self> {
        let names = &["path", "includeArrayIndex", "preserveNullAndEmptyArrays"];
        let specs = match spec.as_str() {
            Some(_) => vec![Some(spec), None, None],
            None => Named::new((15981, 28811), &[], names).split(spec)?,
        };
        let invalid = |code, what: &str| Error::server(code, format!("`$unwind` needs {what}"));
        let path = specs[0].map_or(Ok(""), |path| string(path, 28808))?;
        let index = match specs[1].map(|index| index.as_str().unwrap_or_default()) {
            Some("") => return Err(invalid(28810, "a name for the index")),
            Some(index) if index.starts_with('$') => {
                return Err(invalid(28822, "no `$` before the name of the index"));
            }
            index => index,
        };
        let keeps_empty = specs[2].map_or(Some(false), Value::as_bool);
        let keeps_empty = keeps_empty.ok_or_else(|| invalid(28809, "a bool to preserve nulls"))?;
        if path.contains('\0') {
            return Err(invalid(16419, "a path without a NUL byte"));
        }
        let code = if path.is_empty() { 28812 } else { 28818 };
        let path = path.strip_prefix('$').ok_or_else(|| invalid(code, "a path after a `$`"))?;
        [path].into_iter().chain(index).try_for_each(path::check)?;
        Ok(Self {
            path: path.to_owned(),
            index: index.map(str::to_owned),
            keeps_empty,
            needs: None,
        })
    }

    pub fn path(&self) -> &[u8] {
        self.path.as_bytes()
    }

    /// The documents that one becomes, each built when it is asked for.
    pub fn apply(&self, row: Row) -> Box<dyn Iterator<Item = Result<Row>> + '_> {
        let row = self.needs.as_ref().map(|it| Row::Built(it.keep(row.doc()))).unwrap_or(row);
        let value = path::through_documents(row.doc(), self.path()).unwrap_or(Value::NULL);
        let elements = value.as_array().map(|array| array.values().map(OwnedValue::from));
        let only = match elements.map(Vec::from_iter) {
            Some(elements) if !elements.is_empty() => {
                return Box::new(elements.into_iter().zip(0i64..).map(move |(element, at)| {
                    let one = with_value(row.doc(), &self.path, Some(element.view()));
                    self.indexed(Row::Built(one), OwnedValue::from(at).view())
                }));
            }
            Some(_) => {
                self.keeps_empty.then(|| Row::Built(with_value(row.doc(), &self.path, None)))
            }
            None => (self.keeps_empty || !value.is_nullish()).then_some(row),
        };
        Box::new(only.map(|row| self.indexed(row, Value::NULL)).into_iter())
    }

    fn indexed(&self, row: Row, index: Value<'_>) -> Result<Row> {
        match &self.index {
            Some(path) => within_limits(with_value(row.doc(), path, Some(index))).map(Row::Built),
            None => Ok(row),
        }
    }
}
