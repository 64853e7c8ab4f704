use std::{any::TypeId, marker::PhantomData, sync::Arc};

use super::{SchemaChange, SchemaPlan, drift::find_drift, schema::keeps_promises};
use crate::{
    backend::{CollectionKind, Operation, Options},
    database::Database,
    error::{Error, ErrorKind, Result},
    model::{Model, Opened, Schema},
    table::Table,
};

impl Database {
    /// Opens the collection of `D`. Awaiting gives a [`Repository`](crate::Repository), or
    /// [`Tenants`](crate::Tenants) for a type with a tenant field.
    ///
    /// It creates the collection and the declared indexes that are missing, and never drops or
    /// alters anything. It also looks for values that other programs stored in another form, such
    /// as an id as text, in the fields that have an index. Open once, and clone the handle.
    ///
    /// In a transaction, in a hook and on a [`sibling`](Self::sibling), opening a collection that this
    /// client has opened before sends no request.
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// let users = db.repository::<User>().await?;
    /// users.insert_one(&User::new(1, "Ada", 36)).await?;
    /// assert_eq!(users.count(Filter::all()).await?, 1);
    /// # });
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Schema`](ErrorKind::Schema) if a declared unique key, TTL or invariant is not really
    ///   enforced, which [`schema_plan`](Self::schema_plan) mends. Also if the collection is of
    ///   another kind, is sharded by another key or has a default collation.
    /// - [`DuplicateKey`](ErrorKind::DuplicateKey) if stored documents share the key of a unique
    ///   index that has to be created.
    /// - [`InvalidInput`](ErrorKind::InvalidInput) if the type declares something that cannot work,
    ///   such as a unique key on a field with an `alias`.
    /// - [`Transaction`](ErrorKind::Transaction) if the type has a hook or a gapless number, and
    ///   the server has no transactions.
    pub fn repository<D: Model>(&self) -> Open<D> {
        let collection = D::COLLECTION.into();
        Open {
            database: self.clone(),
            options: self.options,
            collection,
            verify_only: false,
            document: PhantomData,
        }
    }
}

/// A call of [`Database::repository`], which says what awaiting gives and how it can fail. Options
/// such as a timeout hold for opening, not for later calls.
#[must_use = "a call does nothing until it is awaited"]
pub struct Open<D> {
    database: Database,
    options: Options,
    collection: Arc<str>,
    verify_only: bool,
    document: PhantomData<fn() -> D>,
}

impl<D> Open<D> {
    /// Creates no collection and no index, and fails with [`Schema`](ErrorKind::Schema) if anything
    /// that is declared is missing. This suits deployments that build their indexes themselves.
    pub fn verify_only(self) -> Self {
        Self { verify_only: true, ..self }
    }

    /// Keeps the documents in this collection instead of the declared one.
    pub fn collection(self, name: &str) -> Self {
        Self { collection: name.into(), ..self }
    }
}

action!([D: Model] Open<D> => D::Handle, |open| {
    let (database, collection) = (&open.database, &open.collection);
    let schema = database.open_once(collection, TypeId::of::<D>(), open.schema()).await?;
    Ok(Opened(Arc::new(Table::new(open.database, open.collection, schema))).into())
});

impl<D: Model> Open<D> {
    async fn schema(&self) -> Result<Arc<Schema>> {
        let (database, collection) = (self.database.clone(), self.collection.clone());
        let plan = SchemaPlan::new(database, self.options, collection, Schema::of::<D>()?);
        let type_name = std::any::type_name::<D>().rsplit("::").next().unwrap_or_default();
        open(plan, self.options, type_name, self.verify_only).await
    }
}

async fn open(
    mut plan: SchemaPlan,
    options: Options,
    type_name: &str,
    verify_only: bool,
) -> Result<Arc<Schema>> {
    check_has_transactions(&plan, type_name).await?;
    plan.refresh().await?;
    if !verify_only {
        plan.make(|change| matches!(change, SchemaChange::CreateIndex(_)), false).await?;
    }
    if let Some(change) = plan.changes().iter().find(|change| blocks(change, &plan.schema)) {
        let apply = if change.drops() { "apply_and_drop" } else { "apply" };
        let message = format!(
            "`{}` is not as `{type_name}` declares it; to {change}, run \
             `db.schema_plan::<{type_name}>().await?.{apply}().await?`",
            plan.collection
        );
        return Err(Error::new(ErrorKind::Schema, message));
    }
    plan.schema.stored_indexes = plan.stored_indexes();
    plan.schema.unique_indexes = plan.unique_indexes();
    plan.schema.judged = plan.judged();
    plan.schema.kind = plan.stored_kind();
    plan.schema.routing_key = plan.routing_key();
    plan.schema.null_matches_undefined = plan.null_matches_undefined();
    find_drift(&mut plan, options).await?;
    let table = Table::new(plan.database, plan.collection, plan.schema.into());
    if table.draws_numbers() && !table.schema.counts_per_tenant && !table.schema.is_gapless {
        table.catch_up(&table.call(options)).await?;
    }
    Ok(table.schema)
}

/// Beginning a transaction sends nothing, but fails on a standalone server.
async fn check_has_transactions(plan: &SchemaPlan, type_name: &str) -> Result<()> {
    let feature = match (&plan.schema.hook, plan.schema.is_gapless) {
        (Some(_), _) => "an `on_change` hook",
        (None, true) => "a gapless number",
        (None, false) => return Ok(()),
    };
    let why = format!("`{type_name}` has {feature}, which needs transactions");
    let begun = plan.call().run(&Operation::Begin).await;
    begun.map(drop).map_err(|error| error.context(&why))
}

/// Whether opening must fail until this change is made, because something that the type declares
/// would not hold. An index or a rule that is stored and not declared, as by a newer version of the
/// application, does no harm.
fn blocks(change: &SchemaChange, schema: &Schema) -> bool {
    match change {
        SchemaChange::DropIndex(_) | SchemaChange::DropValidatorClause(_) => false,
        SchemaChange::ReplaceIndex { stored, declared } => !keeps_promises(stored, declared),
        SchemaChange::CreateCollection => {
            !schema.invariants.is_empty()
                || schema.watch
                || schema.shard_key.is_some()
                || schema.kind != CollectionKind::Plain
        }
        _ => true,
    }
}
