use atomdoc::{
    Database, Error, ErrorKind, Model, Repository, Result,
    backend::{Intent, Operation, Reply, Request},
    bson::{Document, doc},
};

/// The error of a call that must fail, and with this kind.
#[track_caller]
pub fn fails<T>(result: Result<T>, kind: ErrorKind) -> Error {
    let Err(error) = result else { panic!("expected {kind:?}, but the call succeeded") };
    assert_eq!(error.kind(), kind, "{error}");
    error
}

/// Runs `count` tasks at once, and gives their results in order.
pub async fn in_parallel<F>(count: usize, task: impl Fn(usize) -> F) -> Vec<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let tasks = (0..count).map(|number| tokio::spawn(task(number)));
    futures_util::future::try_join_all(tasks).await.expect("a task panicked")
}

/// A collection's documents as they are stored, by `_id`.
pub async fn stored<D>(repository: &Repository<D>) -> Result<Vec<Document>> {
    repository.raw().find(doc! {}).sort(doc! { "_id": 1 }).await
}

/// Opens a collection and puts documents in it, as another program could have stored them.
pub async fn seeded<D>(
    db: &Database,
    documents: impl IntoIterator<Item = Document>,
) -> Result<Repository<D>>
where
    D: Model<Handle = Repository<D>>,
{
    let repository = db.repository::<D>().await?;
    repository.raw().insert_many(documents).await?;
    Ok(repository)
}

/// Does what another tool would.
pub async fn run(db: &Database, collection: &str, operation: Operation) -> Result<Reply> {
    let (operation, options) = (&operation, &Default::default());
    let request =
        Request { collection, operation, options, transaction: None, intent: Intent::Other };
    db.backend().execute(request).await
}
