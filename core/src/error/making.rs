//! How backends and the rest of this crate make errors, and add to them.

use std::{fmt, sync::Arc};

use bson::{RawDocument, RawDocumentBuf};

use super::{Details, Error, ErrorKind, WriteReport};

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
    #[doc(hidden)]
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

    /// Takes an error from decoding one value alone, and gives it the path and the document that
    /// the value came from.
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

    /// Wraps a hook's error. An `atomdoc::Error` keeps its kind, and any other gets the kind
    /// `Hook`.
    pub(crate) fn of_hook(error: Box<dyn std::error::Error + Send + Sync>) -> Self {
        error.downcast().map(|ours| *ours).unwrap_or_else(|other| {
            let mut error = Self::new(ErrorKind::Hook, other.to_string());
            error.0.source = Some(other.into());
            error
        })
    }

    /// Removes the counts from a batch's report, because its writes were rolled back. The refusals
    /// stay.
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
