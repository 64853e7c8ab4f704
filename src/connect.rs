use atomdoc_core::{Database, Error, ErrorKind, Result};
#[cfg(feature = "mongodb")]
use atomdoc_mongodb::{MongoDb, driver};

/// Opens a database by its URL.
///
/// - `memory://` is a new, empty database in this process. Clones of the handle share it. It needs
///   the `memory` feature, which is on by default.
/// - `file://dev.db` and `file:///absolute/path` are the same engine with its commits in a file,
///   which is created if it is missing. They need the `file` feature.
/// - `mongodb://host/name` and `mongodb+srv://host/name` are the database `name` on a server, with
///   any of the driver's options. The call fails if no server answers.
///
/// No error shows the URL's password.
pub async fn connect(url: &str) -> Result<Database> {
    // The rest of a bad URL may be a password, so no message repeats it.
    let refuse = |message: &str| Err(Error::new(ErrorKind::InvalidInput, message));
    match url.trim().split_once("://") {
        _ if url.trim().starts_with(['"', '\'', '`', '“', '‘']) => {
            refuse("the URL starts with a quotation mark; remove the quotes around it")
        }
        #[cfg(feature = "memory")]
        Some(("memory", "")) => Ok(Database::new(atomdoc_memory::Memory::new())),
        #[cfg(not(feature = "memory"))]
        Some(("memory", "")) => refuse("a `memory://` URL needs atomdoc's `memory` feature"),
        Some(("memory", _)) => {
            refuse("`memory://` takes no host or name: each call opens a new database")
        }
        #[cfg(feature = "file")]
        Some(("file", _)) => Ok(Database::new(atomdoc_memory::Memory::open(url.trim()).await?)),
        #[cfg(not(feature = "file"))]
        Some(("file", _)) => refuse("a `file://` URL needs atomdoc's `file` feature"),
        #[cfg(feature = "mongodb")]
        Some(("mongodb" | "mongodb+srv", _)) => {
            Ok(Database::new(MongoDb::connect(url.trim()).await?))
        }
        #[cfg(not(feature = "mongodb"))]
        Some(("mongodb" | "mongodb+srv", _)) => {
            refuse("a MongoDB URL needs atomdoc's `mongodb` feature")
        }
        Some(_) => refuse(
            "the URL's scheme is unknown: use `memory://`, `file://`, `mongodb://` or `mongodb+srv://`",
        ),
        None => refuse(
            "this is not a URL: use `memory://`, `file://dev.db` or `mongodb://host/database`",
        ),
    }
}

/// Opens a database that the application has set up with the driver itself.
///
/// Its calls, transactions and change streams all share that client's pool, which should have at
/// least the driver's default of 10 connections.
#[cfg(feature = "mongodb")]
pub fn from_driver(database: driver::Database) -> Database {
    Database::new(MongoDb::new(database))
}

/// Reaches the driver's own handles, for what atomdoc does not cover.
///
/// Calls through them know nothing of tenants, versions or the current transaction.
#[cfg(feature = "mongodb")]
pub trait Driver {
    /// The driver's type for this handle.
    type Handle;

    /// The driver's handle.
    ///
    /// In memory or in a file it is `None` without the `serve` feature. With it, the first call
    /// opens the database on a loopback port for the driver to connect to. That gives `None`
    /// outside a tokio runtime, under `explore`, and if no port can be had.
    fn driver(&self) -> Option<Self::Handle>;
}

#[cfg(feature = "mongodb")]
impl Driver for Database {
    type Handle = driver::Database;

    fn driver(&self) -> Option<driver::Database> {
        let own = self.backend().native().downcast_ref().cloned();
        #[cfg(feature = "serve")]
        let own = own.or_else(|| crate::served::driver(self));
        own
    }
}

#[cfg(feature = "mongodb")]
impl<D: Send + Sync> Driver for atomdoc_core::Repository<D> {
    type Handle = driver::Collection<D>;

    fn driver(&self) -> Option<driver::Collection<D>> {
        Some(self.database().driver()?.collection(self.collection()))
    }
}
