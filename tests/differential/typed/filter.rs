//! Typed filters, each with the same predicate in plain Rust.

use atomdoc::{Sort, prelude::*};

use super::model::*;
use crate::dice::Dice;

pub struct Predicate<T> {
    pub filter: Filter<T>,
    pub holds: Box<dyn Fn(&T) -> bool>,
}

impl<T> Predicate<T> {
    fn new(filter: Filter<T>, holds: impl Fn(&T) -> bool + 'static) -> Self {
        Self { filter, holds: Box::new(holds) }
    }
}

/// Equality on `$field`. `$values` lists what the field stands for: one value, or several through
/// `any()`. `$operand` makes a value.
macro_rules! equality {
    ($dice:ident, $field:expr, $operand:expr, |$it:ident: $type:ty| $values:expr) => {{
        let listed = $dice.list(0..=3, $operand);
        let (filter, listed, wanted) = match ($dice.below(4), listed.first()) {
            (0, Some(first)) => ($field.eq(first), vec![first.clone()], true),
            (1, Some(first)) => ($field.ne(first), vec![first.clone()], false),
            (0 | 2, _) => ($field.is_in(&listed), listed, true),
            _ => ($field.not_in(&listed), listed, false),
        };
        Predicate::new(filter, move |$it: &$type| {
            $values.into_iter().any(|value| listed.contains(&value) == wanted)
        })
    }};
}

/// A range on `$field`. `$values` is as for `equality`, without any `None`.
macro_rules! range {
    ($dice:ident, $field:expr, $operand:expr, |$it:ident: $type:ty| $values:expr) => {{
        use std::cmp::Ordering;
        let bound = $operand($dice);
        let (filter, accepts): (_, fn(Ordering) -> bool) = match $dice.below(4) {
            0 => ($field.gte(&bound), Ordering::is_ge),
            1 => ($field.lte(&bound), Ordering::is_le),
            2 => ($field.gt(&bound), Ordering::is_gt),
            _ => ($field.lt(&bound), Ordering::is_lt),
        };
        Predicate::new(filter, move |$it: &$type| {
            $values.into_iter().any(|value| value.partial_cmp(&bound).is_some_and(accepts))
        })
    }};
}

macro_rules! ordered {
    ($dice:ident, $($rest:tt)*) => {
        if $dice.flip() { range!($dice, $($rest)*) } else { equality!($dice, $($rest)*) }
    };
}

macro_rules! words {
    ($dice:ident, $field:expr, |$it:ident: $type:ty| $values:expr) => {{
        let part = text($dice);
        let (filter, accepts): (_, fn(&str, &str) -> bool) = match $dice.below(5) {
            0 => ($field.starts_with(&part), |all, part| all.starts_with(part)),
            1 => ($field.ends_with(&part), |all, part| all.ends_with(part)),
            2 => ($field.contains(&part), |all, part| all.contains(part)),
            3 => ($field.eq_ignore_case(&part), |all, part| all.eq_ignore_ascii_case(part)),
            _ => ($field.contains_ignore_case(&part), |all, part| {
                all.to_lowercase().contains(&part.to_lowercase())
            }),
        };
        Predicate::new(filter, move |$it: &$type| {
            $values.into_iter().any(|value| accepts(&value, &part))
        })
    }};
}

/// The tests of a whole array. `$array` is an `Option` of a reference to it.
macro_rules! list {
    ($dice:ident, $field:expr, $element:expr, |$it:ident: $type:ty| $array:expr) => {{
        let (wanted, kind) = ($dice.list(0..=2, $element), $dice.below(4));
        let filter = match (kind, &wanted[..]) {
            (0, [only]) => $field.contains(only),
            (0 | 1, _) => $field.contains_any(&wanted),
            (2, _) => $field.contains_all(&wanted),
            _ => $field.size(wanted.len() as u32),
        };
        Predicate::new(filter, move |$it: &$type| {
            $array.is_some_and(|array| match kind {
                0 | 1 => wanted.iter().any(|each| array.contains(each)),
                2 => !wanted.is_empty() && wanted.iter().all(|each| array.contains(each)),
                _ => array.len() == wanted.len(),
            })
        })
    }};
}

pub fn predicate(dice: &mut Dice) -> Predicate<Item> {
    combined(dice, 2, on_item)
}

fn combined<T: 'static>(
    dice: &mut Dice,
    depth: u8,
    leaf: fn(&mut Dice) -> Predicate<T>,
) -> Predicate<T> {
    let kind = if depth == 0 { 0 } else { dice.below(8) };
    if kind < 5 {
        return leaf(dice);
    }
    let Predicate { filter, holds } = combined(dice, depth - 1, leaf);
    if kind == 5 {
        return Predicate::new(!filter, move |it| !holds(it));
    }
    let Predicate { filter: other, holds: also } = combined(dice, depth - 1, leaf);
    match kind {
        6 => Predicate::new(filter | other, move |it| holds(it) || also(it)),
        _ => Predicate::new(filter & other, move |it| holds(it) && also(it)),
    }
}

fn on_item(dice: &mut Dice) -> Predicate<Item> {
    let (name, at) = (key(dice), dice.below(2));
    let some_text = |dice: &mut Dice| dice.maybe(2, text);
    let some_small = |dice: &mut Dice| dice.maybe(2, small);
    let long = |dice: &mut Dice| i64::from(small(dice));
    match dice.below(32) {
        0 => ordered!(dice, Item::RANK, small, |it: Item| [it.rank]),
        1 => ordered!(dice, Item::OWNER, text, |it: Item| [it.owner.clone()]),
        2 => words!(dice, Item::OWNER, |it: Item| [&it.owner]),
        3 => equality!(dice, Item::ALIAS, some_text, |it: Item| [it.alias.clone()]),
        4 => words!(dice, Item::ALIAS, |it: Item| it.alias.as_ref()),
        5 => equality!(dice, Item::STATE, state, |it: Item| [it.state]),
        6 => equality!(dice, Item::FLAG, Dice::flip, |it: Item| [it.flag]),
        7 => ordered!(dice, Item::STOCK, |dice: &mut Dice| dice.below(4) as u32, |it: Item| [
            it.stock
        ]),
        8 => ordered!(dice, Item::SCORE, score, |it: Item| [it.score]),
        9 => range!(dice, Item::LEVEL, long, |it: Item| it.level),
        10 => equality!(dice, Item::LEVEL, |dice| dice.maybe(2, long), |it: Item| [it.level]),
        11 => range!(dice, Item::DUE, date, |it: Item| it.due),
        12 => list!(dice, Item::TAGS, text, |it: Item| Some(&it.tags)),
        13 => {
            equality!(dice, Item::TAGS, |dice| dice.list(0..=1, text), |it: Item| [it.tags.clone()])
        }
        14 => ordered!(dice, Item::TAGS.any(), text, |it: Item| it.tags.clone()),
        15 => words!(dice, Item::TAGS.any(), |it: Item| it.tags.iter()),
        16 => list!(dice, Item::MARKS, small, |it: Item| it.marks.as_ref()),
        17 => {
            let marks = |dice: &mut Dice| dice.maybe(2, |dice| dice.list(0..=1, small));
            equality!(dice, Item::MARKS, marks, |it: Item| [it.marks.clone()])
        }
        18 => range!(dice, Item::TAGS.at(at as u32), text, |it: Item| it.tags.get(at).cloned()),
        19 | 20 => {
            let Predicate { filter, holds } = on_lines(dice);
            Predicate::new(Item::LINES.elem_match(filter), move |it| it.lines.iter().any(&holds))
        }
        21 => equality!(dice, Item::LINES.any().dot(Line::NOTE), some_text, |it: Item| it
            .lines
            .iter()
            .map(|line| line.note.clone())),
        22 => ordered!(dice, Item::LINES.any().dot(Line::SIZES).any(), small, |it: Item| it
            .lines
            .iter()
            .flat_map(|line| line.sizes.clone())),
        23 => ordered!(dice, Item::HOME.dot(Place::CITY), text, |it: Item| [it.home.city.clone()]),
        24 => equality!(dice, Item::HOME.dot(Place::FLOOR), some_small, |it: Item| [it.home.floor]),
        25 => Predicate::new(Item::AWAY.is_none(), |it| it.away.is_none()),
        26 => Predicate::new(Item::DUE.is_some(), |it| it.due.is_some()),
        27 => {
            words!(dice, Item::AWAY.dot(Place::CITY), |it: Item| it.away.iter().map(|to| &to.city))
        }
        28 => {
            range!(dice, Item::COUNTS.key(&name), small, |it: Item| it.counts.get(&name).copied())
        }
        29 => Predicate::new(Item::COUNTS.key(&name).exists(), move |it| {
            it.counts.contains_key(&name)
        }),
        30 => range!(dice, Item::PLACES.key(&name).dot(Place::FLOOR), small, |it: Item| it
            .places
            .get(&name)
            .and_then(|place| place.floor)),
        _ => {
            let Predicate { filter, holds } = on_number(dice);
            let any = move |it: &Item| it.marks.iter().flatten().any(&holds);
            Predicate::new(Item::MARKS.elem_match(filter), any)
        }
    }
}

pub fn on_lines(dice: &mut Dice) -> Predicate<Line> {
    combined(dice, 1, |dice| match dice.below(5) {
        0 => ordered!(dice, Line::QUANTITY, small, |it: Line| [it.quantity]),
        1 => ordered!(dice, Line::SKU, text, |it: Line| [it.sku.clone()]),
        2 => words!(dice, Line::SKU, |it: Line| [&it.sku]),
        3 => equality!(dice, Line::NOTE, |dice| dice.maybe(2, text), |it: Line| [it.note.clone()]),
        _ => list!(dice, Line::SIZES, small, |it: Line| Some(&it.sizes)),
    })
}

pub fn on_number(dice: &mut Dice) -> Predicate<i32> {
    let Predicate { filter, holds } = ordered!(dice, element::<i32>(), small, |it: i32| [*it]);
    match dice.one_in(4) {
        false => Predicate { filter, holds },
        true => Predicate::new(!filter, move |it| !holds(it)),
    }
}

/// A sort without ties.
pub fn sort(dice: &mut Dice) -> Sort<Item> {
    let first = match dice.below(8) {
        0 => return Item::ID.desc(),
        1 => Item::RANK.asc(),
        2 => Item::OWNER.desc(),
        3 => Item::ALIAS.asc(),
        4 => Item::SCORE.desc(),
        5 => Item::LEVEL.asc(),
        6 => Item::DUE.desc(),
        _ => Item::AWAY.dot(Place::FLOOR).asc().then(Item::STOCK.desc()),
    };
    if dice.one_in(4) { first.then(Item::ID.asc()) } else { first }
}
