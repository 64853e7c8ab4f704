//! `save` and `modify`. Every update raises the version, so a save can tell that its copy is stale.

use std::{marker::PhantomData, sync::Arc};

use futures_util::future::BoxFuture;

use super::Repository;
use crate::{
    backend::Options,
    error::{Error, Result},
    model::{Model, Versioned, decode_model, encode_model},
    query::{IntoFilter, IntoKey, Selection},
    table::{Modifying, Table},
};

impl<D: Model> Repository<D> {
    /// Writes back a document that you have read and changed. Awaiting gives `()`, and puts the new
    /// version and `updated_at` into `document`.
    ///
    /// The type needs a `#[document(version)]` field. Stored fields and variants that the struct
    /// does not know are kept, at any depth.
    ///
    /// ```
    /// # atomdoc_sample::example!(accounts => {
    /// let mut ada = accounts.get(Account::by_id("ada")).required().await?;
    /// let mut stale = ada.clone();
    /// ada.frozen = true;
    /// accounts.save(&mut ada).await?;
    /// assert_eq!(ada.version, 2);
    ///
    /// let error = accounts.save(&mut stale).await.unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::VersionConflict);
    /// # });
    /// ```
    ///
    /// # Errors
    /// Besides [those of any call](crate::Repository#errors), these. Nothing is written after any
    /// of them, and `document` stays as it is.
    /// - `VersionConflict` if the stored document has changed since it was read.
    ///   [`modify`](Self::modify) retries for you.
    /// - `NotFound` if it has been deleted.
    /// - `InvalidInput` if you changed a write-once or `inc` field.
    /// - `DuplicateKey` or `Invariant` if the document would break a unique index or a declared
    ///   rule.
    pub fn save<'a>(&self, document: &'a mut D) -> Save<'a, D>
    where
        D: Versioned,
    {
        Save { table: self.table.clone(), options: self.table.options(), document }
    }

    /// Reads the document of a key, lets `change` alter it, and [saves](Self::save) it. Awaiting
    /// gives the saved document.
    ///
    /// If another writer gets there first, it starts again, so `change` may run more than once. If
    /// `change` alters nothing, nothing is written. `change` returns `()`, or a `Result<(), E>`
    /// whose error becomes the error of the call.
    ///
    /// ```
    /// # atomdoc_sample::example!(accounts => {
    /// let ada = accounts.modify(Account::by_id("ada"), |ada| ada.frozen = ada.balance > 50).await?;
    /// assert_eq!((ada.frozen, ada.version), (true, 2));
    /// # });
    /// ```
    ///
    /// # Errors
    /// Those of `save`, and nothing is written after them. `NotFound` means that the key has no
    /// document, and `Decode` that it does not fit `D`. `VersionConflict` comes only when the time
    /// for retries has run out.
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
            let stamps = self.table.save(&self.table.call(self.options), new, None, false).await?;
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
            let mut modifying = Modifying::new(table, &call, &self.key);
            loop {
                let (stored, is_read) = modifying.stored().await?;
                let mut document = decode_model::<D>(&stored)?;
                let old = encode_model(&document)?;
                match (self.change)(&mut document).into_result() {
                    Err(_) if !is_read => continue,
                    changed => changed?,
                }
                let new = encode_model(&document)?;
                match D::shape().same((&old).into(), (&new).into()) {
                    true if is_read => return Ok(document),
                    true => continue,
                    false => {}
                }
                if table.version_of(&old)? != table.version_of(&new)? {
                    return Err(Error::invalid("the version is kept by the library").into());
                }
                if let Some(saved) = modifying.save(new, stored).await? {
                    return Ok(document.refresh(&saved).map(|()| document)?);
                }
            }
        })
    }
}
