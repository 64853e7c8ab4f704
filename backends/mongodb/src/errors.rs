//! From the driver's errors to ours, and above all: may the write have happened?

use atomdoc_core::{Error, ErrorKind, Result};
use bson::Utf8Lossy;
use mongodb::error::{
    Error as DriverError, ErrorKind as DriverKind, NO_WRITES_PERFORMED, RETRYABLE_ERROR,
    RETRYABLE_WRITE_ERROR, SYSTEM_OVERLOADED_ERROR, TRANSIENT_TRANSACTION_ERROR,
    UNKNOWN_TRANSACTION_COMMIT_RESULT, WriteError, WriteFailure,
};

use crate::{attempts::Sent, call::Call, validation};

pub const NOT_IN_STABLE_API: i32 = 323;
pub const TOO_LARGE: i32 = 10334;
const NO_SUCH_TRANSACTION: i32 = 251;
const DUPLICATE_KEY: i32 = 11000;
const FAILED_VALIDATION: i32 = 121;

/// A member was unreachable, stepped down or shut down. Another may answer.
const UNAVAILABLE: [i32; 17] =
    [6, 7, 89, 91, 133, 134, 189, 262, 317, 384, 9001, 10058, 10107, 11600, 11602, 13435, 13436];

/// The server or a router stopped waiting for the command, whose work may have been done.
const INTERRUPTED: [i32; 12] = [50, 64, 82, 83, 90, 202, 217, 225, 279, 290, 358, 11601];

fn is_inconclusive(code: i32) -> bool {
    UNAVAILABLE.contains(&code) || INTERRUPTED.contains(&code)
}

/// No number of members could meet the write concern.
const IMPOSSIBLE_CONCERN: [i32; 2] = [79, 100];

/// Whether the code comes from reading or running the write itself, and not from the state of the
/// server. An earlier attempt then cannot have applied it.
fn is_about_the_write(code: i32) -> bool {
    const CODES: [i32; 21] =
        [2, 9, 14, 15, 16, 20, 22, 28, 34, 40, 52, 53, 55, 56, 61, 66, 72, 73, 168, 224, 241];
    // From here on, a code names a check in the server's query language.
    const FIRST_CHECK: i32 = 15000;
    CODES.contains(&code)
        || matches!(code, DUPLICATE_KEY | FAILED_VALIDATION | TOO_LARGE | NOT_IN_STABLE_API)
        || code >= FIRST_CHECK
}

/// What the command that failed could have done.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Read,
    Write(Sent),
    Commit(Sent),
}

impl Call<'_> {
    /// The error of a command that failed as a whole.
    pub fn failed(self, source: DriverError, effect: Effect) -> Error {
        let source = readable(source);
        let error = self
            .unusable_read_concern(&source)
            .unwrap_or_else(|| describe(&source, self.collection));
        let is_transient = source.contains_label(TRANSIENT_TRANSACTION_ERROR);
        let is_doubtful = is_doubtful(&source, effect);
        let error = match effect {
            // Of a commit that may have been sent twice, only this code says that the first did not happen.
            Effect::Commit(Sent::Again | Sent::Unknown)
                if is_transient && error.code() != Some(NO_SUCH_TRANSACTION) =>
            {
                outcome_unknown(&source)
            }
            Effect::Commit(_) if is_transient => error.transient(),
            Effect::Read | Effect::Write(_) if self.session.is_some() => {
                let may_pass = is_transient || is_doubtful || error.kind() == ErrorKind::Overloaded;
                if may_pass { error.transient() } else { error }
            }
            Effect::Write(_) | Effect::Commit(_) if is_doubtful => outcome_unknown(&source),
            _ => error,
        };
        error.with_source(source)
    }

    /// The error of one write in a batch. It is `Err` if it puts the whole batch in doubt.
    pub fn refused(self, refusal: WriteError, sent: Sent) -> Result<Error> {
        let failure = DriverKind::Write(WriteFailure::WriteError(refusal));
        let error = self.failed(failure.into(), Effect::Write(sent));
        if spoils_batch(&error) { Err(error) } else { Ok(error) }
    }

    fn unusable_read_concern(self, source: &DriverError) -> Option<Error> {
        let DriverKind::Command(failure) = &*source.kind else { return None };
        let message = failure.message.to_lowercase();
        let is_about_it = ["read concern", "readconcern"].iter().any(|name| message.contains(name));
        let level =
            self.read_concern().filter(|_| is_about_it && [72, 123].contains(&failure.code))?.level;
        let message =
            format!("this call cannot use the read concern `{level:?}`: {}", failure.message);
        Some(Error::new(ErrorKind::InvalidInput, message).with_code(failure.code))
    }
}

/// The server cuts a long value in its message anywhere, also inside a character. The driver then
/// cannot read the reply, but hands it over.
fn readable(error: DriverError) -> DriverError {
    let (DriverKind::InvalidResponse { .. }, Some(reply)) = (&*error.kind, error.server_response())
    else {
        return error;
    };
    match bson::deserialize_from_slice(reply.as_bytes()) {
        Ok(Utf8Lossy(failure)) => DriverKind::Command(failure).into(),
        Err(_) => error,
    }
}

/// Whether the driver waited for a server for as long as it may.
pub fn found_no_server(error: &Error) -> bool {
    failed_selection(error).is_some()
}

/// Such an error as a call without a transaction gets it, which is not marked as transient.
pub fn no_server_outside_transaction(error: &Error) -> Option<Error> {
    let source = failed_selection(error)?.clone();
    Some(Error::new(error.kind(), error.message()).with_source(source))
}

fn failed_selection(error: &Error) -> Option<&DriverError> {
    let source = std::error::Error::source(error)?.downcast_ref::<DriverError>();
    source.filter(|source| matches!(*source.kind, DriverKind::ServerSelection { .. }))
}

/// Whether nothing can be said of the other writes after this error.
pub fn spoils_batch(error: &Error) -> bool {
    error.kind() == ErrorKind::OutcomeUnknown || error.is_transient()
}

/// Whether another attempt at a read could succeed.
pub fn is_retryable_read(error: &DriverError) -> bool {
    match &*error.kind {
        DriverKind::Io(_) | DriverKind::ConnectionPoolCleared { .. } => true,
        DriverKind::Command(failure) => UNAVAILABLE.contains(&failure.code),
        _ => false,
    }
}

fn is_doubtful(error: &DriverError, effect: Effect) -> bool {
    if error.contains_label(UNKNOWN_TRANSACTION_COMMIT_RESULT) {
        return true;
    }
    let may_hide_first = |code, is_of_one_write: bool| match effect {
        Effect::Read | Effect::Write(Sent::Once) | Effect::Commit(Sent::Once) => false,
        Effect::Commit(_) => true,
        // These two come from running the write, which a server does at most once.
        Effect::Write(Sent::Again) if !is_of_one_write => {
            !matches!(code, DUPLICATE_KEY | FAILED_VALIDATION)
        }
        Effect::Write(_) => !is_about_the_write(code),
    };
    match &*error.kind {
        // The driver reports this label only if no earlier attempt was in doubt.
        DriverKind::Command(_) if error.contains_label(NO_WRITES_PERFORMED) => {
            matches!(effect, Effect::Commit(_))
        }
        // The server turned the command away before it ran. A commit is worth sending again.
        DriverKind::Command(_) if is_turned_away(error) => {
            effect != Effect::Write(Sent::Once) && effect != Effect::Read
        }
        DriverKind::Command(failure) => {
            is_inconclusive(failure.code)
                || error.contains_label(RETRYABLE_WRITE_ERROR)
                || may_hide_first(failure.code, false)
        }
        DriverKind::Write(WriteFailure::WriteError(failure)) => {
            is_inconclusive(failure.code) || may_hide_first(failure.code, true)
        }
        DriverKind::InvalidArgument { .. }
        | DriverKind::Authentication { .. }
        | DriverKind::DnsResolve { .. }
        | DriverKind::ServerSelection { .. }
        | DriverKind::SessionsNotSupported
        | DriverKind::InvalidTlsConfig { .. }
        | DriverKind::Transaction { .. }
        | DriverKind::IncompatibleServer { .. }
        | DriverKind::Shutdown => false,
        _ => true,
    }
}

fn is_turned_away(error: &DriverError) -> bool {
    error.contains_label(SYSTEM_OVERLOADED_ERROR) && error.contains_label(RETRYABLE_ERROR)
}

fn outcome_unknown(source: &DriverError) -> Error {
    match server_failure(source) {
        Some((code, message)) if IMPOSSIBLE_CONCERN.contains(&code) => {
            let message = format!("the write concern cannot be met: {message}");
            Error::new(ErrorKind::OutcomeUnknown, message).with_code(code).lasting()
        }
        Some((code, message)) => Error::new(ErrorKind::OutcomeUnknown, message).with_code(code),
        None => Error::new(ErrorKind::OutcomeUnknown, reason(source)),
    }
}

/// An error that is not about any command.
pub fn describe_driver_error(source: DriverError) -> Error {
    describe(&source, "").with_source(source)
}

fn describe(source: &DriverError, collection: &str) -> Error {
    let kind = match (server_failure(source), &*source.kind) {
        (Some((DUPLICATE_KEY, message)), _) => return duplicate_key(collection, message),
        (Some((FAILED_VALIDATION, _)), _) => return validation::failure(collection, source),
        (Some((code, message)), _) if source.contains_label(SYSTEM_OVERLOADED_ERROR) => {
            return Error::new(ErrorKind::Overloaded, message).with_code(code);
        }
        (Some((code, message)), _) if UNAVAILABLE.contains(&code) => {
            return Error::new(ErrorKind::Connection, message).with_code(code);
        }
        (Some((code, message)), _) => return Error::server(code, message),
        (_, DriverKind::Authentication { .. }) => {
            let message = format!("the server refused the credentials: {}", source.kind);
            return Error::server(18, message);
        }
        (_, DriverKind::InvalidArgument { .. } | DriverKind::InvalidTlsConfig { .. }) => {
            ErrorKind::InvalidInput
        }
        (
            _,
            DriverKind::Io(_)
            | DriverKind::ConnectionPoolCleared { .. }
            | DriverKind::DnsResolve { .. }
            | DriverKind::ServerSelection { .. }
            | DriverKind::Shutdown,
        ) => ErrorKind::Connection,
        (_, DriverKind::Transaction { .. }) => ErrorKind::Transaction,
        (_, DriverKind::IncompatibleServer { .. }) => ErrorKind::Unsupported,
        _ => ErrorKind::Server,
    };
    Error::new(kind, reason(source))
}

fn reason(source: &DriverError) -> String {
    match &*source.kind {
        // The driver's text for these lists each refusal, with the documents' values.
        DriverKind::InsertMany(_) | DriverKind::BulkWrite(_) => {
            "the server's answer to a batch was cut short".to_owned()
        }
        DriverKind::ServerSelection { message, .. } => format!("no server is available: {message}"),
        other => other.to_string(),
    }
}

/// The code and message with which the server failed a command, a write or a write concern.
fn server_failure(error: &DriverError) -> Option<(i32, &str)> {
    let concern = match &*error.kind {
        DriverKind::Command(failure) => return Some((failure.code, &failure.message)),
        DriverKind::Write(WriteFailure::WriteError(failure)) => {
            return Some((failure.code, &failure.message));
        }
        DriverKind::Write(WriteFailure::WriteConcernError(concern)) => concern,
        DriverKind::InsertMany(batch) => batch.write_concern_error.as_ref()?,
        DriverKind::BulkWrite(batch) => batch.write_concern_errors.first()?,
        _ => return None,
    };
    Some((concern.code, &concern.message))
}

fn duplicate_key(collection: &str, message: &str) -> Error {
    match index_name(collection, message) {
        Some(index) => Error::duplicate_key(collection, index),
        None => Error::server(DUPLICATE_KEY, format!("duplicate key in `{collection}`")),
    }
}

/// The server names the index only in its message, which ends with the clashing values:
/// `… collection: db.name index: name[ collation: {…}] dup key: {…}`. So each part is taken at
/// its first occurrence, before any value.
fn index_name<'a>(collection: &str, message: &'a str) -> Option<&'a str> {
    let (_, namespace) = message.split_once("duplicate key error collection: ")?;
    let (_, rest) = namespace.split_once('.')?;
    let rest = rest.strip_prefix(collection).unwrap_or(rest);
    // A clustered collection has no index on `_id` to name.
    if rest.starts_with(" dup key: {") {
        return Some("_id_");
    }
    let (_, rest) = rest.split_once(" index: ")?;
    let (rest, _) = rest.split_once(" dup key: {")?;
    Some(rest.split_once(" collation: {").map_or(rest, |(name, _)| name))
}

pub fn too_large(what: &str) -> Error {
    Error::server(TOO_LARGE, format!("{what} is larger than the 16 MiB that MongoDB accepts"))
}

pub fn malformed_reply(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::new(ErrorKind::Server, "a message to or from the server is malformed").with_source(error)
}

#[cfg(test)]
mod tests {
    use super::index_name;

    #[test]
    fn values_and_names_do_not_mislead_the_search_for_the_index() {
        let value = r#"dup key: { a: "duplicate key error collection: x.y index: b dup key: { collation: {" }"#;
        let message =
            |rest| format!("Plan error :: E11000 duplicate key error collection: {rest} {value}");
        assert_eq!(index_name("c", &message("d.c index: a_1")), Some("a_1"));
        assert_eq!(
            index_name("c", &message("d.c index: my index collation: { }")),
            Some("my index")
        );
        assert_eq!(index_name("c index: z", &message("d.c index: z index: a_1")), Some("a_1"));
        assert_eq!(index_name("c", &message("d.c")), Some("_id_"));
        assert_eq!(index_name("c", ""), None);
    }
}
