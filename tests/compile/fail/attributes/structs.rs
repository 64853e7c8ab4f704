use atomdoc::prelude::*;

#[derive(Serialize, Deserialize, Document)]
struct Unnamed {
    #[serde(rename = "_id")]
    id: ObjectId,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "things")]
struct WithoutId {
    id: ObjectId,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "things", unique(date, metrc))]
#[serde(tag = "type")]
struct BadIndex {
    #[serde(rename = "_id")]
    id: ObjectId,
    date: String,
    metric: String,
}

#[derive(Serialize, Deserialize, Embedded)]
struct Inner {
    #[document(unique)]
    code: String,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "things")]
struct Newtype(String);

fn main() {}
