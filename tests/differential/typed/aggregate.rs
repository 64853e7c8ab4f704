//! Typed expressions, computed updates and pipelines. None of them can overflow or divide by zero.

use atomdoc::{Expr, prelude::*};

use super::{
    Call,
    filter::{predicate, sort},
    model::*,
    run,
};
use crate::dice::Dice;

#[derive(Serialize, Deserialize, Embedded)]
struct Totals {
    name: Option<String>,
    count: u32,
    sum: i64,
    mean: Option<f64>,
    least: Option<i64>,
    last: String,
    all: Vec<f64>,
}

#[derive(Serialize, Deserialize, Embedded)]
struct Row {
    id: i32,
    whole: i64,
    real: f64,
    words: String,
}

fn whole(dice: &mut Dice, depth: u8) -> Expr<Item, i64> {
    let inner = |dice: &mut Dice| whole(dice, depth - 1);
    match dice.below(if depth == 0 { 6 } else { 12 }) {
        0 => Item::RANK.cast::<i64>(),
        1 => Item::STOCK.cast::<i64>(),
        2 => Item::LEVEL.unwrap_or(i64::from(small(dice))),
        3 => Item::TAGS.length().cast::<i64>(),
        4 => Item::COUNTS.key(key(dice)).unwrap_or(small(dice)).cast::<i64>(),
        5 => Item::AWAY.dot(Place::FLOOR).unwrap_or(Item::RANK).cast::<i64>(),
        6 => inner(dice) + inner(dice),
        7 => inner(dice) - inner(dice),
        8 => inner(dice) * inner(dice),
        9 => inner(dice) / dice.pick(&[2_i64, -3]),
        10 => inner(dice) % dice.pick(&[2_i64, -3]),
        _ => Expr::when(predicate(dice).filter, inner(dice), inner(dice)),
    }
}

fn real(dice: &mut Dice) -> Expr<Item, f64> {
    match dice.below(4) {
        0 => Item::SCORE + score(dice),
        1 => Item::SCORE * Item::RANK,
        2 => whole(dice, 1).cast::<f64>() / 3.0,
        _ => Item::SCORE % 2.0,
    }
}

fn words(dice: &mut Dice) -> Expr<Item, String> {
    match dice.below(5) {
        0 => Item::OWNER.concat(text(dice)),
        1 => Item::HOME.dot(Place::CITY).concat(Item::ALIAS),
        2 => Item::AWAY.dot(Place::CITY).unwrap_or(Item::OWNER),
        3 => Item::DUE.day().unwrap_or(text(dice)),
        _ => Item::DUE.month_in("America/New_York").unwrap_or(Item::CODE),
    }
}

pub fn comparison(dice: &mut Dice) -> Filter<Item> {
    match dice.below(5) {
        0 => whole(dice, 1).lt(whole(dice, 1)),
        1 => real(dice).gte(Item::SCORE),
        2 => words(dice).ne(Item::OWNER),
        3 => Item::HOME.dot(Place::FLOOR).expr().eq(Item::AWAY.dot(Place::FLOOR)),
        _ => Item::HOME.dot(Place::FLOOR).expr().lte(Item::AWAY.dot(Place::FLOOR)),
    }
}

/// Adds a computed edit, which turns the whole update into a pipeline.
pub fn computed(dice: &mut Dice, update: Update<Item>) -> Update<Item> {
    match dice.below(6) {
        0 => update.compute(Item::RANK, (whole(dice, 2) % 9_i64).cast::<i32>()),
        1 => update.compute(Item::SCORE, real(dice) % 9.0),
        2 => update.compute(Item::HOME.dot(Place::CITY), Item::OWNER.concat(text(dice))),
        3 => update.compute(Item::AWAY.dot(Place::FLOOR), Item::HOME.dot(Place::FLOOR)),
        4 => update.compute(Item::COUNTS.key(key(dice)), Item::RANK),
        _ => update.compute(Item::ALIAS, words(dice)),
    }
}

pub fn pipeline<'a>(dice: &mut Dice, items: &Repository<Item>) -> Call<'a> {
    let mut rows = items.aggregate(super::filter(dice)).sort(sort(dice));
    if dice.one_in(4) {
        rows = rows.skip(dice.below(2) as u64).limit(5).filter(predicate(dice).filter);
    }
    match dice.below(7) {
        0 | 1 => run(rows.project(
            Project::new()
                .set(Row::ID, Item::ID)
                .set(Row::WHOLE, whole(dice, 2))
                .set(Row::REAL, real(dice))
                .set(Row::WORDS, words(dice)),
        )),
        2..=4 => {
            let group = match dice.below(3) {
                0 => Group::new().by(Totals::NAME, Item::ALIAS),
                1 => Group::new().by(Totals::NAME, Item::AWAY.dot(Place::CITY)),
                _ => Group::new().by(Totals::NAME, Item::DUE.month()),
            };
            let group = group
                .count(Totals::COUNT)
                .sum(Totals::SUM, whole(dice, 2))
                .avg(Totals::MEAN, Item::HOME.dot(Place::FLOOR))
                .min(Totals::LEAST, Item::LEVEL)
                .last(Totals::LAST, words(dice))
                .push(Totals::ALL, real(dice));
            run(rows.group(group).sort(Totals::NAME.desc()).limit(3))
        }
        5 => run(rows.unwind(Item::LINES).filter(right(Line::QUANTITY).gte(small(dice)))),
        _ => {
            let joined = match dice.below(3) {
                0 => rows.join(items, (Item::RANK, Item::ID)),
                1 => rows.join(items, (Item::ALIAS, Item::OWNER)),
                _ => rows.join(items, (Item::LEVEL, Item::LEVEL)),
            };
            run(joined.sort(left(Item::RANK).asc()).sort(right(Item::OWNER).desc()).limit(6))
        }
    }
}
