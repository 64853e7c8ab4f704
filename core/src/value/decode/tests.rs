//! A type sees a decoder only through its visitor, so equal calls on it prove equal values.

use std::{cell::RefCell, collections::BTreeMap, fmt, marker::PhantomData};

use bson::{
    Bson, RawArrayBuf, RawBson, RawDeserializer, RawDocument, RawDocumentBuf, Utf8Lossy, rawdoc,
    serde_helpers::HumanReadable,
};
use fastrand::Rng;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, Error, IgnoredAny, MapAccess,
    SeqAccess, VariantAccess, Visitor,
};

use crate::value::{
    check_bson, hints,
    samples::{NAMES, document},
};

/// Asks for each value in a random way, and notes every call that it gets.
struct Probe(RefCell<(Rng, Vec<String>)>);

impl Probe {
    fn new(seed: u64) -> Self {
        Self(RefCell::new((Rng::with_seed(seed), Vec::new())))
    }

    fn pick(&self, choices: u8) -> u8 {
        self.0.borrow_mut().0.u8(..choices)
    }

    fn note<E>(&self, call: impl fmt::Debug) -> Result<(), E> {
        self.0.borrow_mut().1.push(format!("{call:?}"));
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &Probe {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        self.note(from.is_human_readable())?;
        match self.pick(60) {
            0 => from.deserialize_enum("Enum", &[], self),
            1..=2 => from.deserialize_struct("Struct", &NAMES, self),
            3 => from.deserialize_struct("Struct", &NAMES[5..], self),
            4..=7 => from.deserialize_option(self),
            8..=11 => from.deserialize_bytes(self),
            12..=15 => from.deserialize_newtype_struct("Newtype", self),
            16 | 23..=27 => from.deserialize_newtype_struct(hints::RAW_VALUE, self),
            28 => from.deserialize_newtype_struct(hints::RAW_DOCUMENT, self),
            29 => from.deserialize_newtype_struct(hints::RAW_ARRAY, self),
            30 => from.deserialize_newtype_struct(hints::UUID, self),
            31 => from.deserialize_newtype_struct(hints::HUMAN_READABLE, self),
            17 => from.deserialize_ignored_any(self),
            18 => from.deserialize_identifier(self),
            19 => from.deserialize_byte_buf(self),
            20 => from.deserialize_u64(self),
            21 => from.deserialize_seq(self),
            22 => from.deserialize_i128(self),
            _ => from.deserialize_any(self),
        }
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty,)*) => {$(
        fn $method<E: Error>(self, value: $type) -> Result<(), E> {
            self.note((stringify!($method), value))
        }
    )*};
}

impl<'de> Visitor<'de> for &Probe {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("anything")
    }

    scalars! {
        visit_bool: bool, visit_u8: u8, visit_i32: i32, visit_i64: i64, visit_u32: u32, visit_u64: u64,
        visit_f64: f64, visit_str: &str, visit_borrowed_str: &'de str, visit_string: String,
        visit_bytes: &[u8], visit_borrowed_bytes: &'de [u8], visit_byte_buf: Vec<u8>,
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.note("unit")
    }

    fn visit_none<E: Error>(self) -> Result<(), E> {
        self.note("none")
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        self.note("some").and_then(|()| self.deserialize(from))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        self.note("newtype").and_then(|()| self.deserialize(from))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        self.note(("seq", elements.size_hint()))?;
        while elements.next_element_seed(self)?.is_some() {}
        self.note("end")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.note(("map", entries.size_hint()))?;
        while let Some(name) = entries.next_key::<&str>()? {
            self.note(name).and_then(|()| entries.next_value_seed(self))?;
        }
        self.note("end")
    }

    fn visit_enum<A: EnumAccess<'de>>(self, data: A) -> Result<(), A::Error> {
        let ((), variant) = self.note("enum").and_then(|()| data.variant_seed(self))?;
        match self.pick(4) {
            0 => variant.unit_variant(),
            1 => variant.newtype_variant_seed(self),
            2 => variant.tuple_variant(2, self),
            _ => variant.struct_variant(&NAMES, self),
        }
    }
}

#[test]
fn makes_the_calls_that_bson_makes() {
    for seed in 0..30_000 {
        let mut random = Rng::with_seed(!seed);
        let mut bytes = document(&mut random, 2).into_bytes();
        let is_damaged = seed % 3 == 0;
        if is_damaged {
            let at = random.usize(..bytes.len());
            bytes[at] = if random.bool() { random.u8(..) } else { random.u8(..20) };
        }
        // bson finds some damage earlier, in parts that nobody reads.
        let is_sound = RawDocument::from_bytes(&bytes).is_ok_and(|it| check_bson(it, 9).is_ok());
        assert!(is_sound || is_damaged, "seed {seed}");
        let (ours, theirs) = (Probe::new(seed), Probe::new(seed));
        let decoded = super::decode(&ours, &bytes);
        if is_sound {
            let result = RawDeserializer::new(&bytes).and_then(|from| theirs.deserialize(from));
            assert_eq!(ours.0.into_inner().1, theirs.0.into_inner().1, "seed {seed}");
            assert_eq!(decoded.is_ok(), result.is_ok(), "seed {seed}: {decoded:?}, {result:?}");
        } else {
            assert!(super::decode(PhantomData::<IgnoredAny>, &bytes).is_err(), "seed {seed}");
        }
    }
}

#[test]
fn bsons_own_types_decode_as_they_do_there() {
    fn compare<T: DeserializeOwned + fmt::Debug>(document: &RawDocument, seed: u64) {
        type Fields<T> = BTreeMap<String, T>;
        let shown = |it: Fields<T>| format!("{it:?}");
        let ours = super::decode(PhantomData, document.as_bytes()).map(|(it, _)| shown(it));
        let theirs = bson::deserialize_from_slice(document.as_bytes()).map(shown);
        assert_eq!(ours.ok(), theirs.ok(), "seed {seed}, {}", std::any::type_name::<T>());
    }
    for seed in 0..5_000 {
        let document = document(&mut Rng::with_seed(seed), 1);
        compare::<Bson>(&document, seed);
        compare::<RawBson>(&document, seed);
        compare::<RawDocumentBuf>(&document, seed);
        compare::<RawArrayBuf>(&document, seed);
        compare::<bson::Uuid>(&document, seed);
        compare::<HumanReadable<Bson>>(&document, seed);
        compare::<Utf8Lossy<String>>(&document, seed);
    }
}

#[test]
fn text_that_is_no_utf8_reads_where_it_may_be_lossy() {
    let mut bytes = rawdoc! { "a": "ab" }.into_bytes();
    bytes[11] = 0xff;
    let (lossy, _): (BTreeMap<String, Utf8Lossy<String>>, _) =
        super::decode(PhantomData, &bytes).unwrap();
    assert_eq!(lossy["a"].0, "\u{fffd}b");
    let strict = super::decode(PhantomData::<BTreeMap<String, String>>, &bytes);
    assert_eq!(strict.unwrap_err().path(), "a");
}
