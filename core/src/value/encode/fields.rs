//! A document or an array that is being written.

use bson::spec::ElementType as Kind;
use serde::{Serialize, ser};
use std::io::{Cursor, Write};

use super::{Encoder, MAX_COMMAND_DEPTH, Name, Refusal, Result, extended, refuse, too_deep};
use crate::value::{framing, keys, raw};

pub(super) struct Fields<'a, 'n> {
    encoder: &'a mut Encoder<'n>,
    /// A type that serde lacks is written as a document first, and converted when it closes.
    kind: Kind,
    start: usize,
    /// Where the document starts whose only field this is, for a variant.
    variant: Option<usize>,
    /// Where the kind of the current field goes.
    tag: usize,
    elements: usize,
    names: Names,
}

/// A Bloom filter, so that few documents need a search for a repeated name.
#[derive(Default)]
struct Names {
    seen: [u128; 2],
    may_repeat: bool,
}

impl Names {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn add(&mut self, name: &[u8]) {
        let byte = |at: usize| name.get(at).copied().unwrap_or(0);
        let sample =
            [name.len() as u8, byte(0), byte(name.len() / 2), byte(name.len().wrapping_sub(1))];
        let hash = u32::from_le_bytes(sample).wrapping_mul(0x9e37_79b1);
        let bits = [1 << (hash >> 25), 1 << (hash >> 18 & 127)];
        self.may_repeat |= self.seen[0] & bits[0] != 0 && self.seen[1] & bits[1] != 0;
        self.seen = [self.seen[0] | bits[0], self.seen[1] | bits[1]];
    }
}

/// A key of a flattened map, or a tag, can repeat a field, which would then no longer decode.
fn check_names(document: &[u8]) -> Result<()> {
    let mut names = Vec::from_iter(framing::fields(document).map(|(name, ..)| name));
    names.sort_unstable_by_key(|name| (name.len(), *name));
    match names.array_windows().find(|[name, next]| name == next) {
        Some([name, _]) => Err(Refusal(raw::not_a_key(&String::from_utf8_lossy(name)))),
        None => Ok(()),
    }
}

impl<'a, 'n> Fields<'a, 'n> {
    #[inline]
    pub(super) fn open(encoder: &'a mut Encoder<'n>, kind: Kind) -> Result<Self> {
        if encoder.depth == MAX_COMMAND_DEPTH {
            return Err(too_deep());
        }
        encoder.depth += 1;
        let start = encoder.bytes.len();
        encoder.bytes.extend([0; 4]);
        let names = Names::default();
        Ok(Self { encoder, kind, start, variant: None, tag: start, elements: 0, names })
    }

    pub(super) fn open_variant(
        encoder: &'a mut Encoder<'n>,
        name: Name,
        kind: Kind,
    ) -> Result<Self> {
        let mut outer = Self::open(encoder, Kind::EmbeddedDocument)?;
        outer.name(name.as_bytes())?;
        outer.encoder.bytes[outer.tag] = kind as u8;
        Ok(Self { variant: Some(outer.start), ..Self::open(outer.encoder, kind)? })
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn start_field(&mut self, name: &[u8]) {
        let bytes = &mut self.encoder.bytes;
        self.tag = bytes.len();
        bytes.reserve(name.len() + 2);
        bytes.push(Kind::Null as u8);
        bytes.extend_from_slice(name);
        bytes.push(0);
    }

    /// Where this is inlined, all the work on a struct's constant names is done at compile time.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn name(&mut self, name: &[u8]) -> Result<()> {
        if name.contains(&0) {
            return Err(refuse("a name holds NUL"));
        }
        self.names.add(name);
        self.start_field(name);
        Ok(())
    }

    #[inline]
    fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.encoder.bytes[self.tag] = value.serialize(&mut *self.encoder)? as u8;
        Ok(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn field<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Result<()> {
        self.name(name.as_bytes())?;
        self.value(value)
    }

    #[inline]
    fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        match self.elements {
            digit @ ..10 => self.start_field(&[b'0' + digit as u8]),
            number => {
                let mut digits = Cursor::new([0; 20]);
                _ = write!(digits, "{number}");
                self.start_field(&digits.get_ref()[..digits.position() as usize])
            }
        }
        self.elements += 1;
        self.value(value)
    }

    #[inline]
    pub(super) fn close(self) -> Result<Kind> {
        let Self { encoder, kind, start, .. } = self;
        end(encoder, start);
        if !matches!(kind, Kind::EmbeddedDocument | Kind::Array) {
            extended::convert(&mut encoder.bytes, start, kind)?;
        } else if self.names.may_repeat {
            check_names(&encoder.bytes[start..])?;
        }
        let Some(outer) = self.variant else { return Ok(kind) };
        end(encoder, outer);
        Ok(Kind::EmbeddedDocument)
    }
}

#[inline]
fn end(encoder: &mut Encoder<'_>, start: usize) {
    encoder.depth -= 1;
    encoder.bytes.push(0);
    let length = (encoder.bytes.len() - start) as u32;
    encoder.bytes[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

macro_rules! fillers {
    ($($trait:ident $method:ident($($name:ident)?) $own:ident;)*) => {$(
        impl ser::$trait for Fields<'_, '_> {
            type Ok = Kind;
            type Error = Refusal;

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: Name,)? value: &T) -> Result<()> {
                self.$own($($name,)? value)
            }

            #[inline]
            fn end(self) -> Result<Kind> {
                self.close()
            }
        }
    )*};
}

fillers! {
    SerializeSeq serialize_element() element;
    SerializeTuple serialize_element() element;
    SerializeTupleStruct serialize_field() element;
    SerializeTupleVariant serialize_field() element;
    SerializeStruct serialize_field(name) field;
    SerializeStructVariant serialize_field(name) field;
}

impl ser::SerializeMap for Fields<'_, '_> {
    type Ok = Kind;
    type Error = Refusal;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        // A struct with a flattened field comes here too. It names its own fields by a bare `str`,
        // which no map can have as the type of its keys.
        let is_sized = size_of::<&T>() == size_of::<usize>();
        self.encoder.notes.keys.update(|keys| keys + usize::from(is_sized));
        let start = self.encoder.bytes.len();
        let kind = self.encoder.put_readable(key)?;
        let name = keys::spell(kind, &self.encoder.bytes[start..])
            .ok_or_else(|| refuse("a map's key must be text, a whole number or an id"))?;
        self.encoder.bytes.truncate(start);
        self.name(&name)
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.value(value)
    }

    #[inline]
    fn end(self) -> Result<Kind> {
        self.close()
    }
}
