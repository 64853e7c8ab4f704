use atomdoc::prelude::*;

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "a", on_change = audit)]
struct Session {
    #[document(ttl = "1h")]
    seen: DateTime,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "b", on_change = audit, capped(bytes = 4096))]
struct Line {
    text: String,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "c")]
struct Invoice {
    #[document(auto_increment(gapfree))]
    number: i64,
    #[document(deleted_at)]
    deleted_at: DateTime,
}

fn main() {}
