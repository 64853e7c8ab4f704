use atomdoc::prelude::*;

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "readings", shard_key(region, kind))]
struct Reading {
    #[serde(rename = "_id")]
    id: i64,
    #[document(set_on_insert)]
    region: String,
    kind: String,
    #[document(unique)]
    serial: String,
}

fn mistake(readings: Repository<Reading>) {
    let _ = readings.upsert(Reading::by_id(1), Reading::update().set(Reading::KIND, "a"));
}

fn main() {}
