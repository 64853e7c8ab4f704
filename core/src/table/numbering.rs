//! The counter behind an `auto_increment` field.

use std::{collections::BTreeMap, ops::RangeInclusive};

use bson::{RawBson, RawBsonRef, RawDocument, RawDocumentBuf};

use super::Table;
use crate::{
    backend::{Find, Intent, Query},
    database::{Call, Counter},
    error::{Error, ErrorKind, Result},
    model::projection,
    query::{Node, Selection},
    shape::{FieldInfo, FieldRole},
    value::raw,
};

/// How many tenants a repository remembers as caught up. One that it forgets is caught up again.
const MAX_CAUGHT_UP: usize = 50_000;

/// The highest number that writes bring with them, for each counter, by its tenant.
#[derive(Default)]
pub(crate) struct GivenNumbers(BTreeMap<Vec<u8>, (Option<RawBson>, i64)>);

impl Table {
    pub(crate) fn draws_numbers(&self) -> bool {
        self.schema.kept(FieldRole::AutoIncrement).is_some()
    }

    fn numbered(&self) -> Result<&FieldInfo> {
        let field = self.schema.kept(FieldRole::AutoIncrement);
        field.ok_or_else(|| Error::invalid("this type has no `auto_increment` field"))
    }

    fn counter(&self, tenant: Option<&RawBson>) -> Result<Counter> {
        let default = format!("{}.{}", self.collection, self.numbered()?.name);
        let counter = self.database.counter(self.schema.counter.map_or(default, str::to_owned));
        Ok(match tenant.filter(|_| self.schema.counts_per_tenant) {
            Some(tenant) => counter.of_tenant(Ok(tenant.clone())),
            None => counter,
        })
    }

    fn own_counter(&self) -> Result<Counter> {
        self.counter(self.scope()?.map(|(_, tenant)| tenant))
    }

    /// The documents that share this table's counter.
    fn numbered_together(&self) -> Self {
        self.of_tenant(self.tenant.clone().filter(|_| self.schema.counts_per_tenant))
    }

    /// Draws `count` numbers and gives the first. Outside a transaction somebody may have stored
    /// one of them, and the caller must then ask [`Self::drew_taken_number`].
    pub(crate) async fn draw(&self, call: &Call<'_>, count: i64) -> Result<i64> {
        match call.scope {
            // A duplicate key would end the transaction.
            Some(_) => Box::pin(self.draw_free(call, count)).await,
            None => self.draw_range(call, count).await.map(|drawn| *drawn.start()),
        }
    }

    /// As [`Self::draw`], but looks that none is stored, for a write that cannot be tried again.
    pub(crate) async fn draw_free(&self, call: &Call<'_>, count: i64) -> Result<i64> {
        loop {
            let drawn = self.draw_range(call, count).await?;
            if !self.catch_up_if_taken(call, &drawn).await? {
                return Ok(*drawn.start());
            }
        }
    }

    async fn draw_range(&self, call: &Call<'_>, count: i64) -> Result<RangeInclusive<i64>> {
        self.catch_up_tenant(call).await?;
        let last = self.own_counter()?.draw(call, count).await?;
        Ok(last - count + 1..=last)
    }

    /// Opening cannot catch up for every tenant, so each does before its first draw. Draws that
    /// race all catch up, which leaves no gap: the counter only moves up to a stored number.
    async fn catch_up_tenant(&self, call: &Call<'_>) -> Result<()> {
        let Some((_, tenant)) = self.scope()?.filter(|_| self.schema.counts_per_tenant) else {
            return Ok(());
        };
        let tenant = raw::single("", tenant.as_raw_bson_ref())?.into_bytes();
        if self.schema.caught_up.lock().contains(&tenant) {
            return Ok(());
        }
        Box::pin(self.catch_up(call)).await?;
        let mut caught_up = self.schema.caught_up.lock();
        if caught_up.len() == MAX_CAUGHT_UP {
            caught_up.clear();
        }
        caught_up.insert(tenant);
        Ok(())
    }

    /// The field's name, and the number in the BSON type that the field stores.
    pub(crate) fn stored_number(&self, number: i64) -> Result<(&'static str, RawBson)> {
        let field = self.numbered()?;
        let too_large =
            |_| Error::new(ErrorKind::Limit, format!("{number} does not fit in `{}`", field.name));
        Ok((field.name, field.coerce(number).map_err(too_large)?))
    }

    pub(crate) fn with_number(
        &self,
        document: &RawDocument,
        number: i64,
    ) -> Result<RawDocumentBuf> {
        let (name, number) = self.stored_number(number)?;
        raw::with_field(document, name, Some(number.as_raw_bson_ref()))
    }

    /// Moves the counter past the stored numbers, also those that the call's transaction is too old
    /// to see.
    pub(crate) async fn catch_up(&self, call: &Call<'_>) -> Result<()> {
        self.catch_up_with_visible(&call.clone().outside()).await
    }

    async fn catch_up_with_visible(&self, call: &Call<'_>) -> Result<()> {
        let name = self.numbered()?.name;
        let query = self.numbered_together().query(&Selection::new(Node::test(name, "$gt", 0)))?;
        let query = Query { sort: Some(raw::single(name, -1)?), ..query };
        let find = Find { projection: projection(&[name.into()]), ..query.into() };
        let Some(stored) = call.for_writing().first(find, Intent::Other).await? else {
            return Ok(());
        };
        let highest = raw::get(&stored, name)?.and_then(raw::whole_number).unwrap_or(0);
        let counter = self.own_counter()?;
        if counter.read(call).await? < highest {
            counter.advance(call, highest).await?;
        }
        Ok(())
    }

    /// Whether a duplicate key came from a drawn number that somebody had stored behind the
    /// counter's back. If so the counter has moved on, and another draw will do.
    pub(crate) async fn drew_taken_number(&self, call: &Call<'_>, number: i64) -> Result<bool> {
        self.catch_up_if_taken(call, &(number..=number)).await
    }

    /// It looks from inside the call's transaction, because that is where the numbers would clash.
    async fn catch_up_if_taken(
        &self,
        call: &Call<'_>,
        drawn: &RangeInclusive<i64>,
    ) -> Result<bool> {
        let name = self.numbered()?.name;
        let within =
            Node::test(name, "$gte", *drawn.start()).and(Node::test(name, "$lte", *drawn.end()));
        // Every unique index but that of `_id` starts with the tenant.
        let rivals = self.of_tenant(self.tenant.clone().filter(|_| name != "_id"));
        let taken = rivals.exists(call, &Selection::new(within), &Node::Everything).await?;
        if taken {
            self.catch_up_with_visible(call).await?;
        }
        Ok(taken)
    }

    /// Notes the number of a whole document that is about to be stored.
    pub(crate) fn note_number_in(
        &self,
        document: &RawDocument,
        given: &mut GivenNumbers,
    ) -> Result<()> {
        let Some(field) = self.schema.kept(FieldRole::AutoIncrement) else { return Ok(()) };
        let owner =
            self.schema.kept(FieldRole::Tenant).map(|tenant| raw::get(document, tenant.name));
        self.note_number(raw::get(document, field.name)?, owner.transpose()?.flatten(), given)
    }

    /// Notes the number in the key of an upsert.
    pub(crate) fn note_number_of(&self, key: &Node, given: &mut GivenNumbers) -> Result<()> {
        let Some(field) = self.schema.kept(FieldRole::AutoIncrement) else { return Ok(()) };
        let number = key.equalities().find(|(path, _)| *path == field.name);
        let owner = self.scope()?.map(|(_, tenant)| tenant.as_raw_bson_ref());
        self.note_number(number.map(|(_, number)| number.as_raw_bson_ref()), owner, given)
    }

    fn note_number(
        &self,
        number: Option<RawBsonRef<'_>>,
        owner: Option<RawBsonRef<'_>>,
        given: &mut GivenNumbers,
    ) -> Result<()> {
        let Some(number) = number.and_then(raw::whole_number) else { return Ok(()) };
        let owner = owner.filter(|_| self.schema.counts_per_tenant);
        let counter = raw::single("", owner.unwrap_or(RawBsonRef::Null))?.into_bytes();
        let (_, highest) =
            given.0.entry(counter).or_insert_with(|| (owner.map(Into::into), number));
        *highest = number.max(*highest);
        Ok(())
    }

    /// Moves the counters past numbers that are about to be stored.
    pub(crate) async fn pass(&self, call: &Call<'_>, given: GivenNumbers) -> Result<()> {
        for (tenant, highest) in given.0.into_values() {
            Box::pin(self.counter(tenant.as_ref())?.advance(call, highest)).await?;
        }
        Ok(())
    }
}
