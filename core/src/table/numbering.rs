//! The counter behind an `auto_increment` field.

use std::{collections::BTreeMap, ops::RangeInclusive};

use bson::{RawBson, RawBsonRef, RawDocument, RawDocumentBuf};

use super::{
    Table, Visible,
    running::{Guarded, may_be_lost_race},
};
use crate::{
    backend::{Find, Intent, Query, Write},
    database::{Call, Counter},
    error::{Error, ErrorKind, Result},
    model::projection,
    query::{Edits, Guard, Node, Operator, Selection},
    shape::{FieldInfo, FieldRole, UNKNOWN},
    value::raw,
};

/// How many tenants a repository remembers as caught up. One that it forgets is caught up again.
const MAX_CAUGHT_UP: usize = 50_000;

/// A number that a write brings with it, and the tenant if each has a counter.
#[derive(Clone)]
pub(crate) struct GivenNumber {
    tenant: Option<RawBson>,
    number: i64,
}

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
        let counter = if self.schema.is_gapless { counter.gapless() } else { counter };
        Ok(match tenant.filter(|_| self.schema.counts_per_tenant) {
            Some(tenant) => counter.of_tenant(Ok(tenant.clone())),
            None => counter,
        })
    }

    fn own_counter(&self) -> Result<Counter> {
        self.counter(self.own_tenant()?.map(|(_, tenant)| tenant))
    }

    /// The documents that share this table's counter.
    fn numbered_together(&self) -> Self {
        self.of_tenant(self.tenant.clone().filter(|_| self.schema.counts_per_tenant))
            .showing(Visible::All)
    }

    /// Draws `count` numbers and gives the first. Outside a transaction somebody may have stored
    /// one of them, and the caller must then ask [`Self::drew_taken_number`].
    pub(crate) async fn draw(&self, call: &Call<'_>, count: i64) -> Result<i64> {
        // A duplicate key would end the transaction.
        if call.joined.is_some() || self.schema.is_gapless {
            return Box::pin(self.draw_free(call, count)).await;
        }
        self.draw_range(call, count).await.map(|drawn| *drawn.start())
    }

    /// As [`Self::draw`], but looks that none is stored, for a write that cannot be tried again.
    pub(crate) async fn draw_free(&self, call: &Call<'_>, count: i64) -> Result<i64> {
        if self.schema.is_gapless {
            return self.draw_without_gap(call, count).await;
        }
        loop {
            let drawn = self.draw_range(call, count).await?;
            if !self.catch_up_if_taken(call, &drawn).await? {
                return Ok(*drawn.start());
            }
        }
    }

    /// The draw comes before the look at the stored numbers, so that rivals meet their conflict early.
    async fn draw_without_gap(&self, call: &Call<'_>, count: i64) -> Result<i64> {
        let counter = self.own_counter()?;
        let first = counter.draw(call, count).await? - count + 1;
        let behind = self.highest_stored(call).await?.saturating_sub(first - 1);
        if behind > 0 {
            counter.draw(call, behind).await?;
        }
        Ok(first + behind.max(0))
    }

    /// Runs work that draws numbers and stores them. If they are gapless, a transaction in which it has
    /// not finished cannot commit.
    pub(super) async fn leaving_no_gap<T>(
        &self,
        call: &Call<'_>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        match call.joined.as_ref().filter(|_| self.schema.is_gapless) {
            Some(joined) => joined.join("a gapless number was drawn and not stored", work).await,
            None => work.await,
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
        let Some((_, tenant)) = self.own_tenant()?.filter(|_| self.schema.counts_per_tenant) else {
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
        let (highest, counter) = (self.highest_stored(call).await?, self.own_counter()?);
        if highest > 0 && counter.read(call).await? < highest {
            counter.advance(call, highest).await?;
        }
        Ok(())
    }

    async fn highest_stored(&self, call: &Call<'_>) -> Result<i64> {
        let name = self.numbered()?.name;
        let query = self.numbered_together().query(&Selection::new(Node::test(name, "$gt", 0)))?;
        let query = Query { sort: Some(raw::single(name, -1)?), ..query };
        let find = Find { projection: projection(&[name.into()]), ..query.into() };
        let stored = call.for_writing().first(find, Intent::Other).await?.unwrap_or_default();
        Ok(raw::get(&stored, name)?.and_then(raw::whole_number).unwrap_or(0))
    }

    /// Whether a duplicate key came from a drawn number that somebody had stored behind the
    /// counter's back. If so the counter has moved on, and another draw will do.
    pub(crate) async fn drew_taken_number(&self, call: &Call<'_>, number: i64) -> Result<bool> {
        self.catch_up_if_taken(call, &(number..=number)).await
    }

    /// Moves the counter on if one of the drawn numbers is stored already. It looks from inside the
    /// call's transaction, because that is where the numbers would clash.
    async fn catch_up_if_taken(
        &self,
        call: &Call<'_>,
        drawn: &RangeInclusive<i64>,
    ) -> Result<bool> {
        let name = self.numbered()?.name;
        let within =
            Node::test(name, "$gte", *drawn.start()).and(Node::test(name, "$lte", *drawn.end()));
        // Every unique index but that of `_id` starts with the tenant.
        let rivals =
            self.of_tenant(self.tenant.clone().filter(|_| name != "_id")).showing(Visible::All);
        let taken = rivals.exists(call, &Selection::new(within), &Node::Everything).await?;
        if taken {
            self.catch_up_with_visible(call).await?;
        }
        Ok(taken)
    }

    /// The number in a whole document.
    pub(super) fn number_in(&self, document: &RawDocument) -> Option<GivenNumber> {
        let stored = |role| raw::field_of(document.into(), self.schema.kept(role)?.name);
        self.given(stored(FieldRole::AutoIncrement)?, stored(FieldRole::Tenant))
    }

    fn given(&self, number: RawBsonRef<'_>, tenant: Option<RawBsonRef<'_>>) -> Option<GivenNumber> {
        let tenant = tenant.filter(|_| self.schema.counts_per_tenant).map(Into::into);
        Some(GivenNumber { tenant, number: raw::whole_number(number)? })
    }

    /// Notes the number that an upsert brings or, if it brings none, what it takes to render it
    /// again with a drawn one.
    pub(super) fn note_numbering(
        &self,
        edits: Edits,
        refusals: Vec<Guard>,
        plan: &mut Guarded,
    ) -> Result<()> {
        let Some(field) = self.schema.kept(FieldRole::AutoIncrement) else { return Ok(()) };
        let in_key =
            plan.target.node.equalities().find(|(path, _)| *path == field.name).map(|it| it.1);
        let in_edits = edits.list.iter().find(|edit| edit.path() == field.name);
        let tenant = self.own_tenant()?.map(|(_, tenant)| tenant.as_raw_bson_ref());
        match (in_key, in_edits.map(|edit| &edit.operator)) {
            (Some(number), _) | (_, Some(Operator::SetOnInsert(Some(number)))) => {
                plan.given = self.given(number.as_raw_bson_ref(), tenant);
            }
            (None, Some(_)) => {}
            (None, None) => plan.unnumbered = Some(Box::new((edits, refusals))),
        }
        Ok(())
    }

    /// Moves the counters past numbers that have been stored. That comes after the write, so that
    /// one which is refused uses up nothing. A failure here must not make the write look failed,
    /// and does no harm: a draw that meets a stored number catches up.
    pub(super) async fn advance_counters(
        &self,
        call: &Call<'_>,
        given: impl IntoIterator<Item = GivenNumber>,
    ) {
        let mut highest = BTreeMap::new();
        for GivenNumber { tenant, number } in given {
            let counter = tenant.as_ref().map(|it| UNKNOWN.fingerprint(it.as_raw_bson_ref()));
            let (_, highest) = highest.entry(counter).or_insert((tenant, number));
            *highest = number.max(*highest);
        }
        for (tenant, number) in highest.into_values() {
            if let Ok(counter) = self.counter(tenant.as_ref()) {
                _ = Box::pin(counter.advance(call, number)).await;
            }
        }
    }

    /// Stores a document under a drawn number, and gives it.
    pub(super) async fn insert_numbered(
        &self,
        call: &Call<'_>,
        document: &RawDocument,
    ) -> Result<RawDocumentBuf> {
        loop {
            let number = self.draw(call, 1).await?;
            let numbered = self.with_number(document, number)?;
            match self.send(call, &Write::Insert(numbered.clone()).into(), Intent::Other).await {
                Err(error)
                    if may_be_lost_race(call, &error)
                        && self.drew_taken_number(call, number).await? => {}
                result => return result.map(|_| numbered),
            }
        }
    }
}
