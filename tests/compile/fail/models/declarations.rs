use atomdoc::prelude::*;

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "a")]
enum Untagged {
    One { name: String },
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "b")]
#[serde(tag = "kind")]
enum Uneven {
    One { #[document(version)] version: i64 },
    Two { name: String },
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "c", index(at), unique(left, right))]
#[serde(tag = "kind")]
enum Indexed {
    One { at: i64, left: i64 },
    Two { at: String, right: i64 },
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "d")]
struct ForgottenRename {
    id: ObjectId,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "e")]
#[serde(tag = "kind")]
enum HoldsDocument {
    One(ForgottenRename),
}

#[derive(Serialize, Deserialize, Embedded)]
enum Aliased {
    #[serde(alias = "Old")]
    New,
    Pair(#[document(inc)] i64, i64),
}

#[derive(Serialize, Deserialize, Embedded)]
struct Borrowing<'a> {
    name: &'a str,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "f")]
struct Generating {
    #[document(generate = ObjectId::new)]
    code: i64,
    #[document(version, generate = i64::default)]
    version: i64,
}

fn main() {}
