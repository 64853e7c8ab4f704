use std::collections::BTreeMap;

use atomdoc::prelude::*;
use rust_decimal::Decimal;
use uuid::Uuid;

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "items")]
struct Item {
    #[serde(rename = "_id", with = "atomdoc::object_id")]
    id: String,
    device: Uuid,
    price: Option<Decimal>,
    #[document(inc)]
    balance: Decimal,
    #[serde(with = "atomdoc::uuid")]
    owner: Uuid,
    #[serde(with = "atomdoc::decimal")]
    prices: Vec<Decimal>,
    notes: BTreeMap<String, String>,
}

fn mistakes() {
    _ = Item::DEVICE.gt(Uuid::nil());
    _ = Item::PRICE.desc();
    _ = Item::PRICES.lt(Vec::new());
    _ = Item::DEVICE.starts_with("0");
    _ = Item::ID.starts_with("0");
    _ = Item::OWNER.contains("0");
    _ = Item::NOTES.any();
    _ = Item::DEVICE.key("a");
    _ = Item::PRICES.elem_match(element::<Decimal>().eq(Decimal::ONE));
}

fn main() {}
