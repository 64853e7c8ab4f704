//! Change streams. Each event carries the document before and after it, so a filter and a
//! tenant's scope hold for updates and deletes too.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bson::{RawDocument, RawDocumentBuf, rawdoc};
use futures_util::{StreamExt, TryStreamExt};

use super::{Change, Repository, Stream};
use crate::{
    backend::{IMAGES, Operation, Options},
    error::{Error, ErrorKind, Result},
    model::{Model, Watched},
    query::{Exact, IntoFilter, Node, Selection, render_all},
    table::Table,
    value::{Token, raw, token},
};

impl<D: Model> Repository<D> {
    /// Follows the committed changes to the collection. Awaiting gives [`Changes`], a stream of
    /// every change from that moment on.
    ///
    /// A change is given if the document matches before it or after it. So you also see an update
    /// that takes a document out of the filter. The type must be declared `#[document(watch)]`. The
    /// call stays outside any transaction.
    ///
    /// ```
    /// # atomdoc_sample::example!(notes => {
    /// use atomdoc::Change;
    ///
    /// let mut changes = notes.watch(Filter::all()).await?;
    /// notes.create(NewNote { text: "Feed the cat".into() }).await?;
    ///
    /// let event = changes.try_next().await?.unwrap();
    /// assert!(matches!(event.change, Change::Inserted(note) if note.text == "Feed the cat"));
    /// # });
    /// ```
    ///
    /// # Errors
    /// Besides [those of any call](crate::Repository#errors):
    /// - `InvalidInput` if the filter has a collation, or the resume token is of another
    ///   collection.
    /// - `Server` on a standalone server, which has no change streams, and if the resume token is
    ///   older than the server's history.
    #[doc(alias = "$changeStream")]
    pub fn watch(&self, filter: impl IntoFilter<D>) -> Watch<D>
    where
        D: Watched,
    {
        Watch {
            repository: self.clone(),
            options: self.table.options(),
            selection: filter.into_filter().selection,
            after: None,
        }
    }
}

/// A call of [`Repository::watch`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Watch<D> {
    repository: Repository<D>,
    options: Options,
    selection: Selection,
    after: Option<ResumeToken>,
}

impl<D> Watch<D> {
    /// Starts with the first change after this token, instead of now. With `None` it starts now.
    ///
    /// ```
    /// # atomdoc_sample::example!(notes => {
    /// use atomdoc::Change;
    ///
    /// let token = notes.watch(Filter::all()).await?.resume_token().cloned();
    /// notes.delete_one(Note::by_id(1)).await?; // Nothing is watching now.
    ///
    /// let mut changes = notes.watch(Filter::all()).resume_after(token).await?;
    /// assert!(matches!(changes.try_next().await?.unwrap().change, Change::Deleted(_)));
    /// # });
    /// ```
    pub fn resume_after(self, token: impl Into<Option<ResumeToken>>) -> Self {
        Self { after: token.into(), ..self }
    }
}

action!([D: Model] Watch<D> => Changes<D>, |watch| {
    let Watch { repository, options, selection, after } = watch;
    let table = &repository.table;
    let operation = Operation::Watch {
        filter: table.event_filter(&selection)?,
        resume_after: after.as_ref().map(|token| token.open(table)).transpose()?,
    };
    let mut cursor = table.call(options).outside().run(&operation).await?.into_documents()?;
    let token = match cursor.first.first().filter(|first| is_mark(first)) {
        Some(_) => Some(ResumeToken::of(&cursor.first.remove(0), table)?),
        None => after,
    };
    let events = Stream::new(cursor, |event| Ok(event.to_owned()), None);
    Ok(Changes { table: repository.table, events, token, decode: Change::between })
});

impl Table {
    fn event_filter(&self, selection: &Selection) -> Result<RawDocumentBuf> {
        if selection.collation.is_some() {
            return Err(Error::invalid("`watch` cannot take a filter or a key with a collation"));
        }
        // Refuses the filters that a read would refuse.
        self.query(selection)?;
        // An insert has no document before it, and a delete has none after it. Without this test, a
        // filter such as `ne` would match that absent document.
        let is_there = Node::test("_id", "$exists", true);
        let (owned, wanted) = (self.ownership(false)?, Exact::UNCOLLATED.lower(&selection.node));
        let in_either = |conditions: &[&Node]| {
            let [before, after] = IMAGES.map(|image| render_all(conditions, image));
            Ok::<_, Error>(rawdoc! { "$or": [before?, after?] })
        };
        let matches = in_either(&[&is_there, &owned, &wanted])?;
        let Some(visible) = self.visibility() else { return Ok(matches) };
        // With soft deletes, every purge is shown. Any other change is shown if the repository can
        // see the document before it or after it.
        let shown =
            rawdoc! { "$or": [{ "operationType": "delete" }, in_either(&[&is_there, &visible])?] };
        Ok(rawdoc! { "$and": [matches, shown] })
    }
}

/// One change, and the token that resumes after it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Event<D> {
    /// What happened.
    pub change: Change<D>,
    /// Store it once the change is dealt with, and give it to [`Watch::resume_after`].
    pub token: ResumeToken,
}

/// A place in the history of a collection. It prints, parses and serializes as URL-safe text.
#[derive(Clone, PartialEq)]
pub struct ResumeToken(Token);

token!(ResumeToken, "resume token");

impl ResumeToken {
    fn purpose(table: &Table) -> Vec<u8> {
        format!("watch {}", table.collection).into_bytes()
    }

    fn of(event: &RawDocument, table: &Table) -> Result<Self> {
        let id = event.get_document("_id").map_err(|_| incomplete_event())?;
        Token::new(&Self::purpose(table), id.to_owned()).map(Self)
    }

    fn open(&self, table: &Table) -> Result<RawDocumentBuf> {
        let id = self.0.open(&Self::purpose(table)).map(ToOwned::to_owned);
        id.ok_or_else(|| Error::invalid("the resume token is of another collection"))
    }
}

/// Whether the event has only a token. The backend sends those to say how far the stream has come.
fn is_mark(event: &RawDocument) -> bool {
    event.iter_elements().nth(1).is_none()
}

fn incomplete_event() -> Error {
    Error::new(ErrorKind::Server, "a change event lacks its token")
}

/// The changes of a collection, in the order of their commits. It is also a `futures::Stream`.
///
/// A document that does not decode gives an error, and the stream goes on. After any other error
/// it has ended, and a new one can resume from [`resume_token`](Self::resume_token).
#[must_use = "a stream does nothing unless it is read"]
pub struct Changes<D> {
    table: Arc<Table>,
    events: Stream<RawDocumentBuf>,
    token: Option<ResumeToken>,
    decode: fn(Option<&RawDocument>, Option<&RawDocument>) -> Result<Change<D>>,
}

impl<D> Changes<D> {
    /// Waits for the next event. It gives `None` only once the stream has ended, as it does when
    /// the collection is dropped. Dropping the future loses nothing.
    pub async fn try_next(&mut self) -> Result<Option<Event<D>>> {
        TryStreamExt::try_next(self).await
    }

    /// The token to resume from, so that the next stream starts with the first unread event. An
    /// event that failed to decode counts as read.
    ///
    /// A stream has a token from the moment that it opens. While [`try_next`](Self::try_next)
    /// waits, the token also moves past changes that do not match the filter. So it stays within
    /// the server's history even if nothing matches for days.
    pub fn resume_token(&self) -> Option<&ResumeToken> {
        self.token.as_ref()
    }

    fn read(&mut self, event: &RawDocument) -> Result<Event<D>> {
        let token = self.token.insert(ResumeToken::of(event, &self.table)?).clone();
        let [before, after] = IMAGES.map(|name| {
            let image = raw::field_of(event.into(), name).and_then(|image| image.as_document());
            // If a raw write moves a document to another tenant, the old tenant sees a delete and
            // the new one an insert.
            image.filter(|image| self.table.owns(image))
        });
        let change = (self.decode)(before, after)?;
        Ok(Event { change, token })
    }
}

impl Table {
    /// Whether a stored document belongs to this table's tenant. A numeric id may be stored as an
    /// int or as a long.
    fn owns(&self, stored: &RawDocument) -> bool {
        let Ok(Some((name, tenant))) = self.own_tenant() else { return self.tenant.is_none() };
        let owner = raw::get(stored, name).ok().flatten();
        owner.is_some_and(|owner| raw::same(owner, tenant.as_raw_bson_ref()))
    }
}

impl<D> futures_util::Stream for Changes<D> {
    type Item = Result<Event<D>>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            match ready!(self.events.poll_next_unpin(context)) {
                Some(Ok(mark)) if is_mark(&mark) => {
                    self.token = Some(ResumeToken::of(&mark, &self.table)?)
                }
                event => return Poll::Ready(event.map(|event| self.read(&event?))),
            }
        }
    }
}

impl<D> fmt::Debug for Changes<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Changes")
            .field("collection", &self.table.collection)
            .finish_non_exhaustive()
    }
}
