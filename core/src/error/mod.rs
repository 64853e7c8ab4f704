//! The one error type, and the report of a batch that it can carry.

mod making;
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

/// The one error type of atomdoc. Match on its [`kind`](Self::kind) to decide what to do. Its
/// message never shows credentials.
///
/// ```
/// # atomdoc_sample::example!(users => {
/// // Ada has the email `ada@example.com`.
/// let update = User::update().set(User::EMAIL, "ada@example.com");
/// let error = users.update_one(User::by_id(2), update).await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::DuplicateKey);
/// assert_eq!(error.fields(), ["email"]);
/// # });
/// ```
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

    /// The stored names of the fields that caused the error, so that a form can mark them. They are
    /// the fields of a duplicate key, without the tenant, or the fields that a validator refused.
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
