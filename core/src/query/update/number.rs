//! Arithmetic on `inc` fields.

use bson::{Decimal128, RawBson};

use super::{Operator, Update};
use crate::{
    check::{
        Accepts, Decreasing, Fits, Incrementable, Multiplies, Path, Providing, SameDocument, State,
        StoresNumber,
    },
    error::{Error, Result},
    query::field::{Field, Slot},
};

impl<D, S: State> Update<D, S> {
    /// Adds to a field that is declared `#[document(inc)]`. The amount may be negative. In a new
    /// document, the field starts from its default or from zero.
    ///
    /// If the field's type cannot hold the sum, the document stays as it is and the call fails with
    /// `PreconditionFailed`. MongoDB checks the range of an `i64` itself, so there the kind is
    /// `Server`.
    ///
    /// ```
    /// # atomdoc_sample::example!(accounts => {
    /// // Ada's balance is 100.
    /// let update = Account::update().inc(Account::BALANCE, 5);
    /// let ada = accounts.find_one_and_update(Account::by_id("ada"), update).required().await?;
    /// assert_eq!(ada.balance, 105);
    /// # });
    /// ```
    #[doc(alias = "$inc")]
    pub fn inc<E, V, M>(
        self,
        field: Field<E, V, M>,
        amount: impl Fits<V, M>,
    ) -> Update<D, Providing<S, M>>
    where
        E: SameDocument<D>,
        M: Incrementable<V>,
        S: Accepts<M>,
    {
        let amount = field.slot().number(amount);
        self.edit(field.route(), amount.map(Operator::Add))
    }

    /// Subtracts from a field that is declared `#[document(inc)]`, but never below zero.
    ///
    /// If the field holds less than the amount, the call fails with `PreconditionFailed` and writes
    /// nothing. A negative amount is `InvalidInput`.
    ///
    /// ```
    /// # atomdoc_sample::example!(accounts => {
    /// // Ada's balance is 100.
    /// let pay = Account::update().dec(Account::BALANCE, 60);
    /// accounts.update_one(Account::by_id("ada"), pay.clone()).await?;
    /// let error = accounts.update_one(Account::by_id("ada"), pay).await.unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::PreconditionFailed);
    /// # });
    /// ```
    pub fn dec<E, V, M>(
        self,
        field: Field<E, V, M>,
        amount: impl Fits<V, M>,
    ) -> Update<D, Decreasing<S, M>>
    where
        E: SameDocument<D>,
        M: Incrementable<V>,
        S: Accepts<M>,
    {
        let withdrawal = |amount| Ok(Operator::Withdraw { negated: negated(&amount)?, amount });
        let withdrawal = field.slot().number(amount).and_then(withdrawal);
        self.edit(field.route(), withdrawal)
    }

    /// Multiplies a field that is declared `#[document(set, inc)]`.
    ///
    /// If the field's type cannot hold the product, the call fails as it does for
    /// [`inc`](Self::inc).
    ///
    /// ```
    /// # atomdoc_sample::example!(orders => {
    /// // Order 1 has a total of 30.
    /// let update = Order::update().mul(Order::TOTAL, 2);
    /// let order = orders.find_one_and_update(Order::by_id(1), update).required().await?;
    /// assert_eq!(order.total, 60);
    /// # });
    /// ```
    #[doc(alias = "$mul")]
    pub fn mul<E, V, M>(
        self,
        field: Field<E, V, M>,
        factor: impl Fits<V, M>,
    ) -> Update<D, Providing<S, M>>
    where
        E: SameDocument<D>,
        M: Path,
        M::Role: Multiplies<M>,
        M::Form: StoresNumber<V, M>,
        S: Accepts<M>,
    {
        let factor = field.slot().number(factor);
        self.edit(field.route(), factor.map(Operator::Multiply))
    }
}

impl<V, M> Slot<V, M> {
    fn number(&self, operand: impl Fits<V, M>) -> Result<RawBson> {
        let is_finite =
            |text: String| !text.contains("NaN") && !text.to_lowercase().contains("inf");
        match self.encode(operand)? {
            whole @ (RawBson::Int32(_) | RawBson::Int64(_)) => Ok(whole),
            RawBson::Double(number) if number.is_finite() => Ok(number.into()),
            RawBson::Decimal128(number) if is_finite(number.to_string()) => Ok(number.into()),
            RawBson::Double(_) | RawBson::Decimal128(_) => {
                Err(Error::invalid(format!("`{self}` cannot be changed by NaN or infinity")))
            }
            _ => Err(Error::invalid(format!("`{self}` is not stored as a number"))),
        }
    }
}

/// Refuses a negative amount, which would turn a guarded withdrawal into a deposit.
fn negated(amount: &RawBson) -> Result<RawBson> {
    const SIGN: u8 = 0x80;
    match *amount {
        RawBson::Int32(number @ 0..) => Ok((-number).into()),
        RawBson::Int64(number @ 0..) => Ok((-number).into()),
        RawBson::Double(number @ 0.0..) => Ok((-number).into()),
        RawBson::Decimal128(number) if number.bytes()[15] & SIGN == 0 => {
            let mut bytes = number.bytes();
            bytes[15] |= SIGN;
            Ok(Decimal128::from_bytes(bytes).into())
        }
        _ => Err(Error::invalid("`dec` takes a number that is zero or more")),
    }
}
