//! Builds only if the derives reach the crate through the name that they are given.

extern crate atomdoc as odm;
// Takes the usual name away, as renaming the dependency would.
extern crate serde as atomdoc;

use odm::prelude::*;

#[derive(Serialize, Deserialize, Embedded)]
#[document(crate = odm)]
struct Visit {
    #[serde(with = "odm::date")]
    at: std::time::SystemTime,
}

#[derive(Serialize, Deserialize, Document)]
#[document(crate = "odm", collection = "pages")]
struct Page {
    #[serde(rename = "_id")]
    #[document(auto_increment)]
    id: i64,
    last: Visit,
}

#[derive(Projection)]
#[projection(crate = odm, of = Page)]
struct PageId {
    id: i64,
}

fn main() {
    let _ = |page: PageId| page.id;
    println!("{}", Page::LAST.dot(Visit::AT).desc());
}
