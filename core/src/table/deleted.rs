//! Soft deletes: a delete only sets the `deleted_at` field, and marked documents are hidden.

use bson::{RawBson, RawDocument, RawDocumentBuf};

use super::{Action, Statement, Table};
use crate::{
    backend::{Change, Find, Intent, Query},
    database::Call,
    error::{Error, ErrorKind, Result, WriteReport},
    model::Schema,
    query::{Edits, KeyKind, Node, Operator, Route, Selection},
    shape::{FieldInfo, FieldRole},
    value::raw,
};

/// Which documents of a type with a `deleted_at` field a table reaches.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Visible {
    Live,
    All,
    Deleted,
}

impl Table {
    pub(crate) fn mark(&self) -> Option<&'static FieldInfo> {
        self.schema.kept(FieldRole::DeletedAt)
    }

    pub(crate) fn showing(&self, visible: Visible) -> Self {
        Self { visible, ..self.clone() }
    }

    /// The condition on `deleted_at`, unless every document is visible. That of live documents is
    /// also the filter of the unique indexes, which a query must repeat to use them.
    pub(crate) fn visibility(&self) -> Option<Node> {
        let live = Node::equal(self.mark()?.name, RawBson::Null);
        match self.visible {
            Visible::Live => Some(live),
            Visible::All => None,
            Visible::Deleted => Some(live.negated()),
        }
    }

    /// Turns a delete into the update that marks. A document that is marked already is left alone.
    pub(super) fn mark_instead_of_deleting(&self, write: &mut Statement) -> Result<()> {
        let (Action::Delete, Some(mark)) = (&write.action, self.mark()) else { return Ok(()) };
        let now = *write.time.get_or_insert_with(|| self.now());
        write.action = if write.is_raw {
            let update = raw::single("$set", &raw::single(mark.name, now)?)?;
            Action::Raw(Change::Operators { update, array_filters: Vec::new() })
        } else {
            Action::Update(marking(mark, Some(now.into())))
        };
        write.marks = true;
        write.returning.iter_mut().for_each(|returning| returning.before = true);
        if self.visible != Visible::Live {
            let live = Node::equal(mark.name, RawBson::Null);
            write.target.node = write.target.node.clone().and(live);
        }
        Ok(())
    }

    /// The update that takes the mark away.
    pub(crate) fn restoration(&self) -> Action {
        let none = self.mark().and_then(|mark| Some((mark, mark.none()?)));
        let Some((mark, none)) = none else {
            return Action::Invalid(Error::invalid("this type has no `deleted_at` field"));
        };
        Action::Update(marking(mark, (!none.is_omitted).then_some(none.value)))
    }

    /// Whether deleted documents in the scope can have this unique key too.
    pub(crate) fn may_share(&self, target: &Selection) -> bool {
        self.visible != Visible::Live && target.key == Some(KeyKind::Unique)
    }

    /// Of the documents that share a key, reads the live one, or else the one that was deleted last.
    pub(super) async fn first_of_sharing(
        &self,
        call: &Call<'_>,
        key: &Selection,
        projection: Option<&RawDocumentBuf>,
    ) -> Result<Option<RawDocumentBuf>> {
        if self.visible == Visible::All
            && let live @ Some(_) = self.showing(Visible::Live).first(call, key, projection).await?
        {
            return Ok(live);
        }
        let names = self.mark().map(|mark| mark.name).into_iter().chain(["_id"]);
        let query = Query {
            sort: Some(raw::document(names.map(|it| (it, (-1).into())))?),
            ..self.query(key)?
        };
        call.first(Find { projection: projection.cloned(), ..query.into() }, Intent::Other).await
    }

    /// Fails with an error of this kind if the target is hidden because it is deleted.
    pub(crate) async fn check_not_deleted(
        &self,
        call: &Call<'_>,
        target: &Selection,
        kind: ErrorKind,
    ) -> Result<()> {
        if self.mark().is_none()
            || self.visible != Visible::Live
            || !self.showing(Visible::Deleted).exists(call, target, &Node::Everything).await?
        {
            return Ok(());
        }
        Err(Error::new(kind, "the document is deleted").advising(Schema::IF_DELETED))
    }

    /// Reads the document that a write is to change, which must be there.
    pub(crate) async fn required(
        &self,
        call: &Call<'_>,
        target: &Selection,
    ) -> Result<RawDocumentBuf> {
        let stored = self.stored(call, target).await?;
        if stored.is_none() {
            self.check_not_deleted(call, target, ErrorKind::NotFound).await?;
        }
        stored.ok_or_else(Error::not_found)
    }
}

fn marking(mark: &'static FieldInfo, value: Option<RawBson>) -> Edits {
    let mut edits = Edits::default();
    edits.add(Route::to(mark), Operator::Set(value));
    edits
}

/// Whether a stored document is deleted, if `mark` is its type's `deleted_at` field.
pub(crate) fn is_marked(document: &RawDocument, mark: Option<&FieldInfo>) -> bool {
    let stored = mark.and_then(|mark| raw::field_of(document.into(), mark.name));
    stored.is_some_and(|value| value.as_null().is_none())
}

impl WriteReport {
    /// Counts the documents that were marked as deleted ones.
    pub(crate) fn of_marking(self) -> Self {
        Self { deleted: self.deleted + self.modified, matched: 0, modified: 0, ..self }
    }
}
