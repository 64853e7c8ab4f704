//! Filters as format 1 rendered them, byte for byte.
//!
//! Stored validators and partial indexes have these forms, and they still count as declared. A
//! partial index also gets one today if its exact form has an operator that such an index cannot
//! have.

use bson::RawBson;

use super::{Dotted, Node, Operands, Predicate, verdict::accepts};
use crate::{
    query::field::{Step, Way},
    shape::{Missing, UNKNOWN},
    value::raw,
};

pub(crate) fn lower(node: &Node) -> Node {
    node.map_leaves(&|leaf| match leaf {
        Node::Field(test) => field(test.0.way(), &test.1),
        Node::Expression(term) => Node::Expression(term.clone().in_format_1()),
        other => other.clone(),
    })
}

fn field(way: Way<'_>, predicate: &Predicate) -> Node {
    let all = |values: &Operands| [&values.exact[..], &values.rounded].concat();
    match predicate {
        Predicate::OneOf(values) => one_of(way, all(values), values),
        Predicate::Key(values) => {
            condition(way, |path| typed(way, Node::one_of(path, values.clone())))
        }
        Predicate::Range { operator, bound, .. } => {
            let holds = |default: &RawBson| {
                raw::order(default, bound).is_some_and(|it| accepts(operator, it))
            };
            matching(way, |path| Node::test(path, operator, bound.clone()), holds)
        }
        Predicate::Text { regex, plain } => {
            let holds = |default: &RawBson| {
                plain
                    .as_ref()
                    .zip(default.as_str())
                    .is_some_and(|((text, holds), it)| holds(it, text))
            };
            matching(way, |path| Node::test(path, "$regex", regex.clone()), holds)
        }
        Predicate::Place(test) => condition(way, |path| test.clone().beneath(&path)),
        Predicate::Exists => matching(way, |path| Node::test(path, "$exists", true), |_| true),
        Predicate::Is(variants) => {
            condition(way, |path| Node::variant_in(*variants).beneath(&path))
        }
        Predicate::Size(size) => {
            let holds = |it: &RawBson| {
                it.as_array().is_some_and(|it| it.into_iter().count() == *size as usize)
            };
            matching(way, |path| Node::test(path, "$size", i64::from(*size)), holds)
        }
        Predicate::Holds(values) => {
            let values = all(values);
            let holds = |it: &RawBson| {
                raw::items_of(it.as_raw_bson_ref()).any(|it| values.contains(&it.into()))
            };
            matching(
                way,
                |path| Node::element(path, Node::one_of("".into(), values.clone())),
                holds,
            )
        }
        Predicate::Element(inner) => condition(way, |path| Node::element(path, lower(inner))),
    }
}

fn one_of(way: Way<'_>, mut values: Vec<RawBson>, operands: &Operands) -> Node {
    if way.field().is_some_and(|field| field.is_flattened) {
        let has_entries = |value: &RawBson| {
            let equal =
                |(name, value)| condition(way, |path| Node::equal(raw::child(&path, name), value));
            Node::All(raw::fields_of(value.as_raw_bson_ref()).map(equal).collect())
        };
        return Node::Any(values.iter().map(has_entries).collect());
    }
    let (default, is_option) = (constant(way), way.field().is_some_and(|it| it.is_spelt_option));
    let has_null = values.contains(&RawBson::Null);
    let has_default =
        operands.has_omitted || default.as_ref().is_some_and(|it| values.contains(it));
    if has_null && !has_default && default.is_some() {
        values.retain(|value| *value != RawBson::Null);
        return condition(way, |path| {
            Node::one_of(path.clone(), values).or(Node::test(path, "$type", "null"))
        });
    }
    if way.is_top_level() && (has_null || !has_default || !is_option) {
        values.extend((has_default && !has_null).then_some(RawBson::Null));
        let node = condition(way, |path| Node::one_of(path, values));
        return if has_null || has_default || operands.is_negated {
            node
        } else {
            typed(way, node)
        };
    }
    let holds = |value: &RawBson| *value != RawBson::Null && values.contains(value);
    let node = matching(way, |path| Node::one_of(path, values.clone()), holds);
    let already = has_null || default.is_some_and(|default| holds(&default));
    if operands.has_omitted && !already { node.or(missing(way)) } else { node }
}

fn typed(way: Way<'_>, node: Node) -> Node {
    match way
        .field()
        .filter(|it| it.is_spelt_option)
        .and_then(|it| Some((it.name, it.index_type()?)))
    {
        Some((name, index_type)) => node.and(Node::test(name, "$type", index_type)),
        None => node,
    }
}

fn matching(
    way: Way<'_>,
    test: impl FnOnce(Dotted) -> Node,
    holds: impl Fn(&RawBson) -> bool,
) -> Node {
    let passing =
        fallbacks(way, constant(way), false).into_iter().filter(|(_, default)| holds(default));
    passing.map(|(missing, _)| missing).fold(condition(way, test), Node::or)
}

fn constant(way: Way<'_>) -> Option<RawBson> {
    let field = way.field()?;
    let is_constant = field.missing == Missing::Default
        || field.missing == Missing::AsNone && field.is_spelt_option;
    field.default().filter(|_| is_constant)
}

/// Each way to be missing, with what the value then is. `own` is the default of the last step.
pub(crate) fn fallbacks(
    way: Way<'_>,
    own: Option<RawBson>,
    with_functions: bool,
) -> Vec<(Node, RawBson)> {
    let inherited = (1..way.steps.len()).filter_map(|count| {
        let field = way
            .up_to(count)
            .field()
            .filter(|it| with_functions || it.missing != Missing::Function)?;
        let default = field.non_null_default()?;
        let mut inside = way.steps[count..].iter().filter(|step| !step.is_flattened());
        let value = inside
            .try_fold(default.as_raw_bson_ref(), |it, step| raw::field_of(it, &step.name()?))?;
        Some((missing(way.up_to(count)), value.into()))
    });
    inherited.chain(own.map(|own| (missing(way), own))).collect()
}

fn missing(way: Way<'_>) -> Node {
    within_arrays(way, |inside| Way::new(&UNKNOWN, inside.steps).missing())
}

fn condition(way: Way<'_>, test: impl FnOnce(Dotted) -> Node) -> Node {
    within_arrays(way, |inside| {
        inside.in_variants().into_iter().fold(inside.dotted().map(test).into(), Node::and)
    })
}

fn within_arrays(way: Way<'_>, test: impl FnOnce(Way<'_>) -> Node) -> Node {
    let Some(at) = way.steps.iter().position(Step::picks) else { return test(way) };
    way.up_to(at)
        .dotted()
        .map(|path| Node::element(path, within_arrays(way.after(at + 1), test)))
        .into()
}
