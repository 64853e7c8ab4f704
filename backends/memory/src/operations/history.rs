//! The change events of any part of an engine, for those who serve MongoDB's own clients.

use std::sync::Arc;

use atomdoc_core::{Error, Result, backend::Cursor};
use bson::{RawDocumentBuf, spec::ElementType as Kind};
use futures_util::{StreamExt, stream};

use super::events::{Place, namespace, parse_token};
use crate::{
    storage::Namespace,
    transactions::{End, Entry, Feed, Notice},
    values::{OwnedValue, Value},
};

/// The scope is a collection, a database if it names none, or else everything.
pub fn history(
    feed: Arc<Feed<Entry>>,
    scope: Option<&Namespace<'_>>,
    resume_after: Option<&RawDocumentBuf>,
) -> Result<Cursor> {
    let (place, first) = Place::start(feed, resume_after.map(parse_token).transpose()?)?;
    let reader = Reader { place, scope: scope.map(Namespace::owned) };
    Ok(Cursor { first, rest: Some(stream::try_unfold(reader, Reader::next).boxed()) })
}

struct Reader {
    place: Place<Entry>,
    scope: Option<Namespace<'static>>,
}

impl Reader {
    async fn next(mut self) -> Result<Option<(Vec<RawDocumentBuf>, Self)>> {
        let mut events = Vec::new();
        for (name, notice) in self.place.unread().await?.map_err(|_| Error::closed())? {
            self.place.advance();
            events.extend(self.event(&name, &notice));
        }
        events.push(self.place.mark());
        Ok(Some((events, self)))
    }

    fn event(&self, name: &Namespace<'_>, notice: &Notice) -> Option<RawDocumentBuf> {
        let event = match notice {
            Notice::Renamed(to) if self.covers(name) || self.covers(to) => {
                let mut event = self.place.header(name, "rename");
                event.append("to", Value::document((&namespace(to)).into()));
                event
            }
            _ if !self.covers(name) => return None,
            Notice::Changed(change) => {
                let mut event = self.place.event(name, change);
                let seconds = change.time.timestamp_millis().div_euclid(1000) as u64;
                let time = (seconds << 32 | u64::from(self.place.position as u32)).to_le_bytes();
                event.append("clusterTime", OwnedValue::new(Kind::Timestamp, &time).view());
                event.append("keepsImages", OwnedValue::from(change.keeps_images).view());
                event
            }
            Notice::Ended(End::Dropped) => self.place.header(name, "drop"),
            Notice::Ended(_) | Notice::Renamed(_) => return None,
            Notice::DatabaseDropped => self.place.header(name, "dropDatabase"),
        };
        Some(event.finish())
    }

    fn covers(&self, name: &Namespace<'_>) -> bool {
        self.scope.as_ref().is_none_or(|scope| {
            let is_whole = scope.collection.is_empty() || name.collection.is_empty();
            scope.database == name.database && (is_whole || scope.collection == name.collection)
        })
    }
}
