//! The one error type, and the report of a batch that it can carry.

mod kind;
mod making;
mod report;

use std::{fmt, sync::Arc};

use bson::{RawDocument, RawDocumentBuf};
pub use kind::ErrorKind;
pub use report::WriteReport;

/// The result of any atomdoc call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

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
