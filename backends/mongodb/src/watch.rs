//! Change streams, which the driver resumes after a network error or an election.

use atomdoc_core::{Error, ErrorKind, Options, Result, backend::Cursor};
use bson::{RawDocument, RawDocumentBuf, doc};
use futures_util::{StreamExt, stream};
use mongodb::{
    change_stream::ChangeStream,
    options::{ChangeStreamOptions, FullDocumentBeforeChangeType, FullDocumentType},
};

use crate::{MongoDb, call::Call, command::field, convert, errors::Effect, finish::finish};

pub async fn watch(
    call: Call<'_>,
    filter: &RawDocument,
    resume_after: Option<&RawDocumentBuf>,
) -> Result<Cursor> {
    let invalid = |message| Error::new(ErrorKind::InvalidInput, message);
    let filter = convert::document(filter)
        .ok_or_else(|| invalid("a filter on changes is malformed, too deep or repeats a key"))?;
    let token = resume_after.map(|token| {
        let token =
            convert::document(token).and_then(|token| bson::deserialize_from_document(token).ok());
        token.ok_or_else(|| invalid("the resume token is malformed"))
    });
    // The server must find the token's own event, which it never delivers, so the filter may not
    // hide it. Otherwise a token could not outlive a change of the filter.
    let filter = match resume_after.and_then(|token| convert::document(token)) {
        Some(token) => doc! { "$or": [filter, { "_id": { "$eq": token } }] },
        None => filter,
    };
    let options = ChangeStreamOptions::builder()
        .full_document(Some(FullDocumentType::Required))
        .full_document_before_change(Some(FullDocumentBeforeChangeType::Required))
        .resume_after(token.transpose()?)
        .selection_criteria(call.reader())
        .build();
    let collection = call.database().collection::<RawDocumentBuf>(call.collection);
    let changes = finish(async move {
        collection.watch().with_options(options).pipeline([doc! { "$match": filter }]).await
    });
    let changes = changes.await.map_err(|error| call.failed(error, Effect::Read))?;
    let watcher = (changes.with_type(), call.backend.clone());
    Ok(Cursor { first: Vec::new(), rest: Some(stream::try_unfold(watcher, next).boxed()) })
}

type Watcher = (ChangeStream<RawDocumentBuf>, MongoDb);

async fn next((mut changes, backend): Watcher) -> Result<Option<(Vec<RawDocumentBuf>, Watcher)>> {
    loop {
        // One round trip at a time, so that a dropped stream ends with the current one.
        let event;
        (event, changes) = finish(async move { (changes.next_if_any().await, changes) }).await;
        let options = Options::default();
        match event
            .map_err(|error| Call::plain(&backend, "", &options).failed(error, Effect::Read))?
        {
            Some(event) if field(&event, "documentKey").is_some() => {
                return Ok(Some((vec![event], (changes, backend))));
            }
            None if !changes.is_alive() => return Ok(None),
            _ => {}
        }
    }
}
