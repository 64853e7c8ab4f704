use atomdoc::prelude::*;
use atomdoc_compile_tests::{Line, Order};

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "jobs")]
struct Job<P> {
    #[serde(rename = "_id")]
    id: i64,
    payload: P,
}

#[derive(Serialize, Deserialize)]
struct Colour(u8, u8, u8);

#[derive(Serialize, Deserialize, Embedded)]
struct Lines(Vec<Line>);

fn unknown_argument(db: Database) {
    _ = db.repository::<Job<Colour>>();
}

fn missing_bound<P: Serialize + serde::de::DeserializeOwned + Send + 'static>(db: Database) {
    _ = db.repository::<Job<P>>();
}

fn protected_argument(lines: Lines) {
    _ = Job::<Lines>::update().set(Job::<Lines>::PAYLOAD, lines);
}

fn argument_that_may_be_protected<P: Embedded>(payload: P) {
    _ = Job::<P>::update().set(Job::<P>::PAYLOAD, payload);
}

fn no_new(orders: Repository<Order>, order: Order) {
    _ = orders.create(order);
}

fn main() {}
