//! Aggregation expressions.

use bson::{Bson, DateTime, Document, bson, doc};

use super::value::*;
use crate::dice::Dice;

pub fn reference(dice: &mut Dice) -> Bson {
    format!("${}", named_path(dice)).into()
}

pub fn comparison(dice: &mut Dice) -> Bson {
    bson!({ dice.word("$eq $gt $lte $ne $lt $gte"): [reference(dice), total(dice, 1)] })
}

/// An expression that fails for no document, so that it does not matter which ones it meets.
pub fn total(dice: &mut Dice, depth: u8) -> Bson {
    let inner = |dice: &mut Dice| total(dice, depth - 1);
    match dice.below(if depth == 0 { 4 } else { 12 }) {
        0..=2 => reference(dice),
        3 | 4 => bson!({ "$literal": operand(dice) }),
        5 => bson!({ dice.word("$eq $lt $gte $cmp $and $or"): [inner(dice), inner(dice)] }),
        6 => bson!({ "$ifNull": [inner(dice), inner(dice)] }),
        7 => bson!({ "$cond": [inner(dice), inner(dice), inner(dice)] }),
        8 => bson!({ dice.word("$type $isNumber $isArray $not"): [inner(dice)] }),
        9 => bson!({ dice.word("$max $min $sum $avg"): dice.list(1..=2, inner) }),
        10 => bson!([inner(dice), inner(dice)]),
        _ => bson!({ "$let": { "vars": { "v": inner(dice) }, "in": dice.word("$$v $$v.x") } }),
    }
}

/// Operators, and the kinds of their operands as `argument` spells them. `?` is optional.
///
/// Powers, logarithms and trigonometry are left out: their last digit depends on the platform. So
/// are the set operators that return an array, whose order is open.
const CALLS: &[(&str, &str)] = &[
    ("$add $subtract $multiply $divide $mod", "n n"),
    ("$add $multiply $sum $avg $min $max", "n n n"),
    ("$add $subtract", "d i"),
    ("$subtract", "d d"),
    ("$abs $ceil $floor $round $trunc $sqrt", "n"),
    ("$round $trunc", "n i"),
    ("$bitAnd $bitOr $bitXor", "i i"),
    ("$toBool $toInt $toLong $toDouble $toDecimal", "v"),
    ("$toString", "t"),
    ("$size $first $last $reverseArray $allElementsTrue $anyElementTrue $sum $avg $max", "a"),
    ("$arrayElemAt $slice", "a i"),
    ("$slice", "a i i"),
    ("$concatArrays $setEquals $setIsSubset", "a a"),
    ("$in", "* a"),
    ("$indexOfArray", "a *"),
    ("$firstN $lastN", "input:a n:k"),
    ("$filter", "input:a cond:c limit:k?"),
    ("$map", "input:a in:e"),
    ("$reduce", "input:a initialValue:n in:r"),
    ("$mergeObjects", "o o"),
    ("$objectToArray $bsonSize", "o"),
    ("$concat $strcasecmp $split $indexOfCP $indexOfBytes", "s s"),
    ("$toLower $toUpper $strLenCP $strLenBytes", "s"),
    ("$substrCP $substrBytes", "s i i"),
    ("$trim $ltrim $rtrim", "input:s chars:s?"),
    ("$replaceOne", "input:s find:s replacement:s"),
    ("$regexMatch $regexFind $regexFindAll", "input:s regex:x"),
    ("$year $month $dayOfMonth $hour $dayOfWeek $dayOfYear $week $isoWeek", "date:d timezone:z?"),
    ("$dateAdd $dateSubtract", "startDate:d unit:u amount:k timezone:z?"),
    ("$dateDiff", "startDate:d endDate:d unit:u timezone:z?"),
    ("$dateTrunc", "date:d unit:u binSize:k? timezone:z?"),
    ("$dateToString", "date:d format:f timezone:z?"),
    ("$dateToParts", "date:d timezone:z?"),
];

/// One operator, on operands that are often null, missing or of the wrong type.
pub fn call(dice: &mut Dice) -> Bson {
    let (operators, signature) = dice.pick(CALLS);
    let operator = dice.word(operators);
    if !signature.contains(':') {
        let operands: Vec<_> = signature.split(' ').map(|kind| argument(dice, kind)).collect();
        return bson!({ operator: operands });
    }
    let mut named = Document::new();
    for (name, kind) in signature.split(' ').filter_map(|part| part.split_once(':')) {
        if !kind.ends_with('?') || dice.flip() {
            named.insert(name, argument(dice, &kind[..1]));
        }
    }
    bson!({ operator: named })
}

fn argument(dice: &mut Dice, kind: &str) -> Bson {
    let (constant, types) = match kind {
        "n" => (number(dice), "double int long decimal"),
        // Memory refuses to write out most other types.
        "t" => {
            return bson!({ "$cond": [{ "$isNumber": "$a" }, "$a", { "$literal": number(dice) }] });
        }
        "i" => (dice.int(-2..=3).into(), "int"),
        "s" => (text(dice).into(), "string"),
        "d" => (date(dice).into(), "date"),
        "a" => (dice.list(0..=3, operand).into(), "array"),
        "o" => (object(dice, 0).into(), "object"),
        "*" => return total(dice, 0),
        // Memory refuses to convert binary data.
        "v" => {
            let value = total(dice, 0);
            return bson!({ "$cond": [{ "$eq": [{ "$type": [&value] }, "binData"] }, null, value] });
        }
        "k" => return dice.int(1..=3).into(),
        "x" => return regex(dice),
        "c" => return bson!({ "$gt": [dice.word("$$this $$this.x"), total(dice, 0)] }),
        "e" => {
            return dice.pick(&[bson!("$$this.x"), bson!(["$$this"]), bson!({ "v": "$$this.y" })]);
        }
        "r" => return bson!({ dice.word("$sum $max"): ["$$value", "$$this"] }),
        "z" => return dice.word("UTC America/New_York Europe/Berlin +05:30").into(),
        "u" => return dice.word("day hour week month quarter year minute millisecond").into(),
        "f" => return dice.word("%Y-%m-%d %H:%M:%S.%L%z %G/%V/%u/%j").into(),
        _ => panic!("unknown kind `{kind}`"),
    };
    let (constant, stored) = (doc! { "$literal": constant }, reference(dice));
    match dice.below(8) {
        0 | 1 => constant.into(),
        2 => stored,
        // `$type` keeps a server on its classic engine, and these tests do not.
        3 | 4 if kind != "i" => {
            let between = |low: Bson, high: Bson| bson!({ "$and": [{ "$gte": [&stored, low] }, { "$lt": [&stored, high] }] });
            let fits = match kind {
                "n" => bson!({ "$isNumber": &stored }),
                "a" => bson!({ "$isArray": &stored }),
                "s" => between("".into(), bson!({ "$literal": {} })),
                "o" => between(bson!({ "$literal": {} }), bson!([])),
                _ => between(DateTime::MIN.into(), DateTime::MAX.into()),
            };
            bson!({ "$cond": [fits, stored, constant] })
        }
        choice => {
            let types = types.split(' ').chain(["null", "missing"].into_iter().take(choice / 3));
            let fits = doc! { "$in": [{ "$type": &stored }, types.collect::<Vec<_>>()] };
            bson!({ "$cond": [fits, stored, constant] })
        }
    }
}
