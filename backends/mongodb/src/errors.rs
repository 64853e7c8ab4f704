//! From the driver's errors to ours, and above all: may the write have happened?

use std::cell::Cell;

use atomdoc_core::{Error, ErrorKind, Result};
use bson::{Document, RawDocument};
use mongodb::{
    error::{
        Error as DriverError, ErrorKind as DriverKind, NO_WRITES_PERFORMED, RETRYABLE_WRITE_ERROR,
        TRANSIENT_TRANSACTION_ERROR, UNKNOWN_TRANSACTION_COMMIT_RESULT, WriteError, WriteFailure,
    },
    event::{EventHandler, cmap::CmapEvent},
};

use crate::{call::Call, finish::finish};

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

/// What the command that failed could have done.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Read,
    Write,
    /// A write that the driver sent again, so that the error is not that of the first attempt.
    Resent,
    Commit,
}

impl Call<'_> {
    /// The error of a command that failed as a whole.
    pub fn failed(self, source: DriverError, effect: Effect) -> Error {
        let error = describe(&source, self.collection);
        let doubtful = is_doubtful(&source, effect);
        let in_transaction = self.session.is_some() && effect != Effect::Commit;
        let error =
            if source.contains_label(TRANSIENT_TRANSACTION_ERROR) || doubtful && in_transaction {
                error.transient()
            } else if doubtful && effect != Effect::Read {
                outcome_unknown(&source)
            } else {
                error
            };
        error.with_source(source)
    }

    /// The error of one write in a batch. It is `Err` if it puts the whole batch in doubt.
    pub fn refused(self, refusal: WriteError) -> Result<Error> {
        let failure = DriverKind::Write(WriteFailure::WriteError(refusal));
        let error = self.failed(failure.into(), Effect::Write);
        if spoils_batch(&error) { Err(error) } else { Ok(error) }
    }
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
    match &*error.kind {
        // The driver reports this label only if no earlier attempt was in doubt.
        DriverKind::Command(_) if error.contains_label(NO_WRITES_PERFORMED) => {
            effect == Effect::Commit
        }
        DriverKind::Command(failure) => {
            // These two come from running the write, which a server does at most once.
            let ran = matches!(failure.code, DUPLICATE_KEY | FAILED_VALIDATION);
            is_inconclusive(failure.code)
                || error.contains_label(RETRYABLE_WRITE_ERROR)
                || effect == Effect::Resent && !ran
        }
        DriverKind::Write(WriteFailure::WriteError(failure)) => is_inconclusive(failure.code),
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

fn outcome_unknown(source: &DriverError) -> Error {
    match server_failure(source) {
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
        (Some((FAILED_VALIDATION, _)), _) => {
            return Error::failed_validation(collection, failed_clause(source));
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
    let (_, rest) = rest.strip_prefix(collection).unwrap_or(rest).split_once(" index: ")?;
    let (rest, _) = rest.split_once(" dup key: {")?;
    Some(rest.split_once(" collation: {").map_or(rest, |(name, _)| name))
}

fn failed_clause(error: &DriverError) -> Option<usize> {
    let first_of = |info: &Document| {
        let details = info.get_document("details").ok()?;
        details.get_str("operatorName").ok().filter(|name| *name == "$and")?;
        let clause = details.get_array("clausesNotSatisfied").ok()?.first()?.as_document()?;
        usize::try_from(clause.get_i32("index").ok()?).ok()
    };
    match &*error.kind {
        DriverKind::Write(WriteFailure::WriteError(failure)) => first_of(failure.details.as_ref()?),
        _ => {
            let info: &RawDocument = error.server_response()?.get_document("errInfo").ok()?;
            first_of(&Document::try_from(info).ok()?)
        }
    }
}

pub fn too_large(what: &str) -> Error {
    Error::server(10334, format!("{what} is larger than the 16 MiB that MongoDB accepts"))
}

pub fn malformed_reply(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::new(ErrorKind::Server, "a message to or from the server is malformed").with_source(error)
}

tokio::task_local! {
    static ATTEMPTS: Cell<u32>;
}

/// The driver does not say whether it sent a write again, but each attempt asks for a connection,
/// and does so in the caller's task.
pub fn count_attempts() -> EventHandler<CmapEvent> {
    EventHandler::callback(|event| {
        if let CmapEvent::ConnectionCheckoutStarted(_) = event {
            _ = ATTEMPTS.try_with(|attempts| attempts.set(attempts.get() + 1));
        }
    })
}

/// A failed write of the driver's.
pub struct Failure {
    pub error: DriverError,
    pub effect: Effect,
}

/// Runs one write of the driver's, which may send it twice.
pub async fn attempt<T: Send + 'static>(
    write: impl Future<Output = mongodb::error::Result<T>> + Send + 'static,
) -> Result<T, Failure> {
    let counted = async {
        write.await.map_err(|error| {
            let resent = ATTEMPTS.with(Cell::get) > 1;
            Failure { error, effect: if resent { Effect::Resent } else { Effect::Write } }
        })
    };
    finish(ATTEMPTS.scope(Cell::new(0), counted)).await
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
        assert_eq!(index_name("c", ""), None);
    }
}
