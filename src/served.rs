//! The official driver on a database in memory, through a server of its own.

use atomdoc_core::Database;
use atomdoc_mongodb::driver::{
    self, Client,
    event::EventHandler,
    options::{ClientOptions, ServerAddress},
};
use atomdoc_serve::Serve;

/// Every call gives the same client, since a session works only with the client that started it.
pub fn driver(db: &Database) -> Option<driver::Database> {
    db.attachment(|| client(db)).map(|client| client.database(db.name()))
}

fn client(db: &Database) -> Option<Client> {
    tokio::runtime::Handle::try_current().ok()?;
    let server = db.serve().start().ok()?;
    let host = ServerAddress::from(server.address());
    // The client owns the server through this handler, so the server stops when the last of the
    // database's handles and the driver's is gone.
    let owner = EventHandler::callback(move |_| _ = server.address());
    let options = ClientOptions::builder().hosts([host]).direct_connection(true);
    Client::with_options(options.sdam_event_handler(owner).build()).ok()
}
