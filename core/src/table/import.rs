//! `upsert_document`: a whole document, with each field sent by its role.

use bson::{RawBsonRef, RawDocument, RawDocumentBuf};
use futures_util::future::BoxFuture;

use super::{
    Overwrite, Table, id_of,
    numbering::GivenNumbers,
    prepared::Done,
    replacement::check_has_key,
    single::{Effect, Single},
};
use crate::{
    database::Call,
    error::{Error, ErrorKind, Result},
    model::{Model, encode_model},
    query::{Node, SET_ON_INSERT, Selection},
    repository::{Normalize, normalize},
    shape::FieldRole,
    value::{MAX_DOCUMENT_BYTES, raw},
};

/// The server's code for a transaction on a standalone.
const NO_TRANSACTIONS: i32 = 20;

pub(crate) struct Import {
    document: Result<RawDocumentBuf>,
    /// The document's own `_id`, unless the user names another key.
    pub(crate) key: Option<Selection>,
    normalize: Normalize,
}

pub(crate) enum Planned {
    /// The stored document does not matter.
    Blind(Box<Single>),
    Careful(Box<Careful>),
}

/// An import that has to read the stored document first.
pub(crate) struct Careful {
    document: RawDocumentBuf,
    key: Selection,
    normalize: Normalize,
}

impl Import {
    pub(crate) fn new<D: Model>(document: &D) -> Self {
        Self { document: encode_model(document), key: None, normalize: normalize::<D> }
    }

    pub(crate) fn plan(self, table: &Table, given: &mut GivenNumbers) -> Result<Planned> {
        let document = self.document?;
        let key = self.key.map_or_else(|| id_of(&document).map(|id| table.id_key(id)), Ok)?;
        check_has_key(&document, &key)?;
        let document = table.admit(document)?;
        table.note_number_in(&document, given)?;
        let overwrite = Overwrite::new(&table.schema.fields, &document)?;
        Ok(if overwrite.fragile.is_empty() && !overwrite.has_open_keys() {
            Planned::Blind(upsert(table, key, overwrite))
        } else {
            Planned::Careful(Box::new(Careful { document, key, normalize: self.normalize }))
        })
    }

    pub(crate) async fn run(self, table: &Table, call: &Call<'_>) -> Result<Done> {
        let mut given = GivenNumbers::default();
        match self.plan(table, &mut given)? {
            Planned::Blind(single) => single.run_with(table, call, given).await,
            Planned::Careful(careful) => {
                table.pass(call, given).await?;
                careful.run(table, call).await
            }
        }
    }
}

impl Careful {
    pub(crate) async fn run(&self, table: &Table, call: &Call<'_>) -> Result<Done> {
        let mut patience = call.patience();
        loop {
            let mut overwrite = Overwrite::new(&table.schema.fields, &self.document)?;
            let unchanged = match table.stored(call, &self.key).await? {
                None => Node::NOTHING,
                Some(stored) => {
                    overwrite.reconcile(&(self.normalize)(&stored)?)?;
                    match self.unchanged_since(&stored, &overwrite, table, call)? {
                        Some(unchanged) => unchanged,
                        None => return self.run_in_transaction(table, call).await,
                    }
                }
            };
            let mut single = upsert(table, self.key.clone(), overwrite);
            single.require(unchanged);
            // The counter has passed the document's number already.
            match single.prepare(table, &mut GivenNumbers::default())?.run(table, call).await {
                Err(error) if error.kind() == ErrorKind::PreconditionFailed => {
                    patience.retry(error).await?
                }
                result => return result,
            }
        }
    }

    /// A condition that fails once the fragile fields are no longer as in `stored`, if there is one
    /// that fits a request beside the document.
    fn unchanged_since(
        &self,
        stored: &RawDocument,
        overwrite: &Overwrite,
        table: &Table,
        call: &Call<'_>,
    ) -> Result<Option<Node>> {
        let same_values = overwrite.unchanged_since(stored)?;
        let size = same_values.render()?.as_bytes().len() + self.document.as_bytes().len();
        if size <= MAX_DOCUMENT_BYTES {
            return Ok(Some(same_values));
        }
        if call.scope.is_some() {
            // A transaction cannot write to a document that has changed since it read it.
            return Ok(Some(Node::Everything));
        }
        let Some(version) = table.schema.kept(FieldRole::Version) else { return Ok(None) };
        let same = |name| {
            raw::get(stored, name).map(|value| Node::equal(name, value.unwrap_or(RawBsonRef::Null)))
        };
        Ok(Some(same("_id")?.and(same(version.name)?)))
    }

    fn run_in_transaction<'a>(
        &'a self,
        table: &'a Table,
        call: &Call<'_>,
    ) -> BoxFuture<'a, Result<Done>> {
        let database = call.for_writing().handle();
        let options = database.options;
        let body = move || async move { self.run(table, &table.call(options)).await };
        Box::pin(async move {
            database.transaction(body).await.map_err(|error| match error.code() {
                Some(NO_TRANSACTIONS) => Error::new(
                    ErrorKind::Limit,
                    "on a standalone server, `upsert_document` needs a `version` field to \
                     overwrite a document this large without losing a protected value",
                ),
                _ => error,
            })
        })
    }
}

fn upsert(table: &Table, key: Selection, overwrite: Overwrite) -> Box<Single> {
    let Overwrite { mut edits, protected, .. } = overwrite;
    let stamped = [FieldRole::Tenant, FieldRole::CreatedAt]
        .map(|role| table.schema.kept(role).map(|field| field.name));
    for (path, value) in protected.into_iter().filter(|(path, _)| !stamped.contains(&Some(path))) {
        match value {
            Some(value) => edits.push(SET_ON_INSERT, path, value),
            None => edits.provided.push(path.into()),
        }
    }
    edits
        .list
        .retain(|edit| key.node.equalities().all(|(path, _)| !raw::is_within(&edit.path, path)));
    Single::new(key, Effect::Edit(edits), true)
}
