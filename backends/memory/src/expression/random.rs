//! `$rand`.

use atomdoc_core::{Error, Result};

use super::{
    Node,
    call::{Args, Folding, Operator, Outcome, Signature::Custom},
    parse::Parser,
};
use crate::{current::random, values::Value};

pub(super) const OPERATORS: &[Operator] =
    &[Operator::new("$rand", Custom(no_operands), fraction).folding(Folding::Nothing)];

fn no_operands(_: &mut Parser<'_>, spec: Value<'_>) -> Result<Vec<Node>> {
    let code = match spec.as_container() {
        Some(operands) if operands.is_empty() => return Ok(Vec::new()),
        Some(_) => 3040501,
        None => 10065,
    };
    Err(Error::server(code, "`$rand` takes an empty object"))
}

fn fraction(_: Args<'_>) -> Outcome<'_> {
    const BITS: u32 = f64::MANTISSA_DIGITS;
    Ok(((random() >> (u64::BITS - BITS)) as f64 / (1u64 << BITS) as f64).into())
}
