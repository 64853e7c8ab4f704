//! Changes to collections, their settings and their indexes.

use std::sync::Arc;

use atomdoc_core::{Error, Result, backend::CollectionKind};

use super::{
    Halt, Writer,
    feed::{End, Notice},
};
use crate::{
    storage::{Collection, Definition, Edit, Namespace, Rules},
    values::Stored,
};

/// Held by a caller whose change of schema waits. New transactions stay out of its collection.
pub type Reservation = Option<Arc<Namespace<'static>>>;

impl Writer<'_> {
    pub fn create_collection(&mut self, rules: Arc<Rules>) -> Result<(), Halt> {
        match self.collection() {
            Some(existing)
                if existing.rules.settings == rules.settings && !self.is_in_transaction() =>
            {
                Ok(())
            }
            Some(_) => Err(Error::server(48, format!("`{}` exists already", self.name)).into()),
            None => {
                let mut collection = Collection::new(0);
                collection.set_up(rules);
                Ok(self.store(collection)?)
            }
        }
    }

    pub fn configure(&mut self, rules: Arc<Rules>, waiting: &mut Reservation) -> Result<(), Halt> {
        let mut collection = self.exclusive(waiting)?;
        if !rules.settings.change_images {
            self.state.announce(self.name, Notice::Ended(End::Disabled));
        }
        let mut rules = Arc::unwrap_or_clone(rules);
        rules.settings.kind = collection.rules.settings.kind.clone();
        rules.settings.extras.index_name = collection.rules.settings.extras.index_name.clone();
        collection.rules = rules.into();
        Ok(self.store(collection)?)
    }

    pub fn create_index(
        &mut self,
        definition: Arc<Definition>,
        waiting: &mut Reservation,
    ) -> Result<(), Halt> {
        let mut collection = match self.collection() {
            Some(existing) if existing.has_index(&definition)? => return Ok(()),
            Some(existing) if self.is_in_transaction() => {
                let open = self.transaction.and_then(|id| self.state.open.get(&id));
                let is_new = open.is_some_and(|open| {
                    open.created.contains(self.name)
                        && open.edits(self.name).is_none_or(<[_]>::is_empty)
                });
                if !is_new {
                    let message = "a transaction can index only a new, empty collection";
                    return Err(Error::server(263, message).into());
                }
                existing.clone()
            }
            Some(_) => self.exclusive(waiting)?,
            None => Collection::new(0),
        };
        if !collection.has_index(&definition)? {
            collection.add_index(&self.name.collection, definition)?;
        }
        Ok(self.store(collection)?)
    }

    pub fn drop_index(&mut self, index: &str, waiting: &mut Reservation) -> Result<(), Halt> {
        if self.collection().is_none() {
            return Ok(());
        }
        let mut collection = self.exclusive(waiting)?;
        collection.drop_index(index)?;
        Ok(self.store(collection)?)
    }

    pub fn rename(
        &mut self,
        to: &Namespace<'_>,
        replace: bool,
        waiting: &mut Reservation,
    ) -> Result<(), Halt> {
        let collection = self.exclusive(waiting)?;
        let mut target = Writer::outside(self.state, to, self.now);
        match target.collection() {
            _ if to == self.name => {
                return Err(Error::server(20, "it has that name already").into());
            }
            Some(_) if !replace => {
                return Err(Error::server(48, format!("`{to}` exists already")).into());
            }
            Some(_) => drop(target.exclusive(waiting)?),
            None => {}
        }
        target.store(collection)?;
        self.state.catalog.remove(self.name);
        self.state.announce(self.name, Notice::Renamed(to.owned()));
        Ok(())
    }

    pub fn drop_collection(&mut self, waiting: &mut Reservation) -> Result<(), Halt> {
        if self.collection().is_some() {
            self.exclusive(waiting)?;
            self.state.catalog.remove(self.name);
            self.state.announce(self.name, Notice::Ended(End::Dropped));
        }
        Ok(())
    }

    /// Replaces every document, or else none. The settings and the indexes stay.
    pub fn replace_all(
        &mut self,
        documents: impl Iterator<Item = Result<Stored>>,
        waiting: &mut Reservation,
    ) -> Result<(), Halt> {
        let mut collection = match self.collection() {
            Some(_) => self.exclusive(waiting)?.emptied(),
            None => Collection::new(0),
        };
        if let CollectionKind::Capped { .. } = collection.rules.settings.kind {
            return Err(Error::server(17152, "`$out` cannot replace a capped collection").into());
        }
        for document in documents {
            let mut edit = Edit::new(self.state.next(), None, Some(document?));
            collection.rules.admit(&edit, false)?;
            collection.prepare(&self.name.collection, &mut edit, self.now)?;
            collection.apply(edit);
        }
        self.store(collection)?;
        self.state.announce(self.name, Notice::Ended(End::Dropped));
        Ok(())
    }

    pub fn drop_database(&mut self, waiting: &mut Reservation) -> Result<(), Halt> {
        let collections = self.state.catalog.database(&self.name.database).collection_names();
        for collection in &collections {
            let name = Namespace::new(&*self.name.database, collection);
            Writer::outside(self.state, &name, self.now).drop_collection(waiting)?;
        }
        if !collections.is_empty() {
            self.state.announce(self.name, Notice::DatabaseDropped);
        }
        Ok(())
    }

    /// A copy of the collection to change, once no transaction uses it.
    fn exclusive(&mut self, waiting: &mut Reservation) -> Result<Collection, Halt> {
        let missing = || Error::server(26, format!("`{}` does not exist", self.name));
        let collection = self.collection().ok_or_else(missing)?.clone();
        if self.state.open.values().all(|open| open.edits(self.name).is_none()) {
            return Ok(collection);
        }
        let name = waiting.insert(self.name.owned().into());
        self.state.altering.retain(|other| other.strong_count() > 0);
        self.state.altering.push(Arc::downgrade(name));
        Err(Halt::Blocked)
    }
}
