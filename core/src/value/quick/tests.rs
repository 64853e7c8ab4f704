//! A type sees a decoder only through its visitor, so equal calls on it prove equal values.

use std::{cell::RefCell, fmt};

use bson::{
    Binary, DateTime, Decimal128, RawArrayBuf, RawBson, RawDeserializer, RawDocumentBuf, Timestamp,
    oid::ObjectId, spec::BinarySubtype,
};
use fastrand::Rng;
use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use crate::value::{keys::WithKeys, raw};

const NAMES: [&str; 6] = ["a", "ab", "", "é", "$oid", "a\0\u{1}"];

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
            16 => from.deserialize_newtype_struct("$__private__bson_RawBson", self),
            17 => from.deserialize_ignored_any(self),
            18 => from.deserialize_identifier(self),
            19 => from.deserialize_byte_buf(self),
            20 => from.deserialize_u64(self),
            21 => from.deserialize_seq(self),
            22 => from.deserialize_i128(self).or_else(|error| self.note(error.to_string())),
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
        visit_bool: bool, visit_i32: i32, visit_i64: i64, visit_u32: u32, visit_u64: u64,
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
        while entries.next_entry_seed(self, self)?.is_some() {}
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

fn document(random: &mut Rng, depth: u8) -> RawDocumentBuf {
    let mut document = RawDocumentBuf::new();
    for at in 0..random.usize(..4) {
        let name = NAMES[if random.bool() { at } else { random.usize(..5) }];
        raw::put(&mut document, name, value(random, depth).as_raw_bson_ref()).unwrap();
    }
    document
}

fn value(random: &mut Rng, depth: u8) -> RawBson {
    let binary = |subtype| Binary { subtype, bytes: vec![7; 16] }.into();
    match random.u8(..if depth == 0 { 23 } else { 32 }) {
        0..=1 => RawBson::Null,
        2..=3 => random.bool().into(),
        4..=5 => random.i32(..).into(),
        6..=7 => random.i64(..).into(),
        8..=9 => f64::from_bits(random.u64(..)).into(),
        10..=12 => NAMES[random.usize(..NAMES.len())].into(),
        13..=14 => ObjectId::from_bytes(std::array::from_fn(|_| random.u8(..))).into(),
        15..=16 => DateTime::from_millis(random.i64(..)).into(),
        17..=18 => Decimal128::from_bytes(random.u128(..).to_le_bytes()).into(),
        19..=20 => binary(BinarySubtype::Generic),
        21 => binary(BinarySubtype::Uuid),
        22 => Timestamp { time: 1, increment: 2 }.into(),
        23..=27 => document(random, depth - 1).into(),
        _ => RawArrayBuf::from_iter((0..random.u8(..4)).map(|_| value(random, depth - 1))).into(),
    }
}

#[test]
fn makes_the_calls_that_bson_makes_or_declines() {
    const CASES: u64 = 30_000;
    let mut decoded = 0;
    for seed in 0..CASES {
        let mut random = Rng::with_seed(!seed);
        let mut bytes = document(&mut random, 2).into_bytes();
        if seed % 3 == 0 {
            let at = random.usize(..bytes.len());
            bytes[at] = if random.bool() { random.u8(..) } else { random.u8(..20) };
        }
        let (ours, theirs) = (Probe::new(seed), Probe::new(seed));
        if super::decode(&ours, &bytes).is_some() {
            let result =
                RawDeserializer::new(&bytes).and_then(|from| theirs.deserialize(WithKeys(from)));
            assert!(result.is_ok(), "seed {seed}: {result:?}");
            assert_eq!(ours.0.into_inner().1, theirs.0.into_inner().1, "seed {seed}");
            decoded += 1;
        }
    }
    assert!(decoded > CASES / 3, "only {decoded} cases were decoded");
}
