//! Which stages a server runs on its slot-based engine: a leading `$match`, `$sort`, `$skip`,
//! `$limit` or `$project`, and the groups and plain joins right after them, if there are any.

use bson::spec::ElementType as Kind;

use crate::{
    expression::Engine,
    values::{Doc, Value, path, utf8},
};

/// How many stages, from the first, are slot-based.
pub(super) fn slot_based_stages(stages: &[(&str, Value<'_>)]) -> usize {
    let count = |from: usize, names: &[&str]| {
        from + stages[from..].iter().take_while(|(name, _)| names.contains(name)).count()
    };
    let selecting = count(count(0, &["$match", "$sort"]), &["$skip", "$limit"]);
    let only_matches = count(0, &["$match"]) == selecting;
    let is_projected = stages.get(selecting).is_some_and(|(name, spec)| {
        *name == "$project" && includes(*spec) && (only_matches || !computes(*spec))
    });
    let (head, rest) = stages.split_at(selecting + usize::from(is_projected));
    let is_pushed = |(at, (name, spec)): &(usize, &(&str, Value<'_>))| match *name {
        "$group" | "$count" | "$sortByCount" | "$bucket" => suits_stage(name, *spec),
        // A join that absorbs the next stage is classic.
        "$lookup" => is_plain_join(*spec) && !unwinds(*spec, rest.get(at + 1)),
        _ => false,
    };
    let pushed = rest.iter().enumerate().take_while(is_pushed).map(|(_, (name, _))| *name);
    // The other groupings end with a stage of the classic engine.
    let last = pushed.clone().position(|name| !matches!(name, "$group" | "$lookup"));
    let pushed = last.map_or_else(|| pushed.count(), |last| last + 1);
    let suits = head.iter().all(|(name, spec)| suits_stage(name, *spec));
    if suits && pushed > 0 { head.len() + pushed } else { 0 }
}

/// The engine that tests a filter whose matches are counted, which the driver does with a group.
pub(crate) fn counting_engine(filter: Doc<'_>) -> Engine {
    if suits_stage("$match", Value::document(filter)) { Engine::SlotBased } else { Engine::Classic }
}

fn fields(spec: Value<'_>) -> Doc<'_> {
    spec.as_container().unwrap_or(Doc::EMPTY)
}

fn suits_stage(name: &str, spec: Value<'_>) -> bool {
    match name {
        "$match" => !is_id_lookup(fields(spec)) && suits_filter(spec),
        "$sort" => !fields(spec).iter().any(|(path, _)| has_position(path)),
        "$group" => fields(spec).iter().all(|(name, spec)| match name {
            b"_id" => suits_expression(spec),
            _ => suits_accumulator(spec),
        }),
        "$bucket" => {
            let get = |name| fields(spec).get(name).unwrap_or(Value::NULL);
            suits_expression(get("groupBy"))
                && fields(get("output")).values().all(suits_accumulator)
        }
        "$project" => fields(spec).values().all(suits_expression),
        _ => suits_expression(spec),
    }
}

fn suits_accumulator(spec: Value<'_>) -> bool {
    let is_classic = |name: &[u8]| matches!(name, b"$median" | b"$percentile");
    fields(spec).iter().all(|(name, operand)| !is_classic(name) && suits_expression(operand))
}

fn suits_expression(spec: Value<'_>) -> bool {
    fields(spec).iter().all(|(name, operand)| match name {
        b"$literal" | b"$const" => true,
        [b'$', ..] if Engine::is_only_classic(utf8(name)) => false,
        _ => suits_expression(operand),
    })
}

fn suits_filter(filter: Value<'_>) -> bool {
    fields(filter).iter().all(|(name, operand)| match name {
        b"$expr" => suits_expression(operand),
        b"$and" | b"$or" | b"$nor" => fields(operand).values().all(suits_filter),
        b"$not" | b"$elemMatch" => suits_filter(operand),
        [b'$', ..] => name != b"$jsonSchema" && !name.starts_with(b"$bits"),
        _ => !has_position(name) && (!starts_with_operator(operand) || suits_filter(operand)),
    })
}

fn starts_with_operator(spec: Value<'_>) -> bool {
    spec.as_doc().and_then(Doc::first).is_some_and(|(name, _)| name.starts_with('$'))
}

fn has_position(path: &[u8]) -> bool {
    path::parts(path).any(|part| path::position(part).is_some())
}

/// One document by its id takes a shortcut of the classic engine.
fn is_id_lookup(filter: Doc<'_>) -> bool {
    let wanted = filter.get("_id").filter(|_| filter.iter().count() == 1);
    let wanted = wanted.and_then(|wanted| match starts_with_operator(wanted) {
        true => fields(wanted).get("$eq"),
        false => Some(wanted),
    });
    wanted.is_some_and(|id| !matches!(id.kind, Kind::Null | Kind::Array | Kind::RegularExpression))
}

fn is_flag(spec: Value<'_>) -> bool {
    spec.is_number() || spec.kind == Kind::Boolean
}

fn includes(projection: Value<'_>) -> bool {
    fields(projection).values().any(|spec| !is_flag(spec) || spec.is_truthy())
}

fn computes(projection: Value<'_>) -> bool {
    !fields(projection).values().all(is_flag)
}

fn is_plain_join(spec: Value<'_>) -> bool {
    let is_plain = |name| {
        let path = fields(spec).get(name).and_then(Value::as_str);
        path.is_some_and(|path| !has_position(path.as_bytes()))
    };
    is_plain("localField") && is_plain("foreignField") && fields(spec).get("pipeline").is_none()
}

fn unwinds(join: Value<'_>, next: Option<&(&str, Value<'_>)>) -> bool {
    let Some(("$unwind", spec)) = next else { return false };
    let unwound = fields(*spec).get("path").unwrap_or(*spec).as_str();
    unwound.and_then(|path| path.strip_prefix('$'))
        == fields(join).get("as").and_then(Value::as_str)
}
