use super::Aggregate;
use crate::{error::Result, model::Model, repository::Repository};

/// How many rows go in one request.
const BATCH: u64 = 500;

impl<D: Model> Aggregate<D> {
    /// Stores each row in a collection, as [`upsert_document`](Repository::upsert_document) does.
    /// Awaiting gives the number of rows.
    ///
    /// The rows pass through your program, so that the target's versions, timestamps, tenant and
    /// protected fields are respected.
    ///
    /// ```
    /// # atomdoc_sample::example!(db, users => {
    /// let archive = db.sibling("archive").repository::<User>().await?;
    /// assert_eq!(users.aggregate(User::AGE.gte(18)).write_to(&archive).await?, 2);
    /// assert!(archive.exists(User::NAME.eq("Ada")).await?);
    /// # });
    /// ```
    ///
    /// # Errors
    /// Those of [`aggregate`](Repository::aggregate) and of `upsert_document`. The rows before the
    /// error may have been stored. To store all or none, use a transaction.
    #[doc(alias = "$merge", alias = "$out")]
    pub async fn write_to(self, target: &Repository<D>) -> Result<u64> {
        // A read of the target could meet the rows that it has written, so it has to end first.
        let (from, to) = (&self.pipeline.table, &target.table);
        let is_own = from.collection == to.collection && from.database.name() == to.database.name();
        let (mut rows, mut bulk, mut count) = (self.stream().await?, target.bulk(), 0);
        while let Some(row) = rows.try_next().await? {
            (bulk, count) = (bulk.upsert_document(&row), count + 1);
            if count % BATCH == 0 && !is_own {
                std::mem::replace(&mut bulk, target.bulk()).await?;
            }
        }
        bulk.await.map(|_| count)
    }
}
