//! Renders an update as MongoDB's operators, and finds the edits that operators would get wrong.

use std::{borrow::Cow, cmp::Ordering};

use bson::{RawBson, RawBsonRef, RawDocumentBuf, rawdoc};

use super::{Edits, Operator, edits::Edit};
use crate::{
    error::Result,
    query::{
        field::{Step, Way},
        filter::{Dotted, Exact},
    },
    shape::{Scalar, Shape},
    value::raw,
};

impl Edit {
    /// Whether some operator does exactly this edit, given that the value and its parents are
    /// stored.
    pub(super) fn has_operator(&self, exact: Exact<'_>) -> bool {
        let way = self.route.way();
        let shape = way.shape();
        let is_filter = |step: &Step| !matches!(step, Step::Filtered(it) if it.needs_expression());
        way.steps.iter().all(is_filter)
            && !way.is_aliased()
            && match &self.operator {
                Operator::Compute(_) => false,
                Operator::Add(_) | Operator::Withdraw { .. } | Operator::Multiply(_) => {
                    shape.scalar() != Some(Scalar::Single)
                }
                // To MongoDB, NaN is the least number.
                Operator::Min(_) => !shape.is_float(),
                // `$sort` leaves ties in any order, and knows no defaults.
                Operator::Push(addition) => {
                    addition.order.keys.iter().all(|(path, _)| path.is_empty())
                }
                Operator::AddToSet(values) => {
                    shape.item().has_one_form() && !values.iter().any(raw::is_nan)
                }
                Operator::Pop { .. } => !matches!(shape.present(), Shape::Set(_)),
                Operator::Pull(condition) => exact.fits_elem_match(shape, condition),
                _ => true,
            }
    }

    /// Whether the operator would go wrong on a value that another program has stored in its own form.
    pub(super) fn trips_over_drift(&self) -> bool {
        /// Another program may have stored the whole number as a double. Adding this much keeps it
        /// exact, unless it is already close to 2^53.
        const SMALL: u64 = 1 << 48;
        let shape = self.route.way().shape();
        let is_long = matches!(shape.scalar(), Some(Scalar::Whole(range)) if range.is_long);
        match &self.operator {
            Operator::AddToSet(_) => shape.may_drift(),
            Operator::Min(_) | Operator::Max(_) => shape.holds_ids(),
            Operator::Push(addition) => addition.order.misplaceable().next().is_some(),
            Operator::Add(RawBson::Int64(amount))
            | Operator::Withdraw { negated: RawBson::Int64(amount), .. } => {
                amount.unsigned_abs() > SMALL
            }
            Operator::Multiply(_) => is_long,
            _ => false,
        }
    }

    /// Whether the operator would go wrong where the value or a parent is null or missing.
    pub(super) fn needs_stored_form(&self) -> bool {
        let way = self.route.way();
        // Of the operators that only remove, `$unset` alone passes over null.
        let stops_at_null = self.operator.removes()
            && !matches!(self.operator, Operator::Clear(None) | Operator::Raw(..));
        let is_doubtful = |(parent, step): (Way<'_>, &Step)| match step {
            Step::Each | Step::Filtered(_) => parent.may_be_absent(),
            Step::Variant(_) if parent.default().is_some() => true,
            Step::At(_) => parent.default().is_some_and(|it| !raw::is_empty_array(&it)),
            _ => {
                parent.default().is_some_and(|default| !parent.shape().is_empty_value(&default))
                    || stops_at_null && parent.may_be_absent()
            }
        };
        let loses_to = |value: &RawBson, order| {
            let wins = |it: &RawBson| {
                value.as_str().is_none() && raw::order(value, it).is_some_and(|it| it != order)
            };
            way.default().is_some_and(|default| !wins(&default))
        };
        way.parents().any(is_doubtful)
            || match &self.operator {
                Operator::Add(_) | Operator::Withdraw { .. } | Operator::Multiply(_) => {
                    way.default().is_some_and(|default| !raw::is_zero(&default))
                }
                Operator::Min(value) => loses_to(value, Ordering::Greater),
                Operator::Max(value) => loses_to(value, Ordering::Less),
                Operator::Push(_)
                | Operator::AddToSet(_)
                | Operator::Pop { .. }
                | Operator::PullAll(_)
                | Operator::Pull(_) => {
                    way.shape().is_optional()
                        || way.default().is_some_and(|it| !raw::is_empty_array(&it))
                }
                _ => false,
            }
    }
}

impl Operator {
    /// Its name and operand, unless there is nothing to send.
    fn render(&self) -> Result<Option<(&str, Cow<'_, RawBson>)>> {
        let made = |name, operand: RawBson| Ok(Some((name, Cow::Owned(operand))));
        // Under `$each`, an element is never read as a modifier.
        let each = |elements: &[RawBson]| rawdoc! { "$each": raw::array(elements.iter().cloned()) };
        let (name, operand) = match self {
            Self::Set(Some(value)) | Self::Clear(Some(value)) => ("$set", value),
            Self::SetOnInsert(Some(value)) => ("$setOnInsert", value),
            Self::Add(amount) | Self::Withdraw { negated: amount, .. } => ("$inc", amount),
            Self::Multiply(factor) => ("$mul", factor),
            Self::Min(value) => ("$min", value),
            Self::Max(value) => ("$max", value),
            Self::Raw(name, operand) => (&**name, operand),
            Self::Set(None) | Self::Clear(None) => return made("$unset", "".into()),
            Self::CurrentDate => return made("$currentDate", true.into()),
            Self::AddToSet(elements) => return made("$addToSet", each(elements).into()),
            Self::Pop { last } => return made("$pop", RawBson::Int32(if *last { 1 } else { -1 })),
            Self::PullAll(elements) => {
                return made("$pullAll", raw::array(elements.iter().cloned()));
            }
            Self::Pull(condition) => return made("$pull", condition.render_for_pull()?.into()),
            Self::Push(addition) => {
                let mut modifiers = each(&addition.elements);
                let direction =
                    addition.order.keys.first().map(|(_, descends)| if *descends { -1 } else { 1 });
                for (name, value) in [
                    ("$position", addition.position),
                    ("$sort", direction),
                    ("$slice", addition.slice),
                ] {
                    value.map_or(Ok(()), |value| raw::put(&mut modifiers, name, value))?;
                }
                return made("$push", modifiers.into());
            }
            Self::SetOnInsert(None) | Self::Compute(_) => return Ok(None),
        };
        Ok(Some((name, Cow::Borrowed(operand))))
    }
}

impl Edits {
    /// Each edit's path as an operator names it, and the array filters that those paths name.
    pub(super) fn operator_paths(&self) -> Result<(Vec<Dotted>, Vec<RawDocumentBuf>)> {
        // `anonymous` has each filter rendered under one fixed name, to find equal ones. `named`
        // has them under the names that are sent.
        let (mut anonymous, mut named) = (Vec::new(), Vec::new());
        let mut pick = |step: &Step| {
            let Step::Filtered(picked) = step else {
                return Ok(Some(if let Step::Each = step { "$[]" } else { "$" }.into()));
            };
            let filter = picked.render_under("e")?;
            let at = anonymous.iter().position(|known| *known == filter).unwrap_or(named.len());
            if at == named.len() {
                anonymous.push(filter);
                named.push(picked.render_under(&format!("e{at}"))?);
            }
            Ok(Some(format!("$[e{at}]").into()))
        };
        let paths = self.list.iter().map(|edit| edit.route.way().dotted_with(&mut pick));
        Ok((paths.collect::<Result<_>>()?, named))
    }

    pub(super) fn render_operators<'a>(&'a self, paths: &[Dotted]) -> Result<RawDocumentBuf> {
        let mut groups: Vec<(&str, RawDocumentBuf)> = Vec::new();
        let mut put = |operator: &'a str, path: &str, operand: RawBsonRef<'_>| {
            let at = groups.iter().position(|(known, _)| *known == operator).unwrap_or_else(|| {
                groups.push((operator, raw::with_room(96)));
                groups.len() - 1
            });
            raw::put(&mut groups[at].1, path, operand)
        };
        for (edit, path) in self.list.iter().zip(paths) {
            if let Some((operator, operand)) = edit.operator.render()? {
                put(operator, path, operand.as_raw_bson_ref())?;
            }
        }
        for (name, value) in &self.initial {
            unwritten_parts(name, value.as_raw_bson_ref(), paths, &mut |path, part| {
                put("$setOnInsert", path, part)
            })?;
        }
        if groups.is_empty() {
            // An empty `$set` changes nothing and still reports what matched.
            groups.push(("$set", RawDocumentBuf::new()));
        }
        let size = groups.iter().map(|(name, fields)| name.len() + fields.as_bytes().len() + 2);
        let mut update = raw::with_room(size.sum());
        groups.iter().try_for_each(|(operator, fields)| raw::put(&mut update, operator, fields))?;
        Ok(update)
    }
}

/// Calls `found` for each part of the value at `path` that no written path covers.
fn unwritten_parts(
    path: &str,
    value: RawBsonRef<'_>,
    written: &[Dotted],
    found: &mut impl FnMut(&str, RawBsonRef<'_>) -> Result<()>,
) -> Result<()> {
    if written.iter().any(|it| it == path) {
        return Ok(());
    }
    if !path.is_empty() && !written.iter().any(|it| raw::is_within(it, path)) {
        return found(path, value);
    }
    raw::fields_of(value).try_for_each(|(name, part)| {
        raw::check_name(name)?;
        unwritten_parts(&raw::child(path, name), part, written, found)
    })
}
