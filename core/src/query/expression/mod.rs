//! Values that the database computes from a document, for filters, updates and pipelines.

mod bucket;
mod calendar;
mod canonical;
mod condition;
mod decimal;
mod methods;
mod number;
mod rules;
mod term;
mod validator;

use std::{fmt, marker::PhantomData, sync::Arc};

use bson::{Bson, RawBson, doc};
pub(crate) use calendar::Period;
pub(crate) use condition::{ROOT, THIS, UNINDEXED_FIELD};
pub use methods::Expression;
pub(crate) use number::Width;
pub use number::{Arithmetic, Number};
use rules::Argument;
pub use rules::{Alike, AsNumber, Computable, Fills, Lift, NumberOf, OneValue};
use serde::Serialize;
pub(crate) use term::Term;
pub(crate) use validator::without_conversions;

use super::{Field, Filter, IntoFilter, Node, filter::past_rounding};
use crate::{
    check::{Bool, ByType, Natural, Orders, Path, ThroughNoArray},
    error::Result,
    shape::{Scalar, Shape, UNKNOWN},
    value::{Notes, encode_noting, raw},
};

type Encoder<V> = Arc<dyn Fn(&V, &Notes) -> Result<RawBson> + Send + Sync>;

/// A value of type `V` that the database computes from a document of type `D`.
///
/// Arithmetic on fields makes one, and so do the methods of [`Expression`]. Compare it to get a
/// filter, or pass it to [`compute`](crate::Update::compute) or to a stage of a pipeline.
///
/// ```
/// # atomdoc_sample::example!(orders => {
/// // Only order 1 is unpaid.
/// let due = Order::TOTAL - Order::PAID;
/// assert_eq!(orders.find_one(due.gt(0)).required().await?.id, 1);
/// # });
/// ```
///
/// Numbers of two types give the wider type, and whole numbers divide as in Rust. A division by
/// zero, or a result that its type cannot hold, fails the call.
///
/// `F` and `O` tell the compiler how a field with a `with` attribute is stored. The examples use
/// the models and the data in [`sample`](crate::sample).
#[must_use = "an expression does nothing until a filter, an update or a pipeline is given it"]
pub struct Expr<D, V, F = Natural, O = ByType> {
    pub(crate) value: Value,
    /// Encodes a value that is compared or combined with this expression, as its field would store
    /// it.
    encode: Encoder<V>,
    types: PhantomData<fn(D, F, O)>,
}

/// An expression without its Rust types, and what is known about its result. The result can be
/// null, but never missing.
#[derive(Clone)]
pub struct Value {
    pub(crate) term: Term,
    pub(crate) nullable: bool,
    /// Whether it is nullable only through a type alias of `Option`. The first release did not see
    /// those, and its stored validators must still be recognised.
    is_alias: bool,
    /// Set if it may be a computed number, which must be checked against the range of its type.
    width: Option<Width>,
    /// The same sum or product of whole numbers, before the check that it has not overflowed.
    unchecked: Option<Term>,
    pub(crate) shape: &'static Shape,
    /// Whether it is a constant whose date is really a fraction of a millisecond later.
    is_rounded: bool,
}

impl From<Term> for Value {
    fn from(term: Term) -> Self {
        Self {
            term,
            nullable: false,
            is_alias: false,
            width: None,
            unchecked: None,
            shape: &UNKNOWN,
            is_rounded: false,
        }
    }
}

impl Value {
    /// The result as its type stores it, for a document or a row.
    pub(crate) fn stored(self) -> Term {
        match self.width {
            Some(width) => width.fit(self.term),
            None => self.term,
        }
    }

    /// The result as a key to group by: values that are equal in Rust get the same form.
    pub(crate) fn key(self) -> Term {
        let shape = self.shape;
        self.stored().canonical(shape)
    }

    /// The same value, as one of this shape. A literal was encoded without knowing it, and so may lack
    /// a `None` that would read as a default.
    pub(crate) fn shaped(mut self, shape: &Shape) -> Self {
        let care = shape.scalar().is_none().then(|| shape.care());
        if let Some(care) = care.filter(|care| care.loses_none) {
            self.term = self.term.map_results(&|it| shape.keeping_nones(it, || care));
        }
        self
    }

    pub(crate) fn is_id(&self) -> bool {
        self.shape.scalar() == Some(Scalar::ObjectId)
    }

    /// The result in a form that orders as it does in Rust, also if an id is stored as text.
    pub(crate) fn ordered(self) -> Term {
        if self.is_id() { self.key() } else { self.stored() }
    }

    /// The result of `pick`, which is one of the two values.
    fn either(self, other: Self, pick: impl FnOnce(Term, Term) -> Term) -> Self {
        let is_alias = !self.was_nullable() && !other.was_nullable();
        let (nullable, width) = (self.nullable || other.nullable, self.width.or(other.width));
        let shape = if std::ptr::eq(self.shape, &UNKNOWN) { other.shape } else { self.shape };
        Self { nullable, is_alias, width, shape, ..pick(self.term, other.term).into() }
            .shaped(shape)
    }

    fn was_nullable(&self) -> bool {
        self.nullable && !self.is_alias
    }

    pub(crate) fn is_computed(&self) -> bool {
        self.width.is_some()
    }

    pub(crate) fn is_float(&self) -> bool {
        let term = self.term.bson.as_ref().ok();
        let literal = term.and_then(|it| raw::field_of(it.as_raw_bson_ref(), "$literal"));
        self.shape.is_float()
            || self.width.as_ref().is_some_and(Width::is_float)
            || literal.is_some_and(|it| it.as_f64().is_some())
    }
}

impl<D, V: Serialize + 'static> Expr<D, V> {
    fn plain(value: impl Into<Value>) -> Self {
        Self::new(value.into(), Arc::new(encode_noting))
    }

    /// A constant. Text stays text, even if it starts with `$`.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// let marked = Expr::literal("$".to_owned()).concat(User::NAME);
    /// let update = User::update().compute(User::NAME, marked);
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert_eq!(ada.name, "$Ada");
    /// # });
    /// ```
    #[doc(alias = "$literal")]
    pub fn literal(value: V) -> Self {
        let encode: Encoder<V> = Arc::new(encode_noting);
        Self::new(Argument::<D, V, (), rules::Literal>::into_value(value, &encode), encode)
    }

    /// An expression in MongoDB's own language. It takes your word that the result is a `V`. The
    /// compiler checks neither. Never build it from users' input.
    ///
    /// ```
    /// # atomdoc_sample::example!(users => {
    /// use atomdoc::bson::doc;
    ///
    /// let capitals = Expr::<User, String>::raw(doc! { "$toUpper": "$name" });
    /// let update = User::update().compute(User::NAME, capitals);
    /// let ada = users.find_one_and_update(User::by_id(1), update).required().await?;
    /// assert_eq!(ada.name, "ADA");
    /// # });
    /// ```
    pub fn raw(expression: impl Into<Bson>) -> Self {
        let expression = raw::from_document(&doc! { "$ifNull": [expression.into(), null] });
        Self::plain(Value { nullable: true, ..Term::new(expression.map(Into::into)).into() })
    }
}

impl<D, V, F, O> Expr<D, V, F, O> {
    fn new(value: Value, encode: Encoder<V>) -> Self {
        Self { value, encode, types: PhantomData }
    }

    /// One value for the documents that meet a filter, and another for the rest.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // Two orders are shipped, with totals of 10 and 50.
    /// let shipped = Expr::when(Order::STATE.is(State::SHIPPED), Order::TOTAL, 0);
    /// let rows = orders.aggregate(Filter::all()).group(Group::new().sum(Stat::VALUE, shipped)).await?;
    /// assert_eq!(rows[0].value, 60);
    /// # });
    /// ```
    #[doc(alias = "$cond")]
    pub fn when<How>(
        condition: impl IntoFilter<D>,
        then: impl Expression<Document = D, Value = V, Form = F, Order = O>,
        otherwise: impl Argument<D, V, (F, O), How>,
    ) -> Self {
        let condition = condition.into_filter().selection.into_node().to_term();
        let Self { value, encode, .. } = then.expr();
        let otherwise = otherwise.into_value(&encode);
        Self::new(value.either(otherwise, |then, other| condition.choose(then, other)), encode)
    }

    fn compare(self, operator: &'static str, other: Value) -> Filter<D> {
        let (own, is_range) = (self.value, !matches!(operator, "$eq" | "$ne"));
        let has_none = is_range && (own.nullable || other.nullable);
        let had_none = is_range && (own.was_nullable() || other.was_nullable());
        let has_nan = own.is_float() || other.is_float();
        let (own_shape, other_shape, is_rounded) = (own.shape, other.shape, other.is_rounded);
        let pair = [own.shaped(other_shape).term, other.shaped(own_shape).term];
        let both = |test: fn(&Term) -> Term, operator: &str| {
            Term::list(pair.clone()).bind("pair", |pair| {
                let [a, b] = ["$first", "$last"].map(|end| pair.clone().apply(end));
                Term::call("$and", [test(&a), test(&b), Term::call(operator, [a, b])])
            })
        };
        let plain = |operator, has_none| match has_none {
            true => both(Term::is_present, operator),
            false => Term::call(operator, pair.clone()),
        };
        let is_not_nan = |it: &Term| Term::call("$ne", [it.clone(), Term::word(f64::NAN)]);
        let shape = if own_shape.has_one_form() && !own_shape.holds_ids() {
            other_shape
        } else {
            own_shape
        };
        let exact = match operator {
            "$eq" | "$ne" if is_rounded => Term::word(operator == "$ne"),
            _ if is_rounded => plain(past_rounding(operator), has_none),
            "$eq" if has_nan => both(is_not_nan, "$eq"),
            "$ne" if has_nan => Term::call("$not", [both(is_not_nan, "$eq")]),
            "$eq" | "$ne" => Term::call(operator, pair.clone().map(|it| it.canonical(shape))),
            _ if has_nan => both(Term::is_above_nan, operator),
            _ if shape.holds_ids() => {
                let ids = pair.clone().map(|id| id.canonical(shape));
                Term::call(
                    "$and",
                    pair.iter().map(Term::is_present).chain([Term::call(operator, ids)]),
                )
            }
            _ => plain(operator, has_none),
        };
        Filter::new(Node::Expression(exact.replacing(plain(operator, had_none))))
    }
}

macro_rules! comparisons {
    ($($(#[$doc:meta])* $name:ident $operator:literal $(where $order:ident)?;)*) => {
        impl<D, V, F, O> Expr<D, V, F, O> {$(
            $(#[$doc])*
            #[doc(alias = $operator)]
            pub fn $name<How>(self, other: impl Argument<D, V, (F, O), How>) -> Filter<D>
            $(where O: $order<V, V>)?
            {
                let other = other.into_value(&self.encode);
                self.compare($operator, other)
            }
        )*}
    };
}

comparisons! {
    /// Matches where this equals a field, an expression or a value. `None` equals `None`.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // Two of the three orders are paid in full.
    /// assert_eq!(orders.count(Order::PAID.expr().eq(Order::TOTAL)).await?, 2);
    /// # });
    /// ```
    eq "$eq";

    /// Matches where this differs from a field, an expression or a value. `None` equals `None`.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // Two of the three orders are paid in full.
    /// assert_eq!(orders.count(Order::PAID.expr().ne(Order::TOTAL)).await?, 1);
    /// # });
    /// ```
    ne "$ne";

    /// Matches where this is greater than a field, an expression or a value. `None` never matches.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // Two of the three orders are paid in full.
    /// assert_eq!(orders.count(Order::TOTAL.expr().gt(Order::PAID)).await?, 1);
    /// # });
    /// ```
    gt "$gt" where Orders;

    /// Matches where this is at least a field, an expression or a value. `None` never matches.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // Two of the three orders are paid in full.
    /// assert_eq!(orders.count(Order::PAID.expr().gte(Order::TOTAL)).await?, 2);
    /// # });
    /// ```
    gte "$gte" where Orders;

    /// Matches where this is less than a field, an expression or a value. `None` never matches.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // Two of the three orders are paid in full.
    /// assert_eq!(orders.count(Order::PAID.expr().lt(Order::TOTAL)).await?, 1);
    /// # });
    /// ```
    lt "$lt" where Orders;

    /// Matches where this is at most a field, an expression or a value. `None` never matches.
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // The totals of orders 1, 2 and 3 are 30, 10 and 50.
    /// assert_eq!(orders.count((Order::TOTAL * 2).lte(60)).await?, 2);
    /// # });
    /// ```
    lte "$lte" where Orders;
}

impl<D, V: 'static, F, O> Expression for Expr<D, V, F, O> {
    type Document = D;
    type Value = V;
    type Form = F;
    type Order = O;
    type Name = V;

    fn expr(self) -> Self {
        self
    }
}

impl<D, V: 'static, M: Path> Expression for Field<D, V, M>
where
    M::Place: ThroughNoArray<M>,
    M::Form: OneValue<M>,
    (M::MayLack, M::Presence): Lift<V>,
{
    type Document = D;
    type Value = <(M::MayLack, M::Presence) as Lift<V>>::Value;
    type Form = M::Form;
    type Order = M::Order;
    type Name = M;

    fn expr(self) -> Expr<D, Self::Value, M::Form, M::Order> {
        let slot = self.slot();
        let (way, nullable) = (slot.way(), M::MayLack::VALUE || (slot.codec.none)().is_some());
        let (term, shape) = (way.decoded(ROOT, nullable), way.shape());
        let encode = <(M::MayLack, M::Presence)>::encoder(Arc::new(slot.codec.encode));
        Expr::new(Value { nullable, is_alias: !way.was_optional(), shape, ..term.into() }, encode)
    }
}

impl<D, V, F, O> Clone for Expr<D, V, F, O> {
    fn clone(&self) -> Self {
        Self::new(self.value.clone(), self.encode.clone())
    }
}

impl<D, V, F, O> fmt::Display for Expr<D, V, F, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        raw::show(self.value.term.clone().under("$expr"), f)
    }
}

debug_as_display!([D, V, F, O] Expr<D, V, F, O>);
