//! What must not compile, with the errors that users read, and the models that the cases share.
//!
//! After a change to a message, run `TRYBUILD=overwrite cargo test -p atomdoc-compile-tests`, and
//! read each changed `.stderr` as a newcomer would. What must compile is in `unusual`.

#![allow(missing_docs)]

#[cfg(test)]
mod unusual;

use std::collections::BTreeMap;

use atomdoc::prelude::*;

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "users")]
pub struct User {
    #[serde(rename = "_id")]
    pub id: ObjectId,
    #[document(unique, set_on_insert)]
    pub email: String,
    pub name: String,
    pub nickname: Option<String>,
    pub age: u32,
    #[document(inc)]
    pub logins: i64,
    #[document(created_at)]
    pub created_at: DateTime,
}

#[derive(Serialize, Deserialize, Embedded)]
pub struct Address {
    pub city: String,
    pub zip: String,
}

#[derive(Serialize, Deserialize, Embedded)]
pub struct Line {
    pub sku: String,
    #[document(inc)]
    pub quantity: i32,
}

#[derive(Serialize, Deserialize, Document)]
#[document(collection = "orders")]
pub struct Order {
    #[serde(rename = "_id")]
    pub id: i64,
    pub address: Address,
    pub billing: Option<Address>,
    #[serde(default)]
    pub lines: Vec<Line>,
    #[serde(default)]
    pub extras: BTreeMap<String, Option<Box<Line>>>,
    pub shipped_at: Option<chrono::DateTime<chrono::Utc>>,
}

#[test]
fn mistakes_do_not_compile() {
    trybuild::TestCases::new().compile_fail("fail/**/*.rs");
}
