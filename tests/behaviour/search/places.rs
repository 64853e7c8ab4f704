use atomdoc::{
    Near, Result,
    bson::doc,
    geo::{Bounds, Circle, LineString, Point, Polygon},
    prelude::*,
};

use crate::support::{fails, seeded};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "stops", index(geo(at)), index(geo(area)))]
struct Stop {
    #[serde(rename = "_id")]
    id: i32,
    #[document(tenant)]
    team: i32,
    at: Point,
    area: Option<Polygon>,
    #[serde(default)]
    exits: Vec<Point>,
}

fn point(lng: f64, lat: f64) -> Point {
    Point::lng_lat(lng, lat).expect("it is in range")
}

fn square(lng: f64, lat: f64, half: f64) -> [Point; 4] {
    [(-1.0, -1.0), (1.0, -1.0), (1.0, 1.0), (-1.0, 1.0)]
        .map(|(x, y)| point(lng + x * half, lat + y * half))
}

/// Points all over the globe, of which many coincide. Every third is another team's.
async fn stops(db: &Database) -> Result<(Tenants<Stop>, Vec<Stop>)> {
    let mut random = fastrand::Rng::with_seed(7);
    let mut anywhere =
        || point(f64::from(random.i32(-6..=6)) * 29.9, f64::from(random.i32(-3..=3)) * 29.9);
    let stop = |id| Stop {
        id,
        team: i32::from(id % 3 == 0),
        at: anywhere(),
        area: None,
        exits: vec![anywhere(), anywhere()],
    };
    let (all, stops) = (Vec::from_iter((0..300).map(stop)), db.repository::<Stop>().await?);
    stops.all_tenants().insert_many(&all).await?;
    Ok((stops, all))
}

async fn ids(stops: &Repository<Stop>, filter: Filter<Stop>) -> Result<Vec<i32>> {
    Ok(stops.find(filter).sort(Stop::ID.asc()).await?.iter().map(|it| it.id).collect())
}

#[atomdoc::test]
async fn near_gives_what_sorting_in_rust_would(db: Database) -> Result<()> {
    let ((tenants, all), here) = (stops(&db).await?, point(-178.0, 61.0));
    let own = all.iter().filter(|it| it.team == 0).cloned();
    let mut expected =
        Vec::from_iter(own.map(|it| Near { meters: here.meters_to(it.at), document: it }));
    expected.sort_by(|a, b| a.meters.total_cmp(&b.meters));
    let near = || tenants.for_tenant(0).near(Stop::AT, here);

    assert_eq!(near().await?, expected);
    for limit in 0..8 {
        assert_eq!(near().skip(1).limit(limit).await?, expected[1..][..limit as usize]);
    }
    let (from, to) = (expected[9].meters, expected[40].meters);
    let ring =
        Vec::from_iter(expected.iter().filter(|it| (from..=to).contains(&it.meters)).cloned());
    assert_eq!(near().beyond_meters(from).within_meters(to).await?, ring);
    assert_eq!(near().beyond_meters(to).within_meters(from).count().await?, 0);
    assert_eq!(near().filter(Stop::ID.lt(30)).count().await?, 20);
    assert_eq!(tenants.all_tenants().near(Stop::AT, here).count().await?, 300);
    fails(near().within_meters(f64::NAN).await, ErrorKind::InvalidInput);
    let rows = near().limit(5).aggregate().await?;
    assert_eq!(
        Vec::from_iter(rows.into_iter().map(|it| Near { document: it.left, meters: it.right })),
        expected[..5]
    );

    let mut pages = vec![near().page(7, None).await?];
    while let Some(next) = pages.last().and_then(|page| page.next.clone()) {
        pages.push(near().page(7, next).await?);
    }
    assert_eq!(Vec::from_iter(pages.iter().flat_map(|page| page.items.clone())), expected);
    assert_eq!(near().page(7, pages[3].previous.clone()).await?, pages[2]);

    let stage = doc! { "$geoNear": { "near": { "type": "Point", "coordinates": [0, 0] }, "key": "at", "distanceField": "d" } };
    assert_eq!(tenants.for_tenant(1).raw().aggregate([stage]).await?.len(), 100);
    Ok(())
}

#[atomdoc::test]
async fn circles_and_maps_hold_what_rust_says(db: Database) -> Result<()> {
    let (tenants, all) = stops(&db).await?;
    let stops = tenants.all_tenants();
    let those = |holds: &dyn Fn(&Stop) -> bool| {
        Vec::from_iter(all.iter().filter(|it| holds(it)).map(|it| it.id))
    };
    for (center, meters) in
        [(point(180.0, 0.0), 4e6), (point(0.0, 90.0), 5e6), (point(5.0, 5.0), 1.9e7)]
    {
        let (circle, holds) =
            (Circle::new(center, meters)?, |at: &Point| center.meters_to(*at) <= meters);
        assert_eq!(ids(&stops, Stop::AT.within(circle)).await?, those(&|it| holds(&it.at)));
        assert_eq!(ids(&stops, !Stop::AT.within(circle)).await?, those(&|it| !holds(&it.at)));
        assert_eq!(
            ids(&stops, Stop::EXITS.any().within(circle)).await?,
            those(&|it| it.exits.iter().any(holds))
        );
    }
    for [west, south, east, north] in
        [[-29.9, 0.0, 60.0, 90.0], [140.0, -40.0, -140.0, 70.0], [-170.0, -10.0, 170.0, 10.0]]
    {
        let map = Bounds::new(point(west, south), point(east, north))?;
        let holds = |at: &Point| {
            let sides = [at.lng() >= west, at.lng() <= east];
            (south..=north).contains(&at.lat())
                && if west <= east { sides == [true; 2] } else { sides != [false; 2] }
        };
        assert_eq!(ids(&stops, Stop::AT.within(map)).await?, those(&|it| holds(&it.at)));
        assert_eq!(
            ids(&stops, Stop::EXITS.any().within(map)).await?,
            those(&|it| it.exits.iter().any(holds))
        );
    }
    let small = Bounds::new(point(-1.0, -1.0), point(1.0, 1.0))?;
    let plan = stops.find(Stop::AT.within(small)).explain().await?;
    assert_eq!(plan.indexes, ["at_2dsphere_team_1"]);
    assert!(plan.documents_examined < 30, "{plan:?}");
    Ok(())
}

#[atomdoc::test]
async fn polygons_hold_and_meet_shapes(db: Database) -> Result<()> {
    let stops = db.repository::<Stop>().await?.for_tenant(0);
    let stop = |(id, lng): (i32, f64)| {
        let area = Polygon::new(square(lng, 0.0, 1.0)).ok().filter(|_| id < 4);
        Stop { id, team: 0, at: point(lng, 0.0), area, exits: Vec::new() }
    };
    stops.insert_many((1..).zip([0.0, 5.0, 178.5, 9.5]).map(stop)).await?;
    let frame =
        Polygon::new(square(0.0, 0.0, 10.0).into_iter().rev())?.with_hole(square(0.0, 0.0, 2.0))?;
    let across = Polygon::new([point(179.0, -5.0), point(-170.0, 0.0), point(179.0, 5.0)])?;
    let road = LineString::new([point(-3.0, 0.5), point(4.5, 0.5)])?;
    for (filter, expected) in [
        (Stop::AT.within(&frame), &[2, 4][..]),
        (Stop::AREA.within(&frame), &[2]),
        (!Stop::AREA.within(&frame), &[1, 3, 4]),
        (Stop::AREA.intersects(&across), &[3]),
        (Stop::AREA.intersects(&road), &[1, 2]),
        (Stop::AREA.intersects(&road) & Stop::AREA.within(&frame), &[2]),
        (Stop::AT.within(&across) | Stop::AREA.intersects(point(0.5, 0.5)), &[1]),
        (Stop::AREA.within(Circle::new(point(0.0, 0.0), 600_000.0)?), &[1]),
    ] {
        assert_eq!(ids(&stops, filter.clone()).await?, expected, "{filter}");
    }
    let found = stops.near(Stop::AREA, point(5.5, 0.0)).await?;
    assert_eq!(
        Vec::from_iter(found.iter().map(|it| (it.document.id, it.meters.round()))),
        [(2, 0.0), (1, 500_935.0), (3, point(5.5, 0.0).meters_to(point(177.5, 1.0)).round())]
    );
    Ok(())
}

#[atomdoc::test]
async fn a_nested_place_has_an_index_too(db: Database) -> Result<()> {
    #[derive(Debug, Serialize, Deserialize, Embedded)]
    struct Call {
        at: Point,
    }
    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "trips", index(geo(Self::CALLS.any().dot(Call::AT))))]
    struct Trip {
        calls: Vec<Call>,
    }
    let trips = db.repository::<Trip>().await?;
    trips
        .insert_one(&Trip { calls: [9.0, 1.0].map(|lng| Call { at: point(lng, 0.0) }).into() })
        .await?;
    let found = trips.near(Trip::CALLS.any().dot(Call::AT), point(0.0, 0.0)).await?;
    assert_eq!(Vec::from_iter(found.iter().map(|it| it.meters.round())), [111_319.0]);
    Ok(())
}

#[atomdoc::test]
async fn a_bad_shape_is_neither_built_nor_read(db: Database) -> Result<()> {
    let [a, b, c, d] = square(0.0, 0.0, 1.0);
    for (lng, lat) in [(52.4, 120.0), (181.0, 0.0), (f64::NAN, 0.0)] {
        fails(Point::lng_lat(lng, lat), ErrorKind::InvalidInput);
    }
    for corners in [vec![a, b], vec![a, c, b, d], vec![a, b, c, b, d], vec![]] {
        fails(Polygon::new(corners), ErrorKind::InvalidInput);
    }
    fails(Polygon::new([a, b, c, d])?.with_hole(square(1.0, 0.0, 0.5)), ErrorKind::InvalidInput);
    fails(LineString::new([a, a]), ErrorKind::InvalidInput);
    fails(Bounds::new(c, a), ErrorKind::InvalidInput);

    #[derive(Debug, Serialize, Deserialize, Document)]
    #[document(collection = "pins")]
    struct Pin {
        #[serde(rename = "_id")]
        id: i32,
        at: Point,
    }
    let stored = [
        ("Point", vec![4, 52]),
        ("Point", vec![52, 120]),
        ("Point", vec![4, 52, 9]),
        ("point", vec![4, 52]),
    ];
    let documents = (0..)
        .zip(stored)
        .map(|(id, (kind, at))| doc! { "_id": id, "at": { "type": kind, "coordinates": at } });
    let pins = seeded::<Pin>(&db, documents).await?;
    assert_eq!(pins.get(Pin::by_id(0)).required().await?.at, point(4.0, 52.0));
    assert_eq!(pins.count(Pin::AT.eq(point(4.0, 52.0))).await?, 1);
    for id in 1..4 {
        fails(pins.get(Pin::by_id(id)).await, ErrorKind::Decode);
    }
    Ok(())
}

#[test]
fn shapes_go_to_geo_types_and_back() -> Result<()> {
    let frame = Polygon::new(square(0.0, 0.0, 10.0))?.with_hole(square(3.0, 0.0, 2.0))?;
    let theirs = geo_types::Polygon::from(frame.clone());
    assert_eq!(theirs.interiors()[0][0], geo_types::coord! { x: 1.0, y: -2.0 });
    assert_eq!(Polygon::try_from(theirs)?, frame);
    fails(Point::try_from(geo_types::Point::new(0.0, 91.0)), ErrorKind::InvalidInput);
    Ok(())
}
