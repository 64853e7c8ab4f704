//! A field with its route worked out, which is what filters and updates are built from.

use std::{fmt, marker::PhantomData};

use bson::{RawBson, RawBsonRef, RawDocument, RawDocumentBuf};

use super::{Route, Step, Way};
use crate::{
    check::Fits,
    error::{Error, Result},
    shape::{Codec, FieldInfo},
    value::{Notes, raw},
};

/// The place of a value of type `V`. `M` only names it in the compiler's errors.
pub(crate) struct Slot<V, M> {
    pub(crate) route: Route,
    pub(crate) codec: Codec<V>,
    marker: PhantomData<fn() -> M>,
}

impl<V, M> Slot<V, M> {
    pub(crate) fn new(route: Route, codec: Codec<V>) -> Self {
        Self { route, codec, marker: PhantomData }
    }

    pub(crate) fn way(&self) -> Way<'_> {
        self.route.way()
    }

    /// The same field, of a value that is stored at the end of `parent`.
    pub(crate) fn beneath(self, parent: &Route) -> Self {
        Self::new(parent.clone().then(self.way().steps), self.codec)
    }

    /// Each element of this array.
    pub(crate) fn items<T>(&self, codec: Codec<T>) -> Slot<T, M> {
        Slot::new(self.route.clone().then(&[Step::Each]), codec)
    }

    pub(crate) fn encode(&self, value: impl Fits<V, M>) -> Result<RawBson> {
        self.keeping_nones(value.lend(|value| self.codec.encode(value))?)
    }

    /// An operand must stand for the same value as it would if it were stored.
    pub(crate) fn keeping_nones(&self, encoded: RawBson) -> Result<RawBson> {
        let way = self.way();
        let field = || way.steps.iter().rev().find_map(Step::field);
        way.shape().keeping_nones(encoded, || field().map(FieldInfo::care).unwrap_or_default())
    }

    /// Encodes a value that is to be stored here, and refuses one that would not read back.
    pub(crate) fn store(&self, value: &V) -> Result<RawBson> {
        let notes = Notes::default();
        self.check_readable((self.codec.encode)(value, &notes)?, &notes)
    }

    pub(crate) fn check_readable(&self, encoded: RawBson, notes: &Notes) -> Result<RawBson> {
        let way = self.way();
        let Some(field) = way.steps.iter().rev().find_map(Step::field) else { return Ok(encoded) };
        let stored = field.care().apply(way.shape(), (encoded, notes), |stored, again| {
            let value = (self.codec.decode)(stored)?;
            again.map_or(Ok(()), |notes| (self.codec.encode)(&value, notes).map(drop))
        })?;
        check_in_buffer(way, &stored).map(|()| stored)
    }

    /// Decodes this field out of a document, by the field's own serde attributes.
    pub(crate) fn read(&self, document: &RawDocument) -> Result<V> {
        let (way, path) = (self.way(), self.way().dotted()?);
        let Some(field) = way.field().filter(|_| !way.steps.iter().any(Step::is_flattened)) else {
            let taken = way.sibling_names();
            let rest = raw::fields_of(document.into()).filter(|(name, _)| !taken.contains(name));
            let value = (self.codec.decode)(RawBsonRef::Document(&raw::document(rest)?));
            return value.map_err(|error| error.in_field(&path, document));
        };
        let parent = match path.rsplit_once('.') {
            Some((parent, _)) => raw::get_path(document, parent)?,
            None => Some(document.into()),
        };
        field.read(document, parent.and_then(|it| field.value_in(it)), |value| self.decode(value))
    }

    pub(crate) fn decode(&self, stored: Option<RawBsonRef<'_>>) -> Result<V> {
        match stored {
            Some(value) => (self.codec.decode)(value),
            None => self
                .codec
                .default()
                .ok_or_else(|| Error::decode("", &"the field is missing", &RawDocumentBuf::new())),
        }
    }
}

/// Refuses a value that would not read back from where it is stored. Serde reads flattened fields
/// and tagged enums through a buffer, from which some types, such as `IpAddr`, cannot be read.
fn check_in_buffer(way: Way<'_>, value: &RawBson) -> Result<()> {
    let is_buffered = |step: &Step| {
        step.is_flattened() || step.variants().is_some_and(|it| it.info().tag.is_some())
    };
    let Some(at) = way.steps.iter().position(is_buffered) else { return Ok(()) };
    let wrap = |inner: RawBson, step: &Step| match (step.name(), step.variants(), &inner) {
        _ if let Step::Invalid(error) = step => Err(error.clone()),
        (Some(name), ..) => raw::single(&name, inner.as_raw_bson_ref()).map(Into::into),
        (_, Some(variants), RawBson::Document(fields)) if let Some(tag) = variants.info().tag => {
            raw::with_field(fields, tag, Some(variants.first().name.into())).map(Into::into)
        }
        _ if step.enters_array() => Ok(raw::array([inner])),
        _ => Ok(inner),
    };
    let alone = way.steps[at..].iter().try_rfold(value.clone(), wrap)?;
    let read = match &way.steps[at] {
        Step::Variant(variants) => (variants.info().reads)(alone.as_raw_bson_ref()),
        step => step.field().map_or(Ok(()), |it| it.coerce(alone.as_raw_bson_ref()).map(drop)),
    };
    match read {
        Err(error) if !error.message().contains("missing field") => Err(error.unreadable()),
        _ => Ok(()),
    }
}

/// Prints the dotted path that MongoDB knows the field by.
impl<V, M> fmt::Display for Slot<V, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.way().dotted() {
            Ok(path) => f.write_str(&path),
            Err(error) => write!(f, "<invalid: {error}>"),
        }
    }
}
