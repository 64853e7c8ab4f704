//! `atomdoc pull`. Each collection goes through these steps:
//!
//! | Module | Job |
//! |---|---|
//! | `index` | Takes the stored indexes apart |
//! | `read` | Reads documents, and keeps those that the type so far would not read |
//! | `infer` | Finds the type of the documents that were kept |
//! | `names` | Gives the types and their fields Rust names |
//! | `declare` | Turns indexes and settings into attributes |
//! | `print` | Writes the file |

mod declare;
mod index;
mod infer;
mod kind;
mod names;
mod print;
mod read;
#[cfg(test)]
mod tests;
mod types;

use std::{
    io::{self, Write},
    num::NonZeroU32,
};

use atomdoc::{Database, backend::Operation, memory::Memory};

use self::{names::Names, print::File, read::Source};
use crate::Result;

/// Prints Rust models for the collections of a database
///
/// It only reads. The code goes to standard output, and progress to standard error.
#[derive(clap::Args)]
pub struct Arguments {
    /// The database: mongodb://HOST/NAME, mongodb+srv://HOST/NAME or file://PATH
    url: String,
    /// The collections [default: all but atomdoc's own]
    collections: Vec<String>,
    /// How many documents to draw from a collection that has over 20 times as many
    #[arg(long, value_name = "COUNT", default_value = "5000")]
    sample: NonZeroU32,
    /// Read every document, however many there are
    #[arg(long, conflicts_with = "sample")]
    all: bool,
}

pub async fn run(Arguments { url, collections, sample, all }: Arguments) -> Result<()> {
    // Connecting would create a missing file.
    if url.trim().starts_with("file://") && !Memory::path_of(url.trim())?.exists() {
        return Err("the URL names a file that does not exist".into());
    }
    let db = atomdoc::connect(&url).await?;
    let code = pull(&db, collections, (!all).then_some(sample)).await;
    db.close().await;
    Ok(io::stdout().write_all(code?.as_bytes())?)
}

async fn pull(db: &Database, asked: Vec<String>, sample: Option<NonZeroU32>) -> Result<String> {
    let collections = chosen(db, asked).await?;
    let mut names = Names::of_types();
    // Models get the first pick of names, before any embedded type.
    let models = Vec::from_iter(collections.iter().map(|it| names.model(it)));
    let mut file = File::default();
    for (collection, model) in collections.iter().zip(models) {
        let in_collection = |error| format!("cannot read {collection:?}: {error}");
        let mut read = Source { db, collection }.read(sample).await.map_err(in_collection)?;
        names.assign(&mut read.record, model);
        let attributes = declare::attributes(collection, &read.record, &read.description);
        file.model(&read.record, &attributes, &read.notes);
    }
    Ok(file.finish())
}

async fn chosen(db: &Database, asked: Vec<String>) -> Result<Vec<String>> {
    let listed = Source { db, collection: "" }.run(Operation::ListCollections).await?;
    let mut stored = listed.into_names()?;
    if let Some(unknown) = asked.iter().find(|name| !stored.contains(name)) {
        // The name may be a misplaced URL with a password.
        let name =
            if unknown.contains('@') { "of that name".into() } else { format!("{unknown:?}") };
        return Err(format!("the database has no collection {name}; it has {stored:?}").into());
    }
    stored.retain(|name| asked.contains(name) || asked.is_empty() && !name.starts_with("atomdoc_"));
    match stored.is_empty() {
        true => Err(format!("the database {:?} has no collections", db.name()).into()),
        false => Ok(stored),
    }
}
