//! A nested document, with an id, a date and a list.

use atomdoc::prelude::*;

#[derive(Serialize, Deserialize, Embedded)]
struct Line {
    sku: String,
    quantity: i32,
    price: f64,
}

#[derive(Serialize, Deserialize, Embedded)]
struct Address {
    street: String,
    city: String,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "orders")]
pub struct Order {
    #[serde(rename = "_id")]
    id: i64,
    buyer: ObjectId,
    note: Option<String>,
    placed: DateTime,
    address: Address,
    lines: Vec<Line>,
}

impl Order {
    pub fn numbered(id: i64) -> Self {
        let line = |quantity| Line { sku: format!("sku {id}"), quantity, price: id as f64 / 8.0 };
        Self {
            id,
            buyer: ObjectId::new(),
            note: (id % 3 == 0).then(|| "Leave it at the door".into()),
            placed: DateTime::from_millis(id),
            address: Address { street: format!("{id} Long Meadow Road"), city: "Hampton".into() },
            lines: (1..4).map(line).collect(),
        }
    }
}
