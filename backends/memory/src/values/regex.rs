use std::sync::Arc;

use atomdoc_core::{Error, Result};
use pcre2::bytes::RegexBuilder;

use crate::current::check_time;

const MAX_PATTERN_BYTES: usize = 32_764;

/// A regular expression on PCRE2, the library that the server uses.
#[derive(Debug, Clone)]
pub struct Regex(Arc<pcre2::bytes::Regex>);

impl Regex {
    /// Fails with 51108 on a bad option, 2 on a NUL and 51091 on a bad pattern.
    pub fn new(pattern: &str, options: &str) -> Result<Self> {
        if pattern.contains('\0') || options.contains('\0') {
            return Err(Error::server(2, "a regular expression cannot contain a NUL byte"));
        }
        let mut builder = RegexBuilder::new();
        builder.utf(true);
        for option in options.chars() {
            match option {
                'i' => builder.caseless(true),
                'm' => builder.multi_line(true),
                's' => builder.dotall(true),
                'x' => builder.extended(true),
                'u' => continue,
                _ => return Err(Error::server(51108, format!("invalid regex option `{option}`"))),
            };
        }
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(Error::server(51091, "the regular expression is too long"));
        }
        match builder.build(pattern) {
            Ok(compiled) => Ok(Self(Arc::new(compiled))),
            Err(error) => Err(Error::server(51091, format!("invalid regular expression: {error}"))),
        }
    }

    pub fn is_match(&self, text: &[u8]) -> Result<bool> {
        check_time()?;
        self.0.is_match(text).map_err(Self::failure)
    }

    /// For captures. Its errors go through [`Regex::failure`].
    pub fn compiled(&self) -> &pcre2::bytes::Regex {
        &self.0
    }

    /// The error of a match that passed PCRE2's limit on backtracking.
    pub fn failure(error: pcre2::Error) -> Error {
        let message = format!("the regular expression gave up: {error}");
        Error::new(atomdoc_core::ErrorKind::Limit, message).with_code(51156)
    }
}
