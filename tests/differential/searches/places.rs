use bson::{Bson, Document, bson, doc};

use super::{Step, condition};
use crate::{corpus::join, dice::Dice};

/// Shapes gather around these, so that they meet. They include the poles and the 180th meridian.
const CENTERS: [[f64; 2]; 5] =
    [[0.0, 0.0], [180.0, 10.0], [30.0, 88.0], [-70.0, -89.0], [4.9, 52.4]];

/// Points near one center. Whether shapes meet that are within a centimetre of each other is open, so
/// none is small enough to make that likely.
fn points(dice: &mut Dice, count: i32) -> Vec<[f64; 2]> {
    let ([lng, lat], size) = (dice.pick(&CENTERS), dice.pick(&[3.0, 3.0, 40.0, 100.0, 0.1]));
    let (start, way) = (f64::from(dice.int(0..=255)), dice.pick(&[1.0, -1.0]));
    let corner = |at: i32| {
        let turn = start + way * f64::from(at) * std::f64::consts::TAU / f64::from(count);
        let reach = size * f64::from(dice.int(20..=255)) / 256.0;
        let (mut lng, mut lat) = (lng + reach * turn.cos(), lat + reach * turn.sin());
        if lat.abs() > 90.0 {
            (lng, lat) = (lng + 180.0, 180f64.copysign(lat) - lat);
        }
        [(lng + 540.0) % 360.0 - 180.0, lat]
    };
    (0..count).map(corner).collect()
}

fn position([lng, lat]: [f64; 2]) -> Bson {
    bson!([lng, lat])
}

fn one(dice: &mut Dice) -> Bson {
    match dice.one_in(5) {
        true => position(dice.pick(&[
            [0.0, 0.0],
            [180.0, 10.0],
            [-180.0, 10.0],
            [0.0, 90.0],
            [77.0, -90.0],
        ])),
        false => position(points(dice, 1)[0]),
    }
}

/// For the `2d` index, which cannot reach across the 180th meridian.
fn pair(dice: &mut Dice) -> Bson {
    position(points(dice, 1)[0].map(|degrees| degrees / 2.5))
}

fn ring(dice: &mut Dice) -> Vec<Bson> {
    let count = dice.int(3..=6);
    let corners = points(dice, count);
    corners.iter().chain(&corners[..1]).copied().map(position).collect()
}

fn polygon(dice: &mut Dice) -> Document {
    match dice.below(8) {
        0..=5 => doc! { "type": "Polygon", "coordinates": [ring(dice)] },
        6 => doc! { "type": "Polygon", "coordinates": [ring(dice), ring(dice)] },
        _ => doc! { "type": "MultiPolygon", "coordinates": [[ring(dice)], [ring(dice)]] },
    }
}

fn geometry(dice: &mut Dice) -> Document {
    match dice.below(8) {
        0..=3 => doc! { "type": "Point", "coordinates": one(dice) },
        4 => doc! { "type": "MultiPoint", "coordinates": [one(dice), one(dice)] },
        5 => {
            doc! { "type": "LineString", "coordinates": Vec::from_iter(points(dice, 3).into_iter().map(position)) }
        }
        _ => polygon(dice),
    }
}

pub fn fields(dice: &mut Dice) -> Document {
    join([
        doc! { "place": (!dice.one_in(10)).then(|| geometry(dice)), "pair": dice.maybe(2, pair) },
    ])
}

pub fn filter(dice: &mut Dice) -> Step {
    let left_side = doc! { "type": "name", "properties": { "name": "urn:x-mongodb:crs:strictwinding:EPSG:4326" } };
    let size = dice.pick(&[0.05, 0.0001, 0.7, 2.5]);
    let (path, test) = match dice.below(10) {
        0..=2 => ("place", doc! { "$geoWithin": { "$geometry": polygon(dice) } }),
        3..=5 => ("place", doc! { "$geoIntersects": { "$geometry": geometry(dice) } }),
        6 => {
            let side = doc! { "type": "Polygon", "coordinates": [ring(dice)], "crs": left_side };
            ("place", doc! { dice.word("$geoWithin $geoIntersects"): { "$geometry": side } })
        }
        7 => {
            (dice.word("place pair"), doc! { "$geoWithin": { "$centerSphere": [one(dice), size] } })
        }
        _ => {
            let shape = match dice.below(3) {
                0 => doc! { "$box": [one(dice), one(dice)] },
                1 => doc! { "$center": [one(dice), size * 50.0] },
                _ => doc! { "$polygon": ring(dice) },
            };
            (dice.word("place pair"), doc! { "$geoWithin": shape })
        }
    };
    let test = if dice.one_in(10) {
        doc! { "$not": test }
    } else {
        test
    };
    (
        "find",
        doc! { "filter": join([doc! { path: test }, condition(dice)]), "projection": { "_id": 1 } },
    )
}

pub fn near(dice: &mut Dice) -> Step {
    let (search, unit) = match dice.below(4) {
        0 | 1 => (
            doc! { "key": "place", "near": { "type": "Point", "coordinates": one(dice) } },
            100_000.0,
        ),
        2 => (doc! { "key": "pair", "near": pair(dice) }, 1.0),
        _ => (doc! { "key": dice.word("place pair"), "near": pair(dice), "spherical": true }, 0.01),
    };
    let options = doc! {
        "distanceField": "distance",
        "minDistance": dice.maybe(4, |dice| unit * 0.37 * f64::from(dice.int(0..=9))),
        "maxDistance": dice.maybe(3, |dice| unit * 3.7 * f64::from(dice.int(1..=30))),
        "query": condition(dice),
    };
    // Equally near documents come in any order, and the last digits of a distance to an edge are open.
    let (limit, rounded) =
        (dice.pick(&[100, 1, 4]), doc! { "$round": [{ "$divide": ["$distance", unit] }, 6] });
    let shown = doc! { "distance": rounded, "_id": limit == 100 };
    (
        "aggregate",
        doc! { "pipeline": [{ "$geoNear": join([search, options]) }, { "$limit": limit }, { "$project": shown }] },
    )
}
