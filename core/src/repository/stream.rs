use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bson::{RawDocument, RawDocumentBuf};
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};

use crate::{backend::Cursor, database::Joinable, error::Result};

/// Results, one at a time. It is also a `futures::Stream`.
///
/// A document that does not decode gives an error, and the stream goes on. A stream that was
/// opened in a transaction fails once that has ended.
#[must_use = "a stream does nothing unless it is read"]
pub struct Stream<T> {
    batch: std::vec::IntoIter<RawDocumentBuf>,
    rest: Option<BoxStream<'static, Result<Vec<RawDocumentBuf>>>>,
    decode: fn(&RawDocument) -> Result<T>,
    joined: Option<Arc<Joinable>>,
}

impl<T> Stream<T> {
    pub(crate) fn new(
        cursor: Cursor,
        decode: fn(&RawDocument) -> Result<T>,
        joined: Option<Arc<Joinable>>,
    ) -> Self {
        Self { batch: cursor.first.into_iter(), rest: cursor.rest, decode, joined }
    }

    /// The next result, or `None` at the end. Dropping the future loses nothing.
    pub async fn try_next(&mut self) -> Result<Option<T>> {
        TryStreamExt::try_next(self).await
    }

    fn end(&mut self) {
        (self.batch, self.rest, self.joined) = (Vec::new().into_iter(), None, None);
    }
}

impl<T> futures_util::Stream for Stream<T> {
    type Item = Result<T>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        if let Some(Err(error)) = self.joined.as_deref().map(Joinable::open) {
            self.end();
            return Poll::Ready(Some(Err(error)));
        }
        loop {
            if let Some(document) = self.batch.next() {
                return Poll::Ready(Some((self.decode)(&document)));
            }
            let Some(rest) = &mut self.rest else { return Poll::Ready(None) };
            match ready!(rest.poll_next_unpin(context)) {
                Some(Ok(batch)) => self.batch = batch.into_iter(),
                last => {
                    self.end();
                    return Poll::Ready(last.and_then(Result::err).map(Err));
                }
            }
        }
    }
}

impl<T> fmt::Debug for Stream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").finish_non_exhaustive()
    }
}
