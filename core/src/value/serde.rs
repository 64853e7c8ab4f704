//! Documents, lone values and keys, through the encoder and the decoder.

use std::{any::Any, marker::PhantomData};

use bson::{RawBson, RawBsonRef, RawDocument};
use serde::{
    Deserialize, Serialize, Serializer,
    de::{self, DeserializeOwned, value::BorrowedStrDeserializer},
};

use super::{
    Notes, check_bson,
    decode::decode,
    encode_document,
    keys::Key,
    raw::{self, entries},
};
use crate::error::{Error, Result};

/// A lone value travels as the field of a document.
#[derive(Serialize, Deserialize)]
struct Lone<T> {
    v: T,
}

pub(crate) fn encode_value<T: Serialize>(value: &T) -> Result<RawBson> {
    encode_noting(value, &Notes::default())
}

#[doc(hidden)]
pub fn encode_noting<T: Serialize>(value: &T, notes: &Notes) -> Result<RawBson> {
    let document = encode_document(&Lone { v: value }, notes)?;
    let value = entries(&document).next().transpose()?;
    Ok(value.map_or(RawBson::Null, |(_, value)| value.into()))
}

/// Spares the commonest types of keys and operands the trip through a document.
macro_rules! direct {
    ($($variant:ident($type:ty)),*) => {
        /// As [`encode_noting`].
        pub(crate) fn encode_plain<T: Serialize + 'static>(value: &T, notes: &Notes) -> Result<RawBson> {
            $(if let Some(value) = (value as &dyn Any).downcast_ref::<$type>() {
                return Ok(RawBson::$variant(value.clone()));
            })*
            encode_noting(value, notes)
        }

        /// As [`decode_value`].
        pub(crate) fn decode_plain<T: DeserializeOwned + 'static>(value: RawBsonRef<'_>) -> Result<T> {
            let mut decoded: Option<T> = None;
            $(if let RawBsonRef::$variant(value) = value
                && let Some(decoded) = (&mut decoded as &mut dyn Any).downcast_mut::<Option<$type>>()
            {
                *decoded = Some(value.into());
            })*
            decoded.map_or_else(|| decode_value(value), Ok)
        }
    };
}

direct!(
    ObjectId(bson::oid::ObjectId),
    String(String),
    Int64(i64),
    Int32(i32),
    DateTime(bson::DateTime)
);

/// The name that a map stores `key` under.
pub(crate) fn encode_key<K: Serialize + DeserializeOwned>(key: &K) -> Result<String> {
    struct OneEntry<'a, K>(&'a K);
    impl<K: Serialize> Serialize for OneEntry<'_, K> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_map([(self.0, ())])
        }
    }
    let document = encode_document(&OneEntry(key), &Notes::default())?;
    let name = entries(&document).next().transpose()?.map_or("", |(name, _)| name);
    match K::deserialize(Key(BorrowedStrDeserializer::<de::value::Error>::new(name))) {
        Ok(_) => Ok(name.to_owned()),
        Err(_) => Err(Error::invalid(format!(
            "a `{}` cannot be read back as the key of a map",
            std::any::type_name::<K>()
        ))),
    }
}

/// Decodes a value as serde does for a flattened field: from a buffer, which hides some of what
/// BSON knows.
pub(crate) fn decode_flattened<T: DeserializeOwned>(value: RawBsonRef<'_>) -> Result<T> {
    #[derive(Deserialize)]
    struct Flat<T> {
        #[serde(flatten)]
        inner: T,
    }
    decode_value::<Flat<T>>(value).map(|flat| flat.inner)
}

/// `None` unless the document decodes at the first try. With the value comes whether it may have been
/// read from a form that no filter finds.
pub(crate) fn decode_at_once<T: DeserializeOwned>(document: &RawDocument) -> Option<(T, bool)> {
    with_room_for(document, || decode(PhantomData, document.as_bytes()).ok())
}

pub(crate) fn decode_document<T: DeserializeOwned>(document: &RawDocument) -> Result<T> {
    with_room_for(document, || {
        let decode = |it: &RawDocument| decode(PhantomData, it.as_bytes()).map(|(value, _)| value);
        let decoded =
            decode(document).or_else(|failure| match without_javascript(document.into()) {
                Some(RawBson::Document(plain)) => decode(&plain),
                _ => Err(failure),
            });
        decoded.map_err(|it| Error::decode(it.path(), &without_value(it.to_string()), document))
    })
}

/// The value with an integer for each whole double and null for `undefined`, if it has any.
fn without_javascript(value: RawBsonRef<'_>) -> Option<RawBson> {
    match value {
        RawBsonRef::Double(_) => raw::whole_number(value).map(Into::into),
        RawBsonRef::Undefined => Some(RawBson::Null),
        _ => raw::with_parts(value, |_, part| without_javascript(part)),
    }
}

#[doc(hidden)]
pub fn decode_value<T: DeserializeOwned>(value: RawBsonRef<'_>) -> Result<T> {
    decode_document::<Lone<T>>(&raw::single("v", value)?).map(|lone| lone.v)
}

/// Cuts the stored value out of serde's complaints, because messages reach logs.
fn without_value(mut message: String) -> String {
    let complaints = ["invalid type: ", "invalid value: ", "unknown variant "];
    let complaint = complaints.iter().filter_map(|complaint| message.find(complaint)).min();
    let quote = complaint.and_then(|at| Some(at + message[at..].find(['"', '`'])?));
    if let Some((start, end)) = quote.zip(message.rfind(", expected "))
        && start < end
    {
        message.replace_range(message[..start].trim_end().len()..end, "");
    }
    message
}

/// Unoptimized serde overflows a 2 MiB stack at about 80 levels, and MongoDB stores 180.
fn with_room_for<T>(document: &RawDocument, decode: impl FnOnce() -> T) -> T {
    if cfg!(debug_assertions) && check_bson(document, 24).is_err() {
        stacker::grow(16 << 20, decode)
    } else {
        decode()
    }
}
