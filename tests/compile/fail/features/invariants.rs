use atomdoc::prelude::*;
use atomdoc_compile_tests::User;

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "stock")]
#[document(invariant(misspelt = Self::AVAILBLE.gte(0)))]
#[document(invariant(mistyped = Self::AVAILABLE.gte("0")))]
#[document(invariant(foreign = User::AGE.gte(18)))]
struct Stock {
    #[serde(rename = "_id")]
    id: i64,
    available: i32,
}

fn main() {}
