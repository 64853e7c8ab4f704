//! The one encoder. bson has three that disagree; everything here takes the byte route, as the
//! driver's `insert_one` does.

use std::{any::Any, marker::PhantomData};

use bson::{RawBson, RawBsonRef, RawDeserializer, RawDocument, RawDocumentBuf, spec::ElementType};
use serde::{
    Deserialize, Serialize, Serializer,
    de::{self, DeserializeOwned, value::BorrowedStrDeserializer},
};

use super::{
    Notes, check_bson,
    keys::{Key, WithKeys},
    limits::MAX_COMMAND_DEPTH,
    noting::Counted,
    quick,
    raw::{self, entries},
};
use crate::error::{Error, Result};

/// bson only reads and writes documents, so a lone value travels as the field of one.
#[derive(Serialize, Deserialize)]
struct Lone<T> {
    v: T,
}

pub(crate) fn encode_document<T: Serialize>(value: &T, notes: &Notes) -> Result<RawDocumentBuf> {
    // From empty, the buffer would be moved five times on its way to this size.
    let mut bytes = Vec::with_capacity(256);
    let encoded = bson::serialize_to_buffer(&Counted::new(value, notes), &mut bytes);
    if notes.is_too_deep.get() {
        return Err(too_deep());
    }
    if encoded.is_err() && notes.keys.get() > 0 && !notes.spells_keys.replace(true) {
        notes.keys.set(0);
        return encode_document(value, notes);
    }
    let document = encoded
        .and_then(|()| RawDocumentBuf::from_bytes(bytes))
        .map_err(|error| Error::invalid(format!("a value cannot be stored as BSON: {error}")))?;
    // Without a map or the tag of an embedded document anywhere, there is nothing to look into.
    if notes.keys.get() > 0 || document.as_bytes().contains(&(ElementType::EmbeddedDocument as u8))
    {
        check_nested(&document)?;
    }
    Ok(document)
}

fn too_deep() -> Error {
    Error::server(15, format!("a value is nested more than {MAX_COMMAND_DEPTH} deep"))
}

/// A key of a flattened map can repeat a field of its struct, which would then no longer decode.
/// And serde copies raw BSON without entering it, so its levels have not been counted.
fn check_nested(document: &RawDocument) -> Result<()> {
    let (mut unread, mut names) = (vec![(document, 1)], Vec::new());
    while let Some((document, depth)) = unread.pop() {
        if depth > MAX_COMMAND_DEPTH {
            return Err(too_deep());
        }
        for element in document.iter_elements().flatten() {
            names.push(element.key().as_str());
            if let ElementType::EmbeddedDocument | ElementType::Array = element.element_type() {
                let nested = match element.value() {
                    Ok(RawBsonRef::Array(array)) => RawDocument::from_bytes(array.as_bytes()).ok(),
                    other => other.ok().and_then(RawBsonRef::as_document),
                };
                unread.extend(nested.map(|nested| (nested, depth + 1)));
            }
        }
        names.sort_unstable_by_key(|name| (name.len(), *name));
        if let Some([name, _]) = names.array_windows().find(|[name, next]| name == next) {
            return Err(raw::not_a_key(name));
        }
        names.clear();
    }
    Ok(())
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
    with_room_for(document, || quick::decode(PhantomData, document.as_bytes()))
}

pub(crate) fn decode_document<T: DeserializeOwned>(document: &RawDocument) -> Result<T> {
    with_room_for(document, || {
        if let Some((value, _)) = quick::decode(PhantomData, document.as_bytes()) {
            return Ok(value);
        }
        let decode =
            |it: &RawDocument| T::deserialize(WithKeys(RawDeserializer::new(it.as_bytes())?));
        let refuse = |error: bson::error::Error, tried: &RawDocument| {
            Error::decode(&failing_path::<T>(tried), &without_value(error.to_string()), document)
        };
        decode(document).or_else(|error| match without_javascript(document.into()) {
            Some(RawBson::Document(plain)) => decode(&plain).map_err(|it| refuse(it, &plain)),
            _ => Err(refuse(error, document)),
        })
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

/// Decodes again to find the path, because tracking it would slow every decode that succeeds.
fn failing_path<T: DeserializeOwned>(document: &RawDocument) -> String {
    let Ok(deserializer) = RawDeserializer::new(document.as_bytes()) else {
        return String::new();
    };
    let Err(error) = serde_path_to_error::deserialize::<_, T>(WithKeys(deserializer)) else {
        return String::new();
    };
    let parent = error.path().iter().next().map(|_| error.path().to_string());
    let message = error.inner().to_string();
    let missing = message.split_once("missing field `").and_then(|(_, rest)| rest.split_once('`'));
    let parts = parent.as_deref().into_iter().chain(missing.map(|(name, _)| name));
    parts.collect::<Vec<_>>().join(".")
}

/// Unoptimized serde overflows a 2 MiB stack at about 80 levels, and MongoDB stores 180.
fn with_room_for<T>(document: &RawDocument, decode: impl FnOnce() -> T) -> T {
    if cfg!(debug_assertions) && check_bson(document, 24).is_err() {
        stacker::grow(16 << 20, decode)
    } else {
        decode()
    }
}
