use atomdoc::prelude::*;

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "a", index(text(title)), index(text(body)))]
#[document(index(rank, text(title)), unique(hashed(rank)), index(rank, language = "dutch"))]
struct Post {
    title: String,
    body: String,
    rank: i32,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "b", index(text(title), language = "klingon"))]
struct Alien {
    title: String,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "c", time_series(time = at))]
struct Reading {
    #[serde(rename = "_id")]
    id: i32,
    at: DateTime,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "d", capped(documents = 10))]
struct Line {
    text: String,
}

fn main() {}
