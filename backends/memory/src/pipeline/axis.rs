//! The numbers or dates along which windows reach and gaps are filled.

use atomdoc_core::{Error, Result};

use crate::{
    expression::Unit,
    values::{Number, OwnedValue, Value},
};

/// Numbers, or dates and the unit that distances between them are given in.
#[derive(Clone, Copy)]
pub(super) struct Axis(pub Option<Unit>);

impl Axis {
    /// The code is for a unit that is no string.
    pub fn parse(unit: Option<Value<'_>>, code: i32) -> Result<Self> {
        let parse = |unit: Value<'_>| {
            let name = unit.as_str().ok_or_else(|| Error::server(code, "a `unit` is a string"))?;
            Unit::named(name).ok_or_else(|| Error::server(9, format!("`{name}` is not a unit")))
        };
        unit.map(parse).transpose().map(Self)
    }

    pub fn has_dates(self) -> bool {
        self.0.is_some()
    }

    /// Where a value lies, if it has the right type. A date counts in milliseconds.
    pub fn point(self, value: Value<'_>) -> Option<Number> {
        if self.has_dates() { value.as_date().map(Number::Long) } else { value.as_number() }
    }

    pub fn value(self, point: Number) -> OwnedValue {
        match self.has_dates() {
            true => bson::DateTime::from_millis(point.saturated()).into(),
            false => point.into(),
        }
    }

    pub fn moved(self, point: Number, by: Number) -> Result<Number> {
        let Some(unit) = self.0 else { return Ok(point.plus(by)) };
        let moved = unit.add_in_utc(point.saturated(), by.saturated()).map(Number::Long);
        moved.ok_or_else(|| Error::server(5166406, "a date is out of range"))
    }
}
