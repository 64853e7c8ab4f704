//! How a client fares against a busy, failing or unusual server. Each test starts its own.

mod deployments;
mod increments;
mod outcomes;
mod soak;
mod stalls;

use atomdoc::{
    Result,
    bson::{Bson, Document, doc},
    mongodb::driver,
    prelude::*,
};
use atomdoc_servers::Cluster;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Document)]
#[document(collection = "notes", watch)]
struct Note {
    #[serde(rename = "_id")]
    id: i32,
    #[document(inc)]
    views: i64,
}

fn note(id: i32) -> Note {
    Note { id, views: 0 }
}

fn view() -> Update<Note> {
    Note::update().inc(Note::VIEWS, 1).dynamic()
}

async fn views(notes: &Repository<Note>, id: i32) -> Result<i64> {
    Ok(notes.get(Note::by_id(id)).required().await?.views)
}

/// Opens the URL's database on a driver client of the application's.
async fn through_driver(url: &str) -> Database {
    let client = driver::Client::with_uri_str(url).await.unwrap();
    atomdoc::from_driver(client.default_database().unwrap())
}

fn fail(cluster: &Cluster, mode: impl Into<Bson>, commands: &[&str], mut fault: Document) {
    fault.insert("failCommands", commands);
    cluster.fail_point("failCommand", mode, fault);
}

fn heal(cluster: &Cluster) {
    cluster.fail_point("failCommand", "off", doc! {});
}
