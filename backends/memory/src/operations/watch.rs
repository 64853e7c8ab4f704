//! Turns a collection's history into the server's change events.

use std::sync::Arc;

use atomdoc_core::{Error, Result, backend::Cursor};
use bson::{DateTime, RawDocumentBuf};
use futures_util::{StreamExt, stream};

use super::{
    checked, context,
    events::{Place, parse_token},
};
use crate::{
    query::Filter,
    storage::Namespace,
    transactions::{Change, End, Feed},
};

/// The fields of the server's events that these events lack.
const ABSENT: [&str; 4] = ["updateDescription", "clusterTime", "txnNumber", "lsid"];

pub fn watch(
    feed: Option<Arc<Feed>>,
    name: &Namespace<'_>,
    filter: &RawDocumentBuf,
    resume_after: Option<&RawDocumentBuf>,
    now: DateTime,
) -> Result<Cursor> {
    let filter = Filter::parse(checked(filter, 3)?, &context(None, now)?)?;
    let is_named = |field: &&str| filter.top_level_names().any(|name| name == field.as_bytes());
    if let Some(field) = ABSENT.into_iter().find(is_named) {
        return Err(Error::unsupported(field));
    }
    let token = resume_after.map(parse_token).transpose()?;
    let feed = feed.ok_or_else(|| no_images(name))?;
    let (place, first) = Place::start(feed, token)?;
    let watcher = Watcher { place, name: name.owned(), filter };
    Ok(Cursor { first, rest: Some(stream::try_unfold(watcher, Watcher::next).boxed()) })
}

struct Watcher {
    place: Place<Change>,
    name: Namespace<'static>,
    filter: Filter,
}

impl Watcher {
    async fn next(mut self) -> Result<Option<(Vec<RawDocumentBuf>, Self)>> {
        let changes = match self.place.unread().await? {
            Ok(changes) => changes,
            Err(End::Disabled) => return Err(no_images(&self.name)),
            Err(End::Closed) => return Err(Error::closed()),
            Err(End::Dropped) => return Ok(None),
        };
        let mut wanted = Vec::new();
        for change in changes {
            self.place.advance();
            let event = self.place.event(&self.name, &change).finish();
            if self.filter.matches((&event).into())? {
                wanted.push(event);
            }
        }
        wanted.push(self.place.mark());
        Ok(Some((wanted, self)))
    }
}

fn no_images(name: &Namespace<'_>) -> Error {
    Error::server(47, format!("`{name}` does not keep the images of its changes"))
}
