//! `$geoNear`, which is a `$match` by distance and then this step.

use std::sync::Arc;

use atomdoc_core::{Error, Result};
use bson::RawDocumentBuf;

use super::{
    operands::{constant, string},
    reshape::{with_value, within_limits},
};
use crate::{
    expression::{Context, Named},
    geo::{Near, Place, bad_place},
    query::{Filter, Lead},
    values::{Doc, OwnedValue, Value, path},
};

/// The most parts that a path may have, and the code for more.
const OUTPUT_PARTS: (usize, i32) = (199, 5984700);
const KEY_PARTS: (usize, i32) = (180, 5729100);

/// Adds a match's distance, and the place that has it.
pub(super) struct GeoNear {
    lead: Arc<Lead>,
    distance_field: Option<String>,
    place_field: Option<String>,
    multiplier: f64,
}

impl GeoNear {
    pub fn parse(spec: Value<'_>, context: &Context) -> Result<(Filter, Self)> {
        const OPTIONAL: &[&str] = &[
            "distanceField",
            "includeLocs",
            "key",
            "query",
            "spherical",
            "minDistance",
            "maxDistance",
            "distanceMultiplier",
            "uniqueDocs",
            "collation",
        ];
        let specs = Named::new((10065, 2), &[("near", 5860400)], OPTIONAL).split(spec)?;
        if specs[10].is_some() {
            return Err(Error::server(40227, "`$geoNear` takes the collation of its pipeline"));
        }
        let constant = |spec: Option<Value<'_>>, code| {
            let varies = || Error::server(code, "`$geoNear` needs a constant here");
            spec.map(|spec| constant(spec, context)?.ok_or_else(varies)).transpose()
        };
        let center = constant(specs[0], 5860402)?.filter(|it| it.view().as_container().is_some());
        let center = center.ok_or_else(|| Error::server(5860401, "`near` is a point"))?;
        let limits = [constant(specs[6], 7555701)?, constant(specs[7], 7555702)?];
        let distance_field = field(specs[1], 16606, OUTPUT_PARTS)?;
        let place_field = field(specs[2], 16607, OUTPUT_PARTS)?;
        if specs[3].and_then(Value::as_str) == Some("") {
            return Err(Error::server(2, "the `key` of `$geoNear` cannot be empty"));
        }
        let mistyped = || Error::server(14, "an option of `$geoNear` has the wrong type");
        let query = specs[4].map_or(Some(Doc::EMPTY), Value::as_doc).ok_or_else(mistyped)?;
        let multiplier =
            specs[8].map_or(Some(1.0), |it| Some(it.as_number()?.to_f64())).ok_or_else(mistyped)?;
        if multiplier < 0.0 {
            return Err(Error::server(2, "`distanceMultiplier` cannot be negative"));
        } else if limits.iter().flatten().any(|limit| !limit.view().is_number()) {
            return Err(mistyped());
        }
        let near = Near::new(
            field(specs[3], 14, KEY_PARTS)?.as_ref().map(String::as_bytes),
            &Place::center(center.view()).map_err(bad_place)?,
            specs[5].is_some_and(Value::is_truthy),
            [0, 1].map(|end| limits[end].as_ref().map(OwnedValue::view)),
        )?;
        let lead = Arc::new(Lead::Near(near));
        let filter = Filter::parse(query, context)?.led_by(lead.clone());
        Ok((filter, Self { lead, distance_field, place_field, multiplier }))
    }

    /// The search that `$meta` can measure by. There is none if the distances are scaled.
    pub fn lead(&self) -> Option<&Arc<Lead>> {
        Some(&self.lead).filter(|_| self.multiplier == 1.0)
    }

    pub fn apply(&self, document: Doc<'_>) -> Result<RawDocumentBuf> {
        let Lead::Near(near) = &*self.lead else { return Ok(document.to_buf()) };
        let (distance, place) = near.distance(document).unwrap_or((0.0, Value::NULL));
        let distance = OwnedValue::from(distance / near.unit() * self.multiplier);
        let mut output = document.to_buf();
        for (field, value) in [(&self.distance_field, distance.view()), (&self.place_field, place)]
        {
            if let Some(field) = field {
                output = with_value((&output).into(), field, Some(value));
            }
        }
        within_limits(output)
    }
}

fn field(
    spec: Option<Value<'_>>,
    not_text: i32,
    (most, too_long): (usize, i32),
) -> Result<Option<String>> {
    let Some(spec) = spec else { return Ok(None) };
    let name = string(spec, not_text)?;
    path::check(name)?;
    match name.split('.').count() > most {
        true => {
            Err(Error::server(too_long, format!("this path may not have more than {most} parts")))
        }
        false => Ok(Some(name.to_owned())),
    }
}
