//! Data, indexes and counters that other programs made.

mod aliases;
mod audit;
mod errors;
mod forms;
mod neighbours;

use atomdoc::bson::{Binary, Bson, oid::ObjectId, spec::BinarySubtype};

fn id(byte: u8) -> ObjectId {
    ObjectId::from_bytes([byte; 12])
}

const UUID: uuid::Uuid = uuid::Uuid::from_u128(0x00112233_4455_4677_8899_aabbccddeeff);

fn binary(subtype: u8, bytes: &[u8]) -> Bson {
    Binary { subtype: BinarySubtype::from(subtype), bytes: bytes.into() }.into()
}
