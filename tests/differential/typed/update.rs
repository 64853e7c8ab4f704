//! Typed updates.

use atomdoc::prelude::*;

use super::{
    aggregate::computed,
    filter::{on_lines, on_number},
    model::*,
};
use crate::dice::Dice;

/// One to three edits, which now and then conflict.
pub fn update(dice: &mut Dice) -> Update<Item> {
    (0..dice.pick(&[1, 1, 2, 3])).fold(Item::update().dynamic(), |update, _| match dice.below(7) {
        0 | 1 => on_scalars(dice, update),
        2 | 3 => on_arrays(dice, update),
        4 | 5 => on_nested(dice, update),
        _ => computed(dice, update),
    })
}

/// An update of the element that a filter finds, and that filter.
pub fn of_matched(dice: &mut Dice) -> (Filter<Item>, Update<Item>) {
    let (update, line) = (Item::update().dynamic(), Item::LINES.matched());
    let filter = Item::LINES.elem_match(on_lines(dice).filter);
    match dice.below(4) {
        0 => (filter, update.inc(line.dot(Line::QUANTITY), small(dice))),
        1 => (filter, update.dec(line.dot(Line::QUANTITY), 1)),
        2 => (filter, update.push(line.dot(Line::SIZES), small(dice))),
        _ => (Item::TAGS.contains(text(dice)), update.set(Item::TAGS.matched(), text(dice))),
    }
}

/// An update that gives a new document every required field but `_id` and `code`.
pub fn creating(dice: &mut Dice) -> Update<Item> {
    let update = Item::update()
        .set_on_insert(Item::OWNER, text(dice))
        .max(Item::RANK, small(dice))
        .inc(Item::SCORE, score(dice))
        .dynamic();
    dice.pick::<fn(&mut Dice, _) -> _>(&[|_, same| same, on_scalars, on_arrays, on_nested])(
        dice, update,
    )
}

fn on_scalars(dice: &mut Dice, update: Update<Item>) -> Update<Item> {
    match dice.below(14) {
        0 => update.set(Item::RANK, small(dice)),
        1 => update.set(Item::OWNER, text(dice)),
        2 => update.set(Item::ALIAS, dice.maybe(2, text)),
        3 => update.unset(Item::ALIAS),
        4 => update.set(Item::STATE, state(dice)),
        5 => update.unset(Item::STATE).set_some(Item::FLAG, dice.maybe(2, Dice::flip)),
        6 => update.inc(Item::STOCK, dice.below(3) as u32),
        7 => update.dec(Item::STOCK, dice.below(3) as u32),
        8 => update.inc(Item::SCORE, score(dice)),
        9 => update.mul(Item::SCORE, score(dice)),
        10 => update.min(Item::RANK, small(dice)),
        11 => update.max(Item::LEVEL, i64::from(small(dice))),
        12 => update.set(Item::LEVEL, dice.maybe(2, |dice| i64::from(small(dice)))),
        _ => update.max(Item::DUE, date(dice)),
    }
}

fn on_arrays(dice: &mut Dice, update: Update<Item>) -> Update<Item> {
    let at = dice.below(3) as u32;
    match dice.below(18) {
        0 => update.push(Item::TAGS, text(dice)),
        1 => update.add_each_to_set(Item::TAGS, dice.list(0..=3, text)),
        2 => update.pull_all(Item::TAGS, dice.list(0..=2, text)),
        3 => update.pop_first(Item::TAGS),
        4 => update.set(Item::TAGS.at(at), text(dice)),
        5 => update.set(Item::MARKS, dice.maybe(2, |dice| dice.list(0..=3, small))),
        6 => {
            let push = Push::each(dice.list(0..=2, small)).sort(element::<i32>().desc());
            update.push_with(Item::MARKS, push.slice(small(dice)))
        }
        7 => update.pull_where(Item::MARKS, on_number(dice).filter),
        8 => update.set(Item::MARKS.filtered(on_number(dice).filter), small(dice)),
        9 => update.max(Item::MARKS.each(), small(dice)),
        10 => update.add_to_set(Item::LINES, line(dice)),
        11 => {
            let push = Push::each([line(dice)]).position(small(dice)).sort(Line::SKU.asc());
            update.push_with(Item::LINES, push)
        }
        12 => update.pull_where(Item::LINES, on_lines(dice).filter),
        13 => update.inc(Item::LINES.each().dot(Line::QUANTITY), small(dice)),
        14 => update.dec(Item::LINES.filtered(on_lines(dice).filter).dot(Line::QUANTITY), 1),
        15 => update.unset(Item::LINES.at(at).dot(Line::NOTE)),
        16 => update.set(Item::LINES.each().dot(Line::SIZES).at(at), small(dice)),
        _ => update.pop_last(Item::LINES.filtered(on_lines(dice).filter).dot(Line::SIZES)),
    }
}

fn on_nested(dice: &mut Dice, update: Update<Item>) -> Update<Item> {
    let name = key(dice);
    match dice.below(13) {
        0 => update.set(Item::HOME, place(dice)),
        1 => update.set(Item::HOME.dot(Place::CITY), text(dice)),
        2 => update.set(Item::HOME.dot(Place::FLOOR), dice.maybe(2, small)),
        3 => update.unset(Item::HOME),
        4 => update.set(Item::AWAY, dice.maybe(2, place)),
        5 => update.max(Item::AWAY.dot(Place::FLOOR), small(dice)),
        6 => update.set(Item::AWAY.dot(Place::CITY), text(dice)),
        7 => update.set(Item::COUNTS.key(name), small(dice)),
        8 => update.min(Item::COUNTS.key(name), small(dice)),
        9 => update.unset(Item::COUNTS.key(name)),
        10 => update.set(Item::PLACES.key(name), place(dice)),
        11 => update.set(Item::PLACES.key(name).dot(Place::FLOOR), small(dice)),
        _ => update.unset(Item::PLACES.key(name)),
    }
}
