//! The encoder writes the bytes that bson's writes.

use std::{collections::BTreeMap, net::Ipv4Addr};

use bson::{Document, RawBson, RawDocumentBuf, serde_helpers::HumanReadable};
use fastrand::Rng;
use serde::Serialize;

use super::{Notes, encode_document};
use crate::value::samples::document;

fn compare(value: &impl Serialize, seed: u64) {
    let ours = encode_document(value, &Notes::default()).map(RawDocumentBuf::into_bytes);
    assert_eq!(ours.ok(), bson::serialize_to_vec(value).ok(), "seed {seed}");
}

#[test]
fn bsons_own_types_are_written_as_bson_writes_them() {
    for seed in 0..10_000 {
        let raw = document(&mut Rng::with_seed(seed), 2);
        let fields =
            raw.iter().flatten().map(|(name, value)| (name.as_str(), RawBson::from(value)));
        compare(&BTreeMap::from_iter(fields), seed);
        compare(&Document::try_from(&raw).unwrap(), seed);
        compare(&raw, seed);
    }
}

#[derive(Serialize)]
struct Unit;

#[derive(Serialize)]
struct Pair(u8, i16);

#[derive(Serialize)]
enum Tree {
    Leaf,
    Numbers(i8, u16, u32, u64, f32),
    Text { letter: char, maybe: Option<String>, nothing: ((), Unit), pair: Pair },
    Addresses(Ipv4Addr, HumanReadable<(Ipv4Addr, bson::Uuid)>, bson::Uuid),
    Map(BTreeMap<Ipv4Addr, Tree>),
    List(Vec<Tree>),
    Tagged(Box<Tagged>),
}

#[derive(Serialize)]
#[serde(tag = "kind")]
enum Tagged {
    Flat {
        #[serde(flatten)]
        rest: BTreeMap<String, Tree>,
    },
}

fn tree(random: &mut Rng, depth: u8) -> Tree {
    let address = Ipv4Addr::from(random.u32(..));
    let uuid = bson::Uuid::from_bytes(random.u128(..).to_le_bytes());
    let name = ["", "é", "a\0"][random.usize(..3)].to_owned();
    match random.u8(..if depth == 0 { 4 } else { 9 }) {
        0 => Tree::Leaf,
        1 => {
            let large = random.u64(..) >> random.u8(..8);
            Tree::Numbers(random.i8(..), random.u16(..), random.u32(..), large, random.f32())
        }
        2 => Tree::Text {
            letter: random.char(..),
            maybe: random.bool().then_some(name),
            nothing: ((), Unit),
            pair: Pair(random.u8(..), random.i16(..)),
        },
        3 => Tree::Addresses(address, HumanReadable((address, uuid)), uuid),
        4 => Tree::Map([(address, tree(random, depth - 1))].into()),
        5 => Tree::Tagged(Tagged::Flat { rest: [(name, tree(random, depth - 1))].into() }.into()),
        _ => Tree::List((0..random.u8(..13)).map(|_| tree(random, depth - 1)).collect()),
    }
}

#[test]
fn serdes_types_are_written_as_bson_writes_them() {
    for seed in 0..10_000 {
        compare(&tree(&mut Rng::with_seed(seed), 2), seed);
    }
}

#[test]
fn a_name_is_refused_twice_and_only_then() {
    let with = |names: &mut dyn Iterator<Item = String>| {
        let flat = Tagged::Flat { rest: names.map(|name| (name, Tree::Leaf)).collect() };
        encode_document(&flat, &Notes::default())
    };
    assert!(with(&mut (0..500).map(|it| it.to_string())).is_ok());
    let repeated = with(&mut ["a", "kind"].into_iter().map(Into::into));
    assert!(repeated.unwrap_err().to_string().contains("`kind`"));
}
