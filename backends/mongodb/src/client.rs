//! What all the databases of one driver client share.

use std::{
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use atomdoc_core::Result;
use mongodb::options::ClientOptions;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::{
    attempts::Attempts,
    deployment::Deployment,
    errors::describe_driver_error,
    gate::Gate,
    starvation::Verdict,
    task::{Tasks, busy_runtime},
    transaction::Sessions,
    watch::Watchers,
};

/// The connections for ordinary calls, unless `maxPoolSize` says otherwise. They open as they are
/// needed, and MongoDB's other drivers allow as many.
const POOL_SIZE: u32 = 100;

/// How many of those the gate counts on, because each write that waits keeps the server busy.
const FOR_WRITES: u32 = 16;

/// The fewest connections that transactions may have.
const FOR_TRANSACTIONS: u32 = 16;

/// What the driver gives a client that does not say. It does not tell what a client has.
const DRIVER_POOL_SIZE: u32 = 10;

pub struct Client {
    driver: mongodb::Client,
    /// `None` if the driver client is the application's, whose settings are unknown.
    own: Option<Own>,
    pub tasks: Tasks,
    pub gate: Gate,
    pub watchers: Watchers,
    pub sessions: Sessions,
    pub verdict: Verdict,
    pub deployment: Mutex<Option<Deployment>>,
}

/// What a client has that made its own connections.
struct Own {
    options: ClientOptions,
    attempts: Option<Attempts>,
    /// The driver client of transactions, change streams and changes of schema.
    further: OnceLock<mongodb::error::Result<mongodb::Client>>,
}

static CLIENTS: Mutex<Vec<(usize, Weak<Client>)>> = Mutex::new(Vec::new());

impl Client {
    /// A client with connections of its own, on the current runtime.
    pub fn own(mut options: ClientOptions) -> Result<Arc<Self>> {
        let for_writes = options.max_pool_size.unwrap_or(FOR_WRITES);
        options.max_pool_size.get_or_insert(POOL_SIZE.max(options.min_pool_size.unwrap_or(0)));
        let attempts = Attempts::observe(&mut options);
        let driver =
            mongodb::Client::with_options(options.clone()).map_err(describe_driver_error)?;
        let client = Self {
            driver,
            own: Some(Own { options, attempts, further: OnceLock::new() }),
            // The driver's own tasks run there, so nothing works unless that runtime does.
            tasks: Tasks::new(Handle::try_current().ok()),
            gate: Gate::new(for_writes),
            watchers: Watchers::on_own_connections(),
            sessions: Sessions::default(),
            verdict: Verdict::default(),
            deployment: Mutex::default(),
        };
        Ok(client.register(&mut CLIENTS.lock()))
    }

    /// The one `Client` of this driver client.
    pub fn of(driver: &mongodb::Client) -> Arc<Self> {
        let mut clients = CLIENTS.lock();
        let mut known = clients.iter().filter(|(known, _)| *known == address(driver));
        if let Some(client) = known.find_map(|(_, client)| client.upgrade()) {
            return client;
        }
        let client = Self {
            driver: driver.clone(),
            own: None,
            tasks: Tasks::new(busy_runtime()),
            gate: Gate::new(DRIVER_POOL_SIZE),
            watchers: Watchers::on_shared_connections(),
            sessions: Sessions::default(),
            verdict: Verdict::default(),
            deployment: Mutex::default(),
        };
        client.register(&mut clients)
    }

    fn register(self, clients: &mut Vec<(usize, Weak<Self>)>) -> Arc<Self> {
        let client = Arc::new(self);
        clients.retain(|(_, client)| client.strong_count() > 0);
        clients.push((address(&client.driver), Arc::downgrade(&client)));
        client
    }

    /// The driver client of ordinary calls.
    pub fn driver(&self) -> &mongodb::Client {
        &self.driver
    }

    /// The driver client that ordinary calls cannot hold up. It connects when it is first needed.
    pub fn further(&self) -> Result<&mongodb::Client> {
        let Some(own) = &self.own else { return Ok(&self.driver) };
        let further = own.further.get_or_init(|| {
            let mut options = own.options.clone();
            let for_transactions = options.max_pool_size.unwrap_or(0).max(FOR_TRANSACTIONS);
            options.max_pool_size =
                Some(for_transactions.saturating_add(Watchers::CONNECTIONS + Gate::ASIDE));
            options.min_pool_size = None;
            // Many streams that open at once must not keep a commit waiting for its handshake.
            options.max_connecting.get_or_insert(16);
            options.max_idle_time.get_or_insert(Duration::from_secs(300));
            let _home = self.tasks.home().map(Handle::enter);
            mongodb::Client::with_options(options)
        });
        further.as_ref().map_err(|error| describe_driver_error(error.clone()))
    }

    pub fn is_own(&self) -> bool {
        self.own.is_some()
    }

    pub fn attempts(&self) -> Option<&Attempts> {
        self.own.as_ref()?.attempts.as_ref()
    }

    pub fn retries_reads(&self) -> bool {
        self.own.as_ref().is_none_or(|own| own.options.retry_reads != Some(false))
    }

    /// Closes the connections that the client made itself.
    pub async fn shut_down(&self) {
        let Some(own) = &self.own else { return };
        let further = own.further.get().into_iter().flatten();
        for driver in further.chain([&self.driver]) {
            driver.clone().shutdown().immediate(true).await;
        }
    }
}

/// The address that all clones of a driver client point to. The driver offers no way to compare
/// clients, and a call that wrongly stayed out of its transaction would lose atomicity in silence.
///
/// This relies on the driver's layout, so the manifest allows only the minor version that was checked.
#[expect(unsafe_code)]
fn address(client: &mongodb::Client) -> usize {
    const { assert!(size_of::<mongodb::Client>() == size_of::<*const ()>()) };
    // SAFETY: a client is one `Arc`, as its size confirms. The copy is never dereferenced.
    unsafe { std::mem::transmute_copy::<mongodb::Client, *const ()>(client) }.addr()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_address_tells_the_clones_of_a_driver_client_from_other_clients() {
        // Nothing answers there, and nothing needs to.
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let options =
            ClientOptions::builder().hosts([listener.local_addr().unwrap().into()]).build();
        let [one, other] =
            [(); 2].map(|()| mongodb::Client::with_options(options.clone()).unwrap());
        let session = one.start_session().await.unwrap();
        let clones = [one.clone(), one.database("shop").client().clone(), session.client()];
        assert!(clones.iter().all(|clone| address(clone) == address(&one)));
        assert_ne!(address(&one), address(&other));
    }
}
