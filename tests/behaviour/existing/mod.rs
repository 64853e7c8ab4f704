//! Data, indexes and counters that other programs made.

mod aliases;
mod audit;
mod errors;
mod forms;
mod keys;
mod neighbours;
mod order;

use atomdoc::{
    Database, Model, Repository, Result,
    bson::{Binary, Bson, Document, oid::ObjectId, spec::BinarySubtype},
};

/// Opens a collection in which another program has stored these documents.
async fn opened_over<D: Model<Handle = Repository<D>>>(
    db: &Database,
    documents: impl IntoIterator<Item = Document>,
) -> Result<Repository<D>> {
    db.raw(D::COLLECTION).insert_many(documents).await?;
    db.repository::<D>().await
}

fn id(byte: u8) -> ObjectId {
    ObjectId::from_bytes([byte; 12])
}

const UUID: uuid::Uuid = uuid::Uuid::from_u128(0x00112233_4455_4677_8899_aabbccddeeff);

fn binary(subtype: u8, bytes: &[u8]) -> Bson {
    Binary { subtype: BinarySubtype::from(subtype), bytes: bytes.into() }.into()
}
