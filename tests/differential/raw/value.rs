//! Few values and few paths, so that filters match, keys collide and types mix.

use bson::{
    Binary, Bson, DateTime, Document, Regex, Timestamp, bson, doc, oid::ObjectId,
    spec::BinarySubtype,
};

use crate::dice::Dice;

pub fn id(dice: &mut Dice) -> i32 {
    dice.int(0..=19)
}

pub fn field(dice: &mut Dice) -> &'static str {
    dice.word("a b c")
}

/// A path without an array position.
pub fn named_path(dice: &mut Dice) -> &'static str {
    dice.word("a b c a b c a b a.x b.x a.y c.x a.x.y")
}

pub fn path(dice: &mut Dice) -> &'static str {
    if dice.one_in(7) { dice.word("a.0 b.0 b.1 a.1 a.0.x b.1.x a.x.0") } else { named_path(dice) }
}

pub fn decimal(text: &str) -> Bson {
    Bson::Decimal128(text.parse().expect("a decimal"))
}

pub fn number(dice: &mut Dice) -> Bson {
    match dice.below(16) {
        0..=8 => dice.int(0..=3).into(),
        9 => dice.int(-2..=-1).into(),
        10 => i64::from(dice.int(0..=3)).into(),
        11 | 12 => dice.pick(&[1.0, 2.0, 0.5, 2.5, -1.5, 0.1, 0.0]).into(),
        13 => decimal(dice.word("1 2.0 2.50 0.1 -1 0")),
        14 => dice.pick(&[bson!(i32::MAX), bson!(i32::MIN), bson!(i64::MAX), bson!(i64::MIN)]),
        _ => match dice.below(4) {
            0 => ((1_i64 << 53) + 1).into(),
            1 => decimal(dice.word("NaN Infinity -0 1E+40")),
            _ => dice.pick(&[-0.0, f64::NAN, f64::INFINITY, -f64::INFINITY, 1e20]).into(),
        },
    }
}

pub fn text(dice: &mut Dice) -> &'static str {
    dice.pick(&["a", "b", "A", "ab", "", "á", "B", "a b", "10", "9"])
}

pub fn date(dice: &mut Dice) -> DateTime {
    // The second and the third are next to changes of the clocks in New York and in Berlin.
    DateTime::from_millis(dice.pick(&[0, 1583650799999, 1603587600000, 1582934400123, -1]))
}

pub fn regex(dice: &mut Dice) -> Bson {
    let pattern = dice.word("^a a b$ ^ ^ab? . ^(a|b) ^A \\d").try_into().expect("no NUL");
    let options = dice.pick(&["", "i"]).try_into().expect("no NUL");
    Bson::RegularExpression(Regex { pattern, options })
}

/// Never `MinKey` or `MaxKey`, on which a server's answers depend on its plan.
pub fn scalar(dice: &mut Dice) -> Bson {
    match dice.below(20) {
        0..=10 => number(dice),
        11..=14 => text(dice).into(),
        15 | 16 => Bson::Null,
        17 => dice.flip().into(),
        18 => date(dice).into(),
        _ => match dice.below(3) {
            0 => ObjectId::from_bytes([dice.pick(&[1, 2]); 12]).into(),
            1 => Binary { subtype: BinarySubtype::Generic, bytes: vec![dice.pick(&[1, 6])] }.into(),
            _ => Timestamp { time: 1, increment: 2 }.into(),
        },
    }
}

pub fn value(dice: &mut Dice) -> Bson {
    nested(dice, 2)
}

/// What a filter or an array operator looks for: mostly a scalar.
pub fn operand(dice: &mut Dice) -> Bson {
    if dice.one_in(5) { nested(dice, 1) } else { scalar(dice) }
}

fn nested(dice: &mut Dice, depth: u8) -> Bson {
    match if depth == 0 { 0 } else { dice.below(4 + 2 * usize::from(depth)) } {
        0..=2 => scalar(dice),
        3 => object(dice, depth - 1).into(),
        4 | 6 => dice.list(0..=3, scalar).into(),
        5 => dice.list(0..=3, |dice| nested(dice, depth - 1)).into(),
        _ => dice.list(1..=3, |dice| object(dice, depth - 1)).into(),
    }
}

pub fn object(dice: &mut Dice, depth: u8) -> Document {
    let names = dice.pick::<&[&str]>(&[&["x"], &["x", "y"], &["x"], &["y"], &["y", "x"], &[]]);
    names.iter().map(|name| (name.to_string(), nested(dice, depth))).collect()
}

/// A document without `_id`.
pub fn fields(dice: &mut Dice) -> Document {
    let names = dice.pick(&["a", "ab", "abc", "abc", "abc", "cba", "bc", "ac", ""]);
    names.chars().map(|name| (name.to_string(), value(dice))).collect()
}

pub fn document(dice: &mut Dice) -> Document {
    doc! { "_id": id(dice) }.into_iter().chain(fields(dice)).collect()
}

pub fn direction(dice: &mut Dice) -> i32 {
    dice.pick(&[1, -1])
}

pub fn collation(dice: &mut Dice) -> Document {
    match dice.below(5) {
        0 | 1 => doc! { "locale": "en", "strength": 2 },
        2 => doc! { "locale": "en", "strength": 1 },
        3 => doc! { "locale": "en", "numericOrdering": true },
        _ => doc! { "locale": "sv", "caseFirst": "upper" },
    }
}
