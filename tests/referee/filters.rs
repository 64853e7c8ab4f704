//! Filters, each beside the closure that means the same.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use atomdoc::prelude::*;

use crate::{dice::Dice, enums, values, zoo::*};

pub type Holds<T> = Arc<dyn Fn(&T) -> bool + Send + Sync>;
pub type Test<T> = (Filter<T>, Holds<T>);

pub fn test<T>(filter: Filter<T>, holds: impl Fn(&T) -> bool + Send + Sync + 'static) -> Test<T> {
    (filter, Arc::new(holds))
}

/// Joins leaves with `&`, `|` and `!`.
pub fn tree<T: 'static>(
    dice: &mut Dice,
    depth: usize,
    leaf: &impl Fn(&mut Dice) -> Test<T>,
) -> Test<T> {
    if depth == 0 {
        return leaf(dice);
    }
    let other = dice.below(depth);
    let ((a, holds), (b, also)) = (tree(dice, depth - 1, leaf), tree(dice, other, leaf));
    pick!(dice:
        test(a & b, move |it| holds(it) && also(it)),
        test(a | b, move |it| holds(it) || also(it)),
        test(!a, move |it| !holds(it)),
    )
}

/// Equality tests of a field. `$get` gives an `Option`, which is `None` where the path leads
/// nowhere.
macro_rules! equal {
    ($dice:ident, $all:ident, $field:expr, $it:ident: $type:ty => $get:expr) => {{
        let get = move |$it: &$type| $get;
        let [a, b] = [(); 2].map(|()| $dice.near($all.iter().filter_map(get)));
        let among = [Some(a.clone()), Some(b.clone())];
        pick!($dice:
            test($field.eq(a), move |it| get(it) == among[0]),
            test($field.ne(a), move |it| get(it) != among[0]),
            test($field.is_in([a, b]), move |it| among.contains(&get(it))),
            test($field.not_in([a, b]), move |it| !among.contains(&get(it))),
        )
    }};
}

/// Range tests of a field, whose `None` is in no range.
macro_rules! range {
    ($dice:ident, $bound:expr, $field:expr, $it:ident: $type:ty => $get:expr) => {{
        let (get, bound) = (move |$it: &$type| $get, $bound);
        pick!($dice:
            test($field.lt(bound.clone()), move |it| get(it).is_some_and(|it| it < bound)),
            test($field.lte(bound.clone()), move |it| get(it).is_some_and(|it| it <= bound)),
            test($field.gt(bound.clone()), move |it| get(it).is_some_and(|it| it > bound)),
            test($field.gte(bound.clone()), move |it| get(it).is_some_and(|it| it >= bound)),
        )
    }};
}

/// Tests of a list or a set. `$get` gives its elements.
macro_rules! list {
    ($dice:ident, $all:ident, $field:expr, $it:ident: $type:ty => $get:expr) => {{
        let get = move |$it: &$type| $get.map(|items| Vec::from_iter(items.iter().cloned()));
        let [a, b] = [(); 2].map(|()| $dice.near($all.iter().filter_map(get).flatten()));
        let (items, size, pair) = (move |it: &$type| get(it).unwrap_or_default(), $dice.below(3), [a.clone(), b.clone()]);
        pick!($dice:
            test($field.contains(a), move |it| items(it).contains(&pair[0])),
            test($field.contains_any([a, b]), move |it| pair.iter().any(|one| items(it).contains(one))),
            test($field.contains_all([a, b]), move |it| pair.iter().all(|one| items(it).contains(one))),
            test($field.any().ne(a), move |it| items(it).iter().any(|one| *one != pair[0])),
            test($field.size(size as u32), move |it| get(it).is_some_and(|it| it.len() == size)),
        )
    }};
}

/// Tests of each field of the `Line` at a path.
macro_rules! in_line {
    ($dice:ident, $all:ident, $line:expr, $it:ident: $type:ty => $get:expr) => {
        pick!($dice:
            equal!($dice, $all, $line, $it: $type => $get.cloned()),
            equal!($dice, $all, $line.dot(Line::QUANTITY), $it: $type => $get.map(|it| it.quantity)),
            equal!($dice, $all, $line.dot(Line::NOTE), $it: $type => Some($get.and_then(|it| it.note.clone()))),
            equal!($dice, $all, $line.dot(Line::MARKS), $it: $type => $get.map(|it| it.marks.clone())),
            range!($dice, $dice.any::<i64>(), $line.dot(Line::RANK), $it: $type => $get.map(|it| it.rank)),
            list!($dice, $all, $line.dot(Line::MARKS), $it: $type => $get.map(|it| &it.marks)),
        )
    };
}

pub fn number(dice: &mut Dice) -> Test<i64> {
    let (depth, none) = (dice.depth, [0_i64; 0]);
    tree(dice, depth, &|dice| {
        pick!(dice:
            equal!(dice, none, element::<i64>(), it: i64 => Some(*it)),
            range!(dice, dice.any::<i64>(), element::<i64>(), it: i64 => Some(*it)),
        )
    })
}

pub fn line(dice: &mut Dice, all: &[Line]) -> Test<Line> {
    let depth = dice.depth;
    tree(dice, depth, &|dice| {
        pick!(dice:
            in_line!(dice, all, element::<Line>(), it: Line => Some(it)),
            equal!(dice, all, Line::SKU, it: Line => Some(it.sku.clone())),
            range!(dice, dice.any::<i64>(), Line::QUANTITY, it: Line => Some(it.quantity)),
            test(Line::SKU.starts_with("a"), |it| it.sku.starts_with('a')),
            test(Line::NOTE.is_some(), |it| it.note.is_some()),
        )
    })
}

pub fn all_lines(all: &[Zoo]) -> Vec<Line> {
    all.iter().flat_map(|it| it.lines.iter().chain(&it.stored_lines)).cloned().collect()
}

pub fn zoo(dice: &mut Dice, all: &[Zoo]) -> Test<Zoo> {
    let depth = dice.depth;
    tree(
        dice,
        depth,
        &|dice| pick!(dice: scalar(dice, all), array(dice, all), nested(dice, all), expression(dice, all), enums::filter(dice, all), enums::filter(dice, all), values::filter(dice, all)),
    )
}

macro_rules! fields {
    ($dice:ident, $all:ident: $($constant:ident $field:ident),*) => {
        pick!($dice: $(equal!($dice, $all, Zoo::$constant, it: Zoo => Some(it.$field.clone()))),*)
    };
}

fn scalar(dice: &mut Dice, all: &[Zoo]) -> Test<Zoo> {
    let time = dice.any::<SystemTime>() + Duration::from_micros(500 * dice.below(2) as u64);
    pick!(dice:
        fields!(dice, all: BARE bare, QUOTA quota, SINGLE single, DOUBLE double, ROLE role, NICKNAME nickname),
        fields!(dice, all: CAP cap, STATUS status, TO to, IP ip, NONZERO nonzero),
        range!(dice, dice.any::<i64>(), Zoo::BARE, it: Zoo => Some(it.bare)),
        range!(dice, dice.any::<i64>(), Zoo::QUOTA, it: Zoo => Some(it.quota)),
        range!(dice, dice.any::<i64>(), Zoo::CAP, it: Zoo => it.cap),
        range!(dice, dice.any::<f64>(), Zoo::DOUBLE, it: Zoo => Some(it.double)),
        range!(dice, dice.any::<f32>(), Zoo::SINGLE, it: Zoo => Some(it.single)),
        range!(dice, dice.any::<Hex>().0, Zoo::HEX, it: Zoo => it.hex.clone()),
        range!(dice, dice.any::<String>(), Zoo::ROLE, it: Zoo => Some(it.role.clone())),
        range!(dice, time, Zoo::AT, it: Zoo => Some(it.at)),
        test(Zoo::AT.eq(time), move |it| it.at == time),
        test(Zoo::ROLE.regex("^m|b$"), |it| it.role.starts_with('m') || it.role.ends_with('b')),
        test(Zoo::ROLE.contains("b"), |it| it.role.contains('b')),
    )
}

fn array(dice: &mut Dice, all: &[Zoo]) -> Test<Zoo> {
    let (at, key) = (dice.below(2), dice.any::<String>());
    let ((numbers, number), (lines, line)) = (number(dice), line(dice, &all_lines(all)));
    let (index, name) = (at as u32, &*key.leak());
    pick!(dice:
        fields!(dice, all: NUMBERS numbers, SLOTS slots, GRID grid, SORTED sorted, STATUSES statuses),
        fields!(dice, all: TABLES tables, LINES lines, GAPS gaps, LINE_SET line_set, PAIR pair),
        list!(dice, all, Zoo::NUMBERS, it: Zoo => Some(&it.numbers)),
        list!(dice, all, Zoo::SLOTS, it: Zoo => it.slots.as_ref()),
        list!(dice, all, Zoo::GRID, it: Zoo => Some(&it.grid)),
        list!(dice, all, Zoo::SORTED, it: Zoo => Some(&it.sorted)),
        list!(dice, all, Zoo::TABLES, it: Zoo => Some(&it.tables)),
        list!(dice, all, Zoo::LINES, it: Zoo => Some(&it.lines)),
        list!(dice, all, Zoo::GAPS, it: Zoo => Some(&it.gaps)),
        list!(dice, all, Zoo::LINE_SET, it: Zoo => Some(&it.line_set)),
        test(Zoo::STATUSES.contains(Status::Unknown), |it| it.statuses.contains(&Status::Unknown)),
        test(Zoo::STATUSES.size(index + 1), move |it| it.statuses.len() == at + 1),
        test(Zoo::NUMBERS.elem_match(numbers), move |it| it.numbers.iter().any(&*number)),
        test(Zoo::GRID.any().elem_match(numbers), move |it| it.grid.iter().flatten().any(&*number)),
        test(Zoo::LINES.elem_match(lines), move |it| it.lines.iter().any(&*line)),
        test(Zoo::STORED_LINES.elem_match(lines), move |it| it.stored_lines.iter().any(&*line)),
        test(Zoo::GAPS.any().dot(Line::NOTE).is_none(), |it| it.gaps.iter().any(|it| it.as_ref().is_none_or(|it| it.note.is_none()))),
        test(Zoo::GAPS.any().dot(Line::RANK).eq(10), |it| it.gaps.iter().flatten().any(|it| it.rank == 10)),
        equal!(dice, all, Zoo::NUMBERS.at(index), it: Zoo => it.numbers.get(at).copied()),
        equal!(dice, all, Zoo::SLOTS.at(index), it: Zoo => Some(it.slots.iter().flatten().nth(at).copied().flatten())),
        equal!(dice, all, Zoo::GRID.at(index), it: Zoo => it.grid.get(at).cloned()),
        equal!(dice, all, Zoo::GRID.at(0).at(index), it: Zoo => it.grid.first().and_then(|it| it.get(at)).copied()),
        equal!(dice, all, Zoo::TABLES.at(index), it: Zoo => it.tables.get(at).cloned()),
        equal!(dice, all, Zoo::TABLES.at(index).key(name), it: Zoo => it.tables.get(at).and_then(|it| it.get(name)).copied()),
        in_line!(dice, all, Zoo::LINES.at(index), it: Zoo => it.lines.get(at)),
    )
}

fn nested(dice: &mut Dice, all: &[Zoo]) -> Test<Zoo> {
    let key = &*dice.any::<String>().leak();
    pick!(dice:
        fields!(dice, all: COUNTS counts, BY_NAME by_name, BEST best, LIMITS limits, OPEN open),
        equal!(dice, all, Zoo::COUNTS.key(key), it: Zoo => it.counts.get(key).copied()),
        equal!(dice, all, Zoo::LIMITS.dot(Limits::CAP), it: Zoo => Some(it.limits.cap)),
        equal!(dice, all, Zoo::LIMITS.dot(Limits::PLAN), it: Zoo => Some(it.limits.plan.clone())),
        equal!(dice, all, Zoo::OPEN.dot(Open::REST), it: Zoo => Some(it.open.rest.clone())),
        equal!(dice, all, Zoo::OPEN.dot(Open::REST).key(key), it: Zoo => it.open.rest.get(key).copied()),
        range!(dice, dice.any::<u32>(), Zoo::LIMITS.dot(Limits::USED), it: Zoo => Some(it.limits.used)),
        list!(dice, all, Zoo::LIMITS.dot(Limits::EXTRAS), it: Zoo => Some(&it.limits.extras)),
        test(Zoo::BY_NAME.key(key).exists(), move |it| it.by_name.contains_key(key)),
        in_line!(dice, all, Zoo::BY_NAME.key(key), it: Zoo => it.by_name.get(key)),
        equal!(dice, all, Zoo::BEST.dot(Line::RANK), it: Zoo => it.best.as_ref().map(|it| it.rank)),
        list!(dice, all, Zoo::BEST.dot(Line::MARKS), it: Zoo => it.best.as_ref().map(|it| &it.marks)),
    )
}

fn expression(dice: &mut Dice, all: &[Zoo]) -> Test<Zoo> {
    let (bound, real, size) = (dice.any::<i64>(), dice.any::<f64>(), dice.below(3));
    let limits = dice.near(all.iter().map(|it| it.limits.clone()));
    let (condition, holds) = pick!(dice: scalar(dice, all), array(dice, all), nested(dice, all), enums::filter(dice, all));
    pick!(dice:
        test(Expr::when(condition, Zoo::ID, -1).eq(Zoo::ID), move |it| holds(it)),
        test(Expr::when(condition, Zoo::ID, -1).ne(Zoo::ID), move |it| !holds(it)),
        test((Zoo::BARE + Zoo::QUOTA * 2).gt(bound), move |it| it.bare + it.quota * 2 > bound),
        test(Zoo::CAP.expr().eq(Zoo::LIMITS.dot(Limits::CAP)), |it| it.cap == it.limits.cap),
        test(Zoo::DOUBLE.expr().lt(real), move |it| it.double < real),
        test(Zoo::DOUBLE.expr().ne(real), move |it| it.double != real),
        test(Zoo::LINES.expr().eq(Zoo::STORED_LINES), |it| it.lines == it.stored_lines),
        test(Zoo::LIMITS.expr().eq(&limits), move |it| it.limits == limits),
        test(Zoo::SORTED.length().eq(size as u32), move |it| it.sorted.len() == size),
    )
}
