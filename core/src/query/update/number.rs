//! Arithmetic on `inc` fields.

use bson::{Decimal128, RawBson};

use super::{Edits, INC, Update};
use crate::{
    check::{
        Accepts, Decreasing, Fits, Incrementable, Multiplies, Path, Providing, SameDocument, State,
        StoresNumber,
    },
    error::{Error, Result},
    query::{field::Field, filter::Node},
    value::raw,
};

impl<D, S: State> Update<D, S> {
    /// Adds to a field. In a new document it starts from zero.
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
        self.then(|edits| field.calculate(INC, field.encode(amount)?, edits))
    }

    /// Subtracts from a field, on the precondition that it holds at least that much.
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
        self.then(|edits| {
            let amount = field.encode(amount)?;
            field.calculate(INC, negated(&amount)?, edits)?;
            let is_zero = raw::whole_number(amount.as_raw_bson_ref()) == Some(0);
            // A missing counter is zero, which covers no other amount.
            let enough = |path| match is_zero {
                true => Node::test(path, "$lt", amount).negated(),
                false => Node::test(path, "$gte", amount),
            };
            edits.guards.push(field.route.guard(enough));
            Ok(())
        })
    }

    /// Multiplies a field.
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
        self.then(|edits| field.calculate("$mul", field.encode(factor)?, edits))
    }
}

impl<D, V, M> Field<D, V, M> {
    fn calculate(&self, operator: &'static str, operand: RawBson, edits: &mut Edits) -> Result<()> {
        match operand {
            RawBson::Double(number) if !number.is_finite() => {
                Err(Error::invalid(format!("`{self}` cannot be changed by {number}")))
            }
            RawBson::Int32(_) | RawBson::Int64(_) | RawBson::Double(_) | RawBson::Decimal128(_) => {
                self.build_on(operator, operand, ("number", false), edits)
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
