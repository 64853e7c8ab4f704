//! Random documents with every type of BSON.

use bson::{
    Binary, DateTime, Decimal128, RawArrayBuf, RawBson, RawDocumentBuf, RawJavaScriptCodeWithScope,
    Regex, Timestamp, oid::ObjectId, raw::cstr, rawdoc,
};
use fastrand::Rng;

use super::raw;

pub(super) const NAMES: [&str; 6] = ["a", "ab", "", "é", "$oid", "a\0\u{1}"];

pub(super) fn document(random: &mut Rng, depth: u8) -> RawDocumentBuf {
    let mut document = RawDocumentBuf::new();
    for at in 0..random.usize(..4) {
        let name = NAMES[if random.bool() { at } else { random.usize(..5) }];
        raw::put(&mut document, name, value(random, depth).as_raw_bson_ref()).unwrap();
    }
    document
}

fn value(random: &mut Rng, depth: u8) -> RawBson {
    let text = NAMES[random.usize(..NAMES.len())].to_owned();
    match random.u8(..if depth == 0 { 31 } else { 44 }) {
        0..=1 => RawBson::Null,
        2..=3 => random.bool().into(),
        4..=5 => random.i32(..).into(),
        6..=7 => random.i64(..).into(),
        8..=9 => f64::from_bits(random.u64(..)).into(),
        10..=12 => text.into(),
        13..=14 => ObjectId::from_bytes(std::array::from_fn(|_| random.u8(..))).into(),
        15..=16 => DateTime::from_millis(random.i64(..)).into(),
        17..=18 => Decimal128::from_bytes(random.u128(..).to_le_bytes()).into(),
        19..=22 => {
            let subtype = [0, 0, 2, 3, 4, 4, 0x80][random.usize(..7)].into();
            Binary { subtype, bytes: vec![random.u8(..); 16] }.into()
        }
        23 => Timestamp { time: random.u32(..), increment: random.u32(..) }.into(),
        24 => Regex { pattern: cstr!("é+").into(), options: cstr!("im").into() }.into(),
        25 => RawBson::JavaScriptCode(text),
        26 => RawBson::Symbol(text),
        27 => RawBson::Undefined,
        28 => RawBson::MinKey,
        29 => RawBson::MaxKey,
        30 => {
            let pointer =
                rawdoc! { "$dbPointer": { "$ref": text, "$id": ObjectId::from([7; 12]) } };
            let pointer: bson::Bson = bson::deserialize_from_slice(pointer.as_bytes()).unwrap();
            pointer.try_into().unwrap()
        }
        31 => RawJavaScriptCodeWithScope { code: text, scope: document(random, depth - 1) }.into(),
        32..=37 => document(random, depth - 1).into(),
        _ => {
            let length = [0, 1, 2, 3, 12][random.usize(..5)];
            RawArrayBuf::from_iter((0..length).map(|_| value(random, depth - 1))).into()
        }
    }
}
