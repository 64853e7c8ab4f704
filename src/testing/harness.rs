//! What `#[atomdoc::test]` calls.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    process::{ExitCode, Termination},
};

use atomdoc_core::{
    Database, Error, ErrorKind, Result,
    backend::{Intent, Operation, Reply, Request},
};
use tokio::runtime::{Builder, Runtime};

const SERVER: &str = "ATOMDOC_TEST_URI";

/// A database with a new name on the server in `ATOMDOC_TEST_URI`. The caller removes it.
///
/// If that URL is a `file://` one, it names a folder, and the database is a new file there.
pub async fn server_database() -> Result<Database> {
    crate::connect(&new_url()?).await
}

fn new_url() -> Result<String> {
    let unset = |_| Error::new(ErrorKind::InvalidInput, format!("{SERVER} is not set"));
    let url = std::env::var(SERVER).map_err(unset)?;
    Ok(with_database(url.trim(), &format!("atomdoc_test_{}", bson::oid::ObjectId::new())))
}

/// Puts another database in a URL. The one that was there still says where the user is defined.
fn with_database(url: &str, name: &str) -> String {
    let (address, options) = url.split_once('?').unwrap_or((url, ""));
    let (scheme, rest) = address.split_once("://").unwrap_or(("", address));
    let (hosts, named) = rest.split_once('/').filter(|_| scheme != "file").unwrap_or((rest, ""));
    let needs_source = hosts.contains('@')
        && scheme == "mongodb"
        && !options.to_lowercase().contains("authsource=");
    let source = needs_source
        .then(|| format!("authSource={}", if named.is_empty() { "admin" } else { named }));
    let options: Vec<&str> =
        [options].into_iter().chain(source.as_deref()).filter(|part| !part.is_empty()).collect();
    format!("{scheme}://{hosts}/{name}?{}", options.join("&")).trim_end_matches('?').to_owned()
}

fn runtime() -> Runtime {
    Builder::new_multi_thread()
        .worker_threads(4)
        .enable_all()
        .build()
        .expect("cannot start a runtime")
}

fn assert_passed(outcome: impl Termination) {
    assert!(outcome.report() == ExitCode::SUCCESS, "the test returned an error");
}

/// Runs a test on a new memory database.
pub fn in_memory<T: Termination>(test: impl AsyncFnOnce(Database) -> T) {
    assert_passed(runtime().block_on(test(Database::new(atomdoc_memory::Memory::new()))));
}

/// Runs a test on a new database on the server, and removes that even after a panic.
pub fn on_server<T: Termination>(test: impl AsyncFnOnce(Database) -> T) {
    let (runtime, url) = (runtime(), new_url().expect("cannot find the test server"));
    let database = runtime.block_on(crate::connect(&url)).expect("cannot reach the test server");
    let outcome = catch_unwind(AssertUnwindSafe(|| runtime.block_on(test(database.clone()))));
    let removed = runtime.block_on(remove(&database, &url));
    assert_passed(outcome.unwrap_or_else(|panic| resume_unwind(panic)));
    removed.expect("cannot remove the test database");
}

/// Removes the database through a new client, since the test may have closed its own.
async fn remove(database: &Database, url: &str) -> Result<()> {
    // Its transactions would hold up the removal, and the driver's background tasks can panic if
    // the runtime ends before they do.
    database.close().await;
    let again = crate::connect(url).await?;
    #[cfg(feature = "file")]
    if url.starts_with("file://") {
        return super::reopening::check_and_remove(database, &again, url).await;
    }
    let removed = drop_with_siblings(&again).await;
    again.close().await;
    removed
}

/// Only a sibling whose name starts with the test database's is surely the test's own.
async fn drop_with_siblings(database: &Database) -> Result<()> {
    let names = ask(database, "", Operation::ListDatabases).await?.into_names()?;
    for name in names.iter().filter(|name| name.starts_with(database.name())) {
        Database::shared(database.backend().sibling(name)?).drop_database().await?;
    }
    Ok(())
}

pub(super) async fn ask(db: &Database, collection: &str, operation: Operation) -> Result<Reply> {
    let (operation, options, intent) = (&operation, &Default::default(), Intent::Other);
    db.backend()
        .execute(Request { collection, operation, options, transaction: None, intent })
        .await
}

#[cfg(test)]
mod tests {
    use super::with_database;

    #[test]
    fn the_test_database_replaces_the_urls_own() {
        for (url, expected) in [
            ("mongodb://h", "mongodb://h/t"),
            ("file:///tmp/a@b?sync=false", "file:///tmp/a@b/t?sync=false"),
            ("mongodb://h:1,i:2/?replicaSet=r", "mongodb://h:1,i:2/t?replicaSet=r"),
            ("mongodb://u:p@h/shop", "mongodb://u:p@h/t?authSource=shop"),
            ("mongodb://u:p@h/?w=1", "mongodb://u:p@h/t?w=1&authSource=admin"),
            ("mongodb://u:p@h/shop?authSource=x", "mongodb://u:p@h/t?authSource=x"),
        ] {
            assert_eq!(with_database(url, "t"), expected);
        }
    }
}
