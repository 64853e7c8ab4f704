//! Sequences, kept as `{_id: name, sequence_value: n}`.

use std::{borrow::Cow, ops::Range};

use bson::{RawBson, RawDocumentBuf, rawdoc};
use serde::Serialize;

use super::{Call, Database};
use crate::{
    backend::{Change, FindAndModify, Intent, Operation, Options, Query},
    error::{Error, ErrorKind, Result},
    query::Node,
    value::{Digits, encode_value, raw},
};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    collection: Cow<'static, str>,
    field: Cow<'static, str>,
}

impl Default for Layout {
    fn default() -> Self {
        Self { collection: "counters".into(), field: "sequence_value".into() }
    }
}

impl Database {
    /// The counter of this name, which hands out unique numbers. It needs no set-up, and its first
    /// number is 1.
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// let tickets = db.counter("tickets");
    /// assert_eq!((tickets.next().await?, tickets.next().await?), (1, 2));
    /// # });
    /// ```
    pub fn counter(&self, name: impl Into<String>) -> Counter {
        let name = name.into();
        Counter { database: self.clone(), id: Ok(name.as_str().into()), name, is_gapless: false }
    }

    /// This handle, but it keeps counters in this collection and field. The defaults are `counters`
    /// and `sequence_value`. It also applies to the counters of `auto_increment` fields.
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// use atomdoc::bson::doc;
    ///
    /// db.raw("sequences").insert_one(doc! { "_id": "tickets", "seq": 41 }).await?;
    /// let db = db.counters_in("sequences", "seq");
    /// assert_eq!(db.counter("tickets").next().await?, 42);
    /// # });
    /// ```
    #[must_use]
    pub fn counters_in(
        mut self,
        collection: impl Into<Cow<'static, str>>,
        field: impl Into<Cow<'static, str>>,
    ) -> Self {
        self.counters = Layout { collection: collection.into(), field: field.into() };
        self
    }
}

/// Hands out numbers that are unique across tasks and processes. [`Database::counter`] gives one.
///
/// As with an SQL sequence, there can be gaps: a number is drawn outside any transaction, and a
/// rollback does not give it back. [`gapless`](Self::gapless) changes that.
///
/// # Errors
/// Besides [those of any call](crate::Repository#errors):
/// - `Schema` if the stored counter keeps its number in another field. See
///   [`Database::counters_in`].
/// - `Decode` if the stored value is not an exact whole number.
/// - `Limit` once it has reached `i64::MAX`.
///
/// After `OutcomeUnknown`, the number may be used up. Drawing again is safe, and leaves a gap at
/// worst.
#[derive(Clone)]
pub struct Counter {
    database: Database,
    name: String,
    id: Result<RawBson>,
    is_gapless: bool,
}

impl Counter {
    /// The same counter, but it draws in the caller's transaction, so a rollback gives the number
    /// back. Transactions that draw from it commit one after another.
    ///
    /// A draw outside a transaction fails with [`Transaction`](ErrorKind::Transaction).
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// let receipts = db.counter("receipts").gapless();
    /// assert_eq!(db.transaction(async || receipts.next().await).await?, 1);
    /// assert_eq!(receipts.next().await.unwrap_err().kind(), ErrorKind::Transaction);
    /// # });
    /// ```
    #[must_use]
    pub fn gapless(self) -> Self {
        Self { is_gapless: true, ..self }
    }

    /// One tenant's own counter of this name.
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// assert_eq!(db.counter("tickets").for_tenant("acme").next().await?, 1);
    /// assert_eq!(db.counter("tickets").for_tenant("zenith").next().await?, 1);
    /// # });
    /// ```
    #[must_use]
    pub fn for_tenant(self, tenant: impl Serialize) -> Self {
        self.of_tenant(encode_value(&tenant))
    }

    pub(crate) fn of_tenant(self, tenant: Result<RawBson>) -> Self {
        let id = tenant.map(|tenant| rawdoc! { "name": &*self.name, "tenant": tenant }.into());
        Self { id, ..self }
    }

    /// Draws the next number. Awaiting gives it, or [an error](Counter#errors).
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// assert_eq!(db.counter("tickets").next().await?, 1);
    /// assert_eq!(db.counter("tickets").next().await?, 2);
    /// # });
    /// ```
    pub fn next(&self) -> CounterCall<i64> {
        self.action(Ask::Draw(1), |last, _| last)
    }

    /// Draws `count` consecutive numbers in one request. Awaiting gives their range, or [an
    /// error](Counter#errors).
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// assert_eq!(db.counter("tickets").reserve(100).await?, 1..101);
    /// assert_eq!(db.counter("tickets").next().await?, 101);
    /// # });
    /// ```
    pub fn reserve(&self, count: u32) -> CounterCall<Range<i64>> {
        let ask = if count == 0 { Ask::Read } else { Ask::Draw(count.into()) };
        self.action(ask, |last, count| last - count + 1..last + 1)
    }

    /// Reads the last number that was drawn, which is 0 for a new counter. Awaiting gives it, or
    /// [an error](Counter#errors).
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// db.counter("tickets").reserve(3).await?;
    /// assert_eq!(db.counter("tickets").current().await?, 3);
    /// # });
    /// ```
    pub fn current(&self) -> CounterCall<i64> {
        self.action(Ask::Read, |last, _| last)
    }

    /// Makes sure that every later number is above this one. The counter never goes back. Awaiting
    /// gives its current number, or [an error](Counter#errors).
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// assert_eq!(db.counter("tickets").advance_to(1000).await?, 1000);
    /// assert_eq!(db.counter("tickets").advance_to(50).await?, 1000);
    /// assert_eq!(db.counter("tickets").next().await?, 1001);
    /// # });
    /// ```
    pub fn advance_to(&self, number: i64) -> CounterCall<i64> {
        self.action(Ask::Advance(number), |last, _| last)
    }

    fn action<T>(&self, ask: Ask, finish: fn(i64, i64) -> T) -> CounterCall<T> {
        CounterCall { options: self.database.options, counter: self.clone(), ask, finish }
    }

    /// Draws `count` numbers and gives the last.
    pub(crate) async fn draw(&self, call: &Call<'_>, count: i64) -> Result<i64> {
        if self.is_gapless && call.joined.is_none() {
            let message = format!(
                "the counter `{}` is gapless, so draw from it inside `db.transaction(..)`, which \
                 gives the number back if the write fails",
                self.name
            );
            return Err(Error::new(ErrorKind::Transaction, message));
        }
        self.change(call, "$inc", count, Intent::Draw).await
    }

    pub(crate) async fn advance(&self, call: &Call<'_>, number: i64) -> Result<i64> {
        self.change(call, "$max", number.max(0), Intent::Other).await
    }

    pub(crate) async fn read(&self, call: &Call<'_>) -> Result<i64> {
        let stored = self.call(call).first(self.query()?.into(), Intent::Keyed).await?;
        stored.map_or(Ok(0), |stored| self.number(&stored))
    }

    async fn change(
        &self,
        call: &Call<'_>,
        operator: &str,
        by: i64,
        intent: Intent,
    ) -> Result<i64> {
        let field = &self.database.counters.field;
        let update = raw::single(operator, &raw::single(field, by)?)?;
        let mut counting = self.query()?;
        let own = self.call(call);
        own.claim(|| Some(own.target(counting.filter.as_bytes())))?;
        let send = async |query| {
            let change =
                Some(Change::Operators { update: update.clone(), array_filters: Vec::new() });
            let write =
                FindAndModify { query, change, upsert: true, return_after: true, projection: None };
            own.send(&Operation::FindAndModify(write), intent).await?.into_document()
        };
        // If the stored counter keeps its number in another field, this filter misses it and the
        // upsert fails with a duplicate key. Otherwise the counter would start again at 1.
        raw::put(&mut counting.filter, field, &rawdoc! { "$exists": true })?;
        let stored = match send(counting).await {
            Err(error) if error.kind() != ErrorKind::DuplicateKey => return Err(error),
            Err(_) if own.joined.is_some() => return Err(self.kept_elsewhere("…")),
            // Two first draws that race also give a duplicate key. `read` fails only if the number
            // is in another field, so after it the draw can be sent again.
            Err(_) => {
                Box::pin(async {
                    self.read(call).await?;
                    send(self.query()?).await
                })
                .await?
            }
            Ok(stored) => stored,
        };
        self.number(&stored.unwrap_or_default())
    }

    fn kept_elsewhere(&self, other: &str) -> Error {
        let (name, Layout { collection, field }) = (&self.name, &self.database.counters);
        let message = format!(
            "the counter `{name}` is stored without the field `{field}`, so it would start again at 1; say \
             where its number is, with `db.counters_in(\"{collection}\", \"{other}\")`"
        );
        Error::new(ErrorKind::Schema, message)
    }

    fn call<'a>(&'a self, call: &'a Call<'_>) -> Call<'a> {
        let call = call.on(&self.database.counters.collection);
        if self.is_gapless { call } else { call.outside() }
    }

    fn query(&self) -> Result<Query> {
        raw::check_name(&self.database.counters.field)?;
        Node::equal("_id", self.id.clone()?).render().map(Query::from)
    }

    fn number(&self, stored: &RawDocumentBuf) -> Result<i64> {
        let field = &self.database.counters.field;
        let mut others = raw::fields_of(stored.into()).filter(|(name, _)| *name != "_id");
        let own = raw::get(stored, field)?;
        if own.is_none()
            && let Some((other, _)) = others.find(|(_, it)| Digits::of_number(*it).is_some())
        {
            return Err(self.kept_elsewhere(other));
        }
        match own.map_or(Some(0), raw::whole_number) {
            Some(i64::MAX) => {
                Err(Error::new(ErrorKind::Limit, format!("the counter `{}` is used up", self.name)))
            }
            Some(number) => Ok(number),
            None => Err(Error::decode(field, &"a counter must hold an exact whole number", stored)),
        }
    }
}

impl std::fmt::Debug for Counter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Counter").field("name", &self.name).finish_non_exhaustive()
    }
}

enum Ask {
    Draw(i64),
    Advance(i64),
    Read,
}

/// A call on a [`Counter`].
#[must_use = "a call does nothing until it is awaited"]
pub struct CounterCall<T> {
    counter: Counter,
    options: Options,
    ask: Ask,
    /// Takes the counter's number afterwards, and how many were drawn.
    finish: fn(i64, i64) -> T,
}

action!([T: 'static] CounterCall<T> => T, |action| {
    let counter = &action.counter;
    let call = counter.database.call("", action.options);
    let (last, drawn) = match action.ask {
        Ask::Draw(count) => (counter.draw(&call, count).await?, count),
        Ask::Advance(number) => (counter.advance(&call, number).await?, 0),
        Ask::Read => (counter.read(&call).await?, 0),
    };
    Ok((action.finish)(last, drawn))
});
