//! The ids that `once` has applied. A document holds the newest. Before one leaves it, it is copied
//! to a collection, which is looked at only for a document that holds all it can.

use std::time::Duration;

use bson::{Binary, DateTime, RawBson, RawBsonRef, rawdoc, spec::BinarySubtype};

use super::{Table, id_of, running::send};
use crate::{
    backend::{Change, Find, Index, Intent, Operation, Query, Write},
    database::Call,
    error::{ErrorKind, Result},
    model::projection,
    query::{Node, Selection},
    shape::ONCE_FIELD,
    value::{fingerprint, fingerprint_fields, raw},
};

/// How many operation ids a document holds for [`once`](crate::action::UpdateOne::once).
pub const ONCE_WINDOW: u16 = 256;

/// How long an id is remembered at least, also after it has left its document.
pub const ONCE_RETENTION: Duration = Duration::from_secs(30 * 24 * 60 * 60);

const COLLECTION: &str = "atomdoc_once";

/// What the record of a document says about an id.
pub(super) enum Recalled {
    NoDocument,
    Applied,
    /// With an anchor if the document is full: an id that has been copied, as all older ones have.
    NotApplied {
        anchor: Option<RawBson>,
    },
}

/// Matches a document that the id can be applied to.
///
/// Ids leave in the order in which they came. So while the anchor is there, the one that leaves
/// next has been copied, and none that came since the anchor was read has left.
pub(super) fn unapplied(id: &RawBson, anchor: Option<&RawBson>) -> Node {
    // Plain equality would also take a list of several ids for one id that is such a list.
    let holds = |id: &RawBson| Node::element(ONCE_FIELD.into(), Node::equal("", id.clone()));
    let is_full = Node::test(format!("{ONCE_FIELD}.{}", ONCE_WINDOW - 1), "$exists", true);
    holds(id).negated().and(Node::any([is_full.negated()].into_iter().chain(anchor.map(holds))))
}

impl Table {
    pub(super) async fn recall(
        &self,
        call: &Call<'_>,
        target: &Selection,
        id: &RawBson,
    ) -> Result<Recalled> {
        let names = self.identity_fields();
        let paths =
            Vec::from_iter(names.iter().map(|it| it.clone().into()).chain([ONCE_FIELD.into()]));
        let find = Find { projection: projection(&paths), ..self.query(target)?.into() };
        let Some(stored) = call.for_writing().first(find, Intent::Other).await? else {
            return Ok(Recalled::NoDocument);
        };
        let ids =
            Vec::from_iter(raw::get(&stored, ONCE_FIELD)?.into_iter().flat_map(raw::items_of));
        if ids.iter().any(|held| raw::same(*held, id.as_raw_bson_ref())) {
            return Ok(Recalled::Applied);
        }
        if ids.len() < ONCE_WINDOW.into() {
            return Ok(Recalled::NotApplied { anchor: None });
        }

        let mut document = Vec::new();
        fingerprint((&*self.collection).into(), &mut document);
        fingerprint_fields(&stored, &names, &mut document);
        let key = |id: RawBsonRef<'_>| {
            let mut bytes = document.clone();
            fingerprint(id, &mut bytes);
            RawBson::Binary(Binary { subtype: BinarySubtype::Generic, bytes })
        };
        let (older, middle) = (call.on(COLLECTION), ids[ids.len() / 2]);
        self.make_once_index(&older).await?;
        let wanted = [key(id.as_raw_bson_ref()), key(middle)];
        let find = Operation::Find(
            Query::from(Node::one_of("_id".into(), wanted.to_vec()).render()?).into(),
        );
        let found = older.documents(&find, Intent::Other).await?;
        let [is_applied, is_copied] =
            wanted.map(|key| found.iter().any(|it| id_of(it).is_ok_and(|it| it == key)));
        if is_applied {
            return Ok(Recalled::Applied);
        }
        if !is_copied {
            copy(&older, ids.iter().copied().map(key), self.now()).await?;
        }
        let anchor = if is_copied { middle } else { ids[ids.len() - 1] };
        Ok(Recalled::NotApplied { anchor: Some(anchor.into()) })
    }

    /// Creates the TTL index of the older ids. It must come before they are first read, because
    /// building an index waits for each transaction that has read the collection.
    async fn make_once_index(&self, older: &Call<'_>) -> Result<()> {
        if self.schema.has_once_index.get().is_some() {
            return Ok(());
        }
        let index = Index {
            name: "at_1".into(),
            key: rawdoc! { "at": 1 },
            expire_after: Some(ONCE_RETENTION),
            ..Index::default()
        };
        match older.clone().outside().run(&Operation::CreateIndex(index)).await {
            // A deployment may build its indexes itself, with an expiry of its own.
            Err(error)
                if !matches!(error.kind(), ErrorKind::Authentication | ErrorKind::Schema) =>
            {
                return Err(error);
            }
            _ => _ = self.schema.has_once_index.set(()),
        }
        Ok(())
    }
}

/// Copies ids to the collection of older ones. It goes in order, so that an id is there only if all
/// older ones are.
async fn copy(older: &Call<'_>, keys: impl Iterator<Item = RawBson>, now: DateTime) -> Result<()> {
    let upsert = |key| Write::Update {
        query: rawdoc! { "_id": key }.into(),
        change: Change::Operators {
            update: rawdoc! { "$setOnInsert": { "at": now } },
            array_filters: Vec::new(),
        },
        upsert: true,
        many: false,
    };
    send(
        older,
        &Operation::Write { writes: keys.map(upsert).collect(), ordered: true },
        Intent::Other,
    )
    .await
    .map(drop)
}
