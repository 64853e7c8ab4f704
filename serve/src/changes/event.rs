//! From a change in the engine's history, which has both images, to the event that MongoDB gives.

use atomdoc_core::{
    Error, Result,
    backend::{Find, MAX_DOCUMENT_BYTES, Operation, Query},
};
use bson::{RawBson, RawDocument, RawDocumentBuf, raw::cstr, rawdoc};

use super::difference::describe_update;
use crate::{
    arguments::Arguments,
    call::{Call, count},
};

const BEFORE: &str = "fullDocumentBeforeChange";
const AFTER: &str = "fullDocument";

/// Room for the largest document, with a token and a name beside it.
const MAX_EVENT_BYTES: usize = MAX_DOCUMENT_BYTES + 8 * 1024;

/// Which whole documents the client wants with an update.
pub struct Images {
    before: Option<Image>,
    after: Option<Image>,
}

#[derive(Clone, Copy, PartialEq)]
enum Image {
    /// The document as it is when the event is read.
    Current,
    WhenAvailable,
    Required,
}

impl Images {
    pub fn parse(options: &mut Arguments<'_>) -> Result<Self> {
        let mut image = |name| match (name, options.get(name)?) {
            (_, None) | (BEFORE, Some("off")) | (AFTER, Some("default")) => Ok(None),
            (AFTER, Some("updateLookup")) => Ok(Some(Image::Current)),
            (_, Some("whenAvailable")) => Ok(Some(Image::WhenAvailable)),
            (_, Some("required")) => Ok(Some(Image::Required)),
            _ => Err(Error::server(2, format!("`{name}` has no such mode"))),
        };
        Ok(Self { before: image(BEFORE)?, after: image(AFTER)? })
    }

    pub async fn event(
        &self,
        call: Call<'_>,
        change: &RawDocument,
        token: RawDocumentBuf,
    ) -> Result<RawDocumentBuf> {
        let mut event = rawdoc! { "_id": token };
        for (name, value) in change.iter().flatten() {
            if !["_id", BEFORE, AFTER, "keepsImages"].contains(&name.as_str()) {
                event.append(name, value);
            }
        }
        let (before, after) = (change.get_document(BEFORE).ok(), change.get_document(AFTER).ok());
        match (change.get_str("operationType"), before, after) {
            (Ok("update"), Some(before), Some(after)) => {
                event.append(cstr!("updateDescription"), describe_update(before, after));
                if let Some(image) = self.after {
                    event.append(cstr!("fullDocument"), image.of(call, change, after).await?);
                }
            }
            (_, _, Some(after)) => event.append(cstr!("fullDocument"), after),
            _ => {}
        }
        if let Some((image, before)) = self.before.zip(before) {
            event.append(cstr!("fullDocumentBeforeChange"), image.of(call, change, before).await?);
        }
        Ok(event)
    }
}

impl Image {
    async fn of(self, call: Call<'_>, change: &RawDocument, then: &RawDocument) -> Result<RawBson> {
        match self {
            Self::Current => Ok(current(call, change).await?.map_or(RawBson::Null, RawBson::from)),
            _ if matches!(change.get_bool("keepsImages"), Ok(true)) => Ok(then.to_owned().into()),
            Self::WhenAvailable => Ok(RawBson::Null),
            Self::Required => Err(Error::server(47, "the collection kept no images of the change")),
        }
    }
}

async fn current(call: Call<'_>, change: &RawDocument) -> Result<Option<RawDocumentBuf>> {
    let mut change = Arguments::of(change)?;
    let mut place = Arguments::of(change.require("ns")?)?;
    let database = call.service.database(place.require("db")?)?;
    let find = Find::from(Query::from(change.require::<RawDocumentBuf>("documentKey")?));
    // The call's timeout says how long to wait for a change, and may well be over.
    let call = Call { options: &Default::default(), ..call.on(&*database, place.require("coll")?) };
    Ok(call.run(&Operation::Find(find)).await?.into_documents()?.first.pop())
}

/// The event, in as many fragments as it needs. All but the last get the `earlier` token.
pub fn split(
    event: RawDocumentBuf,
    may_split: bool,
    earlier: &RawDocument,
) -> Result<Vec<RawDocumentBuf>> {
    if event.as_bytes().len() <= MAX_EVENT_BYTES {
        return Ok(vec![event]);
    }
    let (mut groups, mut bytes) = (Vec::<Vec<_>>::new(), 0);
    for element in event.iter_elements().flatten().filter(|it| it.key().as_str() != "_id") {
        let size = element.size() + element.key().len() + 2;
        if !may_split || size > MAX_EVENT_BYTES {
            return Err(Error::server(10334, "a change event is larger than 16 MiB"));
        }
        bytes += size;
        match groups.last_mut() {
            Some(group) if bytes <= MAX_EVENT_BYTES => group.push(element),
            _ => {
                groups.push(vec![element]);
                bytes = size;
            }
        }
    }
    let fragments = groups.iter().zip(1..).map(|(group, number)| {
        let token = event.get_document("_id").ok().filter(|_| number == groups.len());
        let mut fragment = rawdoc! {
            "_id": token.unwrap_or(earlier).to_owned(),
            "splitEvent": { "fragment": count(number), "of": count(groups.len()) },
        };
        for element in group {
            element.value().into_iter().for_each(|value| fragment.append(element.key(), value));
        }
        fragment
    });
    Ok(fragments.collect())
}
