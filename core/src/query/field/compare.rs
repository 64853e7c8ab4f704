//! Equality, ranges and sorts. They agree with decoding: a missing field counts as its default.

use bson::RawBson;

use super::{Field, Slot};
use crate::{
    check::{Comparable, Filterable, Fits, Keyed, Path, ThroughNoArray},
    error::Result,
    query::filter::{Filter, Node, Operands, Order, Predicate, Sort},
    shape::Scalar,
    value::Notes,
};

impl<V, M> Slot<V, M> {
    pub(super) fn test(&self, predicate: Result<Predicate>) -> Node {
        predicate.map(|predicate| Node::field(self.route.clone(), predicate)).into()
    }

    /// Encodes the values to compare with. BSON stores whole milliseconds, so a value with a finer
    /// date equals nothing that is stored. Those are kept apart, as `rounded`.
    pub(super) fn operands(
        &self,
        operands: impl IntoIterator<Item = impl Fits<V, M>>,
    ) -> Result<Operands> {
        let mut all = Operands::default();
        for operand in operands {
            let notes = Notes::default();
            let value = operand.lend(|value| {
                all.has_omitted |= self.codec.omits(value);
                self.or_no_id((self.codec.encode)(value, &notes))
                    .and_then(|it| self.keeping_nones(it))
            })?;
            (if notes.is_rounded.get() { &mut all.rounded } else { &mut all.exact }).push(value);
        }
        Ok(all)
    }

    /// Text that is not a valid `ObjectId` cannot be encoded for an id field. It becomes [`NO_ID`],
    /// so that the filter matches nothing instead of failing.
    fn or_no_id(&self, encoded: Result<RawBson>) -> Result<RawBson> {
        match encoded {
            Err(_) if self.way().shape().scalar() == Some(Scalar::ObjectId) => Ok(NO_ID),
            encoded => encoded,
        }
    }

    fn range(self, operator: &'static str, bound: impl Fits<V, M>) -> Node {
        let notes = Notes::default();
        let bound = bound.lend(|bound| (self.codec.encode)(bound, &notes));
        let is_rounded = notes.is_rounded.get();
        self.test(bound.map(|bound| Predicate::Range { operator, bound, is_rounded }))
    }

    fn one_of(&self, values: impl IntoIterator<Item = impl Fits<V, M>>, is_negated: bool) -> Node {
        self.test(self.operands(values).map(|it| Predicate::OneOf(Operands { is_negated, ..it })))
    }
}

/// Stands for an id that could not be encoded. It equals no stored id.
pub(crate) const NO_ID: RawBson = RawBson::MinKey;

impl<D, V, M: Path> Field<D, V, M> {
    /// This field's part of a key.
    #[doc(hidden)]
    pub fn key_part(self, value: impl Fits<V, M>) -> Node {
        let slot = self.slot();
        match (slot.or_no_id(slot.encode(value)), slot.way().field()) {
            (Ok(value), Some(field)) => Node::key_part(field, value),
            (value, _) => slot.test(value.map(|value| Predicate::Key(vec![value]))),
        }
    }

    /// Matches where the value equals this one. Users' input is safe here: it is never read as an
    /// operator.
    ///
    /// Structs, sets and maps are compared as Rust compares them, however they are stored.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// assert_eq!(users.find_one(User::NAME.eq("Ada")).required().await?.id, 1);
    /// # });
    /// ```
    #[doc(alias = "$eq")]
    pub fn eq(self, value: impl Fits<V, M>) -> Filter<D>
    where
        M: Filterable,
    {
        self.is_in([value])
    }

    /// Matches where the value differs from this one.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // The users are Ada, Bo and Cy.
    /// assert_eq!(users.count(User::NAME.ne("Ada")).await?, 2);
    /// # });
    /// ```
    #[doc(alias = "$ne")]
    pub fn ne(self, value: impl Fits<V, M>) -> Filter<D>
    where
        M: Filterable,
    {
        self.not_in([value])
    }

    /// Matches where the value is one of these. An empty list matches nothing.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // The users are Ada, Bo and Cy.
    /// assert_eq!(users.count(User::NAME.is_in(["Ada", "Bo", "Zoe"])).await?, 2);
    /// # });
    /// ```
    #[doc(alias = "$in")]
    pub fn is_in(self, values: impl IntoIterator<Item = impl Fits<V, M>>) -> Filter<D>
    where
        M: Filterable,
    {
        Filter::new(self.slot().one_of(values, false))
    }

    /// Matches where the value is none of these.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // The users are Ada, Bo and Cy.
    /// assert_eq!(users.count(User::NAME.not_in(["Ada", "Bo"])).await?, 1);
    /// # });
    /// ```
    #[doc(alias = "$nin")]
    pub fn not_in(self, values: impl IntoIterator<Item = impl Fits<V, M>>) -> Filter<D>
    where
        M: Filterable,
    {
        // Through `.any()`, this means that some element differs. MongoDB's `$nin` would mean that
        // all do.
        let (array, inside) = self.route().split_at_any();
        let equal = Slot::new(inside, self.codec).one_of(values, true);
        Filter::new(equal.negated().of_an_element(array))
    }

    /// Matches where the value is greater than this one.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada is 36, Bo is 17 and Cy is 52.
    /// assert_eq!(users.count(User::AGE.gt(36)).await?, 1);
    /// # });
    /// ```
    #[doc(alias = "$gt")]
    pub fn gt(self, bound: impl Fits<V, M>) -> Filter<D>
    where
        M: Filterable + Comparable<V>,
    {
        Filter::new(self.slot().range("$gt", bound))
    }

    /// Matches where the value is this one or greater.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada is 36, Bo is 17 and Cy is 52.
    /// assert_eq!(users.count(User::AGE.gte(36)).await?, 2);
    /// # });
    /// ```
    #[doc(alias = "$gte")]
    pub fn gte(self, bound: impl Fits<V, M>) -> Filter<D>
    where
        M: Filterable + Comparable<V>,
    {
        Filter::new(self.slot().range("$gte", bound))
    }

    /// Matches where the value is less than this one. `None` never matches.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada is 36, Bo is 17 and Cy is 52.
    /// assert_eq!(users.count(User::AGE.lt(36)).await?, 1);
    /// # });
    /// ```
    #[doc(alias = "$lt")]
    pub fn lt(self, bound: impl Fits<V, M>) -> Filter<D>
    where
        M: Filterable + Comparable<V>,
    {
        Filter::new(self.slot().range("$lt", bound))
    }

    /// Matches where the value is this one or less. `None` never matches.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada is 36, Bo is 17 and Cy is 52.
    /// assert_eq!(users.count(User::AGE.lte(36)).await?, 2);
    /// # });
    /// ```
    #[doc(alias = "$lte")]
    pub fn lte(self, bound: impl Fits<V, M>) -> Filter<D>
    where
        M: Filterable + Comparable<V>,
    {
        Filter::new(self.slot().range("$lte", bound))
    }

    /// Matches where a map has this entry. For an `Option`, use [`is_some`](Self::is_some).
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Only Ada has chosen a theme.
    /// assert_eq!(users.count(User::SETTINGS.key("theme").exists()).await?, 1);
    /// # });
    /// ```
    #[doc(alias = "$exists")]
    pub fn exists(self) -> Filter<D>
    where
        M: Filterable<Presence = Keyed>,
    {
        Filter::new(self.slot().test(Ok(Predicate::Exists)))
    }

    /// Sorts from the least value up. `None` comes first, and a missing field counts as its
    /// default.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada is 36, Bo is 17 and Cy is 52.
    /// let found = users.find(Filter::all()).sort(User::AGE.asc()).await?;
    /// assert_eq!(names(&found), ["Bo", "Ada", "Cy"]);
    /// # });
    /// ```
    pub fn asc(self) -> Sort<D>
    where
        M: Comparable<V>,
        M::Place: ThroughNoArray<M>,
    {
        Sort::new(Order::by(self.route(), false))
    }

    /// Sorts from the greatest value down.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Ada is 36, Bo is 17 and Cy is 52.
    /// let found = users.find(Filter::all()).sort(User::AGE.desc()).await?;
    /// assert_eq!(names(&found), ["Cy", "Ada", "Bo"]);
    /// # });
    /// ```
    pub fn desc(self) -> Sort<D>
    where
        M: Comparable<V>,
        M::Place: ThroughNoArray<M>,
    {
        Sort::new(Order::by(self.route(), true))
    }
}

impl<D, T, M: Path> Field<D, Option<T>, M> {
    /// Matches where the value is `None`, whether it is stored as null or left out.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Of the three users, only Ada has a nickname.
    /// assert_eq!(users.count(User::NICKNAME.is_none()).await?, 2);
    /// # });
    /// ```
    #[doc(alias = "$exists")]
    pub fn is_none(self) -> Filter<D>
    where
        M: Filterable,
    {
        self.eq(None::<T>)
    }

    /// Matches where the value is `Some`.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// // Only Ada has a nickname.
    /// assert_eq!(users.count(User::NICKNAME.is_some()).await?, 1);
    /// # });
    /// ```
    #[doc(alias = "$exists")]
    pub fn is_some(self) -> Filter<D>
    where
        M: Filterable,
    {
        self.ne(None::<T>)
    }
}
