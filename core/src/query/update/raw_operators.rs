//! Operators in MongoDB's own words.

use bson::{RawArray, RawBsonRef, RawDocument};

use super::{Edits, Operator, array::Addition};
use crate::{
    error::{Error, Result},
    query::field::{Route, Step},
    value::raw,
};

impl Edits {
    pub(crate) fn add_raw(&mut self, operators: &RawDocument) -> Result<()> {
        for entry in raw::entries(operators) {
            let (name, RawBsonRef::Document(fields)) = entry? else {
                return Err(Error::invalid("an update operator takes a document of fields"));
            };
            if !name.starts_with('$') {
                return Err(Error::invalid(format!("`{name}` is not an update operator")));
            }
            for field in raw::entries(fields) {
                let (path, operand) = field?;
                let is_plain =
                    |part: &str| raw::check_name(part).is_ok() && part.parse::<u32>().is_err();
                let known = known_operator(name, operand).filter(|_| path.split('.').all(is_plain));
                let route = match known {
                    Some(_) => Route::path(path.to_owned()),
                    None => Route::One([Step::Name(path.to_owned().into())]),
                };
                self.add(
                    route,
                    known.unwrap_or_else(|| Operator::Raw(name.to_owned(), operand.into())),
                );
            }
        }
        Ok(())
    }
}

/// The typed operator that means the same, if there is one. Unlike a raw operator, it can be part
/// of a pipeline.
fn known_operator(name: &str, operand: RawBsonRef<'_>) -> Option<Operator> {
    let modifiers = Vec::from_iter(raw::fields_of(operand));
    let all = |elements: &RawArray| raw::items_of(elements.into()).map(Into::into).collect();
    let push = |elements, slice| {
        Operator::Push(Box::new(Addition { elements, slice, ..Addition::default() }))
    };
    Some(match (name, &modifiers[..]) {
        ("$set", _) => Operator::Set(Some(operand.into())),
        ("$setOnInsert", _) => Operator::SetOnInsert(Some(operand.into())),
        ("$unset", _) => Operator::Clear(None),
        ("$inc", _) => Operator::Add(operand.into()),
        ("$mul", _) => Operator::Multiply(operand.into()),
        ("$min", _) => Operator::Min(operand.into()),
        ("$max", _) => Operator::Max(operand.into()),
        ("$currentDate", _) if operand.as_bool().is_some() => Operator::CurrentDate,
        ("$addToSet", [("$each", RawBsonRef::Array(each))]) => Operator::AddToSet(all(each)),
        ("$push", [("$each", RawBsonRef::Array(each))]) => push(all(each), None),
        ("$push", [("$each", RawBsonRef::Array(each)), ("$slice", RawBsonRef::Int32(slice))]) => {
            push(all(each), Some(*slice))
        }
        _ => return None,
    })
}
