use atomdoc_core::{Error, Result, backend::CollectionKind};
use bson::DateTime;

use super::{Halt, State, TransactionId, claims::Claim, write_conflict};
use crate::{
    storage::{Collection, Edit, Namespace, Record},
    values::Stored,
};

/// Changes one collection, a document at a time, inside a transaction or outside any.
pub struct Writer<'a> {
    pub(super) state: &'a mut State,
    pub(super) transaction: Option<TransactionId>,
    pub name: &'a Namespace<'a>,
    pub now: DateTime,
}

impl<'a> Writer<'a> {
    pub fn new(
        state: &'a mut State,
        transaction: Option<TransactionId>,
        name: &'a Namespace<'a>,
        now: DateTime,
    ) -> Result<Self> {
        if let Some(id) = transaction {
            let seen = state.enter(id, name)?.get(name).map(|collection| collection.epoch);
            let is_own = state.open.get(&id).is_some_and(|open| open.created.contains(name));
            if seen.is_some() && !is_own && seen != state.catalog.get(name).map(|it| it.epoch) {
                return Err(write_conflict());
            }
        }
        Ok(Self { state, transaction, name, now })
    }

    pub(super) fn outside(state: &'a mut State, name: &'a Namespace<'a>, now: DateTime) -> Self {
        Self { state, transaction: None, name, now }
    }

    pub fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    /// The collection as this writer sees it.
    pub fn collection(&self) -> Option<&Collection> {
        let open = self.transaction.and_then(|id| self.state.open.get(&id));
        open.map_or(&self.state.catalog, |open| &open.catalog).get(self.name).map(|it| &**it)
    }

    pub fn insert(&mut self, document: Stored) -> Result<(), Halt> {
        let is_capped = self
            .collection()
            .map(|it| matches!(it.rules.settings.kind, CollectionKind::Capped { .. }));
        if is_capped.is_none() {
            self.store(Collection::new(0))?;
        }
        let id = self.state.next();
        self.write(Edit::new(id, None, Some(document)))?;
        while is_capped == Some(true)
            && let Some(oldest) = self.collection().and_then(Collection::surplus)
        {
            self.delete(oldest)?;
        }
        Ok(())
    }

    pub fn update(
        &mut self,
        record: Record,
        document: Stored,
        is_replacement: bool,
    ) -> Result<(), Halt> {
        let mut edit = Edit::new(record.id, Some(record.document), Some(document));
        edit.is_replacement = is_replacement;
        self.write(edit)
    }

    pub fn delete(&mut self, record: Record) -> Result<(), Halt> {
        self.write(Edit::new(record.id, Some(record.document), None))
    }

    /// Makes this the collection, under a new epoch.
    pub(super) fn store(&mut self, mut collection: Collection) -> Result<()> {
        if self.name.collection.starts_with("system.") || self.name.to_string().len() > 255 {
            return Err(Error::server(73, format!("cannot create a collection `{}`", self.name)));
        } else if let Some(other) = self.state.catalog.namesake(&self.name.database) {
            let message = format!(
                "`{}` differs from the database `{other}` only in case",
                self.name.database
            );
            return Err(Error::server(13297, message));
        }
        collection.epoch = self.state.next();
        match self.transaction.and_then(|id| self.state.open.get_mut(&id)) {
            None => self.state.catalog.insert(self.name, collection),
            Some(open) => {
                open.catalog.insert(self.name, collection);
                open.created.insert(self.name.owned());
            }
        }
        Ok(())
    }

    fn write(&mut self, mut edit: Edit) -> Result<(), Halt> {
        let Some(collection) = self.collection() else { return Ok(()) };
        collection.rules.admit(&edit, self.is_in_transaction())?;
        if self.state.open.is_empty() {
            collection.prepare(&self.name.collection, &mut edit, self.now)?;
            self.state.publish(self.name, edit, self.now);
            return Ok(());
        }
        let epoch = collection.epoch;
        let mut claims =
            Vec::from_iter(edit.old.is_some().then_some(Claim::Record(epoch, edit.id)));
        self.check(&claims)?;
        collection.prepare(&self.name.collection, &mut edit, self.now)?;
        claims.extend(
            collection.keys_taken(&edit).map(|(at, key)| Claim::Key(epoch, at, key.clone())),
        );
        self.check(&claims)?;

        let state = &mut *self.state;
        let Some((holder, open)) =
            self.transaction.and_then(|id| Some((id, state.open.get_mut(&id)?)))
        else {
            let at = state.next();
            claims.into_iter().for_each(|claim| state.claims.note_written(claim, at));
            state.publish(self.name, edit, self.now);
            return Ok(());
        };
        open.claims.extend(claims.into_iter().filter(|it| state.claims.hold(it.clone(), holder)));
        if let Some(collection) = open.catalog.get_mut(self.name) {
            collection.apply(edit.clone());
        }
        if let Some((_, edits)) = open.used.iter_mut().rfind(|(name, _)| *self.name == *name) {
            edits.push(edit);
        }
        Ok(())
    }

    fn check(&self, claims: &[Claim]) -> Result<(), Halt> {
        match claims.iter().all(|claim| self.state.claims.is_free(claim, self.transaction)) {
            true => Ok(()),
            false if self.is_in_transaction() => Err(write_conflict().into()),
            false => Err(Halt::Blocked),
        }
    }
}
