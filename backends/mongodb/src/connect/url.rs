//! From a URL to the driver's options. An option is honoured or refused by name.

use atomdoc_core::{Error, ErrorKind, Result};
use mongodb::options::{ClientOptions, ConnectionString, ReadConcernLevel};

use crate::errors::describe_driver_error;

pub async fn parse(url: &str) -> Result<ClientOptions> {
    let parsed = ConnectionString::parse(url).map_err(|_| invalid_url(url))?;
    // What is left of a password that holds an unescaped `/`.
    if parsed.default_database.as_ref().is_some_and(|name| name.contains('@')) {
        return Err(invalid_url(url));
    }
    if let Some((name, advice)) = ignored_option(&parsed) {
        let message = format!("the URL's option `{name}` {advice}");
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    ClientOptions::parse(parsed).await.map_err(describe_driver_error)
}

/// An option that the driver reads and then does nothing with, and what to do instead.
fn ignored_option(url: &ConnectionString) -> Option<(&'static str, &'static str)> {
    let level = url.read_concern.as_ref().map(|concern| &concern.level);
    if url.wait_queue_timeout().is_some() {
        Some(("waitQueueTimeoutMS", "is not supported; remove it, and use `.timeout(..)`"))
    } else if url.uuid_representation.is_some() {
        Some(("uuidRepresentation", "is not supported; a field's type decides how it is stored"))
    } else if matches!(level, Some(ReadConcernLevel::Custom(_))) {
        Some(("readConcernLevel", "has a value that MongoDB does not know"))
    } else {
        None
    }
}

/// The driver's own message quotes the part that it could not read, which may be the password.
fn invalid_url(url: &str) -> Error {
    let message = match invalid_option(url) {
        Some(name) => format!("the URL's option `{name}` is not supported or has an invalid value"),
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
    let options = Vec::from_iter(options.split('&'));
    let is_valid =
        |some: &[&str]| ConnectionString::parse(format!("{base}?{}", some.join("&"))).is_ok();
    // An option that fails alone may only need another, as `maxStalenessSeconds` does.
    let is_invalid = |option: &&&str| options.iter().all(|other| !is_valid(&[other, option]));
    let alone = options.iter().filter(|option| !is_valid(&[option]));
    Some(alone.clone().find(is_invalid).or(alone.clone().next())?.split_once('=')?.0)
}
