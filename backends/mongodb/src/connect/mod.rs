//! From the driver's options to a database that answers.

mod diagnosis;
pub mod url;

use std::time::Duration;

use atomdoc_core::{Error, ErrorKind, Options, Result};
use mongodb::options::ClientOptions;

use crate::{MongoDb, call::Call, client::Client};

/// A replica set notices a dead primary after 10 seconds, and elects another in a few more.
const SERVER_SELECTION_WAIT: Duration = Duration::from_secs(20);

/// Any member will do for the first contact, so no election has to be waited for.
const FIRST_CONTACT_WAIT: Duration = Duration::from_secs(10);

pub async fn connect(mut options: ClientOptions) -> Result<MongoDb> {
    let name = options.default_database.clone().ok_or_else(|| no_database(&options))?;
    let wait = options.server_selection_timeout.map_or(FIRST_CONTACT_WAIT, |_| Duration::MAX);
    options.server_selection_timeout.get_or_insert(SERVER_SELECTION_WAIT);
    let client = Client::own(options.clone())?;
    let database = client.driver().database(&name);
    let backend = MongoDb::assemble(client, database, true);

    let defaults = Options::default();
    let contact = Call::plain(&backend, "", &defaults).deployment();
    let error = match tokio::time::timeout(wait, contact).await {
        Ok(Ok(deployment)) if deployment.is_supported() => return Ok(backend),
        Ok(Ok(_)) => Error::new(ErrorKind::Unsupported, "the server is older than MongoDB 7.0"),
        Ok(Err(error)) => error,
        Err(_) => {
            let hosts: Vec<_> = options.hosts.iter().map(ToString::to_string).collect();
            let message = format!("no server at {} answered within {wait:?}", hosts.join(", "));
            Error::new(ErrorKind::Connection, message)
        }
    };
    Err(match diagnosis::cause(&error, &options).await {
        Some(cause) => error.context(&cause),
        None => error,
    })
}

fn no_database(options: &ClientOptions) -> Error {
    let mut message = "the URL names no database; add one, as in `mongodb://host/shop`".to_owned();
    if options.credential.is_some() {
        message += ", and keep the user where it is defined with `?authSource=admin`";
    }
    Error::new(ErrorKind::InvalidInput, message)
}
