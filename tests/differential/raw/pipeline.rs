//! Pipelines. Their documents always flow in one order, and at most one expression can fail.

use bson::{Bson, Document, bson, doc};

use super::{
    expression::{call, reference, total},
    filter::{filter, separate_paths},
    value::*,
};
use crate::{dice::Dice, replay::MAIN};

/// The field of a group that holds what an expression gives, often on the slot-based engine.
pub const COMPUTED: &str = "computed";

pub fn update(dice: &mut Dice) -> Vec<Document> {
    match dice.flip() {
        false => dice.list(1..=2, reshape),
        true => vec![doc! { "$set": { field(dice): call(dice) } }],
    }
}

pub fn pipeline(dice: &mut Dice) -> Vec<Document> {
    let mut stages = Vec::from_iter(dice.maybe(2, |dice| doc! { "$match": filter(dice) }));
    stages.push(doc! { "$sort": { "_id": direction(dice) } });
    match dice.below(8) {
        kind @ 0..=2 => {
            let call = call(dice);
            stages.push(match kind < 2 {
                true => doc! { "$project": { "r": call } },
                false => doc! { "$group": { "_id": null, COMPUTED: { "$push": { "v": call } } } },
            });
        }
        _ => {
            stages.extend(dice.maybe(2, reshape));
            stages.extend(dice.list(0..=2, stage).into_iter().flatten());
            stages.extend(if dice.flip() { summary(dice) } else { vec![in_fixed_order()] });
        }
    }
    stages
}

/// The place of a field that a stage overwrites depends on how a server optimizes the pipeline.
fn in_fixed_order() -> Document {
    doc! { "$replaceWith": { "_id": "$_id", "a": "$a", "b": "$b", "c": "$c", "i": "$i" } }
}

fn reshape(dice: &mut Dice) -> Document {
    let each = |dice: &mut Dice, make: fn(&mut Dice) -> Bson| -> Document {
        separate_paths(dice).into_iter().map(|path| (path, make(dice))).collect()
    };
    match dice.below(7) {
        0..=2 => doc! { "$set": each(dice, |dice| match dice.one_in(8) {
            true => "$$REMOVE".into(),
            false => total(dice, 1),
        }) },
        3 => doc! { "$unset": separate_paths(dice) },
        4 | 5 => {
            doc! { "$project": each(dice, |dice| dice.maybe(2, reference).unwrap_or(1.into())) }
        }
        _ => {
            doc! { "$replaceWith": { "$mergeObjects": ["$$ROOT", { field(dice): total(dice, 1) }] } }
        }
    }
}

fn stage(dice: &mut Dice) -> Vec<Document> {
    vec![match dice.below(10) {
        // No dotted path: where a nested field goes that an earlier stage removed is open.
        0 | 1 => doc! { "$set": { field(dice): total(dice, 1) } },
        2 => doc! { "$unset": separate_paths(dice) },
        3 | 4 => doc! { "$match": filter(dice) },
        5 => doc! { dice.word("$limit $skip"): dice.int(1..=4) },
        6 | 7 => doc! { "$unwind": crate::corpus::join([doc! {
            "path": reference(dice),
            "preserveNullAndEmptyArrays": dice.flip(),
            "includeArrayIndex": dice.maybe(3, |_| "i"),
        }]) },
        _ => return lookup(dice),
    }]
}

fn lookup(dice: &mut Dice) -> Vec<Document> {
    let into = field(dice);
    let mut lookup = doc! { "from": MAIN, "as": into };
    lookup.extend(match dice.one_in(3) {
        false => doc! { "localField": named_path(dice), "foreignField": named_path(dice) },
        true => doc! {
            "let": { "v": reference(dice) },
            "pipeline": [{ "$match": { "$expr": { "$eq": [reference(dice), "$$v"] } } }],
        },
    });
    let in_order = doc! { "$sortArray": { "input": format!("${into}._id"), "sortBy": 1 } };
    vec![doc! { "$lookup": lookup }, doc! { "$set": { into: in_order } }]
}

fn summary(dice: &mut Dice) -> Vec<Document> {
    let summary = match dice.below(10) {
        0..=5 => {
            let key = match dice.below(4) {
                0 => Bson::Null,
                1 | 2 => reference(dice),
                _ => {
                    bson!({ "p": { "$ifNull": [reference(dice), null] }, "q": { "$type": reference(dice) } })
                }
            };
            doc! { "$group": { "_id": key, "r": accumulator(dice), "s": accumulator(dice) } }
        }
        6 => doc! { "$count": "n" },
        7 => doc! { "$sortByCount": reference(dice) },
        8 => {
            doc! { "$bucket": { "groupBy": reference(dice), "boundaries": [0, 2, 5], "default": "z" } }
        }
        _ => {
            let stages = [stage(dice), vec![in_fixed_order()]].concat();
            doc! { "$facet": { "p": stages, "q": [{ "$count": "n" }] } }
        }
    };
    vec![summary]
}

fn accumulator(dice: &mut Dice) -> Document {
    match dice.below(8) {
        0..=4 => doc! { dice.word("$sum $avg $first $last $push"): reference(dice) },
        // Only types whose equal values are the same: which of `1` and `1.0` wins is open.
        5 => {
            let value = reference(dice);
            let is_plain = doc! { "$in": [{ "$type": &value }, ["int", "bool", "date", "null"]] };
            doc! { dice.word("$min $max"): { "$cond": [is_plain, value, "$missing"] } }
        }
        6 => doc! { dice.word("$firstN $lastN"): { "input": reference(dice), "n": 2 } },
        _ => doc! { dice.word("$top $bottom"): {
            "output": "$_id",
            "sortBy": { named_path(dice): direction(dice), "_id": 1 },
        } },
    }
}
