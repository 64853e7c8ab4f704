//! How a stored collection differs from what its type declares, and the call that mends it.

mod compare;

use std::{fmt, marker::PhantomData, sync::Arc};

use bson::{RawDocumentBuf, rawdoc};

pub(super) use self::compare::keeps_promises;
use crate::{
    backend::{CollectionKind, Description, Index, Operation, Options, Settings},
    database::{Call, Database},
    error::{Error, ErrorKind, Result},
    model::{DeclaredIndex, Judged, Model, Schema, clauses},
    value::raw,
};

/// One way in which a collection differs from its declaration.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum SchemaChange {
    /// The collection does not exist. It is created with its validator.
    CreateCollection,
    /// A declared index is missing.
    CreateIndex(Index),
    /// A stored index has the name or the key of a declared one, and other options.
    ReplaceIndex {
        /// The index to drop.
        stored: Index,
        /// The index to create in its place.
        declared: Index,
    },
    /// A stored index is not declared. One that the type could not have declared, such as a geo
    /// index on a pair of numbers, is left out of the plan.
    DropIndex(Index),
    /// The validator lacks the invariant of this name.
    AddInvariant(&'static str),
    /// The validator has a clause that is not declared.
    DropValidatorClause(RawDocumentBuf),
    /// The collection does not yet keep the change images that `watch` needs.
    KeepChangeImages,
}

impl SchemaChange {
    /// Whether it removes something, so that only [`SchemaPlan::apply_and_drop`] makes it.
    pub fn drops(&self) -> bool {
        matches!(
            self,
            Self::ReplaceIndex { .. } | Self::DropIndex(_) | Self::DropValidatorClause(_)
        )
    }

    fn index_operations(&self) -> Result<Vec<Operation>> {
        let create = |index: &Index| Operation::CreateIndex(index.clone());
        let drop = |index: &Index| Operation::DropIndex(index.name.clone());
        Ok(match self {
            Self::CreateIndex(declared) => vec![create(declared)],
            Self::DropIndex(stored) => vec![drop(stored)],
            Self::ReplaceIndex { stored, declared } if declared.unique => {
                let stand_in = stand_in(stored, declared)?;
                vec![create(&stand_in), drop(stored), create(declared), drop(&stand_in)]
            }
            Self::ReplaceIndex { stored, declared } => vec![drop(stored), create(declared)],
            _ => Vec::new(),
        })
    }
}

/// An index that enforces what this one does, and can exist beside it and the one that it replaces. An
/// index cannot be renamed, so it is built twice.
fn stand_in(stored: &Index, declared: &Index) -> Result<Index> {
    let reversed = raw::fields_of((&declared.key).into()).map(|(path, direction)| {
        (path, (-(raw::whole_number(direction).unwrap_or(1) as i32)).into())
    });
    let (name, mut key) = (format!("{}_stand_in", declared.name), raw::document(reversed)?);
    if compare::same_key(&key, &stored.key) {
        // No document has this field, so it changes the key and not the rule.
        raw::put(&mut key, "_atomdoc_stand_in", 1)?;
    }
    Ok(Index { name, key, expire_after: None, ..declared.clone() })
}

impl fmt::Display for SchemaChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CreateCollection => f.write_str("create the collection"),
            Self::CreateIndex(index) => write!(f, "create the index `{}`", index.name),
            Self::ReplaceIndex { stored, declared } => {
                write!(
                    f,
                    "drop the index `{}` and create it as declared, as `{}`",
                    stored.name, declared.name
                )
            }
            Self::DropIndex(index) => write!(f, "drop the index `{}`", index.name),
            Self::AddInvariant(name) => write!(f, "add the invariant `{name}` to the validator"),
            Self::DropValidatorClause(clause) => {
                f.write_str("drop from the validator ")?;
                raw::show(Ok(clause.clone()), f)
            }
            Self::KeepChangeImages => f.write_str("keep change images for `watch`"),
        }
    }
}

impl Database {
    /// Compares the stored indexes and validator of `D` with the declared ones, and changes
    /// nothing. Awaiting gives a [`SchemaPlan`], which is empty if they agree.
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// let plan = db.schema_plan::<User>().await?;
    /// assert!(plan.to_string().contains("email"));
    /// plan.apply().await?;
    /// assert!(db.schema_plan::<User>().await?.changes().is_empty());
    /// # });
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Schema`](ErrorKind::Schema) if no change could make the collection fit: it is of another
    ///   kind, is sharded by another key or has a default collation.
    /// - [`InvalidInput`](ErrorKind::InvalidInput) if the type declares something that cannot work.
    pub fn schema_plan<D: Model>(&self) -> PlanSchema<D> {
        PlanSchema {
            database: self.clone(),
            options: self.options,
            collection: D::COLLECTION.into(),
            document: PhantomData,
        }
    }
}

/// A call of [`Database::schema_plan`]. Awaiting gives a [`SchemaPlan`].
#[must_use = "a call does nothing until it is awaited"]
pub struct PlanSchema<D> {
    database: Database,
    options: Options,
    collection: Arc<str>,
    document: PhantomData<fn() -> D>,
}

impl<D> PlanSchema<D> {
    /// Looks at this collection instead of the declared one.
    pub fn collection(self, name: &str) -> Self {
        Self { collection: name.into(), ..self }
    }
}

action!([D: Model] PlanSchema<D> => SchemaPlan, |action| {
    let schema = Schema::of::<D>()?;
    let mut plan = SchemaPlan::new(action.database, action.options, action.collection, schema);
    plan.refresh().await.map(|()| plan)
});

/// What it would take to make a collection as its type declares it. It prints one change a line.
pub struct SchemaPlan {
    pub(crate) database: Database,
    options: Options,
    pub(crate) collection: Arc<str>,
    pub(crate) schema: Schema,
    stored: Option<Description>,
    changes: Vec<SchemaChange>,
}

impl SchemaPlan {
    pub(crate) fn new(
        database: Database,
        options: Options,
        collection: Arc<str>,
        schema: Schema,
    ) -> Self {
        Self { database, options, collection, schema, stored: None, changes: Vec::new() }
    }

    /// The differences. There are none if the collection is as declared.
    pub fn changes(&self) -> &[SchemaChange] {
        &self.changes
    }

    /// Makes the changes that drop nothing, and gives the plan of what is left.
    ///
    /// On a sharded cluster, a collection that is not yet sharded by its declared key becomes so.
    ///
    /// # Errors
    ///
    /// The changes before the one that failed stay made.
    ///
    /// - [`Schema`](ErrorKind::Schema) if a stored document breaks an invariant that is to be
    ///   added, or if the change would remove a validator that is not strictly enforced.
    /// - [`DuplicateKey`](ErrorKind::DuplicateKey) if stored documents share the key of a new
    ///   unique index.
    pub async fn apply(mut self) -> Result<Self> {
        // A validator is written whole, and must keep a clause that was added since the plan was made.
        self.refresh().await?;
        self.make(|change| !change.drops(), true).await.map(|()| self)
    }

    /// Makes every change, dropping the indexes and validator clauses that are not declared. It
    /// gives the plan of what is left, which is empty unless the collection was altered meanwhile.
    ///
    /// While a unique index is replaced, a temporary one keeps its key enforced.
    ///
    /// # Errors
    ///
    /// Those of [`apply`](Self::apply), except that it may remove a validator.
    pub async fn apply_and_drop(mut self) -> Result<Self> {
        self.make(|_| true, true).await?;
        // An index that was replaced for its name may have served another declared one.
        self.make(|change| matches!(change, SchemaChange::CreateIndex(_)), false)
            .await
            .map(|()| self)
    }

    pub(super) fn call(&self) -> Call<'_> {
        self.database.call(&self.collection, self.options).for_writing().outside()
    }

    pub(crate) async fn refresh(&mut self) -> Result<()> {
        self.stored = self.call().run(&Operation::Describe).await?.into_description()?;
        if let Some(stored) = &self.stored {
            compare::check_usable(&self.collection, &self.schema, stored)?;
        }
        self.changes = compare::changes(&self.schema, self.stored.as_ref());
        Ok(())
    }

    pub(crate) fn judged(&self) -> Judged {
        let is_seen = self.schema.watch || self.schema.hook.is_some();
        self.stored.as_ref().filter(|_| !is_seen).map(Judged::of).unwrap_or_default()
    }

    /// The stored indexes that a query can use, which are all but the hidden ones.
    pub(crate) fn stored_indexes(&self) -> Vec<Index> {
        let all = self.stored.iter().flat_map(|stored| &stored.indexes);
        all.filter(|it| raw::field_of((&it.options).into(), "hidden").is_none()).cloned().collect()
    }

    /// The unique indexes by their stored names, each as it is declared if it is.
    pub(crate) fn unique_indexes(&self) -> Vec<(String, Index)> {
        let stored = self.stored.iter().flat_map(|stored| &stored.indexes).filter(|it| it.unique);
        let named = |stored: &Index| {
            // A hidden index still enforces its key.
            let shown = Index { options: RawDocumentBuf::new(), ..stored.clone() };
            let is_it = |it: &&DeclaredIndex| {
                [stored, &shown].iter().any(|index| compare::stands_for(index, it))
            };
            let declared = self.schema.indexes.iter().find(is_it);
            (stored.name.clone(), declared.map_or(stored, |it| &it.index).clone())
        };
        stored.map(named).collect()
    }

    pub(crate) fn stored_kind(&self) -> CollectionKind {
        self.stored.as_ref().map(|stored| stored.settings.kind.clone()).unwrap_or_default()
    }

    pub(crate) fn null_matches_undefined(&self) -> bool {
        self.stored.as_ref().is_some_and(|stored| stored.null_matches_undefined)
    }

    /// The shard key, if a write to one document must have it in its filter.
    pub(crate) fn routing_key(&self) -> Option<RawDocumentBuf> {
        let stored = self.stored.as_ref().filter(|stored| stored.needs_shard_key)?;
        stored.settings.shard_key.clone().or_else(|| self.schema.shard_key.clone())
    }

    fn stored_clauses(&self) -> Vec<RawDocumentBuf> {
        self.stored.as_ref().map_or_else(Vec::new, |stored| clauses(&stored.settings))
    }

    /// Makes the changes that are `wanted`. The validator and other settings of a collection that
    /// exists are changed only if `alters` is set.
    pub(crate) async fn make(
        &mut self,
        wanted: impl Fn(&SchemaChange) -> bool,
        alters: bool,
    ) -> Result<()> {
        let mut made = false;
        if self.stored.is_none() {
            match self.call().run(&Operation::CreateCollection(self.settings(Vec::new()))).await {
                Err(error) if error.code() != Some(48) => return Err(error),
                // Another process may have been first, with the same declaration or another.
                _ => self.refresh().await?,
            }
        }
        if alters {
            self.database.forget_opened(&self.collection);
            made |= self.configure(&wanted).await?;
        }
        for change in self.changes.iter().filter(|change| wanted(change)) {
            let context = format!("cannot {change} of `{}`", self.collection);
            for operation in change.index_operations()? {
                let done = match operation {
                    Operation::CreateIndex(_) => self.call().run(&operation).await.map(drop),
                    _ => self.call().alter(&operation).await,
                };
                done.map_err(|error| error.context(&context))?;
                made = true;
            }
        }
        if made { self.refresh().await } else { Ok(()) }
    }

    async fn configure(&self, wanted: impl Fn(&SchemaChange) -> bool) -> Result<bool> {
        let (mut kept, mut needed) = (self.stored_clauses(), false);
        for change in self.changes.iter().filter(|change| wanted(change)) {
            match change {
                SchemaChange::AddInvariant(name) => {
                    self.check_holds(name).await?;
                    needed = true;
                }
                SchemaChange::DropValidatorClause(clause) => {
                    kept.retain(|other| other != clause);
                    needed = true;
                }
                SchemaChange::KeepChangeImages => needed = true,
                _ => {}
            }
        }
        let settings = self.settings(kept);
        let is_unsharded = |it: &Description| it.settings.shard_key.is_none() && !it.has_no_shards;
        needed |= settings.shard_key.is_some() && self.stored.as_ref().is_some_and(is_unsharded);
        if !needed {
            return Ok(false);
        }
        let lax = self.stored.as_ref().and_then(|stored| stored.lax_validator.clone());
        if lax.is_some_and(|lax| !wanted(&SchemaChange::DropValidatorClause(lax))) {
            let message = format!(
                "`{}` has a validator that is not strictly enforced, which this change would \
                 remove; make it strict, or use `apply_and_drop`",
                self.collection
            );
            return Err(Error::new(ErrorKind::Schema, message));
        }
        self.call().alter(&Operation::Configure(settings)).await.map(|()| true)
    }

    /// A stored document that breaks a new rule could no longer be updated at all.
    async fn check_holds(&self, name: &str) -> Result<()> {
        let rules = self.schema.invariants.iter().filter(|rule| rule.name == name);
        let breaking = rawdoc! { "$nor": raw::array(rules.map(|rule| rule.clause.clone())) };
        if !self.call().exists(breaking.into()).await? {
            return Ok(());
        }
        let message = format!(
            "stored documents of `{}` break the invariant `{name}`; mend them first",
            self.collection
        );
        Err(Error::new(ErrorKind::Schema, message))
    }

    /// The declared settings, with these stored clauses first in the validator.
    fn settings(&self, mut clauses: Vec<RawDocumentBuf>) -> Settings {
        for rule in &self.schema.invariants {
            if !clauses.iter().any(|clause| rule.is_stored_as(clause)) {
                clauses.push(rule.clause.clone());
            }
        }
        let has_images = self.stored.as_ref().is_some_and(|stored| stored.settings.change_images);
        Settings {
            validator: (!clauses.is_empty()).then(|| rawdoc! { "$and": raw::array(clauses) }),
            change_images: self.schema.watch || has_images,
            shard_key: self.schema.shard_key.clone(),
            kind: self.schema.kind.clone(),
            ..Settings::default()
        }
    }
}

impl fmt::Display for SchemaPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.changes.iter().try_for_each(|change| writeln!(f, "{}: {change}", self.collection))
    }
}

debug_as_display!([] SchemaPlan);
