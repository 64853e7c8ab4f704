//! Filters, sorts and projections.

use bson::{Bson, Document, bson, doc};

use super::{expression, value::*};
use crate::dice::Dice;

/// A filter that never fails, and never names `_id`.
pub fn filter(dice: &mut Dice) -> Document {
    tree(dice, 2)
}

fn tree(dice: &mut Dice, depth: u8) -> Document {
    match if depth == 0 { 0 } else { dice.below(16) } {
        0..=5 => clause(dice),
        6..=8 => doc! { field(dice): { dice.word("$gte $lte $ne $gt $lt"): dice.int(0..=3) } },
        9 => Document::new(),
        10 | 11 => clause(dice).into_iter().chain(clause(dice)).collect(),
        12 => doc! { "$expr": expression::comparison(dice) },
        _ => {
            doc! { dice.word("$or $or $and $nor"): dice.list(1..=3, |dice| tree(dice, depth - 1)) }
        }
    }
}

/// A condition on one path.
pub fn clause(dice: &mut Dice) -> Document {
    match dice.one_in(24) {
        false => doc! { dice.maybe(64, |_| "a.01").unwrap_or_else(|| path(dice)): condition(dice) },
        // Never within `$elemMatch`: a server fails on that when it moves a `$match`.
        true => doc! { path(dice): { "$all": dice.list(0..=2, member) } },
    }
}

/// A clause that some document could meet. An upsert drops all of a filter that none can, and so
/// generates an `_id`.
pub fn possible_clause(dice: &mut Dice) -> Document {
    let condition = match dice.below(6) {
        0..=2 => operand(dice),
        3 => bson!({ dice.word("$eq $ne $gte"): operand(dice) }),
        4 => bson!({ dice.word("$in $all"): dice.list(1..=2, operand) }),
        _ => regex(dice),
    };
    doc! { path(dice): condition }
}

pub fn condition(dice: &mut Dice) -> Bson {
    match dice.below(12) {
        0 | 1 => operand(dice),
        2 => regex(dice),
        _ => operators(dice, 2).into(),
    }
}

pub fn operators(dice: &mut Dice, depth: u8) -> Document {
    let count = if dice.one_in(5) { 2 } else { 1 };
    (0..count).flat_map(|_| operator(dice, depth)).collect()
}

fn operator(dice: &mut Dice, depth: u8) -> Document {
    match dice.below(if depth == 0 { 16 } else { 21 }) {
        0..=6 => doc! { dice.word("$gte $lte $eq $gt $lt $ne"): operand(dice) },
        7..=9 => doc! { dice.word("$in $in $nin"): dice.list(0..=4, member) },
        10 => doc! { "$exists": !dice.flip() },
        11 => doc! { "$type": type_name(dice) },
        12 => doc! { "$size": dice.int(0..=3) },
        13 => doc! { "$regex": regex(dice) },
        14 => doc! { "$mod": [dice.pick(&[2, 3, -2]), dice.int(0..=1)] },
        15 => doc! {
            dice.word("$bitsAnySet $bitsAllSet $bitsAnyClear $bitsAllClear"):
                dice.pick(&[bson!(1), bson!(3), bson!([1]), bson!([0, 40])])
        },
        16 | 17 => doc! { "$not": operators(dice, depth - 1) },
        _ => doc! { "$elemMatch": element(dice, depth - 1) },
    }
}

fn member(dice: &mut Dice) -> Bson {
    if dice.one_in(12) { regex(dice) } else { operand(dice) }
}

fn type_name(dice: &mut Dice) -> &'static str {
    dice.word("number int string array object null double long decimal bool date")
}

/// A condition on an element of an array.
pub fn element(dice: &mut Dice, depth: u8) -> Document {
    let inner = |dice: &mut Dice| doc! { dice.word("x x y x.y"): operators(dice, depth) };
    match dice.below(6) {
        0..=2 => operators(dice, depth),
        3 | 4 => dice.list(1..=2, inner).into_iter().flatten().collect(),
        _ => doc! { dice.word("$or $nor"): dice.list(1..=2, inner) },
    }
}

/// A sort without ties.
pub fn sort(dice: &mut Dice) -> Document {
    let count = dice.pick(&[0, 1, 1, 1, 1, 2]);
    let mut sort: Document =
        (0..count).map(|_| (named_path(dice).to_owned(), direction(dice).into())).collect();
    sort.insert("_id", direction(dice));
    sort
}

/// Paths beneath different fields, so that none collides with another.
pub fn separate_paths(dice: &mut Dice) -> Vec<String> {
    let fields = dice.pick(&["a", "b", "ab", "ca", "bc"]).chars();
    fields.map(|field| format!("{field}{}", dice.pick(&["", "", ".x", ".y", ".x.y"]))).collect()
}

pub fn projection(dice: &mut Dice) -> Document {
    let kept = dice.pick(&[1, 0]);
    let mut projection: Document =
        separate_paths(dice).into_iter().map(|path| (path, kept.into())).collect();
    let special = match dice.below(8) {
        4 => bson!({ "$slice": dice.int(-2..=2) }),
        5 => bson!({ "$slice": [dice.int(-2..=2), dice.int(1..=2)] }),
        6 => bson!({ "$elemMatch": element(dice, 0) }),
        7 if kept == 1 => expression::total(dice, 1),
        _ => Bson::Null,
    };
    if special != Bson::Null {
        let field = field(dice);
        projection = projection.into_iter().filter(|(path, _)| !path.starts_with(field)).collect();
        projection.insert(field, special);
    }
    if dice.one_in(5) {
        projection.insert("_id", 0);
        // An index that covers a projection would turn a missing field into null.
        projection.extend((kept == 1).then(|| ("unindexed".to_owned(), 1.into())));
    }
    projection
}
