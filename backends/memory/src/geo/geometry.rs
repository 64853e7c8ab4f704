//! Reads GeoJSON and plain pairs of numbers.

use atomdoc_core::{
    Error, Result,
    backend::sphere::{Area, Chain, Figure, Vector},
};

use crate::values::{Doc, Value, path};

/// Why a value is not a valid place.
pub type Reason = &'static str;

const LEFT_SIDE: &str = "urn:x-mongodb:crs:strictwinding:EPSG:4326";

#[derive(Clone)]
pub struct Place {
    /// Its coordinates, if it is a single point.
    pub pair: Option<[f64; 2]>,
    /// Its parts on the sphere. A pair that is out of range has none.
    pub figures: Vec<Figure>,
    pub is_geojson: bool,
}

impl Place {
    pub fn stored(value: Value<'_>) -> Result<Self, Reason> {
        let fields = value.as_container().ok_or("a place is an array or a document")?;
        match is_pair(value) && fields.get("type").is_none() {
            true => pair(value, true).map(Self::of_pair),
            false => Self::geojson(fields, false),
        }
    }

    /// The `$geometry` of a filter.
    pub fn asked(value: Value<'_>) -> Result<Self, Reason> {
        match value.as_doc().filter(|_| !is_pair(value)) {
            Some(fields) => Self::geojson(fields, true),
            None => pair(value, false).map(Self::of_pair),
        }
    }

    /// The point that distances are measured from. The server ignores its `type`.
    pub fn center(value: Value<'_>) -> Result<Self, Reason> {
        match value.as_doc().filter(|_| !is_pair(value)) {
            Some(fields) if takes_left(fields)? => Err("only a polygon has a winding"),
            Some(fields) => Self::point(fields),
            None => pair(value, false).map(Self::of_pair),
        }
    }

    pub fn of_pair([x, y]: [f64; 2]) -> Self {
        let figures = Vec::from_iter(Vector::from_degrees(x, y).map(Figure::Point));
        Self { pair: Some([x, y]), figures, is_geojson: false }
    }

    fn point(fields: Doc<'_>) -> Result<Self, Reason> {
        let place = Self::of_pair(pair(coordinates(fields), true)?);
        (!place.figures.is_empty())
            .then_some(Self { is_geojson: true, ..place })
            .ok_or(OUT_OF_RANGE)
    }

    fn geojson(fields: Doc<'_>, may_take_left: bool) -> Result<Self, Reason> {
        let figures = match (kind(fields), takes_left(fields)?) {
            ("Polygon", true) if may_take_left => {
                let [ring] = <[_; 1]>::try_from(each(coordinates(fields), points)?)
                    .map_err(|_| "a polygon with a winding has one ring")?;
                vec![Figure::Area(Area::left_of(ring)?)]
            }
            (_, true) => return Err("only the polygon of a filter can have a winding"),
            ("Point", _) => return Self::point(fields),
            ("GeometryCollection", _) => {
                let member = |member: Value<'_>| {
                    let member = member.as_doc().filter(|it| kind(*it) != "GeometryCollection");
                    Self::geojson(member.ok_or("a collection holds simple geometries")?, false)
                };
                let members = each(fields.get("geometries").unwrap_or(Value::NULL), member)?;
                members.into_iter().flat_map(|member| member.figures).collect()
            }
            (kind, _) => {
                let figure = |value: Value<'_>| match kind.strip_prefix("Multi").unwrap_or(kind) {
                    "Point" => point(value).map(Figure::Point),
                    "LineString" => Chain::new(points(value)?).map(Figure::Line),
                    "Polygon" => Area::new(each(value, points)?).map(Figure::Area),
                    _ => Err("this is no type of GeoJSON"),
                };
                match kind.starts_with("Multi") {
                    true => each(coordinates(fields), figure)?,
                    false => vec![figure(coordinates(fields))?],
                }
            }
        };
        Ok(Self { pair: None, figures, is_geojson: true })
    }
}

const OUT_OF_RANGE: Reason = "a longitude is from -180 to 180, and a latitude from -90 to 90";

pub fn bad_place(reason: Reason) -> Error {
    Error::server(2, reason)
}

/// The values at the path that are meant as places. If `in_lists`, each element of a list is one.
pub fn places<'a>(document: Doc<'a>, path: &[u8], in_lists: bool) -> Vec<Value<'a>> {
    let is_list =
        |it: &Doc<'_>| it.get("type").is_none() && !it.values().take(1).any(Value::is_number);
    let mut found = Vec::new();
    path::each_whole_value(
        document,
        path,
        &mut |value| match value.as_container().filter(is_list) {
            Some(list) if in_lists => found.extend(list.values()),
            _ if value.is_nullish() || value.as_array().is_some_and(Doc::is_empty) => {}
            _ => found.push(value),
        },
    );
    found
}

fn kind(fields: Doc<'_>) -> &str {
    fields.get("type").and_then(Value::as_str).unwrap_or_default()
}

fn coordinates(fields: Doc<'_>) -> Value<'_> {
    fields.get("coordinates").unwrap_or(Value::NULL)
}

/// Whether a polygon is what lies to the left of its ring, and not the smaller side.
fn takes_left(fields: Doc<'_>) -> Result<bool, Reason> {
    let Some(system) = fields.get("crs") else { return Ok(false) };
    let system = system.as_doc().filter(|it| kind(*it) == "name");
    match system.and_then(|it| path::value_at(it, b"properties.name")?.as_str()) {
        Some("urn:ogc:def:crs:OGC:1.3:CRS84" | "EPSG:4326") => Ok(false),
        Some(LEFT_SIDE) => Ok(true),
        _ => Err("the `crs` is not known"),
    }
}

fn is_pair(value: Value<'_>) -> bool {
    value.as_array().is_some()
        || value
            .as_doc()
            .and_then(Doc::first)
            .is_some_and(|(name, it)| it.is_number() && !name.starts_with('$'))
}

pub fn pair(value: Value<'_>, may_have_more: bool) -> Result<[f64; 2], Reason> {
    let mut values = value.as_container().unwrap_or(Doc::EMPTY).values();
    let mut number =
        || values.next()?.as_number().map(|it| it.to_f64()).filter(|it| it.is_finite());
    match (number(), number()) {
        (Some(x), Some(y)) if may_have_more || values.next().is_none() => Ok([x, y]),
        _ => Err("a point is two finite numbers"),
    }
}

fn point(value: Value<'_>) -> Result<Vector, Reason> {
    let [longitude, latitude] = pair(Value::array(value.as_array().unwrap_or(Doc::EMPTY)), true)?;
    Vector::from_degrees(longitude, latitude).ok_or(OUT_OF_RANGE)
}

fn points(value: Value<'_>) -> Result<Vec<Vector>, Reason> {
    each(value, point)
}

fn each<'a, T>(
    value: Value<'a>,
    read: impl Fn(Value<'a>) -> Result<T, Reason>,
) -> Result<Vec<T>, Reason> {
    let items = value.as_array().filter(|items| !items.is_empty());
    items.ok_or("GeoJSON needs an array with something in it here")?.values().map(read).collect()
}
