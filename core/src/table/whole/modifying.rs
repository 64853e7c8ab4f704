//! The reads and saves of one `modify`, which queues behind others once it has collided.

use bson::RawDocumentBuf;

use crate::{
    database::{Backoff, Call, Moment, Target, Turn},
    error::{ErrorKind, Result},
    query::{KeyKind, Selection},
    table::Table,
};

pub(crate) struct Modifying<'a> {
    table: &'a Table,
    call: &'a Call<'a>,
    key: &'a Selection,
    /// What to queue for after a conflict. It is `None` in a transaction, the caller's or a hook's,
    /// because transactions queue by themselves.
    target: Option<Target>,
    turn: Option<Turn<'a>>,
    backoff: Backoff<'a>,
    began: Moment,
    has_collided: bool,
    /// Whether it may still start from the document that the previous call in the queue saved. It
    /// tries that only once, and then reads.
    may_inherit: bool,
}

impl<'a> Modifying<'a> {
    pub(crate) fn new(table: &'a Table, call: &'a Call<'a>, key: &'a Selection) -> Self {
        Self {
            table,
            call,
            key,
            target: table
                .target(call, key)
                .filter(|_| call.joined.is_none() && table.schema.hook.is_none()),
            turn: None,
            backoff: call.backoff(),
            began: call.moment(),
            has_collided: false,
            may_inherit: true,
        }
    }

    /// The document, and whether it has just been read. If not, it is as the previous call in the
    /// queue saved it, and only a save can prove that it still is.
    pub(crate) async fn stored(&mut self) -> Result<(RawDocumentBuf, bool)> {
        if let Some(target) = self.target
            && self.turn.is_none()
            && (self.has_collided || self.call.has_queue(target))
        {
            self.turn = Some(Box::pin(self.call.turn(target)).await?);
        }
        let left = self.filter()?.and_then(|filter| self.turn.as_mut()?.left(&filter, self.began));
        match left.filter(|_| std::mem::take(&mut self.may_inherit)) {
            Some(left) => Ok((left, false)),
            None => Ok((self.table.required(self.call, self.key).await?, true)),
        }
    }

    /// Gives a document with the new stamps, or `None` after a conflict.
    pub(crate) async fn save(
        &mut self,
        new: RawDocumentBuf,
        stored: RawDocumentBuf,
    ) -> Result<Option<RawDocumentBuf>> {
        let (filter, sent) = (self.filter()?, self.call.moment());
        match self.table.save(self.call, new, Some(stored), filter.is_some()).await {
            Ok(saved) => {
                if let Some((turn, filter)) = self.turn.as_mut().zip(filter) {
                    turn.leave(filter, saved.clone(), sent);
                }
                Ok(Some(saved))
            }
            Err(error) if error.kind() == ErrorKind::VersionConflict && !error.is_lasting() => {
                // A first collision is most likely with this process, and the queue settles that.
                if self.turn.take().is_some() || self.target.is_none() {
                    self.backoff.retry(error).await?;
                }
                self.has_collided = true;
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// What calls in a queue must share to pass the document on. Any key but `_id` may itself change.
    fn filter(&self) -> Result<Option<RawDocumentBuf>> {
        let passes_on = self.turn.is_some() && self.key.key == Some(KeyKind::Id);
        passes_on.then(|| Ok(self.table.query(self.key)?.filter)).transpose()
    }
}
