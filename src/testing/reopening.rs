//! The end of a test that ran on a file.

use std::sync::Arc;

use atomdoc_core::{
    Database, Error, ErrorKind, Result,
    backend::{Description, Find, Operation, System},
};
use atomdoc_memory::Memory;
use bson::RawDocumentBuf;

use super::harness::ask;

/// A collection's full name, its indexes and settings, and its documents in their order.
type Collection = (String, Option<Description>, Vec<RawDocumentBuf>);

/// Checks that the file reopened with everything that the test left in it, and removes it. If the
/// check fails, the file is left for you to look at.
pub(super) async fn check_and_remove(closed: &Database, again: &Database, url: &str) -> Result<()> {
    again.close().await;
    let path = Memory::path_of(url)?;
    let failure = |what| Error::new(ErrorKind::Server, format!("`{}`: {what}", path.display()));
    if contents(closed).await? != contents(again).await? {
        return Err(failure("it reopened with other contents".into()));
    }
    std::fs::remove_file(&path).map_err(|error| failure(error.to_string()))
}

/// Reads everything through a fork. A fork still answers after its original has closed, and has not
/// yet deleted expired documents.
async fn contents(db: &Database) -> Result<Vec<Collection>> {
    let memory = db.backend().native().downcast_ref::<Memory>();
    let fork = memory.ok_or_else(|| Error::unsupported("fork"))?.fork(Arc::new(System));
    let (first, mut contents) = (Database::new(fork.clone()), Vec::new());
    for database in ask(&first, "", Operation::ListDatabases).await?.into_names()? {
        let db = Database::new(fork.database(&database));
        for name in ask(&db, "", Operation::ListCollections).await?.into_names()? {
            let description = ask(&db, &name, Operation::Describe).await?.into_description()?;
            let all = ask(&db, &name, Operation::Find(Find::default())).await?.into_documents()?;
            contents.push((format!("{database}.{name}"), description, all.into_vec().await?));
        }
    }
    Ok(contents)
}
