//! Other databases of the same client, and the collections that the client has opened.

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    sync::Arc,
};

use parking_lot::Mutex;

use super::{Database, Joinable, counter::Layout};
use crate::{
    backend::{Backend, Environment, Reply, Request, Transaction, async_trait},
    error::{Error, Result},
    model::Schema,
};

/// How many opened collections a client remembers. One that it forgets is opened again.
const MAX_OPENED: usize = 10_000;

#[derive(Default)]
pub(super) struct Opened(Mutex<Remembered>);

#[derive(Default)]
struct Remembered {
    schemas: HashMap<Place, Arc<Schema>>,
    /// How often something was dropped or altered.
    alterations: u64,
}

/// The database's name, the collection's name, the document type, and the layout of the counters.
type Place = (String, Arc<str>, TypeId, Layout);

impl Database {
    /// Another database of the same client, such as one tenant's. It shares this handle's
    /// connections, transactions, options and context, and making it sends no request.
    ///
    /// If MongoDB forbids or reserves the name, every call through the handle fails with
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput).
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// db.sibling("acme").counter("tickets").next().await?;
    /// assert_eq!(db.sibling("zenith").counter("tickets").current().await?, 0);
    /// # });
    /// ```
    #[must_use]
    pub fn sibling(&self, name: impl AsRef<str>) -> Self {
        let name = name.as_ref();
        let backend = check_name(name).and_then(|()| self.backend.sibling(name));
        let refused = |error| Arc::new(Refused { error, client: self.backend.clone() }) as _;
        Self { backend: backend.unwrap_or_else(refused), is_sibling: true, ..self.clone() }
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.backend, &other.backend)
            || Arc::ptr_eq(&self.opened, &other.opened) && self.name() == other.name()
    }

    /// Opens a collection. Programs open the same one again and again in a sibling, a transaction
    /// or a hook, so there the remembered schema is used and no request is sent.
    pub(crate) async fn open_once(
        &self,
        collection: &Arc<str>,
        model: TypeId,
        open: impl Future<Output = Result<Arc<Schema>>>,
    ) -> Result<Arc<Schema>> {
        let place = (self.name().to_owned(), collection.clone(), model, self.counters.clone());
        let (known, alterations) = {
            let remembered = self.opened.0.lock();
            (remembered.schemas.get(&place).cloned(), remembered.alterations)
        };
        if let Some(schema) = known
            && (self.is_sibling || Joinable::current(&*self.backend).is_some())
        {
            return Ok(schema);
        }
        let schema = open.await?;
        let mut remembered = self.opened.0.lock();
        if remembered.schemas.len() == MAX_OPENED {
            remembered.schemas.clear();
        }
        if remembered.alterations == alterations {
            remembered.schemas.insert(place, schema.clone());
        }
        Ok(schema)
    }

    /// Forgets that a collection was opened or, for the empty name, that any was.
    pub(crate) fn forget_opened(&self, collection: &str) {
        let mut remembered = self.opened.0.lock();
        remembered.alterations += 1;
        remembered.schemas.retain(|(database, own, ..), _| {
            database != self.name() || !collection.is_empty() && **own != *collection
        });
    }
}

fn check_name(name: &str) -> Result<()> {
    // A name may be a user's text, so no message repeats it.
    let problem = if name.is_empty() || name.len() > 63 {
        "has 1 to 63 bytes"
    } else if name.contains(['/', '\\', '.', ' ', '"', '$', '\0']) {
        "cannot hold a space, NUL, or any of / \\ . \" $"
    } else if ["admin", "config", "local"].iter().any(|own| name.eq_ignore_ascii_case(own)) {
        "cannot be `admin`, `config` or `local`, which are the server's own"
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("the name of a database {problem}")))
}

/// The backend of a sibling that could not be made. Every call fails with the reason.
struct Refused {
    error: Error,
    client: Arc<dyn Backend>,
}

#[async_trait]
impl Backend for Refused {
    async fn execute(&self, _: Request<'_>) -> Result<Reply> {
        Err(self.error.clone())
    }

    fn name(&self) -> &str {
        ""
    }

    fn sibling(&self, name: &str) -> Result<Arc<dyn Backend>> {
        self.client.sibling(name)
    }

    fn owns(&self, _: &Transaction) -> bool {
        false
    }

    fn environment(&self) -> &dyn Environment {
        self.client.environment()
    }

    fn native(&self) -> &dyn Any {
        &()
    }
}
