//! A small document as URL-safe text, for positions that leave the process and come back.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use bson::{RawDocument, RawDocumentBuf};

use super::check_bson;
use crate::error::{Error, ErrorKind, Result};

const MAX_BYTES: usize = 32 * 1024;
const MAX_DEPTH: usize = 32;

/// Its bytes are a hash of what it is for, the document, and a checksum of both. Neither is a
/// signature: whoever reads the document must treat it as a user's input.
#[derive(Clone, PartialEq)]
pub(crate) struct Token {
    purpose: [u8; 4],
    document: RawDocumentBuf,
}

fn hash(bytes: &[u8]) -> [u8; 4] {
    crc32fast::hash(bytes).to_le_bytes()
}

impl Token {
    pub(crate) fn new(purpose: &[u8], document: RawDocumentBuf) -> Result<Self> {
        if document.as_bytes().len() > MAX_BYTES {
            let message = format!("a position cannot hold more than {MAX_BYTES} bytes");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        check_bson(&document, MAX_DEPTH)?;
        Ok(Self { purpose: hash(purpose), document })
    }

    /// The document, if the token was made for this purpose.
    pub(crate) fn open(&self, purpose: &[u8]) -> Option<&RawDocument> {
        (self.purpose == hash(purpose)).then_some(&self.document)
    }

    pub(crate) fn to_text(&self) -> String {
        let body = [&self.purpose, self.document.as_bytes()].concat();
        URL_SAFE_NO_PAD.encode([&body[..], &hash(&body)].concat())
    }

    pub(crate) fn from_text(text: &str) -> Option<Self> {
        if text.len() > 2 * MAX_BYTES {
            return None;
        }
        let bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
        let (body, _) = bytes.split_last_chunk().filter(|(body, sum)| hash(body) == **sum)?;
        let (purpose, document) = body.split_first_chunk()?;
        let document = RawDocumentBuf::from_bytes(document.to_vec()).ok()?;
        Some(Self { purpose: *purpose, ..Self::new(&[], document).ok()? })
    }
}

/// Makes a newtype around a [`Token`] print, parse and serialize as its text.
macro_rules! token {
    ($type:ident, $name:literal) => {
        impl $type {
            fn malformed() -> $crate::error::Error {
                $crate::error::Error::invalid(concat!("the ", $name, " is malformed"))
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.0.to_text())
            }
        }

        debug_as_display!([] $type);

        impl std::str::FromStr for $type {
            type Err = $crate::error::Error;

            fn from_str(text: &str) -> $crate::error::Result<Self> {
                $crate::value::Token::from_text(text).map(Self).ok_or_else(Self::malformed)
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

pub(crate) use token;
