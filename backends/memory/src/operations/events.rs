//! Resume tokens and change events, which `watch` and `history` share.

use std::sync::Arc;

use atomdoc_core::{Error, Result};
use bson::{RawDocumentBuf, rawdoc};

use super::checked;
use crate::{
    storage::Namespace,
    transactions::{Change, End, Feed},
    values::{Builder, OwnedValue, Value},
};

/// The most events in one batch.
const BATCH: usize = 64;

/// How far a stream has come in its feed.
pub(super) struct Place<T> {
    feed: Arc<Feed<T>>,
    pub position: u64,
}

impl<T: Clone> Place<T> {
    /// Also gives the mark that a stream starts with unless it resumes.
    pub fn start(
        feed: Arc<Feed<T>>,
        token: Option<(u64, u64)>,
    ) -> Result<(Self, Vec<RawDocumentBuf>)> {
        let position = match token {
            None => feed.head(),
            Some((id, position)) if id == feed.id && position <= feed.head() => position,
            Some(_) => {
                return Err(Error::server(
                    280,
                    "the resume token is of another collection, or of an earlier run",
                ));
            }
        };
        feed.check(position)?;
        let place = Self { feed, position };
        let first = Vec::from_iter(token.is_none().then(|| place.mark()));
        Ok((place, first))
    }

    pub async fn unread(&self) -> Result<Result<Vec<T>, End>> {
        self.feed.read(self.position, BATCH).await
    }

    pub fn advance(&mut self) {
        self.position += 1;
    }

    fn token(&self) -> RawDocumentBuf {
        rawdoc! { "_data": format!("{:016X}{:016X}", self.feed.id, self.position) }
    }

    pub fn mark(&self) -> RawDocumentBuf {
        rawdoc! { "_id": self.token() }
    }

    /// The first fields of an event. Advance first, so that its token resumes after the event.
    pub fn header(&self, name: &Namespace<'_>, operation: &str) -> Builder {
        let (token, namespace) = (self.token(), namespace(name));
        let mut event = Builder::new();
        event.append("_id", Value::document((&token).into()));
        event.append("operationType", OwnedValue::from(operation).view());
        event.append("ns", Value::document((&namespace).into()));
        event
    }

    pub fn event(&self, name: &Namespace<'_>, change: &Change) -> Builder {
        let mut event = self.header(
            name,
            match (&change.before, &change.after) {
                (None, _) => "insert",
                (_, None) => "delete",
                _ if change.is_replacement => "replace",
                _ => "update",
            },
        );
        event.append("wallTime", OwnedValue::from(change.time).view());
        let key = event.open("documentKey", bson::spec::ElementType::EmbeddedDocument);
        let image = change.after.as_ref().or(change.before.as_ref());
        event.append("_id", image.and_then(|it| it.doc().get("_id")).unwrap_or(Value::NULL));
        event.close(key);
        for (name, image) in
            [("fullDocument", &change.after), ("fullDocumentBeforeChange", &change.before)]
        {
            if let Some(image) = image {
                event.append(name, Value::document(image.doc()));
            }
        }
        event
    }
}

pub(super) fn namespace(name: &Namespace<'_>) -> RawDocumentBuf {
    match &*name.collection {
        "" => rawdoc! { "db": &*name.database },
        collection => rawdoc! { "db": &*name.database, "coll": collection },
    }
}

/// The id of the feed, and the position of the next event.
pub(super) fn parse_token(token: &RawDocumentBuf) -> Result<(u64, u64)> {
    let token = checked(token, 3)?;
    let bad = |code| Error::server(code, "the resume token is malformed");
    let data = token.get("_data").and_then(Value::as_str).ok_or_else(|| bad(40647))?;
    if data.len() % 2 == 1 || !data.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err(bad(9));
    }
    let both = u128::from_str_radix(data, 16).ok().filter(|_| data.len() == 32);
    both.map(|both| ((both >> 64) as u64, both as u64)).ok_or_else(|| bad(50811))
}
