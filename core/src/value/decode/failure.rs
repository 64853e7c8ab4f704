//! Why a value did not decode, and where it is.

use std::fmt;

use serde::de;

pub(super) type Result<T> = std::result::Result<T, Failure>;

/// Has the size of a pointer, so that a success stays small.
#[derive(Debug)]
pub(in crate::value) struct Failure(Box<Details>);

#[derive(Debug)]
struct Details {
    message: String,
    /// As in `.lines[2].price`. It grows as the failure is passed outwards.
    path: String,
}

#[cold]
pub(super) fn malformed() -> Failure {
    de::Error::custom("malformed BSON")
}

impl Failure {
    pub(in crate::value) fn path(&self) -> &str {
        self.0.path.strip_prefix('.').unwrap_or(&self.0.path)
    }

    #[cold]
    pub(super) fn in_field(mut self, name: &str) -> Self {
        self.0.path.insert_str(0, &format!(".{name}"));
        self
    }

    #[cold]
    pub(super) fn in_element(mut self, position: &str) -> Self {
        self.0.path.insert_str(0, &format!("[{position}]"));
        self
    }
}

impl de::Error for Failure {
    #[cold]
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(Box::new(Details { message: message.to_string(), path: String::new() }))
    }

    #[cold]
    fn missing_field(name: &'static str) -> Self {
        Self::custom(format_args!("missing field `{name}`")).in_field(name)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Failure {}
