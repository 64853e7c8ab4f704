//! Read, change, write back: safe because every update raises the version.

use std::{marker::PhantomData, sync::Arc};

use futures_util::future::BoxFuture;

use super::Repository;
use crate::{
    backend::Options,
    error::{Error, ErrorKind, Result},
    model::{Model, Versioned, decode_model, encode_model},
    query::{IntoFilter, IntoKey, KeyKind, Selection},
    table::Table,
};

impl<D: Model> Repository<D> {
    /// Writes back a document that was read, and gives it its new version and `updated_at`.
    ///
    /// It fails with [`ErrorKind::VersionConflict`] if the stored document has changed since, and
    /// with [`ErrorKind::InvalidInput`] if a write-once or `inc` field was changed. Stored fields
    /// and variants that the struct does not know are kept, however deep they are.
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
            let mut backoff = call.backoff();
            // A transaction has its own turns.
            let target = table.target(&call, &self.key).filter(|_| call.joined.is_none());
            let (mut has_collided, mut must_read) = (false, false);
            loop {
                let mut turn = match target.filter(|it| has_collided || call.has_queue(*it)) {
                    Some(target) => Some(Box::pin(call.turn(target)).await?),
                    None => None,
                };
                // Any other key may itself be changed.
                let is_passed_on = turn.is_some() && self.key.key == Some(KeyKind::Id);
                let filter =
                    is_passed_on.then(|| table.query(&self.key)).transpose()?.map(|it| it.filter);
                let left = turn.as_mut().zip(filter.as_ref()).and_then(|(turn, it)| turn.left(it));
                let (stored, is_read) = match left.filter(|_| !must_read) {
                    Some(left) => (left, false),
                    None => (table.required(&call, &self.key).await?, true),
                };
                // Only a write proves that what another call left is still stored.
                must_read |= !is_read;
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
                match table.save(&call, new, Some(stored), is_passed_on).await {
                    Ok(saved) => {
                        document.refresh(&saved)?;
                        turn.iter_mut()
                            .zip(filter)
                            .for_each(|(turn, it)| turn.leave(it, saved.clone()));
                        return Ok(document);
                    }
                    Err(error)
                        if error.kind() == ErrorKind::VersionConflict && !error.is_lasting() =>
                    {
                        // Only a call that had its turn has collided with another program.
                        has_collided = true;
                        if turn.map(drop).is_some() || target.is_none() {
                            backoff.retry(error).await?;
                        }
                    }
                    Err(error) => return Err(error.into()),
                }
            }
        })
    }
}
