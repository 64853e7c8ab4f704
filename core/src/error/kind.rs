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
