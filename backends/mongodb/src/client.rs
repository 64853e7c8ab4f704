//! What all the databases of one driver client share.

use std::sync::{
    Arc, OnceLock, Weak,
    atomic::{AtomicUsize, Ordering},
};

use atomdoc_core::Result;
use bson::rawdoc;
use mongodb::options::{ReadPreference, SelectionCriteria};
use parking_lot::Mutex;

use crate::{call::Call, errors::Effect, finish::finish};

pub struct Client {
    driver: mongodb::Client,
    open_transactions: AtomicUsize,
    deployment: OnceLock<Deployment>,
}

/// What kind of server answers.
#[derive(Clone, Copy)]
pub struct Deployment {
    wire_version: i32,
    pub is_sharded: bool,
    is_replicated: bool,
}

impl Deployment {
    /// MongoDB 7.0 or later.
    pub fn is_supported(self) -> bool {
        self.wire_version >= 21
    }

    pub fn has_transactions(self) -> bool {
        self.is_sharded || self.is_replicated
    }

    /// MongoDB 8.0 or later.
    pub fn has_bulk_write(self) -> bool {
        self.wire_version >= 25
    }
}

impl Client {
    /// The one `Client` of this driver client.
    pub fn of(driver: &mongodb::Client) -> Arc<Self> {
        static CLIENTS: Mutex<Vec<(usize, Weak<Client>)>> = Mutex::new(Vec::new());

        let mut clients = CLIENTS.lock();
        clients.retain(|(_, client)| client.strong_count() > 0);
        let address = address(driver);
        let mut known = clients.iter().filter(|(known, _)| *known == address);
        known.find_map(|(_, client)| client.upgrade()).unwrap_or_else(|| {
            let client = Arc::new(Self {
                driver: driver.clone(),
                open_transactions: AtomicUsize::new(0),
                deployment: OnceLock::new(),
            });
            clients.push((address, Arc::downgrade(&client)));
            client
        })
    }

    pub fn driver(&self) -> &mongodb::Client {
        &self.driver
    }

    pub fn has_open_transaction(&self) -> bool {
        self.open_transactions.load(Ordering::Relaxed) > 0
    }

    /// Asks a server, the first time.
    pub async fn deployment(&self, call: Call<'_>) -> Result<Deployment> {
        if let Some(deployment) = self.deployment.get() {
            return Ok(*deployment);
        }
        let database = call.database().clone();
        let any = ReadPreference::PrimaryPreferred { options: None };
        let hello = finish(async move {
            let hello = database.run_raw_command(rawdoc! { "hello": 1 });
            hello.selection_criteria(SelectionCriteria::ReadPreference(any)).as_raw().await
        });
        let hello = hello.await.map_err(|error| call.failed(error, Effect::Read))?;
        Ok(*self.deployment.get_or_init(|| Deployment {
            wire_version: hello.get_i32("maxWireVersion").unwrap_or(0),
            is_sharded: hello.get_str("msg").is_ok_and(|message| message == "isdbgrid"),
            is_replicated: hello.get_str("setName").is_ok(),
        }))
    }
}

/// Counts as an open transaction of the client until it is dropped.
pub struct OpenTransaction(Arc<Client>);

impl OpenTransaction {
    pub fn new(client: &Arc<Client>) -> Self {
        client.open_transactions.fetch_add(1, Ordering::Relaxed);
        Self(client.clone())
    }
}

impl Drop for OpenTransaction {
    fn drop(&mut self) {
        self.0.open_transactions.fetch_sub(1, Ordering::Relaxed);
    }
}

/// The address that all clones of a driver client point to. The driver offers no way to compare
/// clients, and a call that wrongly stayed out of its transaction would lose atomicity in silence.
#[expect(unsafe_code)]
fn address(client: &mongodb::Client) -> usize {
    const { assert!(size_of::<mongodb::Client>() == size_of::<*const ()>()) };
    // SAFETY: a client is one `Arc`, as its size confirms. The copy is never dereferenced.
    unsafe { std::mem::transmute_copy::<mongodb::Client, *const ()>(client) }.addr()
}
