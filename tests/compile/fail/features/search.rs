use atomdoc::{
    geo::{Bounds, Point, Polygon},
    prelude::*,
};

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "shops", index(geo(door)))]
struct Shop {
    name: String,
    door: Point,
    depot: Point,
    area: Polygon,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "odd", index(text(count)), index(geo(pair)))]
struct Odd {
    count: i32,
    pair: Vec<f64>,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "readings", time_series(time = at))]
struct Reading {
    at: DateTime,
    watts: i32,
}

fn calls(shops: Repository<Shop>, readings: atomdoc::Series<Reading>, here: Point, map: Bounds) {
    _ = shops.search("oven");
    _ = shops.near(Shop::DEPOT, here);
    _ = Shop::NAME.intersects(here);
    _ = Shop::AREA.within(map);
    _ = readings.update_many(Filter::all(), Reading::update().set(Reading::WATTS, 0));
}

fn main() {}
