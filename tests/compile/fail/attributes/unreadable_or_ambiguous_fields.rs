use atomdoc::prelude::*;

fn trimmed<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Option::deserialize(from)
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "users")]
struct User {
    #[serde(skip_serializing, deserialize_with = "trimmed")]
    password: Option<String>,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "imports")]
struct Import {
    _id: ObjectId,
    id: String,
}

fn main() {}
