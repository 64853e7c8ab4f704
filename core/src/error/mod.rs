//! The one error type, and the report of a batch that it can carry.

mod report;

use std::{fmt, sync::Arc};

use bson::{RawDocument, RawDocumentBuf};
pub use report::WriteReport;

/// The result of any atomdoc call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in the terms that a caller acts on. The same on every backend.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A unique index already holds the value. [`Error::index`] and [`Error::fields`] name it.
    DuplicateKey,
    /// The document changed after it was read.
    VersionConflict,
    /// No document matched, and one was required.
    NotFound,
    /// The document exists, but a condition of the write does not hold. Nothing was written.
    PreconditionFailed,
    /// The write would break a declared invariant. [`Error::rules`] names each.
    Invariant,
    /// Another transaction wrote the same document or unique key.
    WriteConflict,
    /// The write may or may not have been applied. Repeat it only if repeating is safe.
    OutcomeUnknown,
    /// A stored document does not fit its type. See [`Error::path`] and [`Error::document`].
    Decode,
    /// The backend does not implement an operator. [`Error::operator`] names it.
    Unsupported,
    /// A size, a depth or a count is past a limit.
    Limit,
    /// A URL, a value, a filter or an update was refused before anything was sent.
    InvalidInput,
    /// The stored indexes, validator or record of migrations are not what the code declares.
    Schema,
    /// No server could be reached. Nothing was written.
    Connection,
    /// The server refused the credentials, or the user lacks a privilege.
    Authentication,
    /// The time ran out, and nothing was written.
    Timeout,
    /// The server is too busy, or no connection of an application's own pool came free. Nothing
    /// was written. Try again later.
    Overloaded,
    /// The transaction has ended, or the deployment has no transactions.
    Transaction,
    /// An `on_change` hook failed with an error of its own type. [`Error::downcast_ref`] gives it.
    Hook,
    /// A runner of migrations lost its lock, and stopped. Another may be running them.
    LeaseLost,
    /// Any other refusal by the server. [`Error::code`] says which.
    Server,
}

/// The one error type of atomdoc. Its message never shows credentials.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    code: Option<i32>,
    /// The index, field path or operator, according to the kind.
    subject: Option<String>,
    fields: Vec<String>,
    clauses: Vec<usize>,
    rules: Vec<&'static str>,
    document: Option<RawDocumentBuf>,
    clash: Option<RawDocumentBuf>,
    report: Option<WriteReport>,
    transient: bool,
    lasting: bool,
    partial: bool,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// MongoDB's error code, which the memory backend gives too.
    pub fn code(&self) -> Option<i32> {
        self.0.code
    }

    /// The name of the index that refused a duplicate key.
    pub fn index(&self) -> Option<&str> {
        self.subject_of(ErrorKind::DuplicateKey)
    }

    /// The stored names of the fields that a form should mark: those of a duplicate key, without the
    /// tenant, or those that a validator refused.
    pub fn fields(&self) -> &[String] {
        &self.0.fields
    }

    /// The name of the first invariant that a write would have broken.
    pub fn rule(&self) -> Option<&str> {
        self.0.rules.first().copied()
    }

    /// The names of all the invariants that a write would have broken.
    pub fn rules(&self) -> &[&'static str] {
        &self.0.rules
    }

    /// The error that a hook returned, if it is an `E`.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.0.source.as_deref()?.downcast_ref()
    }

    /// The operator, stage or option that the backend does not support.
    pub fn operator(&self) -> Option<&str> {
        self.subject_of(ErrorKind::Unsupported)
    }

    /// The path of the field that did not decode, such as `lines[1].quantity`.
    pub fn path(&self) -> Option<&str> {
        self.subject_of(ErrorKind::Decode)
    }

    /// The document that did not decode. After `find_one_and_delete` this is its only copy.
    pub fn document(&self) -> Option<&RawDocument> {
        self.0.document.as_deref()
    }

    /// What a failed `bulk` or `insert_many` is known to have done, with each error by position.
    pub fn report(&self) -> Option<&WriteReport> {
        self.0.report.as_ref()
    }

    /// Whether a write to several documents may have changed some of them before it failed.
    pub fn is_partial(&self) -> bool {
        self.0.partial
    }

    /// Whether the transaction that met this error could succeed if it ran again.
    pub fn is_transient(&self) -> bool {
        self.0.transient
    }

    fn subject_of(&self, kind: ErrorKind) -> Option<&str> {
        self.0.subject.as_deref().filter(|_| self.0.kind == kind)
    }
}

/// Constructors, for those who implement or wrap a [`Backend`](crate::backend::Backend).
impl Error {
    /// An error that has no server code.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            code: None,
            subject: None,
            fields: Vec::new(),
            clauses: Vec::new(),
            rules: Vec::new(),
            document: None,
            clash: None,
            report: None,
            transient: false,
            lasting: false,
            partial: false,
            source: None,
        }))
    }

    /// A refusal by the server, or by a backend that answers as it does. The code sets the kind.
    pub fn server(code: i32, message: impl Into<String>) -> Self {
        let kind = match code {
            11000 => ErrorKind::DuplicateKey,
            24 | 112 => ErrorKind::WriteConflict,
            121 => ErrorKind::Invariant,
            15 | 34 | 10334 | 17419 | 17420 => ErrorKind::Limit,
            85 | 86 => ErrorKind::Schema,
            13 | 18 => ErrorKind::Authentication,
            50 => ErrorKind::Timeout,
            462 => ErrorKind::Overloaded,
            251 | 263 => ErrorKind::Transaction,
            _ => ErrorKind::Server,
        };
        Self::new(kind, message).with_code(code)
    }

    /// A duplicate key. The message leaves the values out, because messages reach logs.
    pub fn duplicate_key(collection: &str, index: &str) -> Self {
        Self::server(11000, "").in_index(collection, index)
    }

    /// A write that the collection's validator refused. If the validator is an `$and`, `clauses`
    /// are the positions of those that do not hold.
    pub fn failed_validation(collection: &str, clauses: impl IntoIterator<Item = usize>) -> Self {
        let mut error =
            Self::server(121, format!("the validator of `{collection}` refused the write"));
        error.0.clauses.extend(clauses);
        error
    }

    /// Names the fields that a validator refused.
    pub fn refusing(mut self, mut fields: Vec<String>) -> Self {
        fields.sort();
        fields.dedup();
        if !fields.is_empty() {
            self.0.message += &format!(" at `{}`", fields.join("`, `"));
        }
        self.with_fields(fields)
    }

    /// An operator, stage or option that the backend does not implement.
    pub fn unsupported(operator: &str) -> Self {
        let message = format!("`{operator}` is not supported by this backend");
        Self::new(ErrorKind::Unsupported, message).about(operator)
    }

    /// A transaction that the server aborted for its age. It is not transient, because another
    /// attempt would most likely wait for the same thing.
    pub fn outlived() -> Self {
        let message = format!("the server ended the transaction for its age; {LIKELY_WAIT}");
        Self::server(251, message)
    }

    /// A call on a database after [`close`](crate::Database::close).
    pub fn closed() -> Self {
        Self::new(ErrorKind::Connection, "the database has been closed")
    }

    /// The first position that was given to [`Error::failed_validation`].
    pub fn failed_clause(&self) -> Option<usize> {
        self.0.clauses.first().copied()
    }

    /// The message, without the code and the warnings that printing adds.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Adds the `keyPattern` and the `keyValue` of a duplicate key. They are never printed.
    #[doc(hidden)]
    pub fn with_clash(mut self, clash: RawDocumentBuf) -> Self {
        self.0.clash = Some(clash);
        self
    }

    /// What was given to [`Error::with_clash`]. Only the memory backend gives it.
    #[doc(hidden)]
    pub fn clash(&self) -> Option<&RawDocument> {
        self.0.clash.as_deref()
    }

    /// Adds the server's code and keeps the kind.
    pub fn with_code(mut self, code: i32) -> Self {
        self.0.code = Some(code);
        self
    }

    /// Adds the error that caused this one.
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    /// Starts the message with what was being done, and keeps everything else.
    pub fn context(mut self, what: &str) -> Self {
        self.0.message = format!("{what}: {}", self.0.message);
        self
    }

    /// Marks the error as MongoDB's `TransientTransactionError` label does.
    pub fn transient(mut self) -> Self {
        self.0.transient = true;
        self
    }

    /// Marks an error that trying again would not cure, such as a write concern that cannot be met.
    pub fn lasting(mut self) -> Self {
        self.0.lasting = true;
        self
    }
}

/// Why a transaction usually runs out of time.
const LIKELY_WAIT: &str = "its body may have awaited a spawned task that writes a document which \
                           the transaction holds";

impl Error {
    pub(crate) fn is_outlived(&self) -> bool {
        self.code() == Some(251) && !self.is_transient()
    }

    pub(crate) fn body_timed_out() -> Self {
        let message = format!("the transaction timed out and was rolled back; {LIKELY_WAIT}");
        Self::new(ErrorKind::Timeout, message)
    }

    pub(crate) fn is_lasting(&self) -> bool {
        self.0.lasting
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn not_found() -> Self {
        Self::new(ErrorKind::NotFound, "no document matched")
    }

    pub(crate) fn decode(path: &str, reason: &dyn fmt::Display, document: &RawDocument) -> Self {
        let mut error = Self::new(ErrorKind::Decode, reason.to_string()).about(path);
        error.0.document = Some(document.to_owned());
        error
    }

    /// Moves an error from decoding a lone value to where that value stands in its document.
    pub(crate) fn in_field(self, field: &str, document: &RawDocument) -> Self {
        let Some(within) = self.path() else { return self };
        let path = format!("{field}{}", within.strip_prefix('v').unwrap_or(within));
        Self::decode(path.trim_start_matches('.'), &self.0.message, document)
    }

    /// Turns an error from decoding into the refusal to store that value.
    pub(crate) fn unreadable(self) -> Self {
        let path = self.path().map_or("", |path| path.strip_prefix("v.").unwrap_or(path));
        let place = if matches!(path, "" | "v") { String::new() } else { format!(" at `{path}`") };
        Self::invalid(format!(
            "the value could be stored but not read back{place}: {}; give that part a \
             `#[serde(with = \"…\")]` that stores it in another form",
            self.0.message
        ))
    }

    /// Every position that was given to [`Error::failed_validation`].
    #[doc(hidden)]
    pub fn failed_clauses(&self) -> &[usize] {
        &self.0.clauses
    }

    pub(crate) fn breaking(mut self, rules: Vec<&'static str>) -> Self {
        let noun = if rules.len() == 1 { "invariant" } else { "invariants" };
        self.0.message = format!("the write would break the {noun} `{}`", rules.join("`, `"));
        self.0.rules = rules;
        self
    }

    pub(crate) fn in_index(mut self, collection: &str, index: &str) -> Self {
        self.0.message = format!("duplicate key in the index `{index}` of `{collection}`");
        self.about(index)
    }

    pub(crate) fn with_fields(mut self, fields: Vec<String>) -> Self {
        self.0.fields = fields;
        self
    }

    /// Ends the message with what may help.
    pub(crate) fn advising(mut self, advice: &str) -> Self {
        self.0.message = format!("{}; {advice}", self.0.message);
        self
    }

    /// What a hook returned. An error of ours keeps its kind.
    pub(crate) fn of_hook(error: Box<dyn std::error::Error + Send + Sync>) -> Self {
        error.downcast().map(|ours| *ours).unwrap_or_else(|other| {
            let mut error = Self::new(ErrorKind::Hook, other.to_string());
            error.0.source = Some(other.into());
            error
        })
    }

    /// Leaves in the report of a batch only what was refused, because the rest has been undone.
    pub(crate) fn rolled_back(mut self) -> Self {
        if let Some(report) = &mut self.0.report {
            let errors = std::mem::take(&mut report.errors);
            *report = WriteReport { errors, ..WriteReport::default() };
        }
        self
    }

    pub(crate) fn partial(mut self, partial: bool) -> Self {
        self.0.partial |= partial;
        self
    }

    pub(crate) fn with_report(mut self, report: WriteReport) -> Self {
        self.0.report = Some(report);
        self
    }

    fn about(mut self, subject: impl Into<String>) -> Self {
        self.0.subject = Some(subject.into());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path() {
            Some("") => f.write_str("a stored document does not decode: ")?,
            Some(path) => write!(f, "a stored document does not decode at `{path}`: ")?,
            None => {}
        }
        f.write_str(&self.0.message)?;
        if let Some(code) = self.0.code {
            write!(f, " (code {code})")?;
        }
        if self.0.kind == ErrorKind::OutcomeUnknown {
            f.write_str("; the write may have been applied")
        } else if self.0.partial {
            f.write_str("; part of the write may have been applied")
        } else {
            Ok(())
        }
    }
}

// `main` and `unwrap` print this, so it leaves out the document and the source, which hold values.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
