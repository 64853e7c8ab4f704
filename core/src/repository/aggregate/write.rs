use super::Aggregate;
use crate::{error::Result, model::Model, repository::Repository};

/// How many rows go in one request.
const BATCH: u64 = 500;

impl<D: Model> Aggregate<D> {
    /// Stores each row in a collection, as [`upsert_document`](Repository::upsert_document) would, and
    /// gives their number. After an error, some of the rows may have been stored.
    ///
    /// The rows pass through the application, so that roles, stamps and tenants hold for them.
    #[doc(alias = "$merge", alias = "$out")]
    pub async fn write_to(self, target: &Repository<D>) -> Result<u64> {
        let (mut rows, mut bulk, mut count) = (self.stream().await?, target.bulk(), 0);
        while let Some(row) = rows.try_next().await? {
            (bulk, count) = (bulk.upsert_document(&row), count + 1);
            if count % BATCH == 0 {
                std::mem::replace(&mut bulk, target.bulk()).await?;
            }
        }
        bulk.await.map(|_| count)
    }
}
