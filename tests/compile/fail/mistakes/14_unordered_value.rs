use atomdoc::prelude::*;
use atomdoc_compile_tests::*;

fn mistake(now: chrono::DateTime<chrono::Utc>) {
    let _ = Order::SHIPPED_AT.lt(now);
    let _ = Order::SHIPPED_AT.desc();
}

fn main() {}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "sessions")]
struct Session {
    #[serde(rename = "_id")]
    id: ObjectId,
    #[document(ttl = "1h")]
    seen_at: chrono::DateTime<chrono::Utc>,
}
