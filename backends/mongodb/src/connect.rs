//! From a URL to a database that answers.

use std::time::Duration;

use atomdoc_core::{Error, ErrorKind, Options, Result};
use mongodb::options::{ClientOptions, ConnectionString};

use crate::{
    MongoDb,
    call::Call,
    errors::{count_attempts, describe_driver_error},
};

/// A replica set notices a dead primary after 10 seconds, and elects another in a few more.
const SERVER_SELECTION_WAIT: Duration = Duration::from_secs(20);

/// Any member will do for the first contact, so no election has to be waited for.
const FIRST_CONTACT_WAIT: Duration = Duration::from_secs(10);

pub async fn connect(url: &str) -> Result<MongoDb> {
    let parsed = ConnectionString::parse(url).map_err(|_| invalid_url(url))?;
    let name = match parsed.default_database.clone() {
        // What is left of a password that holds an unescaped `/`.
        Some(name) if name.contains('@') => return Err(invalid_url(url)),
        Some(name) => name,
        None => {
            let message = "the URL names no database; add one, as in `mongodb://host/shop`";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
    };
    let mut options = ClientOptions::parse(parsed).await.map_err(describe_driver_error)?;
    let wait = options.server_selection_timeout.map_or(FIRST_CONTACT_WAIT, |_| Duration::MAX);
    options.server_selection_timeout.get_or_insert(SERVER_SELECTION_WAIT);
    options.cmap_event_handler = Some(count_attempts());
    let hosts: Vec<_> = options.hosts.iter().map(ToString::to_string).collect();

    let client = mongodb::Client::with_options(options).map_err(describe_driver_error)?;
    let backend = MongoDb::new(client.database(&name));
    let options = Options::default();
    let contact = Call::plain(&backend, "", &options).deployment();
    let deployment = tokio::time::timeout(wait, contact).await.map_err(|_| {
        let message = format!("no server at {} answered within {wait:?}", hosts.join(", "));
        Error::new(ErrorKind::Connection, message)
    })??;
    if !deployment.is_supported() {
        return Err(Error::new(ErrorKind::Unsupported, "the server is older than MongoDB 7.0"));
    }
    Ok(backend)
}

/// The driver's own message quotes the part that it could not read, which may be the password.
fn invalid_url(url: &str) -> Error {
    let message = match invalid_option(url) {
        Some(name) => format!("the URL's option `{name}` is unknown or has an invalid value"),
        None => "the URL is not of the form `mongodb://[user:password@]host[:port]/database\
                 [?options]`, with any of `:/?#[]@%` in the user and password percent-encoded"
            .to_owned(),
    };
    Error::new(ErrorKind::InvalidInput, message)
}

fn invalid_option(url: &str) -> Option<&str> {
    // With an `@` after it, the `?` may be inside a password.
    let (base, options) = url.split_once('?').filter(|(_, options)| !options.contains('@'))?;
    ConnectionString::parse(base).ok()?;
    let is_invalid = |option: &&str| ConnectionString::parse(format!("{base}?{option}")).is_err();
    Some(options.split('&').find(is_invalid)?.split_once('=')?.0)
}
