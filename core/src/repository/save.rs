//! Read, change, write back: safe because every update raises the version.

use std::{marker::PhantomData, sync::Arc};

use bson::{RawBson, RawDocument, RawDocumentBuf};
use futures_util::future::BoxFuture;

use super::Repository;
use crate::{
    backend::{Intent, Options, Write},
    database::Call,
    error::{Error, ErrorKind, Result},
    model::{Model, Versioned, decode_model, encode_model},
    query::{Edits, IntoFilter, IntoKey, Node, SET, Selection},
    shape::FieldRole,
    table::{Overwrite, Table, send},
    value::{MAX_DOCUMENT_BYTES, raw},
};

/// The largest document whose values surely fit a request twice, in its filter and in its update.
const MAX_REPEATED_BYTES: usize = MAX_DOCUMENT_BYTES / 4;

impl<D: Model> Repository<D> {
    /// Writes back a document that was read, and gives it its new version and `updated_at`.
    ///
    /// It fails with [`ErrorKind::VersionConflict`] if the stored document has changed since, and
    /// with [`ErrorKind::InvalidInput`] if a write-once or `inc` field was changed. Top-level
    /// fields that the struct does not know are kept.
    pub fn save<'a>(&self, document: &'a mut D) -> Save<'a, D>
    where
        D: Versioned,
    {
        Save { table: self.table.clone(), options: self.table.options(), document }
    }

    /// Reads a document, lets `change` alter it, saves it and gives it. After a version conflict
    /// it starts over, so `change` may run more than once. If it alters nothing, nothing is
    /// written.
    ///
    /// `change` returns `()`, or a `Result<(), E>` whose error stops the call.
    pub fn modify<'a, F, R>(&self, key: impl IntoKey<D>, change: F) -> Modify<'a, D, F>
    where
        D: Versioned,
        F: FnMut(&mut D) -> R,
        R: Modification,
    {
        let key = key.into_key().into_filter().selection;
        Modify {
            repository: self.clone(),
            options: self.table.options(),
            key,
            change,
            borrows: PhantomData,
        }
    }
}

/// A call of [`Repository::save`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Save<'a, D> {
    table: Arc<Table>,
    options: Options,
    document: &'a mut D,
}

options!([D] Save<'_, D>);

impl<'a, D: Versioned> IntoFuture for Save<'a, D> {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'a, Result<()>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let new = encode_model(self.document)?;
            let stamps =
                self.table.save(&self.table.call(self.options), &new, normalize::<D>).await?;
            self.document.refresh(&stamps)
        })
    }
}

/// A call of [`Repository::modify`].
#[must_use = "a call does nothing until it is awaited"]
pub struct Modify<'a, D, F> {
    repository: Repository<D>,
    options: Options,
    key: Selection,
    change: F,
    borrows: PhantomData<&'a ()>,
}

options!([D, F] Modify<'_, D, F>);

/// What the closure of [`Repository::modify`] returns: `()` or `Result<(), E>`.
#[diagnostic::on_unimplemented(
    message = "the closure of `modify` must return `()` or `Result<(), E>`, not `{Self}`"
)]
pub trait Modification {
    /// The error of the whole call.
    type Error: From<Error>;

    /// Whether to go on and save.
    fn into_result(self) -> Result<(), Self::Error>;
}

impl Modification for () {
    type Error = Error;

    fn into_result(self) -> Result<()> {
        Ok(())
    }
}

impl<E: From<Error>> Modification for Result<(), E> {
    type Error = E;

    fn into_result(self) -> Self {
        self
    }
}

impl<'a, D, F, R> IntoFuture for Modify<'a, D, F>
where
    D: Versioned,
    F: FnMut(&mut D) -> R + Send + 'a,
    R: Modification,
{
    type Output = Result<D, R::Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            let table = &self.repository.table;
            let call = table.call(self.options);
            let mut patience = call.patience();
            loop {
                let stored = table.stored(&call, &self.key).await?.ok_or_else(Error::not_found)?;
                let mut document = decode_model::<D>(&stored)?;
                let old = encode_model(&document)?;
                (self.change)(&mut document).into_result()?;
                let new = encode_model(&document)?;
                if new == old {
                    return Ok(document);
                }
                if table.version_of(&old)? != table.version_of(&new)? {
                    return Err(Error::invalid("the version is kept by the library").into());
                }
                match table.save_over(&call, &new, &stored, &old).await {
                    Ok(stamps) => return Ok(document.refresh(&stamps).map(|()| document)?),
                    Err(error) if error.kind() == ErrorKind::VersionConflict => {
                        patience.retry(error).await?
                    }
                    Err(error) => return Err(error.into()),
                }
            }
        })
    }
}

pub(crate) type Normalize = fn(&RawDocument) -> Result<RawDocumentBuf>;

/// Decodes a stored document and encodes it again, so that it compares with an encoded one.
pub(crate) fn normalize<D: Model>(stored: &RawDocument) -> Result<RawDocumentBuf> {
    encode_model(&decode_model::<D>(stored)?)
}

impl Table {
    fn version_name(&self) -> &'static str {
        self.schema.kept(FieldRole::Version).map_or("", |field| field.name)
    }

    fn version_of(&self, document: &RawDocument) -> Result<RawBson> {
        Ok(raw::get(document, self.version_name())?.map_or(RawBson::Null, Into::into))
    }

    /// Saves a document and gives its new stamps.
    async fn save(
        &self,
        call: &Call<'_>,
        new: &RawDocument,
        normalize: Normalize,
    ) -> Result<RawDocumentBuf> {
        self.check_owner(new)?;
        let overwrite = Overwrite::new(&self.schema.fields, new)?;
        // Mostly nothing protected has changed, and the filter can prove that without a read.
        if !overwrite.has_open_keys() && new.as_bytes().len() <= MAX_REPEATED_BYTES {
            let unchanged = overwrite.same_protected();
            if let Some(stamps) = self.swap(call, new, unchanged, overwrite.edits).await? {
                return Ok(stamps);
            }
        }
        let stored = self.stored(call, &self.identity(new)?).await?.ok_or_else(Error::not_found)?;
        self.save_over(call, new, &stored, &normalize(&stored)?).await
    }

    /// Saves over a document that was just read. `old` is that document, encoded as `new` is.
    async fn save_over(
        &self,
        call: &Call<'_>,
        new: &RawDocument,
        stored: &RawDocument,
        old: &RawDocument,
    ) -> Result<RawDocumentBuf> {
        let stale =
            || Error::new(ErrorKind::VersionConflict, "the document has changed since it was read");
        if self.version_of(old)? != self.version_of(new)? {
            return Err(stale());
        }
        let mut overwrite = Overwrite::new(&self.schema.fields, new)?;
        overwrite.check_protected(old)?;
        overwrite.reconcile(old)?;
        self.swap(call, stored, Node::Everything, overwrite.edits).await?.ok_or_else(stale)
    }

    /// Applies the edits if the document still has the `_id` and version of `read` and meets the
    /// condition, and gives the stamps that they left.
    async fn swap(
        &self,
        call: &Call<'_>,
        read: &RawDocument,
        condition: Node,
        mut edits: Edits,
    ) -> Result<Option<RawDocumentBuf>> {
        let (version, mut stamps) = (self.version_of(read)?, RawDocumentBuf::new());
        for field in self.schema.all_kept() {
            let stamp = match field.role {
                FieldRole::Version => {
                    let version = raw::whole_number(version.as_raw_bson_ref()).unwrap_or(0);
                    field.coerce(version.saturating_add(1))?
                }
                FieldRole::UpdatedAt => self.now().into(),
                _ => continue,
            };
            raw::put(&mut stamps, field.name, stamp.as_raw_bson_ref())?;
            edits.push(SET, field.name, stamp);
        }
        let unchanged = Node::equal(self.version_name(), version).and(condition);
        let query = self.query_with(&self.identity(read)?, &unchanged)?;
        let write = Write::Update { query, change: edits.render()?, upsert: false, many: false };
        Ok((send(call, &write.into(), Intent::Other).await?.report.matched > 0).then_some(stamps))
    }
}
