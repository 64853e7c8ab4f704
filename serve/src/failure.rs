//! Errors as MongoDB words them, since programs read the codes, the labels and some of the text.

use atomdoc_core::{Error, ErrorKind};
use bson::{Bson, RawArrayBuf, RawBsonRef, RawDocumentBuf, raw::cstr, rawdoc};

use crate::{arguments::fields, call::count};

/// `ConnectionError`. Drivers do not retry after it, and a test's fault stands for a failure that
/// has outlasted their retry.
const CONNECTION_ERROR: i32 = 384;
const NO_SUCH_TRANSACTION: i32 = 251;

/// The longest value that a message quotes, in characters.
const MAX_QUOTED: usize = 160;

const NAMES: &str = "2 BadValue 8 UnknownError 9 FailedToParse 13 Unauthorized 14 TypeMismatch \
    15 Overflow 16 InvalidLength 20 IllegalOperation 22 InvalidBSON 24 LockTimeout \
    26 NamespaceNotFound 27 IndexNotFound 28 PathNotViable 40 ConflictingUpdateOperators \
    43 CursorNotFound 47 NoMatchingDocument 48 NamespaceExists 50 MaxTimeMSExpired \
    52 DollarPrefixedFieldName 53 InvalidIdField 56 EmptyFieldName 59 CommandNotFound \
    66 ImmutableField 67 CannotCreateIndex 72 InvalidOptions 73 InvalidNamespace \
    79 UnknownReplWriteConcern 85 IndexOptionsConflict 86 IndexKeySpecsConflict \
    100 UnsatisfiableWriteConcern 112 WriteConflict 121 DocumentValidationFailure \
    146 ExceededMemoryLimit 168 InvalidPipelineOperator 171 CannotIndexParallelArrays \
    197 InvalidIndexSpecificationOption 224 QueryFeatureNotAllowed 225 TransactionTooOld \
    237 CursorKilled 238 NotImplemented 241 ConversionFailure 251 NoSuchTransaction \
    256 TransactionCommitted 260 InvalidResumeToken 263 OperationNotSupportedInTransaction \
    280 ChangeStreamFatalError 286 ChangeStreamHistoryLost 291 NoQueryExecutionPlans \
    292 CursorInUse 384 ConnectionError 10334 BSONObjectTooLarge 11000 DuplicateKey \
    11601 Interrupted 40414 IDLFailedToParse 40415 IDLUnknownField";

/// The reply of a command that failed as a whole.
pub fn reply(error: &Error, command: &str, namespace: &str) -> RawDocumentBuf {
    let mut reply = rawdoc! { "ok": 0.0 };
    append(&mut reply, error, namespace);
    let is_in_doubt = error.kind() == ErrorKind::OutcomeUnknown;
    let labels = [
        ("TransientTransactionError", error.is_transient() || code(error) == NO_SUCH_TRANSACTION),
        ("UnknownTransactionCommitResult", is_in_doubt && command == "commitTransaction"),
        ("NoWritesPerformed", error.kind() == ErrorKind::Connection && !error.is_transient()),
    ];
    let labels = RawArrayBuf::from_iter(labels.iter().filter(|it| it.1).map(|it| it.0));
    if !labels.is_empty() {
        reply.append(cstr!("errorLabels"), labels);
    }
    reply
}

/// Adds the code, the message and the details.
pub fn append(to: &mut RawDocumentBuf, error: &Error, namespace: &str) {
    let code = code(error);
    let number = code.to_string();
    let name = NAMES.split(' ').skip_while(|word| *word != number).nth(1);
    to.append(cstr!("code"), code);
    to.append(cstr!("codeName"), name.map_or_else(|| format!("Location{code}"), Into::into));
    to.append(cstr!("errmsg"), message(error, namespace));
    error.clash().into_iter().flatten().flatten().for_each(|(name, value)| to.append(name, value));
    if error.kind() == ErrorKind::Invariant {
        to.append(cstr!("errInfo"), rawdoc! { "details": refusal(error) });
    }
}

/// Which clauses and fields failed validation, as a shorter form of MongoDB's `errInfo.details`.
fn refusal(error: &Error) -> RawDocumentBuf {
    let clauses = error.failed_clauses().iter().map(|at| rawdoc! { "index": count(*at) });
    let fields = error.fields().iter().map(|path| rawdoc! { "propertyName": path.as_str() });
    rawdoc! {
        "operatorName": if error.failed_clauses().is_empty() { "$jsonSchema" } else { "$and" },
        "clausesNotSatisfied": RawArrayBuf::from_iter(clauses),
        "propertiesNotSatisfied": RawArrayBuf::from_iter(fields),
    }
}

pub fn code(error: &Error) -> i32 {
    error.code().unwrap_or(match error.kind() {
        ErrorKind::Connection | ErrorKind::OutcomeUnknown => CONNECTION_ERROR,
        ErrorKind::Unsupported => 238,
        ErrorKind::Limit => 146,
        ErrorKind::InvalidInput => 2,
        ErrorKind::Timeout => 50,
        _ => 8,
    })
}

fn message(error: &Error, namespace: &str) -> String {
    match (error.kind(), error.index(), error.operator()) {
        (ErrorKind::Invariant, ..) => "Document failed validation".into(),
        (_, Some(index), _) => {
            let values = error.clash().and_then(|it| it.get_document("keyValue").ok());
            let values = values.into_iter().flat_map(fields);
            let values = Vec::from_iter(values.map(|(path, it)| format!("{path}: {}", quote(it))));
            format!(
                "E11000 duplicate key error collection: {namespace} index: {index} dup key: {{ {} }}",
                values.join(", ")
            )
        }
        (_, _, Some(feature)) => format!("`{feature}` is not supported by atomdoc's engine"),
        _ => error.message().into(),
    }
}

/// Shortens a value for the message. The reply has it in full in `keyValue`.
fn quote(value: RawBsonRef<'_>) -> String {
    let text = match value {
        RawBsonRef::Document(_) => "{ ... }".into(),
        RawBsonRef::Array(_) => "[ ... ]".into(),
        _ => Bson::try_from(value).map(|it| it.to_string()).unwrap_or_default(),
    };
    match text.char_indices().nth(MAX_QUOTED) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
