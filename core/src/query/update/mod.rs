//! Typed updates: each operator takes only the fields whose role allows it.

mod array;
mod edits;
mod guards;
mod number;
mod operators;
mod patch;
mod pipeline;
mod raw_operators;
mod terms;
mod variants;

use std::{fmt, marker::PhantomData};

pub use array::Push;
use bson::RawBson;
pub(crate) use edits::{Edits, Operator};
pub(crate) use guards::{Guard, GuardKind};
pub use patch::{Part, Patch, Patching, PlainPart, patched};

use super::{Field, Fills, IntoVariant, Route, Slot, Step, expression::Computable};
use crate::{
    check::{
        Accepts, Changeable, Comparable, Decreasing, Dynamic, Fits, Inserting, MayBeMissing,
        NeverNull, NotKept, NotTag, Path, Providing, SameDocument, Settable, State, StoresDate,
        ThroughNoArray, Touching,
    },
    error::Result,
    shape::{FieldInfo, StructInfo},
    value::raw,
};

/// A change to documents of type `D`. Start one with [`Model::update`](crate::Model::update), chain
/// operators on it, and pass it to a repository. All its operators apply in one atomic write.
///
/// ```
/// # atomdoc_sample::example!(accounts => {
/// let update = Account::update().inc(Account::BALANCE, 5).set(Account::FROZEN, true);
/// assert_eq!(accounts.update_one(Account::by_id("ada"), update).await?.modified, 1);
/// # });
/// ```
///
/// The examples use the models and the data in [`sample`](crate::sample).
///
/// `S` lists the paths that the chain has written so far. With it, the compiler refuses a field
/// that is written twice, and an upsert that lacks a required field. [`dynamic`](Update::dynamic)
/// gives the plain type `Update<D>`.
///
/// An update prints as the MongoDB operators that it sends, with its array filters and
/// preconditions.
#[must_use = "an update does nothing until a repository is given it"]
pub struct Update<D, S = Dynamic> {
    pub(crate) edits: Edits,
    state: PhantomData<fn(D) -> S>,
}

impl<D, S> Update<D, S> {
    pub(crate) fn new(edits: Edits) -> Self {
        Self { edits, state: PhantomData }
    }

    fn then<Next>(mut self, step: impl FnOnce(&mut Edits) -> Result<()>) -> Update<D, Next> {
        self.edits.attempt(step);
        Update::new(self.edits)
    }

    fn edit<Next>(self, route: Route, operator: Result<Operator>) -> Update<D, Next> {
        self.then(|edits| operator.map(|operator| edits.add(route, operator)))
    }

    /// Gives the plain type `Update<D>`, for loops, branches and return types.
    ///
    /// The compiler still checks each operator against its field. But a field that is written
    /// twice, an incomplete upsert, and `set_on_insert` outside an upsert now fail at run time with
    /// `InvalidInput`, before anything is sent. An update that stays empty writes nothing.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let mut update = User::update().dynamic();
    /// for (name, value) in [("theme", "light"), ("language", "en")] {
    ///     update = update.set(User::SETTINGS.key(name), value);
    /// }
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert_eq!(ada.settings["language"], "en");
    /// # });
    /// ```
    pub fn dynamic(self) -> Update<D> {
        Update::new(self.edits)
    }

    /// Adds operators in MongoDB's own language. Nothing checks that their fields allow them, or
    /// have the right type. Never build them from users' input.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// use atomdoc::bson::doc;
    ///
    /// // Ada is 36.
    /// let update = User::update().raw(doc! { "$bit": { "age": { "or": 1 } } });
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert_eq!(ada.age, 37);
    /// # });
    /// ```
    pub fn raw(self, operators: bson::Document) -> Update<D> {
        self.then(|edits| edits.add_raw(&raw::from_document(&operators)?))
    }
}

impl<D, S: State> Update<D, S> {
    /// Says which variant an upsert creates, if the document type is an enum and several variants
    /// have the fields that it writes.
    ///
    /// If the stored document is of another variant, the write fails with
    /// [`PreconditionFailed`](crate::ErrorKind::PreconditionFailed).
    ///
    /// ```
    /// # atomdoc_sample::example!(db => {
    /// #[derive(Serialize, Deserialize, Document)]
    /// #[document(collection = "pets", unique(name))]
    /// #[serde(tag = "kind")]
    /// enum Pet {
    ///     Cat { name: String },
    ///     Dog { name: String },
    /// }
    ///
    /// let pets = db.repository::<Pet>().await?;
    /// let rex = pets.find_one_and_upsert(Pet::by_name("Rex"), Pet::update().variant(Pet::DOG)).await?;
    /// assert!(matches!(rex, Pet::Dog { .. }));
    /// # });
    /// ```
    pub fn variant(mut self, variant: impl IntoVariant<Enum = D>) -> Update<D, S::Begun> {
        self.edits.variant = Some(variant.variants());
        Update::new(self.edits)
    }

    /// Sets a field.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let update = User::update().set(User::ADDRESS.dot(Address::CITY), "Bath");
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert_eq!(ada.address.city, "Bath");
    /// # });
    /// ```
    ///
    /// An enum can always be set to another variant. Setting it to the variant that is stored fails
    /// with `PreconditionFailed` if that variant has write-once or `inc` fields.
    #[doc(alias = "$set")]
    pub fn set<E, V, M>(
        self,
        field: Field<E, V, M>,
        value: impl Fits<V, M>,
    ) -> Update<D, Providing<S, M>>
    where
        E: SameDocument<D>,
        M: Settable,
        S: Accepts<M>,
    {
        self.then(|edits| value.lend(|value| field.slot().set(value, edits)))
    }

    /// Sets a field if the value is `Some`, and otherwise leaves it alone.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let (name, age) = (None::<String>, Some(37));
    /// let update = User::update().set_some(User::NAME, name).set_some(User::AGE, age);
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert_eq!((&*ada.name, ada.age), ("Ada", 37));
    /// # });
    /// ```
    pub fn set_some<E, V, M>(
        self,
        field: Field<E, V, M>,
        value: Option<impl Fits<V, M>>,
    ) -> Update<D, Touching<S, M>>
    where
        E: SameDocument<D>,
        M: Settable,
        S: Accepts<M>,
    {
        self.then(|edits| {
            value.map_or(Ok(()), |value| value.lend(|value| field.slot().set(value, edits)))
        })
    }

    /// Gives a field its value if an upsert inserts, and otherwise leaves it alone.
    ///
    /// ```
    /// # atomdoc_sample::example!(accounts => {
    /// // Ada has an account in GBP, and Cy has none.
    /// let update = Account::update().set_on_insert(Account::CURRENCY, "EUR");
    /// let ada = accounts.find_one_and_upsert(Account::by_id("ada"), update.clone()).await?;
    /// let cy = accounts.find_one_and_upsert(Account::by_id("cy"), update).await?;
    /// assert_eq!((ada.currency.as_deref(), cy.currency.as_deref()), (Some("GBP"), Some("EUR")));
    /// # });
    /// ```
    #[doc(alias = "$setOnInsert")]
    pub fn set_on_insert<E, V, M>(
        self,
        field: Field<E, V, M>,
        value: impl Fits<V, M>,
    ) -> Update<D, Inserting<S, M>>
    where
        E: SameDocument<D>,
        M: Path,
        M::Role: NotKept<M> + NotTag<M>,
        S: Accepts<M>,
    {
        self.then(|edits| value.lend(|value| field.slot().set_on_insert(value, edits)))
    }

    /// Removes a map's entry, makes an `Option` `None`, or takes a field back to its serde default.
    /// Inside a parent that is `None`, it changes nothing.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let update = User::update().unset(User::NICKNAME).unset(User::SETTINGS.key("theme"));
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert!(ada.nickname.is_none() && ada.settings.is_empty());
    /// # });
    /// ```
    #[doc(alias = "$unset")]
    pub fn unset<E, V, M>(self, field: Field<E, V, M>) -> Update<D, Touching<S, M>>
    where
        E: SameDocument<D>,
        M: Settable,
        M::Presence: MayBeMissing<M>,
        S: Accepts<M>,
    {
        self.then(|edits| {
            field.slot().unset(edits);
            Ok(())
        })
    }

    /// Lowers a field to this value, unless it is lower already. A missing entry of a map takes
    /// the value.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada is 36.
    /// let update = User::update().min(User::AGE, 30);
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert_eq!(ada.age, 30);
    /// # });
    /// ```
    #[doc(alias = "$min")]
    pub fn min<E, V, M>(
        self,
        field: Field<E, V, M>,
        value: impl Fits<V, M>,
    ) -> Update<D, Providing<S, M>>
    where
        E: SameDocument<D>,
        M: Settable + Comparable<V>,
        M::Presence: NeverNull<M>,
        S: Accepts<M>,
    {
        let value = field.slot().encode(value);
        self.edit(field.route(), value.map(Operator::Min))
    }

    /// Raises a field to this value, unless it is higher already. `None`, or a missing entry of
    /// a map, takes the value.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada is 36.
    /// let update = User::update().max(User::AGE, 30);
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert_eq!(ada.age, 36);
    /// # });
    /// ```
    #[doc(alias = "$max")]
    pub fn max<E, V, M>(
        self,
        field: Field<E, V, M>,
        value: impl Fits<V, M>,
    ) -> Update<D, Providing<S, M>>
    where
        E: SameDocument<D>,
        M: Settable + Comparable<V>,
        S: Accepts<M>,
    {
        let value = field.slot().encode(value);
        self.edit(field.route(), value.map(Operator::Max))
    }

    /// Sets a date field from the server's clock.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let update = User::update().current_date(User::SEEN_AT);
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert!(ada.seen_at.is_some());
    /// # });
    /// ```
    #[doc(alias = "$currentDate")]
    pub fn current_date<E, V, M>(self, field: Field<E, V, M>) -> Update<D, Providing<S, M>>
    where
        E: SameDocument<D>,
        M: Changeable,
        M::Order: StoresDate<V, M>,
        S: Accepts<M>,
    {
        self.edit(field.route(), Ok(Operator::CurrentDate))
    }

    /// Sets a field to the value of an [expression](crate::Expr). The expression reads the document
    /// as it was before the update, so an upsert cannot use it.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // Order 1 has a total of 30.
    /// let update = Order::update().compute(Order::PAID, Order::TOTAL / 2);
    /// let order = orders.find_one_and_update(Order::by_id(1), update).required().await?;
    /// assert_eq!(order.paid, 15);
    /// # });
    /// ```
    #[doc(alias = "pipeline")]
    pub fn compute<E, V, M>(
        self,
        field: Field<E, V, M>,
        value: impl Fills<D, V, M>,
    ) -> Update<D, Decreasing<S, M>>
    where
        E: SameDocument<D>,
        M: Settable,
        M::Place: ThroughNoArray<M>,
        (M::Form, M::Order): Computable<M>,
        S: Accepts<M>,
    {
        let slot = field.slot();
        let term = value.expr().value.shaped(slot.way().shape()).stored();
        self.edit(slot.route, Ok(Operator::Compute(term)))
    }
}

impl<V, M> Slot<V, M> {
    /// Encodes a value for `set`. It gives `None`, which removes the field, if
    /// `skip_serializing_if` leaves the value out and the missing field reads back as that value.
    fn stored(&self, value: &V) -> Result<Option<RawBson>> {
        let stored = self.store(value)?;
        let is_default = |field: &FieldInfo| {
            field.fingerprint(None) == field.fingerprint(Some(stored.as_raw_bson_ref()))
        };
        let is_omitted = self.codec.omits(value) && self.way().field().is_some_and(is_default);
        Ok((!is_omitted).then_some(stored))
    }

    fn set(self, value: &V, edits: &mut Edits) -> Result<()> {
        let flattened = self.way().field().filter(|field| field.is_flattened);
        edits.provided.extend(flattened.filter(|_| self.way().is_top_level()).map(|it| it.name));
        let value = self.stored(value)?;
        if flattened.is_some() {
            self.check_keys(&value)?;
        }
        edits.add(self.route, Operator::Set(value));
        Ok(())
    }

    /// Each key of a flattened value becomes a path, beside the fields of its parent.
    fn check_keys(&self, value: &Option<RawBson>) -> Result<()> {
        let mut fields = value.iter().flat_map(|it| raw::fields_of(it.as_raw_bson_ref()));
        fields.try_for_each(|(name, _)| raw::check_name(name).and(self.way().check_key(name)))
    }

    fn set_on_insert(self, value: &V, edits: &mut Edits) -> Result<()> {
        let (value, way) = (self.stored(value)?, self.way());
        let Some(field) = way.field().filter(|field| field.is_flattened) else {
            edits.add(self.route, Operator::SetOnInsert(value));
            return Ok(());
        };
        self.check_keys(&value)?;
        edits.needs_upsert = true;
        let flattened = field.shape.as_struct().into_iter().flat_map(StructInfo::stored);
        edits.provided.extend([field].into_iter().chain(flattened).map(|field| field.name));
        for (name, value) in value.iter().flat_map(|it| raw::fields_of(it.as_raw_bson_ref())) {
            let entry = self.route.clone().then(&[Step::Name(name.to_owned().into())]);
            edits.add(entry, Operator::SetOnInsert(Some(value.into())));
        }
        Ok(())
    }

    fn unset(self, edits: &mut Edits) {
        // Under `with`, or a default of its own, a missing `Option` does not decode to `None`.
        let none = self.way().field().and_then(|field| {
            field
                .none()
                .map(|none| none.value)
                .filter(|none| field.default().as_ref() != Some(none))
        });
        edits.add(self.route, Operator::Clear(none));
    }
}

impl<D, S> Clone for Update<D, S> {
    fn clone(&self) -> Self {
        Self::new(self.edits.clone())
    }
}

impl<D, S> fmt::Display for Update<D, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.edits, f)
    }
}

debug_as_display!([D, S] Update<D, S>);
