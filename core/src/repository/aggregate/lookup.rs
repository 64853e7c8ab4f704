//! The stages that find a row's documents in another collection.
//!
//! `localField` and `foreignField` let an index do the search. But they match an array by any one
//! element, and ignore serde defaults. Where that matters they only find candidates, which an
//! expression then tests.

use bson::{RawBson, RawDocumentBuf, rawdoc};

use super::{
    join::{LEFT, RIGHT},
    rules::Columns,
};
use crate::{
    error::Result,
    query::{Node, ROOT, Route, THIS, Term, Way, arrangements, render_all},
    shape::{FieldInfo, Scalar, Shape, StructInfo},
    table::Table,
    value::raw,
};

/// Where a row holds the stored values to look for.
const CANDIDATES: &str = "candidates";

pub(super) fn lookup_stages(
    table: &Table,
    columns: Columns,
    is_collated: bool,
    cleanup: Option<RawDocumentBuf>,
) -> Result<Vec<RawDocumentBuf>> {
    let Columns { own: (own, own_lists), other: (other, other_lists) } = columns;
    let other = other
        .or_else(|| table.schema.field("_id").map(Route::to))
        .unwrap_or_else(|| Route::path("_id"));
    let (own, other) = (own.way(), other.way());
    let path = other.dotted()?;
    let shape = if other_lists > 0 { own.shape() } else { other.shape() };
    let is_telling = |(_, it): &(Way<'_>, RawBson)| {
        *it != RawBson::Null && it.as_array().is_none_or(|it| other_lists == 0 || !it.is_empty())
    };
    let defaults =
        Vec::from_iter(other.fallbacks().into_iter().filter(is_telling).map(|(_, it)| it));
    let joins_ids = shape.holds_ids() || path == "_id" && own.shape().holds_ids();
    let shape = if joins_ids && !shape.holds_ids() { &ID } else { shape };
    // `foreignField` looks only one list deep, and would pair a `None` with a list that is null.
    let is_plain = shape.has_one_form()
        && (other_lists == 0 || other_lists == 1 && !own.may_be_absent())
        && !other.is_aliased()
        && (path == "_id" || !shape.may_be_array())
        && !shape.is_float()
        && !other.is_conditional()
        && defaults.is_empty();

    let own_value = |subject| own.decoded(subject, true);
    let lists = || flattened(own_value(ROOT).or(Term::list([])), own_lists);
    let forms = |value: Term| match shape.as_struct() {
        _ if other.forks() || other.is_aliased() || shape.scalar() == Some(Scalar::Single) => None,
        _ if other_lists > 1 => None,
        _ if joins_ids => Some(in_both_forms(Term::list([value]))),
        _ if other_lists > 0 || shape.has_one_form() => Some(Term::list([value])),
        Some(info) if path == "_id" => {
            Some(value.canonical(shape).bind("id", |_| orders(info).unwrap_or(Term::NULL)))
                .filter(|_| orders(info).is_some())
        }
        _ => None,
    };
    let (mut row, mut lookup) =
        (vec![(LEFT, Term::word(ROOT))], vec![("from", Term::word(&*table.collection))]);
    let mut conditions = table.confinement(is_collated)?;
    let candidates = if own_lists > 0 && shape.has_one_form() || is_plain {
        // MongoDB joins null to null, and an empty array to null.
        if path != "_id" && other_lists == 0 {
            conditions = conditions.and(Node::equal(path.clone(), RawBson::Null).negated());
        }
        match (joins_ids, own_lists) {
            (false, 0 | 1) => Some(own_value(ROOT)),
            (false, _) => Some(lists()),
            (true, 0) => forms(own_value(ROOT)),
            (true, _) => Some(in_both_forms(lists())),
        }
    } else if own_lists > 0 {
        let all = |forms| {
            [
                ("input", flattened(own_value(ROOT), own_lists)),
                ("initialValue", Term::list([])),
                ("in", Term::call("$concatArrays", [Term::word("$$value"), forms])),
            ]
        };
        forms(Term::word(THIS)).map(|forms| Term::object(all(forms)).apply("$reduce"))
    } else {
        lookup.push(("let", Term::object([("own", own_value("$left").canonical(shape))])));
        let (key, stored) =
            (Term::word("$$own"), flattened(other.decoded(ROOT, true), other_lists));
        let matches = match other_lists {
            0 => Term::call("$eq", [stored.canonical(shape), key.clone()]),
            _ => Term::call(
                "$in",
                [
                    key.clone(),
                    stored
                        .is_array()
                        .choose(stored.map(Term::word(THIS).canonical(shape)), Term::list([])),
                ],
            ),
        };
        let is_value = if shape.is_float() { key.is_above_nan() } else { key.is_present() };
        conditions = conditions.and(Node::Expression(Term::call("$and", [is_value, matches])));
        let is_default = match other_lists {
            0 => Term::call(
                "$in",
                [own_value(ROOT), Term::literal(Ok(raw::array(defaults.iter().cloned())))],
            ),
            _ => Term::word(!defaults.is_empty()),
        };
        let missing = is_default.choose(Term::list([Term::NULL]), Term::list([]));
        forms(own_value(ROOT))
            .filter(|_| shape.has_one_form() || path == "_id")
            .map(|forms| Term::call("$concatArrays", [forms, missing]))
    };
    if let Some(candidates) = candidates {
        let is_as_stored = is_plain
            && own_lists < 2
            && !(joins_ids || own.is_conditional() || own.is_aliased())
            && own.fallbacks().iter().all(|(_, it)| raw::is_empty_array(it));
        let local =
            if is_as_stored { raw::child(LEFT, &own.dotted()?) } else { CANDIDATES.to_owned() };
        row.extend((!is_as_stored).then_some((CANDIDATES, candidates)));
        lookup.extend([("localField", Term::word(local)), ("foreignField", Term::word(&*path))]);
    }
    lookup.push(("as", Term::word(RIGHT)));
    let filter = render_all(&[&conditions], "")?;
    let has_stages = !filter.is_empty()
        || cleanup.is_some()
        || lookup.iter().all(|(name, _)| *name != "localField");
    let filter = (!filter.is_empty()).then(|| rawdoc! { "$match": filter });
    lookup.extend(
        has_stages
            .then(|| ("pipeline", Term::list(filter.into_iter().chain(cleanup).map(Term::word)))),
    );

    let unset = (row.len() > 1).then(|| rawdoc! { "$unset": CANDIDATES });
    let mut stages =
        vec![Term::object(row).under("$replaceWith")?, Term::object(lookup).under("$lookup")?];
    if own_lists > 0 {
        let list = flattened(own_value("$left").without_repeats(own.shape()), own_lists);
        stages.push(Term::object([(RIGHT, following(list, shape))]).under("$set")?);
    }
    Ok(stages.into_iter().chain(unset).collect())
}

static ID: Shape = Shape::Scalar(Scalar::ObjectId);

/// Each of a list of ids as an `ObjectId` and as text.
fn in_both_forms(ids: Term) -> Term {
    ids.map(Term::word(THIS).canonical(&ID)).bind("ids", |ids| {
        Term::call("$concatArrays", [ids.clone(), ids.map(Term::word(THIS).converted("string"))])
    })
}

/// The struct `$$id` in each form that it can be stored in.
fn orders(info: &StructInfo) -> Option<Term> {
    let choice =
        |it: &FieldInfo| (it.name, vec![Term::reach("$$id", it.name)], it.may_be_missing());
    Some(Term::list(
        arrangements(info.named().map(choice).collect())?.into_iter().map(Term::object),
    ))
}

/// One list, of a value that is this many lists deep.
fn flattened(lists: Term, depth: usize) -> Term {
    (1..depth).fold(lists, |lists, _| {
        let joined = Term::call(
            "$concatArrays",
            [Term::word("$$value"), Term::word(THIS).or(Term::list([]))],
        );
        Term::object([("input", lists), ("initialValue", Term::list([])), ("in", joined)])
            .apply("$reduce")
    })
}

/// The document that was found for each reference of the list.
fn following(list: Term, id: &Shape) -> Term {
    let found = || Term::path(RIGHT);
    found().map(Term::word("$$this._id").canonical(id)).bind("ids", |ids| {
        let positions = list
            .or(Term::list([]))
            .map(Term::call("$indexOfArray", [ids, Term::word(THIS).canonical(id)]));
        positions
            .filter(Term::call("$gte", [Term::word(THIS), Term::word(0)]))
            .map(found().at(Term::word(THIS)))
    })
}
